"""Keeps the address of a daemon that is gone from the steps of its run. Another pod may have it by now."""

import re

from backstay.api import kinds
from backstay.api.base import Object
from backstay.api.resources.job import JobPhase
from backstay.api.resources.status import Reason
from backstay.api.stored import values
from backstay.engine.process import Process
from backstay.engine.workflow.plan import Node
from backstay.engine.workflow.step_jobs import StepJobBuilder
from backstay.outputs.value_store import ValueLost
from backstay.runtime.core.context import Context


class DaemonLost(ValueLost):
    """What an attempt would be given holds the address of a daemon that is gone."""


def reason_for(error: Exception, otherwise: Reason) -> Reason:
    return Reason.DAEMON_LOST if isinstance(error, DaemonLost) else otherwise


def has_served(job: Object, process: Process) -> bool:
    """Whether it is a daemon whose step completed with its address, and that has not ended for good."""
    if "daemon" not in job["spec"].get("link", ()) or not (process.alive or process.lingering):
        return False
    return _gave_address(job) and job["status"].get("pod") == process.name


def _gave_address(job: Object) -> bool:
    status = job.get("status", {})
    return bool(status.get("phase") == JobPhase.COMPLETED and status.get("reason") != Reason.RESCUED)


class Daemons:
    """Those of one run."""

    def __init__(self, context: Context, steps: StepJobBuilder) -> None:
        self._context, self._steps, self._namespace = context, steps, steps.metadata.namespace
        self._nodes = [node for node in steps.run.plan.nodes.values() if node.step.daemon]

    async def stand_ins(self, *, ending: bool = False) -> Object:
        """For each that is gone, an output whose host never resolves. All go with a run that is `ending`."""
        return {
            node.name: node.step.daemon.output(f"{node.name}.daemon-is-gone.invalid.")
            for node in self._nodes
            if node.step.daemon and await self._lost_address(node, ending=ending)
        }

    async def require_none_lost(self, given: object) -> None:
        """Raises DaemonLost if the address of one that is gone is anywhere in this value."""
        for node in self._nodes:
            if (address := await self._lost_address(node)) and _mentions(values.dumps(given), address):
                raise DaemonLost(
                    f"its input has the address of the daemon {node.name}, whose pod is gone: retry the run "
                    "once it has ended or been cancelled, or for an undo use `backstay complete --undo`"
                )

    async def _lost_address(self, node: Node, *, ending: bool = False) -> Object | None:
        """The output of a rescue, a person or a test's stub is not its pod's address, and is never lost."""
        context, record = self._context, self._steps.run.ledger.steps.get(node.name)
        result = record and record.result
        if not (result and result.phase == "Completed" and result.reason != Reason.RESCUED):
            return None
        job = context.cache.get(kinds.JOB, self._namespace, self._steps.key(node, undo=False))
        if job and not _gave_address(job):
            return None
        try:
            output = values.loads(await context.value_store.read(self._namespace, result.output))
        except ValueLost:
            return None  # That fails the steps that read it, and must not fail the others.
        if not (isinstance(output, dict) and output.keys() == {"host", "port", "url"}):
            return None
        return output if ending or not (job and self._serves(job, output["host"])) else None

    def _serves(self, job: Object, host: str) -> bool:
        process = self._context.processes.get(self._namespace, job["status"].get("pod", ""))
        if process is None or process.gone or process.deleted_by:
            return False
        # A pod gets a new address when its node restarts.
        return has_served(job, process) and (bool(process.output) or process.host in (None, host))


def _mentions(text: str, address: Object) -> bool:
    """With no cluster every daemon has this machine's host, so there the port tells them apart."""
    host = str(address["host"])
    wanted = f"{host}:{address['port']}" if host == "127.0.0.1" else host
    return re.search(rf"(?<![0-9.]){re.escape(wanted)}(?![0-9a-f])", text) is not None
