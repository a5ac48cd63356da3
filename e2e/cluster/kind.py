"""A cluster in Docker, by kind."""

import json
import shutil
from pathlib import Path

from e2e.cluster import tuning
from e2e.cluster.host import KUBECONFIG, STATE, ClusterError, run
from e2e.cluster.images import SHELL

CLUSTER = "backstay"
NODE = f"{CLUSTER}-control-plane"

_CONFIG = {
    "kind": "Cluster",
    "apiVersion": "kind.x-k8s.io/v1alpha4",
    "kubeadmConfigPatches": [
        json.dumps({"kind": "KubeletConfiguration", **tuning.KUBELET}),
        json.dumps(
            {
                "kind": "ClusterConfiguration",
                "apiServer": {
                    "extraArgs": {"enable-admission-plugins": f"NodeRestriction,{tuning.ADMISSION_PLUGIN}"}
                },
                # Without election these two outlive a restart of the API server.
                "controllerManager": {"extraArgs": tuning.CONTROLLER_MANAGER | {"leader-elect": "false"}},
                "scheduler": {"extraArgs": tuning.SCHEDULER | {"leader-elect": "false"}},
            }
        ),
    ],
}


class Kind:
    name = "kind"
    emulated = False

    def install(self):
        """Docker is all that building needs; the cluster's tools are the user's to install."""

    def _require_tools(self):
        if missing := [name for name in ("kind", "kubectl", "helm") if not shutil.which(name)]:
            raise ClusterError(
                f"install {' and '.join(missing)}: a test cluster in Docker needs them on PATH"
            )

    def tool(self, name):
        return Path(shutil.which(name))

    def start(self):
        config = STATE / "kind.yaml"
        config.write_text(json.dumps(_CONFIG))
        run("kind", "create", "cluster", "--name", CLUSTER, "--config", config, "--kubeconfig", KUBECONFIG,
            "--wait", "3m")  # fmt: skip

    def stop(self):
        self._require_tools()
        run("kind", "delete", "cluster", "--name", CLUSTER, "--kubeconfig", KUBECONFIG)

    def replenish(self):
        """kind provisions volumes on demand."""

    def prepare_bases(self):
        run("docker", "pull", SHELL)
        return {}

    def build(self, image, dockerfile, context, arguments):
        options = [f"--build-arg={name}={value}" for name, value in arguments.items()]
        run("docker", "build", "--tag", image, "--file", dockerfile, *options, context)

    def load(self, image):
        # `kind load` asks for every platform of an image, which fails for one that Docker pulled.
        archive = STATE / "image.tar"
        run("docker", "save", "--output", archive, image)
        with archive.open("rb") as content:
            self._ctr("images", "import", "-", stdin=content)
        archive.unlink()

    def restart_apiserver(self):
        container = run("docker", "exec", NODE, "crictl", "ps", "--quiet", "--name", "kube-apiserver").strip()
        run("docker", "exec", NODE, "crictl", "stop", "--timeout", "0", container)

    def signal_container(self, container, signal):
        self._ctr("tasks", "kill", "--signal", f"SIG{signal}", container)

    def _ctr(self, *arguments, **options):
        run("docker", "exec", "--interactive", NODE, "ctr", "--namespace", "k8s.io", *arguments, **options)
