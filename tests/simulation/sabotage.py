"""Safeguards to take out of the operator, to show that the simulation notices."""

import asyncio
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from unittest import mock

from backstay.engine.fanout import batch_job
from backstay.engine.job import groups, supervise
from backstay.engine.scheduling.slots import Admission
from backstay.engine.workflow import saga
from backstay.runtime.gateway.dispatch import Dispatch
from backstay.runtime.journal.barrier import StoreBehindJournal
from backstay.runtime.journal.log import Log
from backstay.runtime.workflow.registry import RunRegistry


def _undo_order():
    """Undo in the order of the steps, and not in reverse."""
    return mock.patch.object(saga, "order", lambda plan: plan.edges(is_finally=False))


def _waiting_for_pods():
    """Take a pod that has been told to stop for one that has."""
    follow = supervise.follow

    def hasty(decision, running):
        if (process := decision.facts.process) and process.deleted_by:
            decision.facts.process = replace(process, state="Ended")
        return follow(decision, running)

    return mock.patch.object(supervise, "follow", hasty)


def _keeping_jobs():
    """Let a finished Job go before its run has stored the result."""
    return mock.patch.object(RunRegistry, "awaits", lambda self, job: False)


def _waiting_for_late_pods():
    """Replace an attempt as soon as its pod is seen to be missing."""
    return mock.patch.object(supervise, "awaits_late_pod", lambda decision, attempt: False)


def _timing_from_the_start():
    """Count a handler's timeout from its admission, though no runner may have had it."""
    follow = supervise.follow

    def impatient(decision, running):
        decision.facts.taken_at = decision.status.attempted_at
        return follow(decision, running)

    return mock.patch.object(supervise, "follow", impatient)


def _keeping_children():
    """Have a retry make a step's children or sub-flow afresh, under new keys."""
    return mock.patch.object(
        groups, "_identity", lambda decision: (decision.job.metadata.uid, decision.status.launches)
    )


def _taking_back_late_slots():
    """Run an attempt that an earlier operator admitted, though its slot has since gone to another."""
    hold = Admission.hold
    return mock.patch.object(Admission, "hold", lambda *args: hold(*args) or True)


def _reading_earlier_results():
    """Take the last stored value of a batch that ended early for all of its results."""
    read = batch_job.read_report

    def only_the_last(text):
        return (report := read(text)) and report.model_copy(update={"earlier": None})

    return mock.patch.object(batch_job, "read_report", only_the_last)


@contextmanager
def _past_the_barrier(owner, *methods, when=lambda *arguments: True):
    """Have those methods wait for no commit."""
    hasty, stored = set(), Log.stored

    async def barrier(log, **options):
        return log.position if asyncio.current_task() in hasty else await stored(log, **options)

    def hurried(method):
        async def call(*arguments):
            if when(*arguments):
                hasty.add(asyncio.current_task())
            try:
                return await method(*arguments)
            finally:
                hasty.discard(asyncio.current_task())

        return call

    with mock.patch.object(Log, "stored", barrier), ExitStack() as stack:
        for name in methods:
            stack.enter_context(mock.patch.object(owner, name, hurried(getattr(owner, name))))
        yield


def _is_known(dispatch, namespace, pod, result):
    return result["id"] in dispatch._attempts.in_pod(namespace, pod)


def _committing_before_acknowledging():
    return _past_the_barrier(Dispatch, "report", when=_is_known)


def _committing_before_refusing():
    """Answer 409 for an attempt that is over in memory alone."""
    return _past_the_barrier(Dispatch, "report", when=lambda *arguments: not _is_known(*arguments))


def _committing_before_sending():
    return _past_the_barrier(Dispatch, "poll")


def _committing_before_writing():
    return _past_the_barrier(StoreBehindJournal, "create", "patch", "write_status", "delete")


SABOTAGE = {
    "undo-order": _undo_order,
    "waiting-for-pods": _waiting_for_pods,
    "keeping-jobs": _keeping_jobs,
    "waiting-for-late-pods": _waiting_for_late_pods,
    "timing-from-the-start": _timing_from_the_start,
    "keeping-children": _keeping_children,
    "taking-back-late-slots": _taking_back_late_slots,
    "reading-earlier-results": _reading_earlier_results,
    "committing-before-acknowledging": _committing_before_acknowledging,
    "committing-before-refusing": _committing_before_refusing,
    "committing-before-sending": _committing_before_sending,
    "committing-before-writing": _committing_before_writing,
}
