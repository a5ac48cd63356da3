import asyncio
import sys

import click

from backstay.api import kinds
from backstay.api.problems import Invalid
from backstay.cli import arguments, checks, cluster, following, formats, scope
from backstay.cli import files as manifest_files
from backstay.cli.files import Manifests
from backstay.cli.terminal import Stream
from backstay.client.async_client import AsyncClient
from backstay.client.ref import Ref
from backstay.client.submit import build
from backstay.client.submit.build import Json
from backstay.concurrency import gather, gather_some
from backstay.engine.task.definitions import Definitions
from backstay.kube.connect import NoCluster
from backstay.ports import Refused


@click.command()
@manifest_files.argument
@manifest_files.option
@arguments.args
@click.option("--template", metavar="NAME", help="Start a run of this WorkflowTemplate.")
@click.option("--name", help="A name for that run.")
@click.option("-w", "--wait", is_flag=True, help="Follow the work until it ends.")
@formats.option
@scope.cluster
def submit(
    files: tuple[str, ...],
    more: tuple[str, ...],
    args: Json,
    template: str | None,
    name: str | None,
    wait: bool,
    form: str | None,
) -> None:
    """Check manifests against the cluster's Workers and templates, and then apply them.

    Nothing is applied if anything is wrong, and the exit status is then 2. With --wait it is 0 if all
    Completed, and 1 if not. A Job or Workflow that exists is not run again: use `generateName` for that.

    \b
    Examples:
      backstay submit checkout.yaml --arg order=42 --wait
      backstay submit --template checkout --args @order.json
      backstay -n shop submit manifests/ -o name
    """
    if name and not template:
        raise click.UsageError("--name goes with --template: a manifest has its name in metadata")
    manifests = manifest_files.read([*files, *more]) if files or more or not template else Manifests()

    async def act() -> int:
        async with cluster.connected(manifests.namespace) as client:
            await _check(client, manifests, template, args)
            await _tell_of_existing(client, manifests)
            started: list[Ref] = [*await client.apply([each.body for each in manifests.documents], args)]
            if template:
                started.append(await client.submit(template, args, name=name))
            _tell_of_applied(manifests)
            return await following.conclude(client, started, form, wait=wait)

    try:
        sys.exit(asyncio.run(act()))
    except NoCluster:
        checks.examine(manifests, None, images=True, args=args).require_none()
        raise


async def _check(client: AsyncClient, manifests: Manifests, template: str | None, args: Json) -> None:
    definitions = await _definitions(client)
    findings = checks.examine(manifests, definitions, images=True, args=args)
    for document in manifests.documents:
        try:
            build.applied([document.body], args, client.namespace)
        except Invalid as error:
            findings.mistakes += document.place(error.problems)
    findings.require_none()
    for problem in checks.boolean_keys(manifests):
        Stream.err().note(str(problem))
    if template and definitions:
        checks.require_callable(template, checks.definitions(manifests, definitions), args, images=True)


async def _definitions(client: AsyncClient) -> Definitions | None:
    """None for a user who may start work but not read Workers. The operator then makes the check."""
    store = client.connection.store
    try:
        listings = await gather(store.list(kind, client.namespace) for kind in (kinds.WORKER, kinds.TEMPLATE))
    except Refused as error:
        if error.cause == "Forbidden":
            return None
        raise
    return Definitions(
        *({each["metadata"]["name"]: each["spec"] for each in found.objects} for found in listings)
    )


async def _tell_of_existing(client: AsyncClient, manifests: Manifests) -> None:
    async def tell(ref: Ref) -> None:
        if await client.connection.store.get(kinds.BY_NAME[ref.kind], client.namespace, ref.name):
            Stream.err().note(f"{ref} exists, so it is not started again: delete it, or use generateName")

    await gather_some(tell, [ref for ref in _named(manifests) if kinds.BY_NAME[ref.kind] in kinds.WORK])


def _tell_of_applied(manifests: Manifests) -> None:
    for ref in _named(manifests):
        if kinds.BY_NAME[ref.kind] not in kinds.WORK:
            Stream.err().say(f"{ref} applied", "dim")


def _named(manifests: Manifests) -> list[Ref]:
    found = ((each.body["kind"], each.body["metadata"].get("name")) for each in manifests.documents)
    return [Ref(kind, name) for kind, name in found if name]
