"""The program: its commands, and how their failures end it."""

import gc
import io
import os
import sys
from typing import Any, NoReturn

import click

from ipod_cli.cli.commands.compare import compare
from ipod_cli.cli.commands.diff import diff
from ipod_cli.cli.commands.estimate_k import estimate_k
from ipod_cli.cli.commands.fit import ipod, tilt
from ipod_cli.cli.commands.risk import risk
from ipod_cli.cli.commands.score import score
from ipod_cli.cli.commands.simulate import simulate
from ipod_cli.cli.display.terminal import Terminal
from ipod_cli.cli.parameters import Command
from ipod_cli.cli.process import run_and_exit
from ipod_cli.errors import exit_status, explain


class Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # In the order of their use, not the alphabet's.

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.ClickException, click.exceptions.Exit, click.Abort:
            raise
        except BrokenPipeError:
            ctx.exit(0)  # The reader, such as `head`, has all it wants.
        except Exception as error:
            if os.environ.get("IPOD_TRACEBACK"):
                raise
            Terminal().error(explain(error))
            ctx.exit(exit_status(error))


@click.group(
    "ipod-cli",
    cls=Program,
    commands=[ipod, tilt, diff, risk, score, estimate_k, compare, simulate],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Example: ipod-cli ipod returns.csv -o result/",
)
@click.version_option(package_name="ipod-cli", message="%(package)s %(version)s")
def cli() -> None:
    """Estimate large precision matrices, and the networks they encode, after removing hidden factors."""


@cli.command(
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


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The help has Greek letters; a locale may not.
    # The workers hold BLAS to one thread. It would start one for each core, which spin as it loads.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Imports make many objects and little garbage. Searching them takes a tenth of a small run.
    gc.set_threshold(500_000)
    run_and_exit(lambda: cli.main(prog_name="ipod-cli"))
