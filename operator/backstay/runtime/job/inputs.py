"""Reads what an attempt is given: its args, its deps' outputs and its batch."""

from functools import partial

from backstay.api import limits
from backstay.api.base import Object
from backstay.api.problems import Invalid, suggest
from backstay.api.resources.job import Job
from backstay.api.stored import entries, values
from backstay.api.stored.fields import anchor_or_self, uid_of
from backstay.engine.fanout import batch_job
from backstay.engine.job import deps as job_deps
from backstay.engine.job import inputs
from backstay.engine.job.decision import hides_errors, output_limit
from backstay.engine.task import artifact_rules, inheritance, programs
from backstay.engine.task.resolve import resolve
from backstay.engine.workflow.step_args import ArgsError
from backstay.outputs.value_store import ValueLost
from backstay.runtime.batch.entry_jobs import carried
from backstay.runtime.core.context import Context
from backstay.runtime.job.running_attempts import RunningAttempts
from backstay.runtime.workflow.daemons import DaemonLost
from backstay.runtime.workflow.live_run import LiveRun
from backstay.runtime.workflow.registry import RunRegistry
from backstay.runtime.workflow.step_outputs import parsed_within

# A handler is sent the outputs that are at hand, up to this size, and asks for any other.
_SENT_AHEAD = 64 * limits.KIB
_MOST_SENT = 16


class Inputs:
    def __init__(self, context: Context, runs: RunRegistry, attempts: RunningAttempts) -> None:
        self._context, self._runs, self._attempts = context, runs, attempts

    async def for_command(self, body: Object) -> Object:
        """The whole input file. Raises ValueLost, and ArgsError if it is too large."""
        job, deps = self._resolved(body), await self._deps(body)
        data = await self._data(body, job)
        try:
            outputs = await parsed_within(limits.INPUT, partial(self.output, body), deps, "its deps' outputs")
        except (ArgsError, DaemonLost) as error:
            if not (job.spec.link and job.spec.link.role == "undo"):
                raise
            return inputs.document(job, data, self._in_place_of_outputs(body, error))
        return inputs.document(job, data, outputs)

    def _in_place_of_outputs(self, body: Object, error: Exception) -> str:
        """An undo that needs none of them must run. One that looks for a key in this text fails."""
        text = f"this undo has no `outputs`, so if it needs them use `backstay complete --undo`: {error}"
        if attempt := self._attempts.of_job(uid_of(body)):
            attempt.lacks_outputs = text
        return text

    async def for_handler(self, body: Object) -> Object:
        """A `wire.Assignment`, less its id. Raises ValueLost."""
        job, value_store = self._resolved(body), self._context.value_store
        namespace, deps, data = job.metadata.namespace, await self._deps(body), await self._data(body, job)
        if programs.is_provided(job.spec.app) and job.spec.handler == "resource":
            data["args"]["$owner"] = self._owner(body)
        at_hand = {
            dep: text
            for dep, stored in list(deps.items())[:_MOST_SENT]
            if (text := stored and value_store.peek(namespace, stored))
        }
        outputs = {dep: values.loads(text) for dep, text in at_hand.items() if len(text) <= _SENT_AHEAD}
        try:
            await self._require_daemons(body, outputs)
        except DaemonLost:
            outputs = {}  # It asks for those that it needs.
        assignment: Object = {
            "handler": job.status and job.status.attempt and job.status.attempt.handler,
            "timeout": job.spec.timeout and job.spec.timeout.total_seconds(),
            "secret": hides_errors(job.spec),
            "deps": list(deps),
            "input": inputs.document(job, data, outputs),
        }
        if job.spec.artifacts:
            assignment["artifacts"] = artifact_rules.to_move(body["spec"])
        if (limit := output_limit(job.spec, has_bucket=self._context.bucket is not None)) > limits.VALUE:
            assignment["output_limit"] = limit
        if "batch" in data and job.status:
            last = batch_job.read_report(await value_store.read(namespace, job.status.output))
            backlog = batch_job.Backlog(data["batch"], last, job.status.last_item)
            assignment["batch"] = backlog.assignment(job.status.attempt_items)
            if entries.is_carrier(body):
                assignment["batch"] |= await carried(self._context, body, assignment["batch"]["indexes"])
        elif job.spec.link and job.spec.link.automatic:
            assignment["timed"] = True
        return assignment

    async def output(self, body: Object, name: str) -> str:
        """The output of an ancestor of the Job's step, or of one of the Job's own deps."""
        if step := await self._step(body):
            text = await step[0].outputs.text_for(step[1], name)
            if body["spec"]["link"]["role"] != "step" and name in (gone := await step[0].daemons.stand_ins()):
                return values.dumps(gone[name])
            await self._require_daemons(body, text)
            return text
        deps = await self._deps(body)
        if name not in deps:
            raise KeyError(f"{name!r} is not among this Job's deps{suggest(name, deps)}")
        return await self._context.value_store.read(body["metadata"]["namespace"], deps[name])

    def can_change(self, body: Object) -> bool:
        """Whether the inputs can change during an attempt, as when one of the Job's `deps` is replayed."""
        return "deps" in self._principal(body)["spec"]

    def _resolved(self, body: Object) -> Job:
        try:
            job = self._context.parsed_jobs.get(body)
            definitions = self._context.cache.definitions(job.metadata.namespace)
            reads_secret = job.status and job.status.reads_secret
            spec = resolve(job.spec, definitions, images=False, reads_secret=bool(reads_secret))
        except Invalid as error:
            raise ValueLost(f"its spec or its Worker changed as it was starting: {error}") from None
        return job if spec is job.spec else job.model_copy(update={"spec": spec})

    async def _data(self, body: Object, job: Job) -> Object:
        data: Object = {"args": {}}
        if stored := job.spec.link and job.spec.link.data:
            data = values.loads(await self._context.value_store.read(job.metadata.namespace, stored))
        data["args"] = {**inheritance.literal_args(job.spec), **data["args"]}
        await self._require_daemons(body, [data, body["spec"].get("env")])
        return data

    async def _require_daemons(self, body: Object, given: object) -> None:
        """Raises DaemonLost, for a daemon of any run that the Job is part of."""
        for above in self._context.cache.lineage(body)[:-1]:
            if live := self._runs.get(uid_of(above)):
                await live.daemons.require_none_lost(given)

    def _owner(self, body: Object) -> Object:
        """For `resource.deleteWithRun`. A run's anchor outlasts the undo that deleting the run causes."""
        return anchor_or_self(self._context.cache.lineage(body)[0]).dump()

    def _principal(self, body: Object) -> Object:
        """A rescue or a reminder reads the outputs that the Job above it can read."""
        stands_in = body["spec"].get("link", {}).get("role") in ("rescue", "remind")
        return (stands_in and self._context.cache.parent(body)) or body

    async def _step(self, body: Object) -> tuple[LiveRun, str] | None:
        job = self._principal(body)
        parent = self._context.cache.parent(job)
        live = parent and await self._runs.load(uid_of(parent))
        return (live, job["spec"]["link"].get("step", "")) if live else None

    async def _deps(self, body: Object) -> dict[str, str | None]:
        """The direct deps, each with where its output is if that is in one piece."""
        if step := await self._step(body):
            return step[0].outputs.deps_of(step[1])
        lookup, found = self._context.cache.lookup(body["metadata"]["namespace"]), {}
        spec = self._principal(body)["spec"]
        for name, status in job_deps.statuses(lookup, spec.get("deps"), spec.get("depOutputsJson")).items():
            if status is None:
                raise ValueLost(f"its dep {name} was deleted")
            found[name] = status.get("output")
        return found
