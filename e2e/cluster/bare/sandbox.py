"""The network namespace that holds the cluster, and the processes and mounts that belong to it.

The namespace has no route out, so no packet from a pod can leave the machine. A pair of relays, joined by
a Unix socket, brings the API server to the host's loopback.
"""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from e2e.cluster.bare import config
from e2e.cluster.host import STATE, run
from e2e.harness.waiting import eventually

NAME = "backstay-cluster"
_NAMESPACE = Path("/run/netns") / NAME


def create():
    run("ip", "netns", "add", NAME)
    run("ip", "-netns", NAME, "link", "set", "lo", "up")
    run("ip", "-netns", NAME, "address", "add", f"{config.NODE_IP}/32", "dev", "lo")
    (STATE / "etcd").mkdir()
    run("mount", "--types", "tmpfs", "--options", "mode=700", "tmpfs", STATE / "etcd")
    _spawn("outer-relay", config.OUTER_RELAY)


def start(*daemons):
    for daemon in daemons:
        _spawn(daemon, ["nsenter", f"--net={_NAMESPACE}", *config.DAEMONS[daemon]])


def kill(daemon):
    """Kill one daemon and wait until it is gone."""
    pid = int((STATE / f"{daemon}.pid").read_text())
    _kill_all(lambda: {pid} & _processes_in([_NAMESPACE]))


def destroy():
    """Remove all that is left of a cluster. It relies on no daemon, since any of them may be dead."""
    _kill_all(lambda: _processes_in([_NAMESPACE]) | _outer_relays())
    containers = config.RUNC_ROOT / "k8s.io"
    for container in containers.glob("*"):
        run("runc", "--root", containers, "delete", "--force", container.name, check=False)
    mounts = [line.split()[1:3] for line in Path("/proc/mounts").read_text().splitlines()]
    ours = [(Path(point), kind) for point, kind in mounts if Path(point).is_relative_to(STATE)]
    _kill_all(lambda: _processes_in([point for point, kind in ours if kind == "nsfs"]))
    for point, _ in reversed(ours):
        run("umount", "--lazy", point, check=False)
    if _NAMESPACE.exists():
        run("ip", "netns", "delete", NAME)


def _spawn(name, command):
    with (STATE / f"{name}.log").open("a") as log:
        process = subprocess.Popen(
            command,
            cwd=STATE,
            # No proxy settings, and fewer garbage collections, which are dear under emulation.
            env={"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin", "GOGC": "400"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    (STATE / f"{name}.pid").write_text(str(process.pid))


def _processes(belongs):
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if belongs(process):
                found.add(int(process.name))
    return found


def _processes_in(namespaces):
    present = [namespace.stat() for namespace in namespaces if namespace.exists()]
    return _processes(lambda process: any(os.path.samestat((process / "ns/net").stat(), n) for n in present))


def _outer_relays():
    command = "".join(f"{word}\0" for word in config.OUTER_RELAY).encode()
    return _processes(lambda process: (process / "cmdline").read_bytes() == command)


def _kill_all(find):
    def none_left():
        pids = find()
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not pids

    eventually(none_left, "the cluster's processes to end")
