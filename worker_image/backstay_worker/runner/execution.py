"""The one place where a call of a handler becomes a Result: in a slot, and in a test's own process.

Values in an Assignment are decoded (`codec.decode` of the poll's answer), so bytes are `bytes`.
"""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, cast

from backstay_worker import codec, wire
from backstay_worker.handlers import Handler, typed_job
from backstay_worker.job import Context, Job, Services, copy
from backstay_worker.outcomes import BadOutput, Invalid, ending_of, shorten
from backstay_worker.runner.batch_progress import MAX_TRACEBACKS, BatchProgress
from backstay_worker.runner.item_failures import ItemFailures

Waiter = Callable[[Awaitable[Any]], Any]


def execute(
    assignment: wire.Assignment,
    handlers: Handler | Mapping[str, Handler],
    services: Services,
    *,
    wait: Waiter,
    reraise: bool = False,
    batch_progress: BatchProgress | None = None,
    failures: ItemFailures | None = None,
    on_item_failure: Callable[[int], None] = lambda position: None,
    next_item: Callable[[int], bool] = lambda position: True,
) -> wire.Result:
    """Run an assignment with a function, or with the handler that it names in `handlers`.

    `wait` runs an `async def` handler to its end.
    `reraise` lets out whatever the handler raises, Retry and the like included.
    A batch resumes from `batch_progress`, and pauses when `failures` asks for a new process.
    `on_item_failure` is called as soon as one of a batch's first failures happens.
    `next_item` is called between the items of an automatic batch, and says whether another may begin.
    Timeouts are the caller's to enforce.
    """
    if isinstance(handlers, Mapping):
        if assignment["handler"] not in handlers:
            return result_of(assignment["id"], _unknown(assignment["handler"], handlers))
        handlers = handlers[assignment["handler"]]
    if "artifacts" in assignment:
        from backstay_worker.artifacts.handler_folder import with_folder

        handlers = with_folder(handlers, assignment, wait)
    call = _Call(handlers, wait, reraise, assignment.get("output_limit", codec.MAX_VALUE))
    context = Context(assignment, services)
    batch = assignment.get("batch")
    if batch is None:
        return _run_one(assignment["id"], call, context)
    if batch_progress is None:
        batch_progress = BatchProgress()
        batch_progress.reset()
    _run_batch(batch, call, context, batch_progress, failures, on_item_failure, next_item)
    return batch_progress.result(assignment["id"], len(batch["indexes"]))


def result_of(attempt_id: str, ending: wire.Ending) -> wire.Result:
    return cast(wire.Result, {"id": attempt_id, **ending})


class _Call:
    def __init__(self, function: Handler, wait: Waiter, reraise: bool, limit: int) -> None:
        self._limit = limit
        self._function = function
        self._typed = typed_job(function)
        self._wait = wait
        self._reraise = reraise
        self._pid = os.getpid()

    def output(self, job: Job) -> str:
        """Call the handler, and return its output as JSON text."""
        if self._typed:
            from backstay_worker import typed_args  # Only typed handlers pay for this import.

            job.args = typed_args.parse(*self._typed, job.args)
        value = self._function(job)
        if hasattr(type(value), "__await__"):
            value = self._wait(value)
        try:
            text = codec.encode(value, "output")
        except (TypeError, ValueError) as error:
            raise BadOutput(error) from None
        # A lone string counts its own length, but with its escapes it must still fit in a Result.
        if (
            len(text) > wire.MAX_BODY // 8
            and (size := len(text.encode(errors="replace"))) > wire.MAX_BODY * 3 // 8
        ):
            raise BadOutput(
                f"the output is {size} bytes as JSON, and the limit is {self._limit}: write it as an artifact"
            )
        # No character takes more than four bytes.
        if len(text) > self._limit // 4 and (size := codec.size(text)) > self._limit:
            raise BadOutput(
                f"the output is {size} bytes, and the limit is {self._limit}: "
                "write the data as an artifact, or store it elsewhere and return a reference"
            )
        return text

    def ending(self, error: BaseException, *, detail: bool = True) -> wire.Ending:
        """The Ending for a handler's exception. Re-raises Ctrl-C, and SystemExit in a forked process."""
        cancelled = getattr(sys.modules.get("asyncio"), "CancelledError", Exception)
        if self._reraise or not isinstance(error, Exception | SystemExit | cancelled):
            raise error
        if isinstance(error, SystemExit) and os.getpid() != self._pid:
            raise error
        return ending_of(error, detail=detail)


def _run_one(attempt_id: str, call: _Call, context: Context) -> wire.Result:
    given = context.input
    job = Job(context, copy(given["args"]), given["key"], given["attempt"], given.get("forward"))
    try:
        output = call.output(job)
    except BaseException as error:
        return result_of(attempt_id, call.ending(error))
    result: wire.Result = {"id": attempt_id, "outcome": "complete", "started": True, "output": output}
    if job.children:
        result["children"] = job.children
    return result


def _run_batch(
    batch: wire.Batch,
    call: _Call,
    context: Context,
    batch_progress: BatchProgress,
    failures: ItemFailures | None,
    on_item_failure: Callable[[int], None],
    next_item: Callable[[int], bool],
) -> None:
    shared, key, forward = context.input["args"], context.input["key"], context.input.get("forward")
    mutable = {name: value for name, value in shared.items() if isinstance(value, dict | list)}
    indexes, items = batch["indexes"], copy(batch["items"])
    own_args, forwards, attempts = copy(batch.get("args")), batch.get("forwards"), batch.get("attempts")
    automatic, entries_of = "seconds" in batch, batch.get("entries_of")
    if not batch_progress.position:
        batch_progress.start(batch)
    errors: Counter[tuple[type, int]] = Counter()
    for position in range(batch_progress.position, len(indexes)):
        if not batch_progress.open() or (automatic and position and not next_item(position)):
            break
        args = shared | copy(mutable) if mutable else shared.copy()
        if own_args:
            args.update(own_args[position])
        args.update(items[position] if entries_of else {"item": items[position]})
        attempt = (attempts and attempts[position]) or 1
        job = Job(
            context, args, f"{key}-{indexes[position]}", attempt, forwards[position] if forwards else forward
        )
        if entries_of:
            job._name = wire.entry_name(entries_of, indexes[position])
            job._entries_completed = position - batch_progress.failures
        try:
            output = call.output(job)
            children = job.children
            if children and not automatic and any(child["mode"] != "fire_and_forget" for child in children):
                raise Invalid("an item of a batch cannot wait for children: use job.enqueue, or batchSize: 1")
            batch_progress.complete(output, children)
        except BaseException as error:
            errors[type(error), attempt] += 1
            among_first = errors[type(error), attempt] <= MAX_TRACEBACKS or bool(entries_of)
            ending = call.ending(error, detail=among_first)
            if among_first and ending["outcome"] != "snooze":
                on_item_failure(position)
            batch_progress.fail(failures.judge(error, ending) if failures else ending)
            if failures and failures.move_on:
                break


def _unknown(name: str, handlers: Mapping[str, Handler]) -> wire.Ending:
    import difflib

    if nearest := difflib.get_close_matches(name, handlers, n=1):
        hint = f"did you mean {nearest[0]!r}?"
    elif handlers:
        hint = f"it has {', '.join(sorted(handlers))}"
    else:
        hint = "decorate a function with @handler"
    message = shorten(f"the app has no handler {name!r}: {hint}", wire.MAX_MESSAGE)
    return {"outcome": "discard", "started": False, "reason": wire.UNKNOWN_HANDLER, "message": message}
