"""`vigil completion`: the script that makes Tab work."""

import click


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print a shell's completion script.

    \b
    Examples:
      eval "$(vigil completion bash)"    # in ~/.bashrc
      eval "$(vigil completion zsh)"     # in ~/.zshrc, after compinit
      vigil completion fish > ~/.config/fish/completions/vigil.fish
    """
    from click.shell_completion import get_completion_class

    completion = get_completion_class(shell)
    assert completion
    click.echo(completion(ctx.find_root().command, {}, "vigil", "_VIGIL_COMPLETE").source())
