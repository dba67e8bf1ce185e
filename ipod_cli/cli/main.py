"""The program: its commands, and how their failures end it."""

import gc
import io
import os
import sys
from importlib import import_module
from typing import Any, NoReturn

import click

from ipod_cli.cli.failures import exit_status, explain
from ipod_cli.cli.process import run_and_exit

COMMANDS = ("ipod", "tilt", "estimate-k", "compare", "simulate", "completion")


class Program(click.Group):
    """Each command lives in a module of its name, imported when it is needed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = cmd_name.replace("-", "_")
        return getattr(import_module(f"ipod_cli.cli.{name}"), name) if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except BrokenPipeError:
            ctx.exit(0)  # The reader, such as `head`, has all it wants.
        except Exception as error:
            if os.environ.get("IPOD_TRACEBACK"):
                raise
            from ipod_cli.cli.terminal import Terminal

            Terminal().error(explain(error))
            ctx.exit(exit_status(error))


@click.group(
    "ipod-cli",
    cls=Program,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Example: ipod-cli ipod returns.csv -o result/",
)
@click.version_option(package_name="ipod-cli", message="%(package)s %(version)s")
def cli() -> None:
    """Estimate large precision matrices, and the networks they encode, after removing hidden factors."""


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The help has Greek letters; a locale may not.
    # Imports make many objects and little garbage. Searching them takes a tenth of a small run.
    gc.set_threshold(200_000)
    run_and_exit(lambda: cli.main(prog_name="ipod-cli"))
