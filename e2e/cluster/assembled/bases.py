"""Stand-ins for the official Python, Node and busybox images. A tag follows its image's contents."""

import shutil
import sys
import tomllib
from pathlib import Path

from e2e.cluster import images
from e2e.cluster.assembled import debian, engine, tools
from e2e.cluster.host import digest, run, say, scratch_folder

_PYTHON_VERSION = "3.13"
_PYTHON_PACKAGES = ["ca-certificates", "libstdc++6", "netbase", "python3-pip", "python3-venv", "tzdata"]
_PYTHON = f"backstay-python:{digest(debian.DEBIAN_13, *_PYTHON_PACKAGES)}"
_WITH_GIT = f"{_PYTHON}-git"


def prepare(source):
    """Make those that are missing, and return the base of each image that takes one."""
    if not engine.has_image(images.SHELL):
        _make_shell()
    if not engine.has_image(_PYTHON):
        _make_python()
    project = tomllib.loads((source / "pyproject.toml").read_text())
    requirements = [*project["project"]["dependencies"], *project["build-system"]["requires"]]
    constraints = source / "constraints.txt"
    with_wheels = f"backstay-wheels:{digest(_PYTHON, constraints.read_text(), *requirements)}"
    if not engine.has_image(with_wheels):
        _add_wheels(with_wheels, requirements, constraints)
    if not engine.has_image(_WITH_GIT):
        _add_git()
    return {images.OPERATOR: with_wheels, images.WORKER: _WITH_GIT, images.NODE_EXAMPLE: _node()}


def _node():
    """This machine's Node and its libraries, and nothing else: no shell and no Python."""
    debian.install("nodejs")
    image = f"backstay-node:{digest(run('/usr/bin/node', '--version'))}"
    if not engine.has_image(image):
        libraries = [word for word in run("ldd", "/usr/bin/node").split() if word.startswith("/")]
        with scratch_folder() as root:
            # Debian's build keeps some of its built-in modules in /usr/share/nodejs.
            modules = Path("/usr/share").glob("nodejs")
            run(
                "cp", "--parents", "--recursive", "--dereference", "/usr/bin/node", *libraries, *modules, root
            )
            engine.import_image(root, image)
    return image


def _make_shell():
    busybox = tools.DEBIAN / "bin/busybox"
    with scratch_folder() as root:
        for folder in ("bin", "etc", "root", "tmp"):
            (root / folder).mkdir()
        (root / "tmp").chmod(0o1777)
        (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")
        shutil.copy(busybox, root / "bin")
        for applet in set(run(busybox, "--list").split()) - {"busybox"}:
            (root / "bin" / applet).symlink_to("busybox")
        engine.import_image(root, images.SHELL, 'CMD ["sh"]')


def _make_python():
    say("making a Python base image")
    with scratch_folder() as root:
        debian.bootstrap(root, debian.DEBIAN_13, _PYTHON_PACKAGES)
        engine.import_image(root, _PYTHON)


def _add_git():
    """A build has no network, so the worker image cannot install git itself."""
    with debian.downloads(debian.DEBIAN_13) as (apt_get, folder):
        apt_get("install", "--download-only", "--yes", "--no-install-recommends", "git")
        (folder / "archives/Dockerfile").write_text(
            f"FROM {_PYTHON}\nCOPY *.deb /debs/\nRUN dpkg --install --skip-same-version /debs/*.deb\n"
        )
        engine.docker("build", "--tag", _WITH_GIT, folder / "archives")


def _add_wheels(image, requirements, constraints):
    """A build has no network, so its base brings what pip will install."""
    with scratch_folder() as context:
        wheels = ["--python-version", _PYTHON_VERSION, "--only-binary=:all:", "--dest", context / "wheels"]
        run(sys.executable, "-m", "pip", "download", *wheels, "--constraint", constraints, *requirements)
        (context / "Dockerfile").write_text(
            f"FROM {_PYTHON}\nCOPY wheels /wheels\nENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels\n"
        )
        engine.docker("build", "--tag", image, context)
