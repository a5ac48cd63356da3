from pathlib import Path

import click
from rich.filesize import decimal

from backstay.cli import cluster, formats
from backstay.cli.terminal import Stream
from backstay.cli.views import table
from backstay.client.async_client import AsyncClient
from backstay.client.read.artifacts import Artifact


@click.command()
@cluster.target
@click.option("--name", "wanted", metavar="NAME", help="Only the artifacts of this name.")
@click.option(
    "-d",
    "--download",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Download them to FOLDER/STEP/NAME.",
    metavar="FOLDER",
)
@formats.option
@cluster.with_client
async def artifacts(
    client: AsyncClient, target: str, wanted: str | None, folder: Path | None, form: str | None
) -> int:
    """List or download the files that a Job, a step or a whole run has stored.

    \b
    Examples:
      backstay artifacts nightly
      backstay artifacts nightly/train --name model -d results
    """
    found = [each for each in await client.artifacts(target) if wanted in (None, each.name)]
    if folder:
        for each in found:
            click.echo(await client.download(each, folder / each.path))
    elif form:
        formats.emit(form, ((each.path, each.dump()) for each in found))
    elif found:
        Stream.out().write(table.titled(("ARTIFACT", "TYPE", "SIZE", "SHA256", "KEPT AT"), map(_row, found)))
    if not found:
        Stream.err().say(f"{target} has no artifact" + (f" {wanted}." if wanted else "s."))
    return int(bool(folder) and not found)


def _row(artifact: Artifact) -> table.Values:
    kind, size = "folder" if artifact.is_folder else "file", decimal(artifact.size, separator="")
    return artifact.path, kind, size, artifact.sha256[:12], artifact.url
