"""The table of commands. It imports none of them, so that `--help` and each command start quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from backstay.cli.memory import uncollected
from backstay.cli.scope import ScopedGroup

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# By section: each command's module and summary.
SECTIONS = {
    "With no cluster": {
        "run": ("run", "Run manifests on this machine."),
        "lint": ("lint", "Report every mistake in manifests."),
        "graph": ("graph", "Draw a Workflow's steps as Mermaid."),
    },
    "Start work": {
        "submit": ("submit", "Check manifests and apply them, or start a template."),
        "enqueue": ("enqueue", "Enqueue one Job."),
        "map": ("fanout", "Run a task for each line of a file."),
        "trigger": ("trigger", "Run a Schedule now, or backfill its ticks."),
        "signal": ("enqueue", "Enqueue a Job that takes its turn for a subject."),
    },
    "Look": {
        "list": ("listing", "List Jobs and Workflows."),
        "get": ("inspect", "Show what a run is doing, and why."),
        "watch": ("inspect", "Follow a run until it ends."),
        "logs": ("logs", "Print the log of a Job, a step or a whole run."),
        "output": ("output", "Print a result, a step's output or a fan-out's items."),
        "artifacts": ("artifacts", "List or download the files that a run has stored."),
        "ui": ("serve", "Serve the dashboard on this machine."),
    },
    "Steer": {
        "cancel": ("steer", "Stop Jobs and runs. A run is then undone."),
        "suspend": ("steer", "Pause a run, a Schedule or a queue."),
        "resume": ("steer", "Let what was suspended go on."),
        "retry": ("steer", "Rerun what failed."),
        "undo": ("steer", "Undo a run that has finished."),
        "complete": ("steer", "Approve a gate, or complete an external task."),
        "fail": ("steer", "Reject a gate, or fail an external task."),
        "restart": ("steer", "Replace the pods of a Worker's pool."),
        "dead": ("dead", "List, replay or delete Discarded Jobs."),
        "cache": ("cache", "List or clear the step cache."),
        "queue": ("queue", "List queues, or change one's concurrency."),
    },
    "Set up": {
        "completion": ("completion", "Print a shell's completion script."),
        "operator": ("operator", "Run the operator. The Helm chart starts this."),
    },
}
COMMANDS = {name: entry for section in SECTIONS.values() for name, entry in section.items()}


class Program(ScopedGroup):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        with uncollected():
            module = import_module(f"backstay.cli.commands.{COMMANDS[cmd_name][0]}")
        return next(
            each
            for each in vars(module).values()
            if isinstance(each, click.Command) and each.name == cmd_name
        )

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(10), summary) for name, (_, summary) in section.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        names = [name for name in COMMANDS if name.startswith(incomplete)]
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [*(CompletionItem(name, help=COMMANDS[name][1]) for name in names), *options]

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            click.echo(err=True)
            ctx.exit(130)
        except Exception as error:
            from backstay.cli.errors import report

            ctx.exit(report(error))


@click.group(cls=Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="backstay", message="backstay %(version)s")
def backstay(**_: object) -> None:
    """Jobs and sagas on Kubernetes.

    \b
    Examples:
      backstay run checkout.yaml                # here, with no cluster
      backstay submit checkout.yaml --wait      # on the cluster
      backstay get checkout
      backstay COMMAND --help
    """
