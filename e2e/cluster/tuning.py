"""Settings that both providers give Kubernetes, so that its own rate limits do not slow the tests."""

QPS = 500
BURST = 1000

KUBELET = {"maxPods": 250, "kubeAPIQPS": QPS, "kubeAPIBurst": BURST}
CONTROLLER_MANAGER = {"kube-api-qps": str(QPS), "kube-api-burst": str(BURST)}
SCHEDULER = CONTROLLER_MANAGER
# Off by default, but on in OpenShift: the chart's RBAC has to satisfy it.
ADMISSION_PLUGIN = "OwnerReferencesPermissionEnforcement"
