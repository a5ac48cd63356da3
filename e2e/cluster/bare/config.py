"""The addresses, credentials, configuration files and command lines of the cluster's daemons."""

import base64
import json
import secrets

from e2e.cluster import tuning
from e2e.cluster.bare.tools import BIN
from e2e.cluster.host import KUBECONFIG, STATE, run

NODE = "node1"
NODE_IP = "10.88.6.1"
POD_RANGE = "10.89.0.0/22"
SERVICE_RANGE = "10.96.0.0/24"
API_SERVICE_IP = "10.96.0.1"
HOST_PORT = 16443
PAUSE = "backstay-pause:dev"

CONTAINERD_SOCKET = STATE / "containerd.sock"
RUNC_ROOT = STATE / "runc"
API_SOCKET = STATE / "api.sock"
_INNER_KUBECONFIG = STATE / "inner.kubeconfig"


def _command(program, flags):
    return [BIN / program, *(f"--{name}={value}" for name, value in flags.items())]


_CONTROLLER = {"kubeconfig": _INNER_KUBECONFIG, "leader-elect": "false", "secure-port": 0}

# Relative paths are in STATE, where the daemons run.
DAEMONS = {
    "etcd": _command("etcd", {"data-dir": "etcd", "log-level": "warn"}),
    "containerd": ["containerd", "--config", "containerd.toml"],
    "apiserver": _command(
        "kube-apiserver",
        {
            "etcd-servers": "http://127.0.0.1:2379",
            "advertise-address": NODE_IP,
            "service-cluster-ip-range": SERVICE_RANGE,
            "tls-cert-file": "server.crt",
            "tls-private-key-file": "server.key",
            "token-auth-file": "tokens.csv",
            "authorization-mode": "RBAC",
            "enable-admission-plugins": tuning.ADMISSION_PLUGIN,
            "service-account-key-file": "accounts.key",
            "service-account-signing-key-file": "accounts.key",
            "service-account-issuer": "https://kubernetes.default.svc",
            "kubelet-preferred-address-types": "InternalIP",
        },
    ),
    "controller-manager": _command(
        "kube-controller-manager",
        _CONTROLLER
        | tuning.CONTROLLER_MANAGER
        | {"service-account-private-key-file": "accounts.key", "root-ca-file": "ca.crt"},
    ),
    "scheduler": _command("kube-scheduler", _CONTROLLER | tuning.SCHEDULER),
    "kubelet": _command(
        "kubelet",
        {
            "config": "kubelet.json",
            "kubeconfig": _INNER_KUBECONFIG,
            "root-dir": STATE / "kubelet",
            "cert-dir": STATE / "kubelet-certs",
            "hostname-override": NODE,
            "node-ip": NODE_IP,
        },
    ),
    "proxy": _command(
        "kube-proxy",
        {
            "kubeconfig": _INNER_KUBECONFIG,
            "hostname-override": NODE,
            "proxy-mode": "iptables",
            "cluster-cidr": POD_RANGE,
            # Zero leaves these machine-wide settings as they are.
            "oom-score-adj": 0,
            "conntrack-max-per-core": 0,
            "conntrack-tcp-timeout-established": 0,
            "conntrack-tcp-timeout-close-wait": 0,
        },
    ),
    "inner-relay": ["socat", f"UNIX-LISTEN:{API_SOCKET},fork,backlog=256", f"TCP:{NODE_IP}:6443,nodelay"],
}

OUTER_RELAY = [
    "socat",
    f"TCP-LISTEN:{HOST_PORT},bind=127.0.0.1,reuseaddr,fork,nodelay,backlog=256",
    f"UNIX-CONNECT:{API_SOCKET}",
]

_CONTAINERD = f"""\
version = 2
root = "{STATE}/containerd"
state = "{STATE}/containerd-state"
grpc.address = "{CONTAINERD_SOCKET}"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
restrict_oom_score_adj = true
disable_hugetlb_controller = true
netns_mounts_under_state_dir = true

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "{STATE}/cni"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
Root = "{RUNC_ROOT}"
"""

_POD_NETWORK = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "plugins": [
        {
            "type": "bridge",
            "bridge": "pods0",
            "isDefaultGateway": True,
            "hairpinMode": True,
            "ipam": {"type": "host-local", "subnet": POD_RANGE, "dataDir": f"{STATE}/ipam"},
        }
    ],
}

_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "address": NODE_IP,
    "healthzPort": 0,
    # Only the cluster's own network namespace can reach the kubelet.
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "containerRuntimeEndpoint": f"unix://{CONTAINERD_SOCKET}",
    "podLogsDir": f"{STATE}/pod-logs",
    # Nothing answers there, so lookups fail at once. With no address, every pod would get a warning Event.
    "clusterDNS": ["127.0.0.1"],
    "resolvConf": "",
    # The machine is not the kubelet's to manage.
    "cgroupDriver": "cgroupfs",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "oomScoreAdj": 0,
    "makeIPTablesUtilChains": False,
    # A collected image could not be pulled again.
    "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
    "imageGCHighThresholdPercent": 100,
    **tuning.KUBELET,
}


def write():
    (STATE / "cni").mkdir()
    (STATE / "cni/pods.conflist").write_text(json.dumps(_POD_NETWORK))
    (STATE / "containerd.toml").write_text(_CONTAINERD)
    (STATE / "kubelet.json").write_text(json.dumps(_KUBELET))
    _write_keys()
    token = secrets.token_hex()
    _write_private(STATE / "tokens.csv", f"{token},admin,admin,system:masters\n")
    _write_private(KUBECONFIG, _kubeconfig(f"127.0.0.1:{HOST_PORT}", token))
    _write_private(_INNER_KUBECONFIG, _kubeconfig(f"{NODE_IP}:6443", token))


def _write_keys():
    def certify(name, extensions, *signer):
        key = [
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:prime256v1",
            "-noenc",
            "-keyout",
            f"{name}.key",
        ]
        certificate = ["-x509", "-days", "365", "-subj", f"/CN=backstay-test-{name}", "-out", f"{name}.crt"]
        added = [word for extension in extensions for word in ("-addext", extension)]
        run("openssl", "req", *key, *certificate, *added, *signer, cwd=STATE)

    names = f"subjectAltName=IP:127.0.0.1,IP:{NODE_IP},IP:{API_SERVICE_IP}"
    certify("ca", ["keyUsage=critical,keyCertSign"])
    certify("server", ["basicConstraints=critical,CA:FALSE", names], "-CA", "ca.crt", "-CAkey", "ca.key")
    run("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", STATE / "accounts.key")


def _kubeconfig(address, token):
    name = "backstay-test"
    authority = base64.b64encode((STATE / "ca.crt").read_bytes()).decode()
    cluster = {"server": f"https://{address}", "certificate-authority-data": authority}
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        }
    )


def _write_private(file, text):
    file.touch(0o600)
    file.write_text(text)
