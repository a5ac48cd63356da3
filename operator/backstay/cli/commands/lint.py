import sys
from dataclasses import replace

import click

from backstay.api.problems import Problem, format_path
from backstay.cli import checks, formats, scope
from backstay.cli import files as manifest_files
from backstay.cli.terminal import Stream, count, one_line
from backstay.client.submit.build import Json


@click.command()
@manifest_files.argument
@manifest_files.option
@click.option("--strict", is_flag=True, help="Count the notes as mistakes.")
@click.option(
    "-o", "--output", "form", type=click.Choice(["json", "yaml"]), help="Print each finding as this."
)
@scope.ignored
def lint(files: tuple[str, ...], more: tuple[str, ...], strict: bool, form: str | None) -> None:
    """Report every mistake in manifests, with its file and line. It needs no cluster.

    What depends on where they will run is only noted: a Worker, a template or a dep that is not in these
    files, a task with no image, and an arg that --arg could supply. The exit status is 2 if there is
    a mistake.

    \b
    Examples:
      backstay lint checkout.yaml
      backstay lint --strict manifests/
      helm template shop | backstay lint -
    """
    manifests = manifest_files.read([*files, *more])
    findings = checks.examine(manifests, None, images=True, args=Json("{}"))
    notes = [replace(each, message=f"{each.message} (unless the cluster has it)") for each in findings.doubts]
    notes += [*checks.absent_deps(manifests), *checks.boolean_keys(manifests)]
    mistakes = findings.mistakes and checks.examine(manifests, None, images=False).mistakes
    notes += [each for each in findings.mistakes if each not in mistakes]
    if strict:
        mistakes, notes = [*mistakes, *notes], []
    if form:
        graded = [*(("error", each) for each in mistakes), *(("note", each) for each in notes)]
        formats.emit(form, (("", _record(level, each)) for level, each in graded))
    else:
        _print(mistakes, notes, len(manifests.documents))
    sys.exit(2 if mistakes else 0)


def _record(level: str, problem: Problem) -> dict[str, object]:
    place = {"file": problem.file, "line": problem.line, "field": format_path(problem.path)}
    return {"level": level, **place, "message": problem.message}


def _print(mistakes: list[Problem], notes: list[Problem], objects: int) -> None:
    """Each line starts with FILE:LINE, which editors and CI systems turn into a link."""
    stream = Stream.out()
    for level, style, problems in (("error", "bold red", mistakes), ("note", "yellow", notes)):
        for problem in problems:
            place = ":".join(str(part) for part in (problem.file, problem.line) if part)
            rest = one_line(str(Problem(problem.path, problem.message)))
            stream.write([[(f"{place}: ", "bold"), (f"{level}: ", style), (rest, "")]])
    if mistakes:
        Stream.err().say(f"{count(len(mistakes), 'mistake')} found.", "red")
    else:
        Stream.err().say(f"No mistakes in {count(objects, 'object')}.", "green")
