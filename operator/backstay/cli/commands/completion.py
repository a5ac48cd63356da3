import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, flags and the names of Jobs and Workflows.

    \b
    Examples:
      source <(backstay completion bash)      # in ~/.bashrc
      source <(backstay completion zsh)       # in ~/.zshrc
      backstay completion fish | source       # in ~/.config/fish/config.fish
    """
    click.echo(_SHELLS[shell](ctx.find_root().command, {}, "backstay", "_BACKSTAY_COMPLETE").source())
