"""Every limit that a user can meet. Sizes are in bytes."""

from backstay_worker.codec import MAX_VALUE

KIB = 1024
MIB = 1024 * KIB

STEPS = 5_000
FINALLY_STEPS = 100
WORKERS = 100
PARAMETERS = 256
JOB_DEPS = 100
# Sub-flows, waited-for children and rescues each add one level.
DEPTH = 16
# A longer chain of parents can only be a circle of links that were written by hand.
PARENT_CHAIN = 4 * DEPTH
ATTEMPTS = 10_000
ITEMS = 10_000_000
BATCH_SIZE = 50_000
# A JobBatch: its entries, the characters of its `argsJson`, and those of its name.
ENTRIES = 10_000
ENTRIES_JSON = 2 * MIB
BATCH_NAME = 58
FEW_ENTRIES = 500
"""Batches of more entries take turns, so that together they do not keep the API server from other work."""
FEW_ENTRY_JOBS = 10
"""Where more of a batch's entries need Jobs, the discarded ones get none, and the others take turns."""
CHAIN_ARGS = 2 * KIB
CHAIN_LEDGER = 16 * KIB
"""Each commit holds a chain's ledger, and costs little while zlib still sees the one before it."""
DURATION_DAYS = 3_650
# The tenants of a queue whose recent starts are stored in its status.
RECORDED_TENANTS = 10_000
# Ticks that wait their turn under `overlap: Queue`.
QUEUED_TICKS = 100
# A Schedule's unfinished triggers, the ticks of one, and its runs at once under `overlap: Allow`.
BACKFILLS = 100
BACKFILL_TICKS = 10_000
BACKFILL_RUNS = 100
# The ranges in which a Schedule records the ticks that have run.
TICK_RANGES = 50
# The answers that a run keeps for steps that have not started, in bytes.
EARLY_ANSWERS = 256 * KIB
# A namespace's step cache. Each of its 16 indexes has a sixteenth of both.
CACHE_ENTRIES = 2_048
CACHE_BYTES = 64 * MIB
CACHED_OUTPUT = MIB

# One expression: its characters, the turns of all its macros, and the bytes that it may handle.
EXPRESSION = 4_096
EXPRESSION_LOOPS = 10_000
EXPRESSION_COST = 128 * MIB

# Args, an output, an item.
VALUE = MAX_VALUE
# A step's args, or a run's result, once expressions are resolved: room for an output of any size.
RESOLVED = 2 * MIB
# What the kubelet keeps of a termination message. An output must be shorter to be known whole.
SMALL_OUTPUT = 4 * KIB
# The longest arg that is also an environment variable.
ARG_VARIABLE = 32 * KIB
# A command's deps' outputs together, or a fan-out's gathered list.
INPUT = 8 * MIB
# One stored value, such as a page of a fan-out's results.
STORED = 32 * MIB

# An output, where there is an object store. Not one that is secret, or an item's.
STORED_OUTPUT = 8 * MIB
# The args, outputs and results that a run's archive keeps.
ARCHIVE = 16 * MIB
# The names in each field of a task's `artifacts`.
ARTIFACTS = 32
# The characters of one file in `text`.
ARTIFACT_TEXT = 64 * KIB
# One artifact, and one of the objects that hold it: S3 takes 5 GB in one request.
ARTIFACT = 1024 * 1024 * MIB
ARTIFACT_PART = 4096 * MIB
# One that is published. The store copies it in one request, which its Job waits for.
PUBLISHED = 1024 * MIB
# The items of a fan-out, or the objects under a URL, that one `get` gathers.
ARTIFACT_FILES = 10_000

# A batch is split into Jobs whose items, with their own args, come to this much. One item always fits.
BATCH_INPUT = MIB
# What each item counts for on top of that, since an item that waits for a retry has a record.
BATCH_ITEM_COST = 100
# An attempt starts no further item once its results come to this much. The next attempt goes on.
BATCH_RESULTS = MIB
# With no `batchSize`, a fan-out of up to this many items has a Job for each.
UNBATCHED_ITEMS = 50
# An automatic batch is sized to take the first of these, in seconds, and begins no item after the second.
BATCH_SECONDS = 0.2
BATCH_SECONDS_AT_MOST = 0.3
# It also ends once this many of its items have not succeeded.
BATCH_FAILURES = 1_000
# A fan-out writes a page once it has results of this size, or of this many Jobs.
PAGE = MIB
PAGE_JOBS = 100

# A Job keeps its last errors, each cut to these lengths in characters.
ERRORS = 5
MESSAGE = 1_000
DETAIL = 4_000
# A Job or Workflow keeps this many of the spans between an end and a retry.
DEAD_SPANS = 10
# A fan-out keeps this much of the error of every item that failed.
ITEM_MESSAGE = 300
# It keeps the traceback and log of this many failed items, and stores them without waiting for a full page.
TRACEBACKS = 50
# A batch's Job keeps the errors of this many items that wait for a retry.
RETRY_MESSAGES = 100

# How many logs of failed attempts are kept, each of up to `wire.MAX_LOG` bytes, and their size once packed.
JOB_LOGS = ERRORS
RUN_LOGS = 100
NAMESPACE_LOGS = 1_000
NAMESPACE_LOG_BYTES = 16 * MIB

# One manifest file, its aliases expanded: its size, how many values it holds and how deep they nest.
MANIFEST = 16 * MIB
MANIFEST_VALUES = 1_000_000
MANIFEST_DEPTH = 100
# One object as JSON: the largest request that the API server takes.
OBJECT = 3 * MIB
