"""The labels, annotations and derived names that Backstay puts on objects."""

import hashlib
import re
from functools import lru_cache

GROUP = "backstay.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

# Labels.
MANAGED_BY = "app.kubernetes.io/managed-by"
MANAGER = "backstay"
WORKFLOW = f"{GROUP}/workflow"  # The name of the outermost run that an object belongs to.
RUN = f"{GROUP}/run"  # The UID of the Workflow whose step this Job is.
STEP = f"{GROUP}/step"
ROLE = f"{GROUP}/role"  # See `link.Role`. A Job or Workflow without it stands alone.
WORKER = f"{GROUP}/worker"  # The worker whose settings were copied into this Job.
JOB = f"{GROUP}/job"  # On a pod: its Job's name.
BATCH = f"{GROUP}/batch"  # On a JobBatch, its entries and its carriers: the batch's name.
FOLLOWS = f"{GROUP}/follows"  # On a chain's JobBatch: the one whose entry began it.
POOL = f"{GROUP}/pool"
SCHEDULE = f"{GROUP}/schedule"
PRUNE = f"{GROUP}/prune"  # "true" on what the client, a Schedule or a handler created.
CLIENT = f"{GROUP}/client"  # Which client created it, so that the client can watch only its own.
VALUE = f"{GROUP}/value"  # "true" on the ConfigMaps and Secrets that hold Backstay's values.
LOG = f"{GROUP}/log"  # On a kept log: the UID of the outermost run or Job that it belongs to.
CACHE = f"{GROUP}/cache"  # "true" on the step cache's indexes and its copies of outputs.
JOURNAL = f"{GROUP}/journal"  # On a Journal, a `stored.journal.Part`. Also on the anchor of a family.

# Annotations.
REQUEST = f"{GROUP}/request"  # A `request.Request` as JSON.
TRACEPARENT = f"{GROUP}/traceparent"
RESTARTED_AT = f"{GROUP}/restarted-at"  # On a Worker: each new value replaces the pods of its pool.
TITLE = f"{GROUP}/title"  # This and the next are set by users, for the dashboard.
DESCRIPTION = f"{GROUP}/description"
SCHEDULED_AT = f"{GROUP}/scheduled-at"  # The tick that a Schedule made this for.
TRIGGER = f"{GROUP}/trigger"  # The id of the request, if a Schedule made this because it was triggered.
CREATOR = f"{GROUP}/creator"  # The UID of what would create this again, were it pruned too soon.
PREVIOUS_VERSION = f"{GROUP}/previous-version"  # On an anchor: its version before its owner was last set.
# On a Workflow whose items are being uploaded: any text, changed as a heartbeat. The run does not
# start while it is there, and is deleted if it stops changing. On a JobBatch, its args are yet to come.
UPLOADING = f"{GROUP}/uploading"
PAGES = f"{GROUP}/pages"  # A JSON list: how many items each uploaded page holds.
ENTRIES = f"{GROUP}/entries"  # On a JobBatch whose args are in a ConfigMap: how many they are.
CHAIN = f"{GROUP}/chain"  # On a JobBatch that was made for a chain: the digest of its links.

READER = "backstay-object-store"  # The ConfigMap by which a client reads its namespace's objects.

UNDO_FINALIZER = f"{GROUP}/undo"  # Holds an unfinished Workflow until it is undone.
RESULT_FINALIZER = f"{GROUP}/result"  # Holds a step's Job until its run has recorded it.
JOURNAL_FINALIZER = f"{GROUP}/journal"  # Holds a namespace's Journal while runs depend on it.

CONTEXT_VARIABLE = "BACKSTAY_CONTEXT"
"""The kubeconfig context that a `resource` step acts in. In a pod it is empty: the service account."""

_NOT_IN_A_NAME = re.compile("[^a-z0-9]+")


def digest(*parts: object, length: int = 10) -> str:
    text = "\0".join(map(str, parts))
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:length]


def derive(readable: str, *identity: object) -> str:
    """A valid name of at most 63 characters, which only `identity` makes unique."""
    stem = _NOT_IN_A_NAME.sub("-", readable.lower())[:50].strip("-")
    return f"{stem or 'x'}-{digest(*identity, length=12)}"


@lru_cache(maxsize=1024)
def step_job(workflow: str, uid: str, step: str, epoch: int, *, undo: bool) -> str:
    """The Job of a step that does not fan out, or of its undo."""
    what = f"{step[:30]}{'-undo' if undo else ''}"
    return derive(f"{workflow[: 49 - len(what)]}-{what}", uid, step, epoch, undo)


def item_page(workflow: str, uid: str, number: int) -> str:
    """The ConfigMap that holds one page of a run's uploaded items, as a JSON list."""
    return derive(f"{workflow}-items-{number}", uid, "items", number)


def attempt_pod(job: str, uid: str, launch: int) -> str:
    """The pod of an attempt that has one to itself."""
    return derive(f"{job[:44]}-{launch}", uid, launch)
