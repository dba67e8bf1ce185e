"""The closing summary of a fit: the answers to a reader's first questions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from ipod_cli.cli.display.terminal import Terminal
from ipod_cli.data.notes import counted
from ipod_cli.options.running import DENSE_LIMIT
from ipod_cli.results.differences import DiffResult
from ipod_cli.results.highlights import describe_kinds, describe_rows, hubs, leading_variables, unconverged
from ipod_cli.results.result import Result

_SHOWN = 5
_DYNAMICS = {
    "market_volatility_share": "market volatility",
    "factor_volatility_share": "factor volatilities",
    "common_volatility_share": "common residual volatility",
    "own_volatility_share": "own volatilities",
    "recent_beta_share": "betas",
    "recent_residual_share": "correlations",
}


def headline(result: Result) -> str:
    return f"{counted(result.k, 'factor')}, {counted(len(result.network), 'edge')}"


def show_closing_summary(
    terminal: Terminal, result: Result, folder: Path | None, files: Sequence[str]
) -> None:
    sections = {
        "Cells": describe_kinds(result.summary.get("kinds", {})),
        "Rows": describe_rows(result.details, result.summary["n"] or 0),
        "Factors": _factors(result),
        "Edges": _edges(result),
        "Lags": _lagged_links(result),
        "Hubs": _hubs(result),
        "Blend": _blend(result.blend_weight),
        "Risk": _risk(result),
        "Loops": _loops(result),
        "Files": _files(folder, files),
    }
    _show(terminal, sections)


def show_differences(terminal: Terminal, result: DiffResult, folder: Path | None) -> None:
    groups = result.summary["groups"]
    sections: dict[str, Iterable[str]] = {
        "Groups": [
            f"{name}: {group['n']:,} rows, {headline(result.groups[name])}" for name, group in groups.items()
        ],
        "Cells": describe_kinds(result.summary["kinds"]),
        "Subjects": _subjects(result.summary["details"]),
        "Overall": [f"p = {result.p_value:.2g} for any difference between the networks"],
        "Pairs": _differences(result),
        "Files": [f"{folder}: the differences, and a result for each group"] if folder else [],
    }
    _show(terminal, sections)


def _subjects(details: Mapping[str, int]) -> Iterator[str]:
    if "paired_subjects" in details:
        paired = f", and the {details['paired_subjects']:,} in several groups are paired" * bool(
            details["paired_subjects"]
        )
        yield f"the tests are across {details['subjects']:,} subjects{paired}"


def _differences(result: DiffResult) -> Iterator[str]:
    tests, names, count = result.tests, result.names, result.summary["discoveries"]
    yield f"{count:,} with q ≤ {result.summary['false_discovery_rate']:g}" + ", the surest" * bool(count)
    for row in range(min(count, _SHOWN)):
        values = " ".join(f"{value:+.2f}" for value in tests.partial_correlations[row])
        yield f"  {values}  {names[tests.source[row]]} – {names[tests.target[row]]}"


def _show(terminal: Terminal, sections: Mapping[str, Iterable[str]]) -> None:
    for title, lines in sections.items():
        for number, line in enumerate(lines):
            terminal.say(line, f"{'' if number else title:<9}")


def _factors(result: Result) -> Iterator[str]:
    rivals = " or ".join(map(str, result.summary["details"].get("rival_k", [])))
    count = f"{result.k} ({rivals} would fit about as well)" if rivals else str(result.k)
    if result.k == 0:
        yield count
        return
    yield f"{count}, led by" if result.k <= _SHOWN else f"{count}, the first {_SHOWN} led by"
    for number, loadings in enumerate(result.loadings.T[:_SHOWN], 1):
        yield f"  {number}  {leading_variables(loadings / result.scale, result.names)}"


def _edges(result: Result) -> Iterator[str]:
    network, names = result.network, result.names
    strongest = np.flatnonzero(np.isfinite(network.partial_correlation[:_SHOWN]))
    sure = f" ({(network.tests.q_value <= 0.05).sum():,} with q ≤ 0.05)" if network.tests and network else ""
    yield f"{len(network):,}{sure}" + (", the strongest by partial correlation" if len(strongest) else "")
    for edge in strongest:
        pair = f"{names[network.source[edge]]} – {names[network.target[edge]]}"
        yield f"  {network.partial_correlation[edge]:+.2f}  {pair}"


def _lagged_links(result: Result) -> Iterator[str]:
    if result.details.get("lagged_links_seen"):
        yield "some variables plainly follow others' earlier rows; if the rows are times, give --lags 1"
    if (links := result.lagged_network) is None:
        return
    if any(note.kind == "taken_as_continuous" for note in result.notes):
        yield "answers and counts are taken as continuous"
    sure = np.count_nonzero(links.tests.q_value[: len(links)] <= 0.05)
    yield (
        f"{counted(len(links), 'link')}"
        + f" ({sure:,} with q ≤ 0.05), the strongest in standard units" * bool(len(links))
    )
    for link in range(min(len(links), _SHOWN)):
        pair = f"{result.names[links.source[link]]} → {result.names[links.target[link]]}"
        yield f"  {links.standardised[link]:+.2f}  {pair} at lag {links.lag[link]}"


def _hubs(result: Result) -> Iterator[str]:
    degree = result.network.degree
    if named := [f"{result.names[j]} ({degree[j]:,} edges)" for j in hubs(degree)]:
        yield ", ".join(named)


def _blend(weight: float | None) -> Iterator[str]:
    if weight is None:
        return
    yield f"{weight:.0%} factors and edges, {1 - weight:.0%} shrinkage estimate"


def _risk(result: Result) -> Iterator[str]:
    if _DYNAMICS.keys() <= result.details.keys():
        moving = [what for name, what in _DYNAMICS.items() if result.details[name]]
        found = f"moving {', '.join(moving)}" if moving else "nothing found to move"
        yield f"a forecast for the row after {result.summary['last_row']}, with {found}"
    if horizon := result.details.get("horizon"):
        yield f"the matrix is that of the sum of the next {horizon:,} rows"
    if result.principal_factors:
        leverage = result.summary["min_variance_leverage"]
        yield f"the minimum-variance weights should realise a volatility of {result.min_variance_risk:.3g}"
        yield f"their gross leverage is {leverage:,.1f}"


def _loops(result: Result) -> Iterator[str]:
    if loops := unconverged(result.details):
        yield f"stopped before they converged: {', '.join(loops)}"
    if "edges" in loops and (changed := result.details.get("edges_changed")):
        yield f"the last round changed {changed:.0%} of the edges; those of small q are the steadiest"


def _files(folder: Path | None, files: Sequence[str]) -> Iterator[str]:
    if folder is None:
        yield "none; -o DIR saves the matrix, the edges and the factors"
        return
    yield f"{folder}: {', '.join(files)}"
    if not any(name.startswith("precision.") for name in files):
        yield f"Above {DENSE_LIMIT:,} variables the full matrix takes --dense, or ipod_cli.load in Python."
