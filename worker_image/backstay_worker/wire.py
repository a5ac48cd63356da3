"""The protocol between a runner and the gateway.

Every call is a POST of JSON, with `Authorization: Bearer TOKEN`. The runner retries connection errors,
5xx, 429 and 401 for ever. Any other refusal has the body `{"message": ...}`.

Values (args, outputs, items, forwards) sit in a body in `codec`'s form, so bytes are `{"$bytes": ...}`. The
fields marked "JSON text" hold the result of `codec.encode` as a string, which the gateway need not parse.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, Final, Literal, TypedDict

if TYPE_CHECKING:
    from typing import Required  # Python 3.10 lacks it, and never evaluates these annotations.

GATEWAY_ENV: Final = "BACKSTAY_GATEWAY"
GATEWAY_SERVICE_ENV: Final = "BACKSTAY_GATEWAY_SERVICE"
"""The DNS name of the gateway's Service. If that is recreated, the name gives its new address."""
GATEWAY_CA_ENV: Final = "BACKSTAY_GATEWAY_CA"
"""Holds the PEM text of the certificate authority."""
TOKEN_FILE_ENV: Final = "BACKSTAY_TOKEN_FILE"
START_TIMEOUT_ENV: Final = "BACKSTAY_START_TIMEOUT"
"""The seconds that the app may take to become ready."""
ARTIFACTS_ENV: Final = "BACKSTAY_ARTIFACTS"
"""The folder of a task's artifacts."""
WORKSPACE_ENV: Final = "BACKSTAY_WORKSPACE"
ITEMS_FOLDER: Final = ".items"
"""In a batch, holds a folder for each item, by index."""
MAX_ATTEMPTS_ENV: Final = "BACKSTAY_MAX_ATTEMPTS_PER_PROCESS"
LONGEST_GRACE_ENV: Final = "BACKSTAY_LONGEST_GRACE"
"""The seconds after SIGTERM for which an attempt that has a timeout may go on."""
PORT_ENV: Final = "PORT"
"""Where the server of a pool that has a `port` must listen."""
SERVER_NAME: Final = "backstay-gateway"
"""The name that the gateway's certificate is verified for, whatever its address."""

POLL_PATH: Final = "/v1/poll"
"""Poll -> PollReply. One at a time; the first means that the runner is ready."""
RESULT_PATH: Final = "/v1/result"
"""Result -> 200 once recorded, or 409 if superseded. Either is the acknowledgement."""
RESULTS_PATH: Final = "/v1/results"
"""A list of Results -> 200 once each is recorded or superseded. After a refusal, each is sent alone."""
OUTPUT_PATH: Final = "/v1/output"
"""OutputRequest -> the step's output, or 404."""
COUNT_PATH: Final = "/v1/count"
"""CountRequest -> a number."""
PROGRESS_PATH: Final = "/v1/progress"
"""ProgressRequest -> 200, or 409 if superseded."""
INPUT_PATH: Final = "/v1/input"
"""{} -> the bytes of a plain image's input file."""
ARTIFACTS_PATH: Final = "/v1/artifacts"
"""ArtifactCall -> ArtifactReply, or 409 if superseded."""

POLL_SECONDS: Final = 20
"""The gateway answers a poll within this time."""
GIVE_UP_SECONDS: Final = 30
"""A connection that stays silent this long is dropped, and the call is made again."""

GRACE_SECONDS: Final = 0.1
"""See `Batch.seconds`."""

MAX_BODY: Final = 32 * 1024 * 1024
MAX_BATCH_BODY: Final = 8 * 1024 * 1024
"""A batch ends early once its result has grown to this size, whatever its `result_limit`."""
MAX_FILE: Final = 9 * 1024 * 1024
MAX_CHILDREN: Final = 1000
MAX_MESSAGE: Final = 1024
MAX_DETAIL: Final = 4096
MAX_PROGRESS_MESSAGE: Final = 200
MAX_LOG: Final = 64 * 1024
"""How much of the end of a failed attempt's log is kept."""

