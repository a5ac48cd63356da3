"""Backstay works when it is installed outside the checkout. This environment supplies its dependencies."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
STATIC = Path("backstay/ui/static")
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
WHERE = "import backstay, backstay_worker; print(backstay.__file__); print(backstay_worker.__file__)"


def call(*command, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files(folder):
    return {file.relative_to(folder) for file in folder.rglob("*") if file.is_file()}


def wheel(folder):
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, cwd=CHECKOUT)
    [built] = folder.glob("*.whl")
    return built


def git_url(folder):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this copy is not a git checkout")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_runs_a_saga(source, tmp_path):
    prefix = tmp_path / "venv"
    venv.create(prefix, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": prefix}))
    # The .pth files in a folder that a .pth file names are not read, so the editable install stays hidden.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python = prefix / "bin/python"
    install = [python, "-m", "pip", "install", "--ignore-installed", "--no-compile", *OFFLINE]
    call(*install, source(tmp_path), cwd=tmp_path)
    shutil.copytree(CHECKOUT / "examples/checkout", tmp_path / "checkout")

    imported = call(python, "-c", WHERE, cwd=tmp_path).splitlines()
    run = ["run", "checkout/checkout.yaml", "--arg", "address=Lisbon", "-o", "json"]
    report = json.loads(call(prefix / "bin/backstay", *run, cwd=tmp_path))

    assert imported == [str(packages / name / "__init__.py") for name in ("backstay", "backstay_worker")]
    assert (report["phase"], report["result"]) == ("Completed", {"billed": 12})
    assert (prefix / "bin/kubectl-backstay").exists()
    assert files(packages / STATIC) == files(CHECKOUT / "operator" / STATIC)
