"""The simulation's own model of a workload. It shares nothing with the engine's plan."""

from dataclasses import dataclass, field
from functools import cached_property

NAMESPACE = "sim"
SECRET = "hush-hush"


@dataclass(eq=False)
class Unit:
    """A Workflow, a Job, a step or a child. Its name is unique in the workload, and travels in its args."""

    name: str
    kind: str = "program"
    """program, gate, subflow or workflow."""
    parent: "Unit | None" = field(default=None, repr=False)
    members: list["Unit"] = field(default_factory=list)
    """Its steps, or the children that it registers."""
    deps: list["Unit"] = field(default_factory=list, repr=False)
    spec: dict = field(default_factory=dict)
    scripts: dict[str, list[str]] = field(default_factory=dict)
    """For do, rescue and undo: how each call ends, the last for ever. By default it completes."""
    odd_item: int | None = None
    """If set, only this item follows the scripts."""
    parent_item: int | None = None
    """If set, only this item registers the children."""
    complaint: str = "no"
    seconds: float = 1.0
    queue: str = "default"
    mode: str | None = None
    items: int | None = None
    is_finally: bool = False
    hook_of: "Unit | None" = field(default=None, repr=False)
    skipped: bool = False
    skipped_item: int | None = None
    """The item of its fan-out for which `when` is false."""
    secret: bool = False

    @cached_property
    def lineage(self):
        """Itself, and then each unit that waits for it."""
        return [self] if self.parent is None or self.detached else [self, *self.parent.lineage]

    @property
    def root(self):
        return self.lineage[-1]

    @property
    def detached(self):
        return self.mode == "fire_and_forget"

    @property
    def per_item(self):
        """Whether it is under a fan-out, and so exists once for each item."""
        return self.parent is not None and (self.parent.items is not None or self.parent.per_item)

    @property
    def follows(self):
        """For a step's `finally` hook: that step."""
        return self.hook_of if self.name.endswith("-finally") else None

    @cached_property
    def dependants(self):
        siblings = self.parent.members if self.parent else ()
        direct = [each for each in siblings if self in each.deps and not each.detached]
        return [*direct, *(further for each in direct for further in each.dependants)]

    def members_for(self, item):
        return self.members if self.parent_item in (None, item) else []

    def enqueued_by(self, execution):
        """What it registers besides its members."""
        return []

    def walk(self):
        yield self
        for member in self.members:
            yield from member.walk()

    def planned(self, role, item, calls):
        script = self.scripts.get(role) if self.odd_item in (None, item) else None
        return script[min(calls, len(script) - 1)] if script else "complete"


def manifest(kind, name, spec):
    metadata = {"name": name, "namespace": NAMESPACE}
    return {"apiVersion": "backstay.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}


def manifest_of(root):
    return manifest("Workflow" if root.kind == "workflow" else "Job", root.name, root.spec)
