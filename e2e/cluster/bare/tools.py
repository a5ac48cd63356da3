"""The upstream programs: Kubernetes and Helm from conda-forge, the rest from Debian."""

import platform
import re
import shlex
import shutil
import tempfile
from pathlib import Path

from e2e.cluster.host import CACHE, ClusterError, run, say

KUBERNETES = "1.34"
# Debian 13. Debian 12's etcd is too old for this Kubernetes, and breaks its watches.
SUITE = "trixie"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"

# conda-forge builds Kubernetes for x86-64 only. Elsewhere it runs under qemu; containers stay native.
EMULATED = platform.machine() != "x86_64"

_ROOT = CACHE / f"tools-{KUBERNETES}"
BIN = _ROOT / "bin"
_CONDA = _ROOT / "conda"
_DEBIAN = _ROOT / "debian"
_SYSROOT = _CONDA / "x86_64-conda-linux-gnu/sysroot"

_SYSTEM_PACKAGES = """buildah busybox-static catatonit conntrack containerd containernetworking-plugins
    iproute2 iptables mmdebstrap openssl runc socat""".split()  # noqa: SIM905
_CONDA_PROGRAMS = "helm kube-apiserver kube-controller-manager kube-proxy kube-scheduler kubectl kubelet"


def install():
    statuses = run(
        "dpkg-query", "--show", "--showformat=${db:Status-Status}\n", *_SYSTEM_PACKAGES, check=False
    )
    if statuses.split().count("installed") < len(_SYSTEM_PACKAGES):
        say("installing Debian packages")
        run("apt-get", "update")
        run("apt-get", "install", "--yes", "--no-install-recommends", *_SYSTEM_PACKAGES,
            env={"DEBIAN_FRONTEND": "noninteractive"})  # fmt: skip
    complete = _ROOT / "complete"
    if complete.exists():
        return
    if not shutil.which("micromamba"):
        raise ClusterError("install micromamba: without Docker, Kubernetes and Helm come from conda-forge")
    say(f"downloading Kubernetes {KUBERNETES}")
    shutil.rmtree(_ROOT, ignore_errors=True)
    BIN.mkdir(parents=True)
    _install_from_conda()
    _install_from_debian()
    complete.touch()


def debian_mirror():
    """The mirror that this machine's apt uses."""

    def mirrors():
        return run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()

    if not mirrors():
        run("apt-get", "update")
    if found := mirrors():
        return found[0]
    raise ClusterError("apt has no Debian source: without Docker, the test cluster needs Debian 12 or 13")


def _install_from_conda():
    packages = [f"kubernetes-server={KUBERNETES}", f"kubernetes-client={KUBERNETES}", "kubernetes-helm"]
    source = ["--channel=conda-forge", "--platform=linux-64"]
    run("micromamba", "create", "--yes", "--prefix", _CONDA, *source, *packages, "sysroot_linux-64")
    emulator = [_DEBIAN / "usr/bin/qemu-x86_64", "-L", _SYSROOT] if EMULATED else []
    for program in _CONDA_PROGRAMS.split():
        _add_launcher(program, *emulator, _CONDA / "bin" / program)
    if EMULATED:
        # An x86 kubelet will not start without a clock speed, and qemu prefers the sysroot's files.
        cpuinfo = re.sub(
            r"(?m)^processor.*$", r"\g<0>\ncpu MHz : 2000.000", Path("/proc/cpuinfo").read_text()
        )
        (_SYSROOT / "proc").mkdir(exist_ok=True)
        (_SYSROOT / "proc/cpuinfo").write_text(cpuinfo)


def _install_from_debian():
    _unpack("etcd-server", *(["qemu-user", "kubectl"] if EMULATED else []))
    _add_launcher("etcd", _DEBIAN / "usr/bin/etcd")
    if EMULATED:
        # A little older than the server, but native, and so many times faster to start.
        _add_launcher("kubectl", _DEBIAN / "usr/bin/kubectl")


def _unpack(*packages):
    """Unpack packages of SUITE, leaving the machine's own apt sources and packages alone."""
    with tempfile.TemporaryDirectory() as folder:
        apt = Path(folder)
        (apt / "lists/partial").mkdir(parents=True)
        (apt / "sources.list").write_text(f"deb [signed-by={KEYRING}] {debian_mirror()} {SUITE} main\n")
        settings = {
            "Dir::Etc::SourceList": apt / "sources.list",
            "Dir::Etc::SourceParts": "/dev/null",
            "Dir::State::Lists": apt / "lists",
            "Dir::State::Status": "/dev/null",
            "Dir::Cache": apt,
            "APT::Sandbox::User": "root",
        }
        options = [f"--option={name}={value}" for name, value in settings.items()]
        run("apt-get", *options, "update")
        run("apt-get", *options, "download", *packages, cwd=apt)
        for package in apt.glob("*.deb"):
            run("dpkg-deb", "--extract", package, _DEBIAN)


def _add_launcher(name, *command):
    launcher = BIN / name
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    launcher.chmod(0o755)
