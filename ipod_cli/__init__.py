"""Estimate large precision matrices, and the networks they encode, after removing hidden factors.

>>> result = ipod_cli.ipod("returns.csv")  # or a DataFrame, or an array
>>> result.edges.head()
>>> result.save("result/")
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ipod_cli.api.functions import compare, diff, estimate_k, ipod, simulate, tilt
    from ipod_cli.api.scikit_learn import IpodCovariance, TiltCovariance
    from ipod_cli.data.notes import DataWarning
    from ipod_cli.errors import InputError, IpodError
    from ipod_cli.linalg.precision import Precision
    from ipod_cli.results.differences import DiffResult
    from ipod_cli.results.export.graphml import write_graphml
    from ipod_cli.results.factor_result import FactorResult
    from ipod_cli.results.report.pages import (
        write_comparison_report,
        write_diff_report,
        write_factor_report,
        write_fit_report,
    )
    from ipod_cli.results.result import Result, load

    __version__: str

__all__ = [
    "DataWarning",
    "DiffResult",
    "FactorResult",
    "InputError",
    "IpodCovariance",
    "IpodError",
    "Precision",
    "Result",
    "TiltCovariance",
    "compare",
    "diff",
    "estimate_k",
    "ipod",
    "load",
    "simulate",
    "tilt",
    "write_comparison_report",
    "write_diff_report",
    "write_factor_report",
    "write_fit_report",
    "write_graphml",
]

# Each name is imported on first use, so that the program's `--help` doesn't wait for numpy.
_EXPORTS = {
    "api.functions": ("compare", "diff", "estimate_k", "ipod", "simulate", "tilt"),
    "data.notes": ("DataWarning",),
    "errors": ("InputError", "IpodError"),
    "api.scikit_learn": ("IpodCovariance", "TiltCovariance"),
    "linalg.precision": ("Precision",),
    "results.differences": ("DiffResult",),
    "results.factor_result": ("FactorResult",),
    "results.export.graphml": ("write_graphml",),
    "results.report.pages": (
        "write_comparison_report",
        "write_diff_report",
        "write_factor_report",
        "write_fit_report",
    ),
    "results.result": ("Result", "load"),
}

if not TYPE_CHECKING:  # Type checkers should still flag a misspelt name.

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("ipod-cli")
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(f"ipod_cli.{module}"), name)
        raise AttributeError(f"module 'ipod_cli' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
