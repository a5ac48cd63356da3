"""What is wrong with a resource, beyond what its schema can tell."""

from backstay.api.problems import Invalid, Problem
from backstay.api.resources.job import Job, JobSpec
from backstay.api.resources.link import Link
from backstay.api.resources.workflow import TemplateSpec, Workflow, WorkflowSpec, WorkflowTemplate, Workspace
from backstay.engine.task import artifact_rules, inheritance, programs
from backstay.engine.task.definitions import Definitions, gather
from backstay.engine.workflow import arg_checks
from backstay.engine.workflow.planner import plan


def resolve(spec: JobSpec, definitions: Definitions, *, images: bool, reads_secret: bool = False) -> JobSpec:
    """A Job's spec with its worker's defaults filled in, and its rescue's. Raises Invalid.

    `reads_secret`: the output of one of its deps is stored as a Secret.
    """
    if spec.link and spec.link.role not in ("detached", "entries"):
        return spec
    worker = definitions.worker(spec.worker, ("spec", "worker")) if spec.worker else None
    resolved = inheritance.inherit(spec, inheritance.from_worker(worker))
    if reads_secret:
        link = (spec.link or Link(role="detached")).model_copy(update={"secret": True})
        resolved = inheritance.secret_by_default(resolved, spec.output).model_copy(update={"link": link})
    problems = list(inheritance.program_problems(resolved, ("spec",), images=images))
    if written := spec.rescue:
        own_worker = (
            definitions.worker(written.worker, ("spec", "rescue", "worker")) if written.worker else None
        )
        rescue = inheritance.undo_or_rescue(
            written, resolved, own_worker, inheritance.fields(worker, inheritance.RUN_DEFAULT_FIELDS)
        )
        if reads_secret or inheritance.store(resolved) == "Secret":
            rescue = inheritance.secret_by_default(rescue, written.output)
        problems += inheritance.program_problems(rescue, ("spec", "rescue"), images=images)
        resolved = resolved.model_copy(update={"rescue": programs.as_literal_handler(rescue)})
    problems += artifact_rules.job_problems(resolved)
    if images and "${" in (resolved.image or ""):
        problems.append(Problem(("spec", "image"), "a Job is not evaluated: give the image itself"))
    if problems:
        raise Invalid(problems)
    return programs.as_literal_handler(resolved)


def check(
    resource: Job | Workflow | WorkflowTemplate,
    definitions: Definitions,
    *,
    images: bool = True,
    more_args: bool = False,
) -> list[Problem]:
    """Every problem that would fail it before it starts.

    `images` is false where they are ignored. `more_args`: whoever starts it may add args.
    """
    try:
        if isinstance(resource, Job):
            resolve(resource.spec, definitions, images=images)
            return []
        spec = resource.spec
        if not isinstance(spec, WorkflowSpec):
            fields = inheritance.fields(spec, TemplateSpec.model_fields)
            fields.setdefault("workspace", Workspace())  # A template may be given its caller's.
            spec = WorkflowSpec.model_construct(**fields)
            more_args = True
        return arg_checks.problems(plan(gather(spec, definitions), images=images), complete=not more_args)
    except Invalid as error:
        return list(error.problems)
