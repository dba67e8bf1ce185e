"""Where a run computes, and what it writes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from ipod_cli.errors import InputError
from ipod_cli.options.declaration import OptionSet, option

Format = Literal["csv", "parquet"]

DENSE_LIMIT = 5_000
"""Above this many variables, the full matrix is written only on request."""

_running = partial(option, section="Running")
_output = partial(option, section="Output")
_extra = partial(option, section="Output", on_request=True)


@dataclass(frozen=True, kw_only=True)
class RunOptions(OptionSet):
    jobs: int | None = _running(
        None,
        "The number of threads. By default every usable core.",
        "N",
        flags="-j --jobs",
        least=1,
        most=10_000,
    )
    scheduler: str | None = _running(None, "Run on this Dask scheduler. Needs the cluster extra.", "ADDRESS")
    strict: bool = _running(False, "Make any dropped column, filled cell or other warning an error.")
    progress: Callable[[str, int, int], None] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scheduler == "":
            raise InputError("--scheduler is empty: give an address")


@dataclass(frozen=True, kw_only=True)
class OutputOptions(OptionSet):
    """Those of the command line alone. In Python, a result has `save`."""

    folder: Path | None = _output(
        None, "Write the result to this folder, replacing an earlier one.", "DIR", flags="-o --output"
    )
    force: bool = _output(
        False, "Overwrite files of your own in DIR, or another command's result. Never an input."
    )
    format: Format = _extra("csv", "The format of the tables in DIR. By default csv.")
    dense: bool = _extra(False, f"Add the full matrix to DIR even above {DENSE_LIMIT:,} variables.")
    graphml: bool = _extra(False, "Add network.graphml to DIR.")
    report: bool = _extra(False, "Add report.html, which opens offline, to DIR. Needs the report extra.")
    groups: Path | None = _extra(
        None, "Two columns, a variable and its group, to colour the report's network.", "FILE"
    )
    batch: bool = _extra(False, "Use a subfolder even for one input, as a glob may give.")
    quiet: bool = _running(False, "Leave only warnings and errors on standard error.", flags="-q --quiet")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("format", "dense", "graphml", "report"):
            if self.folder is None and getattr(self, name) != getattr(OutputOptions, name):
                raise InputError(f"--{name} applies to the result folder: give -o DIR")
        if self.groups and not self.report:
            raise InputError("--groups colours the report's network: give --report")