Mode = Literal["blocking", "non_blocking", "fire_and_forget"]

Outcome = Literal[
    "complete",
    "retry",  # Retry, or any other exception
    "discard",
    "cancel",
    "snooze",
    "timeout",
    "crashed",  # the slot's process died
    "stopped",  # on the gateway's order
    "interrupted",  # the runner got SIGTERM
    "batch",
    "file",
]

BAD_ARTIFACT: Final = "BadArtifact"
BAD_OUTPUT: Final = "BadOutput"
CRASHED: Final = "Crashed"
IMPORT_FAILED: Final = "ImportFailed"
INVALID: Final = "Invalid"
OOM_KILLED: Final = "OOMKilled"
START_TIMEOUT: Final = "StartTimeout"
UNKNOWN_HANDLER: Final = "UnknownHandler"


class Poll(TypedDict, total=False):
    held: Required[list[str]]
    """Attempts received and not yet acknowledged. The gateway repeats `start` until the id is here."""
    stopping: Required[list[str]]
    """Those of `held` that are being stopped or have ended. The gateway repeats `stop` until then."""
    draining: Required[bool]
    moves_artifacts: bool
    """Runners of 0.1.0 do not, and would complete an attempt without them."""
    runs_entries: bool
    """Runners of 0.1.0 do not, and would give each entry's args to its handler as `item`."""


class Forward(TypedDict, total=False):
    """The step that is being undone or rescued."""

    args: dict[str, Any]
    output: Any
    error: Any
    key: str


class Input(TypedDict, total=False):
    name: Required[str]
    namespace: Required[str]
    workflow: Required[str | None]
    args: Required[dict[str, Any]]
    outputs: Required[dict[str, Any]]
    """Some of the direct deps' outputs. The rest are fetched when a handler asks."""
    attempt: Required[int]
    key: Required[str]
    forward: Forward | None
    traceparent: str | None
    scheduledAt: str | None


class Batch(TypedDict, total=False):
    """Parallel lists, with one position for each call of the handler."""

    indexes: Required[list[int]]
    items: Required[list[Any]]
    args: Required[list[dict[str, Any]] | None]
    forwards: Required[list[Forward] | None]
    attempts: Required[list[int] | None]
    result_limit: int
    """No further item begins once the result has this many bytes. Runners of 0.1.0 ignore it."""
    seconds: float
    """Makes it an automatic batch: no further item begins after this long, or after one that has children.

    If an item still runs GRACE_SECONDS later, the runner sends a Result that has `running`.
    """
    failure_limit: int
    """No further item begins once this many have not completed."""
    entries_of: str
    """The JobBatch whose entries these are. Each item is then the args of a Job, named by `entry_name`."""


class Artifacts(TypedDict, total=False):
    get: Required[bool]
    """Whether there is anything to download."""
    put: Required[list[str]]
    optional: list[str]
    """Of `put`, those that the program need not write."""
    always: list[str]
    """Of `put`, those to store also if the program fails, as far as it wrote them."""
    workspace: dict[str, str]
    """Of `put`, those that are in the workspace, each with its path there."""
    failed: bool
    """For a collector: the command has failed."""
    folder: str
    """Where they are. The runner adds this."""


class Assignment(TypedDict, total=False):
    """One attempt. A handler's has every field but `batch`; a collector's has only `id`."""

    id: Required[str]
    handler: str
    timeout: float | None
    """Seconds; for each item, in a batch."""
    secret: bool
    deps: list[str]
    input: Input
    batch: Batch | None
    artifacts: Artifacts
    """Only if it has any. A collector is given this if its command succeeded."""
    output_limit: int
    """Only if the output may be larger than `codec.MAX_VALUE`."""
    timed: bool
    """Asks for `Result.seconds`."""


class PollReply(TypedDict):
    start: list[Assignment]
    stop: list[str]


class Child(TypedDict):
    handler: str | None
    mode: Mode
    args: str
    """JSON text."""
    task: dict[str, Any]
    """Task fields in camelCase. The args of `rescue` and `compensate` are JSON text, in `argsJson`."""


