"""Creates the process of an attempt whose start has been stored, however long that takes.

At most one request for a pod is ever under way. With two, the slower could create the pod again after it has
run and been deleted. So once a pod has been seen, no other of its name will appear.
"""

from dataclasses import dataclass, replace
from datetime import datetime

from backstay.api import names
from backstay.api.base import Object
from backstay.api.resources.status import Reason
from backstay.api.stored import values
from backstay.engine.job import attempt_result, inputs
from backstay.engine.job.decision import Decision
from backstay.engine.process import Launch, Process, Tag
from backstay.engine.scheduling.slots import PodProblem
from backstay.engine.task import dollar_signs
from backstay.engine.workflow.step_args import ArgsError
from backstay.outputs.value_store import ValueLost
from backstay.ports import LONGEST_REQUEST, Refused, StoreError, TurnedAway, Unavailable
from backstay.runtime.core.context import Context
from backstay.runtime.core.workqueue import backoff
from backstay.runtime.job.inputs import Inputs
from backstay.runtime.pods.refusals import pod_problem
from backstay.runtime.workflow.daemons import reason_for


@dataclass(slots=True)
class PendingPod:
    """A pod that this operator has yet to create. One that an earlier operator left is never created."""

    namespace: str
    pod: str
    problem: PodProblem | None = None
    tries: int = 0
    not_before: datetime | None = None
    in_doubt_until: datetime | None = None


class PodCreator:
    def __init__(self, context: Context, inputs_: Inputs) -> None:
        self._context, self._inputs = context, inputs_
        self._pending: dict[str, PendingPod] = {}
        context.processes.listeners.append(self._process_changed)

    def add(self, uid: str, namespace: str, pod: str) -> None:
        """Note that the Job's new attempt needs this pod."""
        self._pending[uid] = PendingPod(namespace, pod)

    def forget(self, uid: str) -> None:
        self._pending.pop(uid, None)

    async def pending(self, uid: str, pod: str) -> PendingPod | None:
        """None once the pod exists. If a create got no answer, this asks the API server whether it does."""
        pending = self._pending.get(uid)
        if (
            pending
            and pending.in_doubt_until
            and (found := await self._context.launcher.find(pending.namespace, pod))
        ):
            self._context.processes.add_if_unseen(found)
        return pending if pending and uid in self._pending and pending.pod == pod else None

    async def launch(self, body: Object, decision: Decision) -> datetime | None:
        """Returns when to try again, if the pod could not be created."""
        context, uid = self._context, decision.job.metadata.uid
        if (pending := self._pending.get(uid)) is None:
            return None
        for wait in (pending.in_doubt_until, pending.not_before):
            if wait and wait > context.clock.now():
                return wait
        try:
            context.processes.add_if_unseen(
                await context.launcher.start(await self._describe(body, decision, pending))
            )
        except (ArgsError, ValueLost) as error:
            pending.problem = PodProblem(reason_for(error, Reason.INVALID), str(error), context.clock.now())
        except StoreError as error:
            pending.problem = pod_problem(error, context.clock.now(), pending.problem)
            if isinstance(error, Refused):
                context.on_refusal(body["metadata"]["namespace"], error)
            if isinstance(error, Unavailable) and not isinstance(error, TurnedAway):
                pending.in_doubt_until = context.clock.now() + LONGEST_REQUEST
        else:
            self.forget(uid)
            return None
        pending.tries += 1
        pending.not_before = context.clock.now() + backoff(pending.tries + 1)
        context.wake_job(uid)
        return pending.not_before

    async def _describe(self, body: Object, decision: Decision, pending: PendingPod) -> Launch:
        task, meta = decision.task, decision.job.metadata
        ours = {key: meta.labels[key] for key in (names.WORKFLOW, names.STEP) if key in meta.labels}
        launch = Launch(
            namespace=meta.namespace,
            name=pending.pod,
            tag=Tag(
                job=meta.uid,
                queue=decision.status.queue,
                tenant=decision.status.tenant,
                ttl=task.pod_ttl,
                failed_ttl=task.failed_pod_ttl,
            ),
            task=dollar_signs.for_kubelet(task),
            owner=decision.job.as_owner(),
            labels={**(task.labels or {}), **ours, names.JOB: meta.name},
            workspace=decision.link.workspace,
            daemon=decision.link.daemon,
        )
        if task.handler:
            return launch
        document = await self._inputs.for_command(body)
        return replace(
            launch,
            input=values.dumps(document),
            variables=inputs.variables(document["args"], task.command or ()),
            secret_input=bool(decision.link.secret),
            large_output=attempt_result.wants_large_output(task) and not launch.daemon,
        )

    def _process_changed(self, process: Process) -> None:
        if (pending := self._pending.get(process.tag.job or "")) and pending.pod == process.name:
            self.forget(process.tag.job or "")
        if process.gone or process.state == "Ended":
            # That frees some quota, so one pod that waits for it is tried at once.
            for uid, pending in self._pending.items():
                if (
                    pending.namespace == process.namespace
                    and pending.problem
                    and pending.problem.reason == Reason.QUOTA_EXCEEDED
                ):
                    pending.not_before = None
                    self._context.wake_job(uid)
                    break
