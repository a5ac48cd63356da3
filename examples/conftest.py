"""What the examples' tests share. The `backstay` fixture needs none of it: it comes with the package."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

# Each example's modules are importable by their own names, as they are in the image.
sys.path += sorted({str(module.parent) for module in Path(__file__).parent.glob("*/*.py")})


@pytest.fixture
def run(request):
    """Runs `backstay run -o json` on the test's own folder. Returns a report for each Job or Workflow."""

    def run(*flags, status=0):
        command = [sys.executable, "-m", "backstay", "run", request.path.parent, "-o", "json", *flags]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run
