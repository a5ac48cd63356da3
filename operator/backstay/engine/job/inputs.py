"""What an attempt is given: the input file, and for a command the `ARG_*` variables."""

import re
from collections.abc import Sequence

from backstay.api import limits, names
from backstay.api.base import Object
from backstay.api.resources.job import Job
from backstay.api.stored import values
from backstay.engine.job.decision import key_of
from backstay.engine.workflow.step_args import ArgsError

# Linux allows a new program about 2 MiB of arguments and environment, and a pod is limited too.
_ALL_VARIABLES = 512 * limits.KIB
_READ_VARIABLE = re.compile(r"\$[({]?(ARG_\w+)", re.ASCII)


def document(job: Job, data: Object, outputs: Object | str) -> Object:
    meta, link = job.metadata, job.spec.link
    body = {
        "name": meta.name,
        "namespace": meta.namespace,
        "workflow": link and link.workflow,
        "args": data["args"],
        "outputs": outputs,
        "attempt": job.status.attempts if job.status else 1,
        "key": key_of(job),
    }
    optional = {"forward": data.get("forward"), "traceparent": meta.annotations.get(names.TRACEPARENT)}
    optional["scheduledAt"] = meta.annotations.get(names.SCHEDULED_AT)
    return body | {key: value for key, value in optional.items() if value is not None}


def variables(args: Object, command: Sequence[str]) -> dict[str, str]:
    """An arg that no variable can hold exactly, or whose variable an earlier one has, is only in the file.

    Raises ArgsError if the command would read such a variable as empty, and does not look in the file.
    """
    found: dict[str, str] = {}
    room, left_out = _ALL_VARIABLES, set[str]()
    for key, value in sorted(args.items()):
        name = "ARG_" + re.sub(r"[^A-Z0-9]", "_", key.upper())
        text = value if isinstance(value, str) else values.dumps(value)
        size = len(text.encode(errors="surrogatepass"))
        fits = size <= limits.ARG_VARIABLE and len(name) <= 253 and size + len(name) <= room
        if fits and name not in found and not re.search("[\0\ud800-\udfff]", text):
            found[name] = text
            room -= size + len(name)
        else:
            left_out.add(name)
    script = " ".join(command)
    unset = left_out.difference(found).intersection(_READ_VARIABLE.findall(script))
    if unset and "BACKSTAY_INPUT" not in script:
        raise ArgsError(
            f"command: ${min(unset)} would be unset, since a variable holds no NUL, {limits.ARG_VARIABLE} "
            f"bytes at most, and {_ALL_VARIABLES} with the others: read that arg from $BACKSTAY_INPUT"
        )
    return found
