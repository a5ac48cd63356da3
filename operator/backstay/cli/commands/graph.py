import click

from backstay.api.problems import invalid, parse, suggest
from backstay.api.resources.schedule import Schedule
from backstay.api.resources.workflow import Workflow, WorkflowSpec, WorkflowTemplate
from backstay.cli import checks, scope
from backstay.cli import files as manifest_files
from backstay.cli.files import Manifests
from backstay.cli.views import mermaid


@click.command()
@manifest_files.argument
@manifest_files.option
@click.option("--name", help="Which Workflow, template or Schedule to draw, if the files have several.")
@click.option(
    "--direction", type=click.Choice(["TD", "LR"]), default="TD", help="Top down, or left to right."
)
@scope.ignored
def graph(files: tuple[str, ...], more: tuple[str, ...], name: str | None, direction: str) -> None:
    """Draw a Workflow's steps, and what undoes each, as a Mermaid flowchart. It needs no cluster.

    \b
    Examples:
      backstay graph checkout.yaml > checkout.mmd
      backstay graph manifests/ --name checkout --direction LR
    """
    manifests = manifest_files.read([*files, *more])
    checks.examine(manifests, None, images=False).require_none()
    name, spec = _chosen(manifests, name)
    click.echo("\n".join(mermaid.flowchart(checks.definitions(manifests).expand(spec), name, direction)))


def _chosen(manifests: Manifests, name: str | None) -> tuple[str, WorkflowSpec]:
    """With no name, the only Workflow; or else the only template or Schedule."""
    runs: dict[str, WorkflowSpec] = {}
    others: dict[str, WorkflowSpec] = {}
    for resource in filter(None, (document.resource for document in manifests.documents)):
        title = resource.metadata.name or (resource.metadata.generate_name or "").rstrip("-")
        if isinstance(resource, Workflow):
            runs[title] = resource.spec
        elif isinstance(resource, WorkflowTemplate):
            others[title] = parse(WorkflowSpec, resource.spec.dump())
        elif isinstance(resource, Schedule) and resource.spec.workflow:
            others[title] = resource.spec.workflow
    known = others | runs
    if name in known:
        return name, known[name]
    if name is None and len(runs or others) == 1:
        return next(iter((runs or others).items()))
    if not known:
        raise invalid((), "there is no Workflow or WorkflowTemplate in these files")
    hint = suggest(name or "", known) or f": {', '.join(known)}"
    raise invalid((), f"choose what to draw with --name{hint}")