class Ending(TypedDict, total=False):
    """How an attempt, or one item of a batch, ended."""

    outcome: Required[Outcome]
    started: Required[bool]
    """Whether the handler was called, and so may have had effects."""
    reason: str
    message: str
    detail: str
    """The traceback."""
    after: float
    """Seconds until the next run, for `retry` and `snooze`."""


class Failure(Ending):
    position: int


class Printed(TypedDict, total=False):
    """Sent unless the attempt succeeded. Runners of 0.1.0 never send it."""

    log: str
    """The last MAX_LOG bytes of what the attempt printed."""
    item_logs: dict[str, str]
    """For a batch, by position: the last MAX_DETAIL bytes that were printed before that item failed.

    For an automatic batch: the last MAX_LOG bytes that the item itself printed.
    """


class Result(Ending, Printed, total=False):
    id: Required[str]
    output: str
    """JSON text: for a batch, of a list with every position (null unless complete). Base64, for a file."""
    children: list[Child]
    failures: list[Failure]
    reached: int
    """How many positions of a batch were begun. The rest have not run."""
    running: bool
    """An interim result: the item at `reached` still runs, and is the last. The final one repeats all."""
    seconds: float
    """How long the handler's calls took. Runners of 0.1.0 never send it."""
    size: int
    """The length of a file. Past MAX_FILE, `output` is left out."""


ArtifactKind = Literal["file", "program", "folder"]
"""A program is a file that may be run. A folder travels as a tar archive."""


class ArtifactCall(TypedDict, total=False):
    id: str
    """Empty for the pod's one command."""
    do: Literal[
        "locate",  # -> downloads
        "upload",  # name, index, size -> parts
        "commit",  # name, index, size, kind, sha256: the upload is complete
        "wait",  # message: why the store cannot be reached; or no message, once it can
        "fail",  # ending: for a command, which has no runner to report it
    ]
    name: str
    index: int | None
    size: int
    kind: ArtifactKind
    sha256: str
    message: str
    ending: Ending


class Git(TypedDict, total=False):
    repo: Required[str]
    revision: Required[str]
    depth: Required[int]
    """0 for the whole history."""
    username: str
    password: str
    authority: str
    """The PEM text of the certificates to trust."""


class Download(TypedDict, total=False):
    path: Required[str]
    """Under the attempt's folder."""
    urls: Required[list[str]]
    """Its parts, in order. None for an empty folder."""
    kind: Required[ArtifactKind]
    sha256: Required[str | None]
    in_store: Required[bool]
    part: str | None
    """The one file or folder to take from it."""
    optional: bool
    """Leave it out if it lacks that part, or if a server other than the store answers 404 or 410."""
    git: Git
    """In place of `urls`: what to check out."""


class ArtifactReply(TypedDict, total=False):
    downloads: list[Download]
    parts: list[tuple[str, int]]
    """URLs to PUT the artifact's bytes to, each with how many it takes."""
    away: str
    """The store does not answer the operator: ask again later."""
    refused: str


class OutputRequest(TypedDict):
    id: str
    step: str


class Progress(TypedDict):
    done: float
    total: float | None
    message: str | None


class ProgressRequest(Progress):
    id: str


class CountRequest(TypedDict):
    id: str
    labels: dict[str, str]
    completed: int
    """How many entries of a JobBatch the attempt has completed so far. A runner of 0.1.0 leaves it out."""


_LOG_LINE = re.compile(r"\[([^\s#\]]+)#(\d+)\] (.*)", re.DOTALL)


def entry_name(batch: str, position: int) -> str:
    return f"{batch}-{position}"


def log_prefix(job_name: str, attempt: int) -> str:
    """What a runner puts before each line that an attempt prints."""
    return f"[{job_name}#{attempt}] "


def split_log_line(line: str) -> tuple[str, int, str] | None:
    """The Job's name, the attempt and the text of a line; None for a line of the runner's own."""
    match = _LOG_LINE.fullmatch(line)
    return (match[1], int(match[2]), match[3]) if match else None
