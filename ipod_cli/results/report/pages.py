"""The three reports: of a fit, of a count of factors, and of a comparison."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ipod_cli.data.notes import Note, counted, first_few
from ipod_cli.errors import MissingExtraError
from ipod_cli.results.comparison import Comparison
from ipod_cli.results.factor_result import FactorResult
from ipod_cli.results.highlights import CRITERIA
from ipod_cli.results.report.factors import view_factors
from ipod_cli.results.report.graph import view_graph
from ipod_cli.results.report.heat_map import view_heat_map
from ipod_cli.results.report.ranking import view_ranking
from ipod_cli.results.result import Result
from ipod_cli.results.store.summary import plain

_LIBRARIES = ("jinja2", "networkx", "plotly")
_LISTED_ITEMS = 2_000
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d")


def write_fit_report(
    result: Result, path: str | os.PathLike[str], groups: Mapping[str, str] | None = None
) -> None:
    """Write one HTML file that shows the factors and the network. `groups` colours variables, by name."""
    require_report_extra()
    _render(
        "fit.html",
        path,
        result,
        factors=view_factors(result.loadings / result.scale[:, None], result.eigenvalues, result.names),
        graph=view_graph(result.network, result.names, groups or {}),
        heat_map=view_heat_map(result.network, result.precision),
    )


def write_factor_report(result: FactorResult, path: str | os.PathLike[str]) -> None:
    """Write one HTML file that shows the spectrum, each criterion's K and each factor's variables."""
    require_report_extra()
    factors = view_factors(result.loadings, result.eigenvalues, result.names)
    _render("count.html", path, result, factors=factors, rules=CRITERIA)


def write_comparison_report(comparison: Comparison, path: str | os.PathLike[str]) -> None:
    """Write one HTML file that ranks the methods, with error bars and the reason for each failure."""
    require_report_extra()
    _render("comparison.html", path, comparison, ranking=view_ranking(comparison.scores))


WRITERS: dict[type, Callable[..., None]] = {
    Result: write_fit_report,
    FactorResult: write_factor_report,
    Comparison: write_comparison_report,
}


def require_report_extra() -> None:
    """Raise MissingExtraError unless a report can be written. Quick enough to call before any work."""
    if not all(map(find_spec, _LIBRARIES)):
        raise MissingExtraError("--report", "report")


def _render(
    template: str, path: str | os.PathLike[str], result: Result | FactorResult | Comparison, **views: Any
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
        "static": lambda name: Markup((files(__package__) / "static" / name).read_text("utf-8")),
        "plotly_js": lambda: Markup(get_plotlyjs()),
    }
    page = environment.get_template(template).render(
        views, result=result, run=view_run(result.summary, result.notes)
    )
    Path(path).write_bytes(page.encode(errors="backslashreplace"))  # A file's name may not be valid Unicode.


def view_run(summary: Mapping[str, Any], notes: Sequence[Note]) -> dict[str, Any]:
    """What every report says about its input. A report gets sent on, so the input's folder is left out."""
    options = summary.get("options", {})
    first, last = str(summary.get("first_row")), str(summary.get("last_row"))
    return {
        "source": Path(summary.get("input") or "the data").name,
        "period": f"{first} to {last}" if _DATE.match(first) else "",
        "summary": summary,
        "notes": [(note, _full_list(note)) for note in sorted(notes, key=lambda note: not note.warning)],
        "options": {name: _in_words(value) for name, value in options.items() if value not in (None, [], ())},
    }


def _full_list(note: Note) -> str:
    """Its items, where its message names only a few."""
    listed = first_few(note.items, _LISTED_ITEMS)
    return "" if listed in note.message else listed


def _in_words(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return first_few(list(map(str, value)), _LISTED_ITEMS) if isinstance(value, list | tuple) else str(value)


def _figure(number: float | None, style: str = ",") -> str:
    """A number in a style of `format`, with a true minus sign. A dash for None."""
    return "–" if number is None else re.sub("^-", "−", format(number, style))
