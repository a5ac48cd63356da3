"""Turns a spec into a Plan, or says all that is wrong with it."""

from itertools import islice
from typing import Any

from pydantic.alias_generators import to_camel

from backstay.api import limits
from backstay.api.problems import Invalid, Path, invalid, parse, suggest
from backstay.api.resources.scope import Scope, fields_in
from backstay.api.resources.task import Defaults, Task, WorkerSpec
from backstay.api.resources.workflow import Step, WorkflowSpec
from backstay.api.stored.ledger import SpecSnapshot
from backstay.engine.task import artifact_rules, inheritance, programs
from backstay.engine.task.definitions import Definitions, within
from backstay.engine.workflow import cached_calls, graph, hooks, recursion
from backstay.engine.workflow.hooks import Stage, Written
from backstay.engine.workflow.mistakes import MOST, Mistakes
from backstay.engine.workflow.plan import Node, Plan
from backstay.engine.workflow.step_expressions import ExpressionCompiler

_NOT_FOR_SUBFLOWS = fields_in(Task, Scope.POD, Scope.RUNNER, Scope.PROGRAM, Scope.HANDLER, Scope.ATTEMPT)
_NOT_FOR_BATCHES = (*inheritance.PROGRAM_FIELDS, "workflow", "rescue", "external", "serial_key", "cache")
_NOT_FOR_DAEMONS = ("handler", "http", "resource", "workflow", "external", "for_each", "cache", "finally_")
_LONGEST_NAME = 63


def plan(source: SpecSnapshot, *, secret: bool = False, images: bool = False) -> Plan:
    """Raises Invalid. `secret`: the args come from a Secret output. `images`: every program needs one."""
    made = _Planner(source, secret, images, (), {}).build()
    if problems := list(islice(cached_calls.problems(made), MOST)):
        raise Invalid(problems)
    return made


