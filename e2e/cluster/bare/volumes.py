"""A default StorageClass that behaves like kind's, served from a stock of folders that are never reused."""

import secrets

from e2e.cluster.host import STATE
from e2e.harness.api import path

CLASS = "standard"
STOCK = 100


def create_class(api):
    api.create(
        path("storageclasses"),
        {
            "metadata": {
                "name": CLASS,
                "annotations": {"storageclass.kubernetes.io/is-default-class": "true"},
            },
            "provisioner": "kubernetes.io/no-provisioner",
            "volumeBindingMode": "WaitForFirstConsumer",
        },
    )


def restock(api):
    unclaimed = sum("claimRef" not in volume["spec"] for volume in api.list(path("persistentvolumes")))
    for _ in range(STOCK - unclaimed):
        folder = STATE / "volumes" / f"volume-{secrets.token_hex(6)}"
        folder.mkdir(parents=True)
        folder.chmod(0o777)
        spec = {
            "storageClassName": CLASS,
            "capacity": {"storage": "1Ti"},
            "accessModes": ["ReadWriteOnce"],
            "persistentVolumeReclaimPolicy": "Retain",
            "hostPath": {"path": str(folder), "type": "Directory"},
        }
        api.create(path("persistentvolumes"), {"metadata": {"name": folder.name}, "spec": spec})
