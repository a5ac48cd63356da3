"""A task that puts or gets artifacts, with where its run keeps them."""

from dataclasses import dataclass, field

from backstay.api import names
from backstay.api.base import Object
from backstay.api.resources.artifacts import Artifacts
from backstay.api.stored import bucket_keys, values
from backstay.api.stored.fields import uid_of
from backstay.outputs.value_store import ValueLost
from backstay.runtime.core.context import Context
from backstay.runtime.workflow.live_run import LiveRun
from backstay.runtime.workflow.registry import RunRegistry

_NO_SCOPE = "0"


@dataclass(frozen=True, slots=True)
class ArtifactUser:
    root: Object
    """The outermost Job or Workflow."""
    run: LiveRun | None
    spec: Object
    """Of its Job; or, for a rescue, of the Job that it stands in for."""
    declared: Artifacts
    data: Object = field(default_factory=dict)

    @classmethod
    async def of(cls, context: Context, runs: RunRegistry, job: Object) -> "ArtifactUser":
        """Raises ValueLost."""
        chain, link = context.cache.lineage(job), job["spec"].get("link", {})
        if link.get("role") == "rescue" and len(chain) > 1:
            chain.pop()
        run = await runs.load(uid_of(chain[-2])) if len(chain) > 1 else None
        if run is None and "parent" in chain[-1]["spec"].get("link", {}):
            raise ValueLost("its run is over")
        text = await context.value_store.read(job["metadata"]["namespace"], link.get("data", "{}"))
        declared = Artifacts.model_validate(job["spec"].get("artifacts", {}))
        return cls(chain[0], run, chain[-1]["spec"], declared, values.loads(text))

    def in_other_run(
        self, run: LiveRun, step: str = "", declared: Artifacts | None = None, data: Object | None = None
    ) -> "ArtifactUser":
        """A step of the run that called this one's, or of the sub-flow that this one calls."""
        link = {"step": step, "nestedIn": run.head.link and run.head.link.nested_in}
        return ArtifactUser(self.root, run, {"link": link}, declared or Artifacts(), data or {})

    @property
    def link(self) -> Object:
        return dict(self.spec.get("link", {}))

    @property
    def step(self) -> str:
        return str(self.link.get("step", ""))

    @property
    def is_undo(self) -> bool:
        return self.link.get("role") == "undo"

    @property
    def indexes(self) -> list[int] | None:
        """Its items, if it is a batch."""
        return [*self.data["batch"]["indexes"]] if "batch" in self.data else None

    def computed(self, field: str) -> Object:
        """The values of the expressions in that field of `declared`, by name."""
        return dict(self.data.get("artifacts", {}).get(field, {}))

    def scope(self, step: str) -> str:
        if self.run is None:
            return _NO_SCOPE
        return names.digest(self.run.head.metadata.uid, self.run.run.step(step).epoch)

    def folder(self, step: str, name: str, declared: Artifacts | None, *, undo: bool = False) -> str:
        area = bucket_keys.artifacts(self.root, kept=name in ((declared and declared.keep) or ()))
        place = bucket_keys.place(self.link.get("nestedIn"), step, undo=undo)
        return f"{area}/{place if self.run else bucket_keys.STANDALONE}/{name}"

    def own_folder(self, name: str, index: int | None = None) -> str:
        # A rescue's artifact stands for the step's, so it is kept if that would have been.
        own = Artifacts.model_validate(self.spec.get("artifacts", {}))
        declared = own if name in (own.put or ()) else self.declared
        folder = self.folder(self.step, name, declared, undo=self.is_undo)
        return folder if index is None else f"{folder}/{index}"
