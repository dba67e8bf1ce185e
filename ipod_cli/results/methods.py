"""A paragraph for a paper's methods section, written from a run's own summary."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from ipod_cli.data.notes import counted
from ipod_cli.results.highlights import CRITERIA, describe_rows

Summary: TypeAlias = Mapping[str, Any]

_WORKS = {
    "Benjamini and Hochberg 1995": "Benjamini, Y. and Hochberg, Y. (1995). Controlling the false discovery "
    "rate. Journal of the Royal Statistical Society B 57, 289–300.",
    "Cai, Liu and Luo 2011": "Cai, T., Liu, W. and Luo, X. (2011). A constrained ℓ1 minimization approach to "
    "sparse precision matrix estimation. Journal of the American Statistical Association 106, 594–607.",
    "Genovese, Roeder and Wasserman 2006": "Genovese, C. R., Roeder, K. and Wasserman, L. (2006). False "
    "discovery control with p-value weighting. Biometrika 93, 509–524.",
    "Huang and Fryzlewicz": "Huang and Fryzlewicz. Large precision matrix estimation via pairwise tilting.",
    "Tang, Fan and Kong 2020": "Tang, Fan and Kong (2020). Precision Matrix Estimation by Inverse Principal "
    "Orthogonal Decomposition.",
}
_WEIGHTED_RULE = "(Benjamini and Hochberg 1995; Genovese, Roeder and Wasserman 2006)"
_FORECAST = (
    "The observations were first divided by their forecast volatilities, and the matrix is a forecast for "
    "the observation after the last."
)


def describe_fit(summary: Summary) -> dict[str, Any]:
    """The entries `methods` and `references`."""
    return _with_references(
        f"We estimated the partial correlations of {summary['p']:,} variables from "
        f"{counted(summary['n'], 'observation')} with ipod-cli {summary['version']}.",
        *_preparation(summary),
        _factors(summary),
        *_edges(summary),
        *[_FORECAST] * summary["options"]["forecast"],
    )


def describe_differences(summary: Summary) -> dict[str, Any]:
    """The same for `diff`."""
    groups = ", ".join(f"{name} (n = {group['n']:,})" for name, group in summary["groups"].items())
    return _with_references(
        f"We compared the partial correlations of {summary['p']:,} variables between the groups {groups} "
        f"with ipod-cli {summary['version']}.",
        *_preparation(summary),
        _factors(summary),
        "Each group had its own means, scales and loadings. Each variable's neighbours were found in the "
        "pooled groups by IPOD (Tang, Fan and Kong 2020).",
        "Each pair was tested given the factors and its ends' neighbours, with a variance taken from the "
        f"observations' influences. Q-values count all {_all_pairs(summary)}, weighted by their pooled "
        f"evidence {_WEIGHTED_RULE}, and {summary['discoveries']:,} had q ≤ "
        f"{summary['false_discovery_rate']:g}.",
        "Pairs beside a likely difference were tested again in each group's own regressions, and kept the "
        "larger p-value.",
        "The test of any difference joined the least q-value to a permutation test of the pooled edges' "
        f"summed statistics by Bonferroni's rule, and gave p = {summary['p_value']:.2g}.",
    )


def _all_pairs(summary: Summary) -> str:
    return counted(summary["p"] * (summary["p"] - 1) // 2, "pair")


def _with_references(*sentences: str) -> dict[str, Any]:
    paragraph = " ".join(sentences)
    return {
        "methods": paragraph,
        "references": [work for cited, work in _WORKS.items() if cited in paragraph],
    }


def _preparation(summary: Summary) -> Iterator[str]:
    options, details = summary["options"], summary["details"]
    items = {note["kind"]: note["items"] for note in summary["notes"]}
    if options["covariance"]:
        yield "The input was a covariance matrix, whose observations were taken as independent and normal."
    if transforms := [name for name in options["transform"] if name != "none"]:
        yield f"The data were transformed by {', then '.join(transforms)}."
    if "top_columns" in items:
        yield f"The {options['top']:,} variables of largest variance were kept."
    if "covariates" in items:
        yield f"We regressed out {', '.join(items['covariates'])}."
    if "gaps_converged" in details:
        yield "Missing values were filled by expectation–maximisation under the fitted model."
    for treatment in describe_rows(details, summary["n"]):
        yield f"The observations were {treatment}."


def _factors(summary: Summary) -> str:
    options = summary["options"]
    criterion = options["criterion"] or ("ratio" if options.get("plain") else "fit")
    reason = f"chosen by {CRITERIA[criterion]}" if options["k"] is None else "fixed before this fit"
    return f"The model had {counted(summary['k'], 'hidden factor')}, a number {reason}."


def _edges(summary: Summary) -> Iterator[str]:
    options, edges = summary["options"], counted(summary["edges"], "edge")
    if summary["method"].startswith("tilt") and not options["fdr"]:
        method = f"{options['type']} pairwise tilting (Huang and Fryzlewicz)"
    else:
        method = "IPOD (Tang, Fan and Kong 2020), with CLIME (Cai, Liu and Luo 2011) on the residuals"
    if options["plain"]:
        yield f"The network of {edges} is that of {method}, as published."
        return
    if options["fdr"]:
        yield f"Each variable's neighbours were found by {method}."
        yield f"We kept the {edges} with q ≤ {options['fdr']:g}."
    else:
        yield f"We selected {edges} by {method}."
    refit = "maximum likelihood" if summary["details"]["refit"] == "likelihood" else "regressions"
    yield f"The partial correlations were refitted on that graph by {refit}."
    yield (
        "P-values and 95% intervals are for each pair's partial correlation given the factors and its "
        "ends' neighbours, and are not adjusted for selection. Q-values count all "
        f"{_all_pairs(summary)}, weighted by their place in the graph "
        f"{_WEIGHTED_RULE}."
    )
    if options["stability"]:
        yield f"Selection frequencies come from {counted(options['stability'], 'subsample')}."
