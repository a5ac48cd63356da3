import re
import subprocess
import sys
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "testing.md"


def test_the_manuals_examples_pass_in_a_project_of_their_own(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    (tmp_path / "test_examples.py").write_text("\n".join(blocks))
    command = [sys.executable, "-m", "pytest", "-q", "-W", "error"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout
    assert f"{len(blocks)} passed" in run.stdout
