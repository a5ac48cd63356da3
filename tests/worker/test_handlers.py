import subprocess
import sys

import pytest

from backstay_worker.handlers import load_app


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a module with a handler of each given name, which returns the module's name."""
    monkeypatch.syspath_prepend(tmp_path)
    written = []

    def write(module, *names, head=""):
        functions = (f"@handler({name!r})\ndef f{n}(job): return __name__\n" for n, name in enumerate(names))
        (tmp_path / f"{module}.py").write_text(
            f"from backstay_worker import handler\n{head}\n{''.join(functions)}"
        )
        written.append(module)

    yield write
    for module in written:
        sys.modules.pop(module, None)


def origins(app):
    return {name: function(None) for name, function in load_app(app).items()}


def test_two_apps_share_a_name_and_a_library(write):
    write("w_library", "shared", "run")
    write("w_one", "run", "only_one", head="import w_library")
    write("w_two", "run", head="from w_library import f0 as shared")
    assert origins("w_one") == {"run": "w_one", "only_one": "w_one", "shared": "w_library"}
    assert origins("w_two") == {"run": "w_two", "shared": "w_library"}


def test_modules_imported_by_name_count(write):
    write("w_plugin", "plugged")
    write("w_app", head="__import__('w_plugin')")
    assert origins("w_app") == {"plugged": "w_plugin"}


def test_a_name_defined_twice_is_refused(write):
    write("w_app", "run", "run")
    with pytest.raises(ValueError, match="both the handler 'run'"):
        load_app("w_app")


def test_an_ambiguous_name_is_refused(write):
    write("w_one", "run")
    write("w_two", "run")
    write("w_app", head="import w_one, w_two")
    with pytest.raises(ValueError, match="w_one and w_two both have a handler 'run'"):
        load_app("w_app")


def test_the_sdk_does_not_import_the_runner():
    code = "import sys, backstay_worker; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"asyncio", "ssl", "socket", "logging", "inspect"} & set(loaded)
