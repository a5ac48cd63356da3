"""What the containers that move a command's artifacts need beyond other helper containers. No I/O."""

from backstay.api.base import Object
from backstay.api.resources.task import Task
from backstay_worker.artifacts import git

FOLDER = "/backstay/artifacts"
# A checksum is computed at the speed of the network, which a lower CPU limit would slow.
RESOURCES = {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"cpu": "1", "memory": "128Mi"}}


def trust_checkouts(task: Task) -> list[Object]:
    """Variables for `main`. A helper owns what it gets, and git refuses a repository of another user's."""
    names = [*(task.artifacts.git or ()), *(task.artifacts.get or ())] if task.artifacts else []
    if not names or any(each["name"] == "GIT_CONFIG_COUNT" for each in task.env or ()):
        return []
    variables = git.as_variables([("safe.directory", f"{FOLDER}/{name}") for name in names])
    return [{"name": name, "value": value} for name, value in variables.items()]


def let_read_files_of(main: Object, collector: Object, spec: Object) -> None:
    """Give the collector the access that `main` has, so that it can read files that only their owner may."""
    given = {**spec.get("securityContext", {}), **main.get("securityContext", {})}
    context = collector["securityContext"]
    if given.get("runAsUser"):
        context["runAsUser"] = given["runAsUser"]
    elif not given.get("runAsNonRoot") and "runAsUser" in context:
        # The image chooses the user, who may be root. The collector's mounts are all read-only.
        context |= {"runAsNonRoot": False, "runAsUser": 0}
        context["capabilities"] = {"drop": ["ALL"], "add": ["DAC_OVERRIDE"]}
