"""The three reports: of a fit, of a count of factors, and of a comparison."""

import os
from collections.abc import Mapping

from ipod_cli.results.comparison import Comparison
from ipod_cli.results.factor_result import FactorResult
from ipod_cli.results.highlights import CRITERIA, LOW_BLEND_WEIGHT
from ipod_cli.results.report.factors import view_factors
from ipod_cli.results.report.graph import view_graph
from ipod_cli.results.report.heat_map import view_heat_map
from ipod_cli.results.report.ranking import view_ranking
from ipod_cli.results.report.rendering import render, require_report_extra
from ipod_cli.results.report.run import view_run
from ipod_cli.results.result import Result


def write_fit_report(
    result: Result, path: str | os.PathLike[str], groups: Mapping[str, str] | None = None
) -> None:
    """Write one HTML file that shows the factors and the network. `groups` colours variables, by name."""
    require_report_extra()
    render(
        "fit.html",
        path,
        result=result,
        run=view_run(result.summary, result.notes),
        factors=view_factors(result.loadings / result.scale[:, None], result.eigenvalues, result.names),
        graph=view_graph(result.network, result.names, groups or {}),
        heat_map=view_heat_map(result.network, result.precision),
        low_blend_weight=LOW_BLEND_WEIGHT,
    )


def write_factor_report(result: FactorResult, path: str | os.PathLike[str]) -> None:
    """Write one HTML file that shows the spectrum, each criterion's K and each factor's variables."""
    require_report_extra()
    render(
        "count.html",
        path,
        result=result,
        run=view_run(result.summary, result.notes),
        factors=view_factors(result.loadings, result.eigenvalues, result.names),
        rules=CRITERIA,
    )


def write_comparison_report(comparison: Comparison, path: str | os.PathLike[str]) -> None:
    """Write one HTML file that ranks the methods, with error bars and the reason for each failure."""
    require_report_extra()
    render(
        "comparison.html",
        path,
        comparison=comparison,
        run=view_run(comparison.summary, comparison.notes),
        ranking=view_ranking(comparison.scores),
    )