class _Planner:
    def __init__(
        self,
        source: SpecSnapshot,
        secret: bool,
        images: bool,
        callers: tuple[str, ...],
        subflows: dict[str, Plan],
    ) -> None:
        self._definitions = Definitions(source.workers, source.templates)
        written = parse(WorkflowSpec, source.spec, ("spec",))
        self._spec = self._definitions.expand(written)
        self._plan = Plan(source, self._spec, inheritance.run_args(self._spec), subflows)
        self._secret, self._images, self._subflows = secret, images, subflows
        self._callers = (*callers, written.template) if written.template else callers
        # In a nested sub-flow, going on after a mistake would multiply the work at each level.
        self._mistakes = Mistakes(stop_early=len(self._callers) > 1)
        self._expressions = ExpressionCompiler(self._plan, self._mistakes, secret=secret)
        self._secrets = 0
        self._recursive: dict[str, bool] = {}
        self._workers: dict[str, WorkerSpec] = {}

    def build(self) -> Plan:
        spec, made = self._spec, self._plan
        if not spec.steps:
            self._mistakes.add(("spec", "steps"), "there is nothing to run: add a step")
        if spec.serial_limit and not spec.serial_key:
            self._mistakes.add(("spec", "serialLimit"), "it counts the runs that share a key: set serialKey")
        self._add_stage("steps", 0)
        if len(made.nodes) > limits.STEPS:
            message = f"with their hooks there are {len(made.nodes)} steps, and the limit is {limits.STEPS}"
            self._mistakes.add(("spec", "steps"), f"{message}: move some into a sub-flow")
        forward = (1 << len(made.nodes)) - 1
        self._add_stage("finally", forward)
        self._expressions.add_run(forward)
        self._mistakes.raise_any()
        result = made.templates.get("result")
        read = result.outputs if result else made.edges(is_finally=False) if spec.accumulate else ()
        made.secret_result = self._secret or any(made.nodes[name].secret for name in read)
        return made

    def _add_stage(self, stage: Stage, inherited: int) -> None:
        nodes, written = self._plan.nodes, self._named(stage)
        for each in written.values():
            self._check_deps(each, written, stage)
        edges = hooks.waits(written)
        if loop := graph.cycle(edges):
            first = written[written[loop[0]].hook_of or loop[0]]
            message = f"these steps wait for each other: {graph.describe(loop)}; remove one dep"
            self._mistakes.add((*first.path, "deps"), message)
            self._mistakes.raise_any()
        for name in graph.in_order(edges):
            each, ancestors = written[name], inherited
            for dep in edges[name]:
                ancestors |= nodes[dep].ancestors | 1 << nodes[dep].index
            deps = tuple(dep for dep in each.deps if dep in written)
            nodes[name] = Node(
                name, len(nodes), each.step, deps, edges[name], ancestors, stage != "steps", each
            )
        for name, node in nodes.items():
            if name in written:
                with self._mistakes.collecting():
                    self._resolve(node)
        for name, each in written.items():
            step = nodes[each.hook_of] if each.hook_of and each.moment == "onStart" else None
            if step and "when" in step.templates and not step.has_item_condition:
                nodes[name].templates["step_when"] = step.templates["when"]

    def _named(self, stage: Stage) -> dict[str, Written]:
        """The stage's steps and hooks, but for those whose name is taken."""
        written: dict[str, Written] = {}
        for each in hooks.expand(self._spec, stage):
            name = each.step.name
            if name in written or name in self._plan.nodes:
                at = each.path if each.hook_of else (*each.path, "name")
                self._mistakes.add(at, f"two steps are named {name!r}: rename one")
            elif len(name) > _LONGEST_NAME:
                message = f"the hook's name, {name!r}, is over {_LONGEST_NAME} characters"
                self._mistakes.add(each.path, f"{message}: shorten the step's")
            else:
                written[name] = each
        return written

    def _check_deps(self, each: Written, written: dict[str, Written], stage: Stage) -> None:
        for number, dep in enumerate(each.step.deps or ()):
            at = (*each.path, "deps", number)
            if dep in written and (step := written[dep].hook_of):
                self._mistakes.add(at, f"a step waits for the hooks of its deps: name {step!r} instead")
            elif dep not in written and not self._mistakes.full:
                after_all = f"a finally step already runs after {dep!r}: remove this dep"
                unknown = f"there is no step {dep!r} in {stage}{suggest(dep, written)}"
                self._mistakes.add(at, after_all if dep in self._plan.nodes else unknown)

    def _resolve(self, node: Node) -> None:
        written, path = node.step, node.path
        defaults = inheritance.fields(self._spec, Defaults.model_fields)
        node.detached = self._plan.source.detached.get(node.name)
        if node.detached is not None:
            return
        self._expressions.add_step(node)
        worker = self._worker(written, path)
        node.run_defaults = inheritance.fields(worker, inheritance.RUN_DEFAULT_FIELDS)
        node.step = inheritance.inherit(written, defaults, inheritance.from_worker(worker))
        node.reads_secret = self._secret or bool(node.ancestors & self._secrets)
        secret_subflow = bool(written.workflow) and self._add_subflow(written, path)
        if written.workflow and not secret_subflow and inheritance.store(node.step) == "Secret":
            # Any of the sub-flow's steps may make the value, so all are treated as if they could read it.
            node.reads_secret = True
        if node.reads_secret or secret_subflow:
            node.step = inheritance.secret_by_default(node.step, written.output)
        if not (written.workflow or (inheritance.is_pause(node.step) and not written.daemon)):
            self._check_program(node.step, path)
        elif written.answer and not node.step.external:
            self._mistakes.add((*path, "answer"), inheritance.NOT_EXTERNAL)
        self._resolve_undo_and_rescue(node, path, defaults)
        self._check_batches(node, path)
        self._check_daemon(node.step, path)
        workspace = bool(self._spec.workspace or self._callers)  # A template may be given its caller's.
        self._mistakes.extend(artifact_rules.step_problems(self._plan.nodes, node, workspace=workspace))
        node.step = programs.as_handler(node.step)
        node.undo = node.undo and programs.as_handler(node.undo)
        node.rescue = node.rescue and programs.as_handler(node.rescue)
        if node.secret:
            self._secrets |= 1 << node.index
        self._expressions.add_settings(node, written)

    def _resolve_undo_and_rescue(self, node: Node, path: Path, defaults: dict[str, Any]) -> None:
        run_defaults = inheritance.fields(
            inheritance.inherit(Task(), defaults, node.run_defaults), inheritance.RUN_DEFAULT_FIELDS
        )
        if rescue := node.step.rescue:
            at = (*path, "rescue")
            node.rescue = inheritance.undo_or_rescue(
                rescue, node.step, self._worker(rescue, at), run_defaults
            )
            if node.reads_secret or inheritance.store(node.step) == "Secret":
                node.rescue = inheritance.secret_by_default(node.rescue, rescue.output)
            self._check_program(node.rescue, at)
        if undo := node.step.compensate:
            at = (*path, "compensate")
            if node.is_finally:
                self._mistakes.add(at, "a finally step is never undone: remove compensate")
            own_worker = self._worker(undo, at)
            retry = inheritance.as_undo(inheritance.fields(own_worker, ("retry",))) if own_worker else {}
            node.undo = inheritance.undo_or_rescue(
                inheritance.inherit(undo, retry), node.step, own_worker, inheritance.as_undo(run_defaults)
            )
            if node.reads_secret or node.secret:
                node.undo = inheritance.secret_by_default(node.undo, undo.output)
            self._check_program(node.undo, at, undoes=node.step)
            # A request that the service refused has left nothing for such an undo to address.
            if node.step.http and undo.http and undo.include_failed is None:
                spared = not self._mistakes and programs.url_needs_output(undo.http, node.name)
                node.undo = node.undo.model_copy(update={"include_failed": not spared})
            elif node.step.resource and undo.resource and undo.include_failed is None:
                node.undo = node.undo.model_copy(update={"include_failed": False})

    def _add_subflow(self, step: Step, path: Path) -> bool:
        """Plan the template that the step calls. Returns whether its result is stored as a Secret."""
        name, at = step.workflow or "", (*path, "workflow")
        for unused in inheritance.fields(step, _NOT_FOR_SUBFLOWS):
            self._mistakes.add(
                (*path, to_camel(unused)), "a workflow step has no program of its own: remove this"
            )
        self._mistakes.extend(inheritance.cache_problems(step, path))
        if (self._definitions.template(name, at).serial_limit or 1) > 1:
            cure = "move it, with serialKey, to the outermost run"
            raise invalid(at, f"the template {name!r} has a serialLimit, which a sub-flow cannot: {cure}")
        if name in self._callers:
            return self._add_recursive_call(name, at)
        if name not in self._subflows and len(self._callers) <= limits.DEPTH:
            source = self._plan.source.model_copy(update={"spec": {"template": name}, "detached": {}})
            try:
                self._subflows[name] = _Planner(
                    source, False, self._images, self._callers, self._subflows
                ).build()
            except Invalid as error:
                raise within(type(error)(error.problems[:3]), at, f"the template {name!r}") from None
        if name not in self._subflows or self._subflows[name].depth >= limits.DEPTH:
            raise invalid(at, f"sub-flows nest more than {limits.DEPTH} deep: flatten some")
        self._plan.depth = max(self._plan.depth, self._subflows[name].depth + 1)
        return self._subflows[name].secret_result

    def _add_recursive_call(self, name: str, at: Path) -> bool:
        if name not in self._recursive:
            if loop := recursion.endless_loop(name, self._definitions):
                message = f"a template may call itself only under a when or a forEach: {graph.describe(loop)}"
                raise invalid(at, message)
            self._recursive[name] = recursion.may_return_secret(name, self._definitions)
        return self._recursive[name]

    def _check_batches(self, node: Node, path: Path) -> None:
        if node.batch_size == 1:
            return
        at = (*path, "forEach", "batchSize")
        server = inheritance.pod_settings(node.step)
        for name in (name for name in inheritance.fields(node.step, _NOT_FOR_BATCHES) if name not in server):
            self._mistakes.add(at, f"a batch runs only a handler: remove batchSize, or {to_camel(name)}")
        if any(task and task.retry and task.retry.when for task in (node.step, node.undo)):
            self._mistakes.add(at, "retry.when judges one item's attempt: remove batchSize, or retry.when")
        if node.undo and (not node.undo.handler or node.undo.external):
            self._mistakes.add(
                at, "a batch is undone only by a handler: remove batchSize, or give compensate one"
            )

    def _check_daemon(self, step: Step, path: Path) -> None:
        if not step.daemon:
            return
        unfit = [to_camel(name.rstrip("_")) for name in inheritance.fields(step, _NOT_FOR_DAEMONS)]
        unfit += ["artifacts.put"] if artifact_rules.puts(step) else []
        for name in unfit:
            message = f"a daemon is one command that runs until the run ends: remove daemon, or {name}"
            self._mistakes.add((*path, "daemon"), message)

    def _check_program(self, task: Task, path: Path, undoes: Task | None = None) -> None:
        self._mistakes.extend(inheritance.program_problems(task, path, images=self._images, undoes=undoes))

    def _worker(self, task: Task, path: Path) -> WorkerSpec | None:
        if task.worker and task.worker not in self._workers:
            inline = self._spec.workers or {}
            self._workers[task.worker] = self._definitions.worker(task.worker, (*path, "worker"), inline)
        return self._workers.get(task.worker or "")
