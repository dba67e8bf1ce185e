"""The reports: of a fit, of the differences between groups, of a count of factors, and of a comparison."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ipod_cli.data.notes import counted
from ipod_cli.errors import MissingExtraError
from ipod_cli.results.comparison import Comparison
from ipod_cli.results.differences import USUAL_RATE, DiffResult
from ipod_cli.results.factor_result import FactorResult
from ipod_cli.results.highlights import CRITERIA
from ipod_cli.results.report.differences import view_differences
from ipod_cli.results.report.edges import view_edges
from ipod_cli.results.report.factors import view_factors
from ipod_cli.results.report.graph import view_variables
from ipod_cli.results.report.heat_map import view_heat_map
from ipod_cli.results.report.paths import file_names
from ipod_cli.results.report.ranking import view_ranking
from ipod_cli.results.report.run import view_run
from ipod_cli.results.result import Result
from ipod_cli.results.store.summary import plain

_LIBRARIES = ("jinja2", "networkx", "plotly")


def write_fit_report(
    result: Result, path: str | os.PathLike[str], groups: Mapping[str, str] | None = None
) -> None:
    """Write one HTML file that shows the factors and the network. `groups` colours variables, by name."""
    require_report_extra()
    variables = view_variables(result.names, groups or {})
    _render(
        "fit.html",
        path,
        result,
        run=view_run(result.summary),
        variables=variables,
        factors=view_factors(result.loadings / result.scale[:, None], result.eigenvalues, variables),
        edges=view_edges(result.network, variables),
        heat_map=view_heat_map(result.network, result.precision),
    )


def write_diff_report(
    result: DiffResult, path: str | os.PathLike[str], groups: Mapping[str, str] | None = None
) -> None:
    """Write one HTML file that shows each group's network on one layout, and marks the pairs that differ.

    `groups` are those of the variables, as for `write_fit_report`.
    """
    require_report_extra()
    variables = view_variables(result.names, groups or {})
    _render(
        "diff.html",
        path,
        result,
        run=replace(view_run(result.summary), source=", ".join(file_names([*dict.fromkeys(result.inputs)]))),
        variables=variables,
        differences=view_differences(result, variables),
    )


def write_factor_report(result: FactorResult, path: str | os.PathLike[str]) -> None:
    """Write one HTML file that shows the spectrum, each criterion's K and each factor's variables."""
    require_report_extra()
    factors = view_factors(result.loadings, result.eigenvalues, view_variables(result.names, {}))
    _render("count.html", path, result, run=view_run(result.summary), factors=factors, rules=CRITERIA)


def write_comparison_report(comparison: Comparison, path: str | os.PathLike[str]) -> None:
    """Write one HTML file that ranks the methods, with error bars and the reason for each failure."""
    require_report_extra()
    ranking = view_ranking(comparison.scores)
    _render("comparison.html", path, comparison, run=view_run(comparison.summary), ranking=ranking)


WRITERS: dict[type, Callable[..., None]] = {
    Result: write_fit_report,
    DiffResult: write_diff_report,
    FactorResult: write_factor_report,
    Comparison: write_comparison_report,
}


def require_report_extra() -> None:
    """Raise MissingExtraError unless a report can be written. Quick enough to call before any work."""
    if not all(map(find_spec, _LIBRARIES)):
        raise MissingExtraError("--report", "report")


def _render(
    template: str,
    path: str | os.PathLike[str],
    result: Result | DiffResult | FactorResult | Comparison,
    **views: Any,
) -> None:
    import jinja2
    from markupsafe import Markup
    from plotly.offline import get_plotlyjs

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {"counted": counted, "figure": _figure, "plain": plain}
    environment.globals |= {
        "usual_rate": USUAL_RATE,
        "static": lambda name: Markup((files(__package__) / "static" / name).read_text("utf-8")),
        "plotly_js": lambda: Markup(get_plotlyjs()),
    }
    page = environment.get_template(template).render(views, result=result, summary=result.summary)
    Path(path).write_bytes(page.encode(errors="backslashreplace"))  # A file's name may not be valid Unicode.


def _figure(number: float | None, style: str = ",") -> str:
    """A number in a style of `format`, with a true minus sign. A dash for None."""
    return "–" if number is None else re.sub("^-", "−", format(number, style))
