import asyncio
import os
import sys
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from backstay.api import kinds, names
from backstay.api.base import Object
from backstay.api.problems import invalid, suggest
from backstay.api.resources.schedule import Schedule
from backstay.cli import arguments, checks, formats, scope
from backstay.cli import files as manifest_files
from backstay.cli.files import Manifests
from backstay.cli.local.session import Session
from backstay.cli.terminal import Stream
from backstay.client.control.triggers import in_utc
from backstay.client.submit.build import Json, without_namespace
from backstay.engine.scheduling import scheduled_runs
from backstay.engine.task.definitions import Definitions

_FOLDER = click.Path(file_okay=False, path_type=Path)
_USED = {(kind.api_version, kind.name) for kind in (*kinds.OWN, kinds.SECRET, kinds.CONFIG_MAP)}


@click.command()
@manifest_files.argument
@manifest_files.option
@arguments.args
@click.option("--template", metavar="NAME", help="Also start this WorkflowTemplate from the files.")
@click.option("--schedule", metavar="NAME", help="Also run this Schedule from the files, once.")
@click.option("--at", metavar="TIME", help="The tick for --schedule. Default now.")
@click.option("--env", metavar="NAME[=VALUE]", multiple=True, help="Give every attempt this variable.")
@click.option(
    "--store", type=_FOLDER, metavar="FOLDER", help="The object store. By default, a temporary one."
)
@click.option("--artifacts", type=_FOLDER, metavar="FOLDER", help="At the end, copy the artifacts here.")
@click.option("-q", "--quiet", is_flag=True, help="Leave out what the steps print.")
@click.option("--ui", is_flag=True, help="Show the run in the dashboard.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", default=0, help="The dashboard's port.")
@formats.option
@scope.flag("namespace", help="The namespace that steps are told they are in.")
def run(
    files: tuple[str, ...],
    more: tuple[str, ...],
    args: Json,
    template: str | None,
    schedule: str | None,
    at: str | None,
    env: tuple[str, ...],
    ui: bool,
    port: int,
    namespace: str | None,
    **options: Any,
) -> None:
    """Run manifests on this machine, with no cluster.

    Commands run as processes, handlers are imported from the manifest's folder, and images are ignored.
    Ctrl-C cancels the run and undoes it. A second Ctrl-C quits at once.

    The exit status is 0 if all Completed, 1 if not, and 2 for an invalid manifest.

    \b
    Examples:
      backstay run checkout.yaml --arg order=42
      backstay run worker.yaml jobs/ --env DATABASE_URL
      backstay run checkout.yaml -o json | jq .phase
    """
    variables, manifests = dict(map(_variable, env)), _checked([*files, *more], template, schedule, args)
    if at is not None and not schedule:
        raise click.UsageError("--at goes with --schedule")
    started = [_call(template)] if template else []
    started += [_tick(manifests, schedule, at)] if schedule else []
    for note in _notes(manifests, schedule):
        Stream.err().note(note)
    session = Session(
        documents=[*map(without_namespace, [*_used(manifests), *started])],
        args=args,
        folders=manifests.folders,
        env=variables,
        namespace=namespace or manifests.namespace or "default",
        ui_port=port if ui else None,
        **options,
    )
    sys.exit(asyncio.run(session.run()))


def _variable(given: str) -> tuple[str, str]:
    name, equals, value = given.partition("=")
    if not name or not (equals or name in os.environ):
        message = f"{name!r} is not set here: export it, or write NAME=VALUE"
        raise click.BadParameter(message, param_hint="'--env'")
    return name, value if equals else os.environ[name]


def _checked(paths: Sequence[str], template: str | None, schedule: str | None, args: Json) -> Manifests:
    manifests = manifest_files.read(paths)
    findings = checks.examine(manifests, Definitions(), images=False, args=args)
    findings.mistakes += checks.absent_deps(manifests)
    findings.require_none()
    definitions = checks.definitions(manifests)
    if template:
        checks.require_callable(template, definitions, args, images=False)
    elif not schedule and not any(
        body["kind"] in ("Job", "JobBatch", "Workflow") for body in _used(manifests)
    ):
        options = [f"--template {name}" for name in definitions.templates][:1]
        options += [f"--schedule {name}" for name in _schedules(manifests)][:1]
        cure = f"pass {' or '.join(options)}" if options else "add one"
        raise invalid((), f"there is no Job or Workflow to run: {cure}", ", ".join(paths))
    return manifests


def _used(manifests: Manifests) -> list[Object]:
    bodies = [document.body for document in manifests.documents]
    return [
        each for each in bodies if (each["apiVersion"], each["kind"]) in _USED and each["kind"] != "Schedule"
    ]


def _call(template: str) -> Object:
    metadata, spec = {"generateName": template}, {"template": template}
    return {"apiVersion": names.API_VERSION, "kind": "Workflow", "metadata": metadata, "spec": spec}


def _schedules(manifests: Manifests) -> dict[str, Schedule]:
    resources = (document.resource for document in manifests.documents)
    return {each.metadata.name: each for each in resources if isinstance(each, Schedule)}


def _tick(manifests: Manifests, name: str, at: str | None) -> Object:
    schedules, name = _schedules(manifests), name.removeprefix("schedule/")
    if (schedule := schedules.get(name)) is None:
        message = f"the files have no Schedule {name!r}{suggest(name, schedules)}"
        raise click.BadParameter(message, param_hint="'--schedule'")
    tick = datetime.now(UTC).replace(microsecond=0) if at is None else in_utc(at, schedule, "--at")
    return scheduled_runs.body(schedule, tick)


def _notes(manifests: Manifests, schedule: str | None) -> Iterator[str]:
    if any(_has_image(document.body.get("spec")) for document in manifests.documents if document.resource):
        yield "images are ignored: commands and handlers run on this machine"
    yield from map(str, checks.boolean_keys(manifests))
    for document in manifests.documents:
        where, body = ":".join(map(str, document.locate(("kind",)))), document.body
        if (body["apiVersion"], body["kind"]) not in _USED:
            yield f"{where}: a {body['kind']} has no meaning without a cluster, so it is ignored"
        elif body["kind"] == "Schedule" and not schedule:
            yield f"{where}: a Schedule ticks only on a cluster, so it is ignored; --schedule runs one once"


def _has_image(value: object) -> bool:
    if isinstance(value, dict):
        return "image" in value or any(_has_image(each) for key, each in value.items() if key != "args")
    return isinstance(value, list) and any(map(_has_image, value))
