"""`ipod-cli completion`."""

import click

from ipod_cli.cli.shared_options import Command


@click.command(
    cls=Command,
    examples=(
        "ipod-cli completion bash >> ~/.bashrc",
        "ipod-cli completion zsh >> ~/.zshrc",
        "ipod-cli completion fish > ~/.config/fish/completions/ipod-cli.fish",
    ),
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print a shell's tab-completion script."""
    from click.shell_completion import shell_complete

    shell_complete(ctx.find_root().command, {}, "ipod-cli", "_IPOD_CLI_COMPLETE", f"{shell}_source")
