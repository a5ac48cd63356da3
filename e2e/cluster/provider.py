"""The choice between the two ways to run a cluster."""

import os
import shutil
from pathlib import Path
from typing import Protocol

from e2e.cluster.bare import Bare
from e2e.cluster.host import STATE, ClusterError, run
from e2e.cluster.kind import Kind

_CHOICE = STATE / "provider"


class Provider(Protocol):
    name: str
    emulated: bool

    def install(self) -> None:
        """Get the tools that the provider can fetch for itself."""

    def tool(self, name: str) -> Path:
        """Where kubectl or helm is."""

    def start(self) -> None:
        """Start a cluster in an empty STATE folder, and write KUBECONFIG."""

    def stop(self) -> None:
        """Remove the cluster, in whatever condition it is. Does nothing if there is none."""

    def replenish(self) -> None:
        """Restock what tests use up."""

    def prepare_bases(self) -> dict[str, str]:
        """Get the Dockerfiles' base images, and return the build arguments that select them."""

    def build(self, image: str, dockerfile: Path, context: Path, arguments: dict[str, str]) -> None: ...

    def load(self, image: str) -> None:
        """Give the node a built image."""

    def restart_apiserver(self) -> None:
        """Kill the API server and have it started again, without waiting for it."""

    def signal_container(self, container: str, signal: str) -> None:
        """Send a signal, such as KILL, to a container's first process."""


def available_provider() -> Provider:
    if shutil.which("docker") and run("docker", "ps", "--format", "table {{.ID}}", check=False):
        return Kind()
    if os.geteuid() == 0 and shutil.which("apt-get"):
        return Bare()
    raise ClusterError("a test cluster needs a running Docker, or else root on a disposable Debian machine")


def remember(provider: Provider) -> None:
    _CHOICE.write_text(provider.name)


def current_provider() -> Provider:
    if not _CHOICE.exists():
        raise ClusterError("there is no test cluster: run `make cluster-up`")
    return {Kind.name: Kind, Bare.name: Bare}[_CHOICE.read_text()]()
