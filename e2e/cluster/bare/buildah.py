"""Building images, and giving them to containerd, with neither a Docker engine nor a registry."""

import json
import shutil
import tarfile
import tempfile
import zlib
from contextlib import contextmanager
from pathlib import Path

from e2e.cluster.bare import config, tools
from e2e.cluster.host import CACHE, run, say
from e2e.cluster.images import SHELL

_PYTHON_PACKAGES = "ca-certificates,libstdc++6,netbase,python3,python3-pip,python3-venv,tzdata"
# The tag follows the packages, so that a cached base is never out of date.
PYTHON_BASE = f"backstay-python:{tools.SUITE}-{zlib.crc32(_PYTHON_PACKAGES.encode()):x}"
_TRUST_STORE = "/etc/ssl/certs/ca-certificates.crt"


def _buildah(*arguments, **options):
    store = ["--root", CACHE / "images", "--runroot", "/run/backstay-images", "--storage-driver", "overlay"]
    return run("buildah", *store, *arguments, **options).strip()


def ctr(*arguments, **options):
    return run("ctr", "--address", config.CONTAINERD_SOCKET, "--namespace", "k8s.io", *arguments, **options)


def build(image, dockerfile, context, arguments):
    options = [f"--build-arg={name}={value}" for name, value in arguments.items()]
    # pip must trust what this machine trusts, or it fails behind a proxy.
    options.append(f"--volume={_TRUST_STORE}:{_TRUST_STORE}:ro")
    options += ["--layers", "--isolation=chroot", "--pull-never"]
    _buildah("build", "--tag", image, "--file", dockerfile, *options, context)


def load(image):
    """Import an image, sending only the layers that the node lacks."""
    layout = CACHE / "layouts" / image.replace(":", "-")
    layout.mkdir(parents=True, exist_ok=True)
    (layout / "index.json").unlink(missing_ok=True)
    _buildah("push", "--disable-compression", image, f"oci:{layout}")

    def blob(descriptor):
        return f"blobs/{descriptor['digest'].replace(':', '/')}"

    index = json.loads((layout / "index.json").read_text())
    (entry,) = index["manifests"]
    # The full name that the kubelet gives to a short one.
    entry["annotations"] = {"io.containerd.image.name": f"docker.io/library/{image}"}
    (layout / "index.json").write_text(json.dumps(index))
    manifest = json.loads((layout / blob(entry)).read_text())
    held = ctr("content", "list", "--quiet").split()
    parts = [
        entry,
        manifest["config"],
        *(layer for layer in manifest["layers"] if layer["digest"] not in held),
    ]
    with tempfile.NamedTemporaryFile() as file:
        with tarfile.open(file.name, "w") as archive:
            for name in ["oci-layout", "index.json", *map(blob, parts)]:
                archive.add(layout / name, name)
        ctr("images", "import", file.name)
    for stale in set(layout.glob("blobs/*/*")) - {layout / blob(layer) for layer in manifest["layers"]}:
        stale.unlink()


def make_python_base():
    """A stand-in for the official Python image, from Debian's packages."""
    if _exists(PYTHON_BASE):
        return
    say("making a Python base image")
    with _new_image(PYTHON_BASE) as root:
        run(
            "mmdebstrap",
            "--variant=essential",
            f"--include={_PYTHON_PACKAGES}",
            f"--keyring={tools.KEYRING}",
            "--dpkgopt=force-unsafe-io",
            "--dpkgopt=path-exclude=/usr/share/doc/*",
            "--dpkgopt=path-exclude=/usr/share/locale/*",
            tools.SUITE,
            root,
            tools.debian_mirror(),
        )


def make_shell():
    """A stand-in for the official busybox image."""
    if _exists(SHELL):
        return
    with _new_image(SHELL, "--cmd=sh") as root:
        for folder in ("bin", "etc", "root", "tmp"):
            (root / folder).mkdir()
        (root / "tmp").chmod(0o1777)
        (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")
        shutil.copy(shutil.which("busybox"), root / "bin/busybox")
        for applet in set(run("busybox", "--list").split()) - {"busybox"}:
            (root / "bin" / applet).symlink_to("busybox")


def make_pause():
    """The process that holds a pod's namespaces."""
    if _exists(config.PAUSE):
        return
    with _new_image(config.PAUSE, '--entrypoint=["/pause", "-P"]') as root:
        shutil.copy(shutil.which("catatonit"), root / "pause")


def _exists(image):
    return bool(_buildah("images", "--quiet", image, check=False))


@contextmanager
def _new_image(image, *settings):
    """Yield an empty folder, and make what the block puts there a one-layer image."""
    container = _buildah("from", "scratch")
    try:
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            Path(folder).chmod(0o755)
            yield Path(folder)
            _buildah("copy", container, folder, "/")
        path = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        _buildah("config", f"--env={path}", *settings, container)
        _buildah("commit", container, image)
    finally:
        _buildah("rm", container)
