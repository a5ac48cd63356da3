import subprocess
import sys


def test_loading_the_plugin_imports_nothing_heavy():
    code = "import sys, backstay.testing.plugin; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert {name for name in loaded if name.startswith(("backstay", "pydantic", "aiohttp"))} == {
        "backstay",
        "backstay.testing",
        "backstay.testing.plugin",
    }
