"""A paragraph for a paper's methods section, written from a run's own summary."""

from collections.abc import Iterator, Mapping
from typing import Any

from ipod_cli.data.notes import counted
from ipod_cli.results.highlights import CRITERIA, describe_kinds, describe_rows

type Summary = Mapping[str, Any]

_WORKS = {
    "Benjamini and Hochberg 1995": "Benjamini, Y. and Hochberg, Y. (1995). Controlling the false discovery "
    "rate. Journal of the Royal Statistical Society B 57, 289–300.",
    "Cai, Liu and Luo 2011": "Cai, T., Liu, W. and Luo, X. (2011). A constrained ℓ1 minimization approach to "
    "sparse precision matrix estimation. Journal of the American Statistical Association 106, 594–607.",
    "Genovese, Roeder and Wasserman 2006": "Genovese, C. R., Roeder, K. and Wasserman, L. (2006). False "
    "discovery control with p-value weighting. Biometrika 93, 509–524.",
    "Han, Lu and Liu 2015": "Han, F., Lu, H. and Liu, H. (2015). A direct estimation of high dimensional "
    "stationary vector autoregressions. Journal of Machine Learning Research 16, 3115–3150.",
    "Huang and Fryzlewicz": "Huang and Fryzlewicz. Large precision matrix estimation via pairwise tilting. "
    "Poster.",
    "Minka 2001": "Minka, T. P. (2001). Expectation propagation for approximate Bayesian inference. "
    "Proceedings of the 17th Conference on Uncertainty in Artificial Intelligence, 362–369.",
    "Tang, Fan and Kong 2020": "Tang, C. Y., Fan, Y. and Kong, Y. (2020). Precision matrix estimation by "
    "inverse principal orthogonal decomposition. Communications in Mathematical Research 36(1), 68–92.",
}
_WEIGHTED_RULE = "(Benjamini and Hochberg 1995; Genovese, Roeder and Wasserman 2006)"
_CLIME = "CLIME (Cai, Liu and Luo 2011)"
_STEPWISE = (
    f"stepwise regression of each variable on candidates from its {_CLIME} path, after the factors were "
    "removed as in IPOD (Tang, Fan and Kong 2020)"
)
_LEFT_OUT = {
    "unselected_columns": "that we did not select",
    "text_columns": "of text",
    "empty_columns": "with no values",
    "constant_columns": "of constant value",
    "rare_columns": "that seldom differed from their commonest value",
    "incomplete_columns": "with missing values",
    "mostly_empty_columns": "that were mostly missing",
    "unshared_columns": "that some group could not use",
}
"""By the kind of the note that lists these variables."""
_FORECAST = (
    "The observations were first divided by their forecast volatilities, and the matrix is a forecast for "
    "the observation after the last."
)
_HORIZON = (
    "The matrix was carried to that of the sum of the next {} observations by a vector autoregression of "
    "order 2. The edges are those of one observation."
)


def describe_fit(summary: Summary) -> dict[str, Any]:
    """The entries `methods` and `references`."""
    return _with_references(
        f"We estimated the partial correlations of {summary['p']:,} variables from "
        f"{counted(summary['n'], 'observation')} with ipod-cli {summary['version']}.",
        *_preparation(summary),
        _factors(summary),
        *_edges(summary),
        *_lagged_links(summary),
        *[_FORECAST] * summary["options"]["forecast"],
        *[_HORIZON.format(horizon := summary["options"]["horizon"])] * (horizon > 1),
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
        f"pooled groups by {_STEPWISE}.",
        "Each pair was tested given the factors and its ends' neighbours, with a variance taken from "
        f"{_pair_variances(summary)}. Q-values count all {_all_pairs(summary)}, with weights estimated from "
        f"the pooled data {_WEIGHTED_RULE}, and {summary['discoveries']:,} had q ≤ "
        f"{summary['false_discovery_rate']:g}.",
        "Pairs beside a likely difference were tested again in each group's own regressions, and kept the "
        "larger p-value.",
        "The test of any difference joined the least q-value to a permutation test of the pooled edges' "
        f"summed statistics by Bonferroni's rule, and gave p = {summary['p_value']:.2g}.",
    )


def _lagged_links(summary: Summary) -> Iterator[str]:
    if not (lags := summary["options"]["lags"]):
        return
    rate, links = summary["options"]["fdr"], counted(summary["lagged_edges"], "lagged link")
    yield (
        f"Those edges are between the innovations of a sparse vector autoregression of order {lags} beneath "
        "the factors. Its links were chosen by stepwise regression on candidates from CLIME's path (Han, Lu "
        "and Liu 2015), and fitted by generalised least squares, with robust standard errors."
    )
    yield f"We kept the {links} with q ≤ {rate:g}." if rate else f"We selected {links}."


def _pair_variances(summary: Summary) -> str:
    if "paired_subjects" not in (details := summary["details"]):
        return "the observations' influences"
    count = details["paired_subjects"]
    paired = f", of whom {count:,} were compared with themselves" * bool(count)
    return f"the influences of {details['subjects']:,} subjects{paired}"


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
    if left_out := [
        f"{counted(len(items[kind]), 'variable')} {why}" for kind, why in _LEFT_OUT.items() if kind in items
    ]:
        yield f"We left out {', and '.join(left_out)}."
    if "incomplete_rows" in items:
        yield f"We left out {counted(len(items['incomplete_rows']), 'observation')} with missing values."
    kinds = summary.get("kinds", {})
    if (transforms := [name for name in options["transform"] if name != "none"]) and set(kinds) != {"counts"}:
        yield f"The data were transformed by {', then '.join(transforms)}."
    if "top_columns" in items:
        others = counted(len(items["top_columns"]), "other")
        yield f"We kept the {options['top']:,} variables of largest variance, and left out {others}."
    if options["between"]:
        yield "Each observation was the mean of one subject's rows."
    if "covariates" in items:
        yield f"We regressed out {', '.join(items['covariates'])}."
    if "taken_as_continuous" in items:
        coarse = counted(len(items["taken_as_continuous"]), "discrete or censored variable")
        yield f"We took {coarse} as continuous."
    if readings := list(describe_kinds(kinds)):
        yield (
            f"We modelled {'; '.join(readings)}. The network is that of the latent Gaussian variables. "
            "It was fitted by expectation–maximisation with expectation propagation (Minka 2001), and the "
            "tests allow for the information that the cells lack."
        )
    if details.get("free_depth"):
        yield "Each observation had an unknown total, so only the ratios between its values were used."
    if "gaps_converged" in details:
        yield "Missing values were filled by expectation–maximisation under the fitted model."
    for treatment in describe_rows(details, summary["n"]):
        yield f"The observations were {treatment}."


def _factors(summary: Summary) -> str:
    options = summary["options"]
    criterion = options["criterion"] or ("ratio" if options.get("plain") else "fit")
    reason = f"chosen by {CRITERIA[criterion]}" if options["k"] is None else "fixed before this fit"
    sentence = f"The model had {counted(summary['k'], 'hidden factor')}, a number {reason}."
    if rivals := " or ".join(map(str, sorted(summary["details"].get("rival_k", [])))):
        sentence += f" The evidence for {rivals} was close, so the q-values allow for that too."
    return sentence


def _selection(summary: Summary) -> str:
    """How the edges were chosen, where no false discovery rate chose them."""
    options, details = summary["options"], summary["details"]
    if summary["method"].startswith("tilt"):
        tests = "" if options["plain"] else ", with the Benjamini–Hochberg rule at 5%"
        return (
            f"{options['type']} pairwise tilting (Huang and Fryzlewicz) of the factors' residuals, with "
            f"controls whose correlation exceeded {details['threshold']:.3g}{tests}"
        )
    if options["lam"] or options["plain"] or options["tune"] in ("bic", "cv"):
        tuning = "five-fold cross-validation" if options["tune"] == "cv" else "BIC"
        lam = f"λ = {options['lam']:g}" if options["lam"] else f"one λ chosen by {tuning}"
        return f"IPOD (Tang, Fan and Kong 2020), which is {_CLIME} on the factors' residuals, with {lam}"
    if options["gamma"] is not None:
        return f"{_STEPWISE}, with the extended BIC's penalty at γ = {options['gamma']:g}"
    return f"{_STEPWISE}, with a penalty estimated by empirical Bayes"


def _is_as_published(summary: Summary) -> bool:
    """The paper has complete, unstandardised rows, and takes K from the eigenvalue ratio."""
    options = summary["options"]
    return (
        summary["method"] == "ipod-plain"
        and not options["standardize"]
        and options["k"] is None
        and options["criterion"] in (None, "ratio")
        and "gaps_converged" not in summary["details"]
    )


def _edges(summary: Summary) -> Iterator[str]:
    options, edges = summary["options"], counted(summary["edges"], "edge")
    if options["plain"]:
        published = ", as published" * _is_as_published(summary)
        yield f"The network of {edges} is that of {_selection(summary)}{published}."
        if options["standardize"]:
            yield "The variables and their residuals were standardised first."
    else:
        yield from _refitted_edges(summary, edges)
    if options["stability"]:
        subsamples = counted(options["stability"], "subsample")
        yield f"Selection frequencies come from that same choice on {subsamples} of two thirds of the data."


def _refitted_edges(summary: Summary, edges: str) -> Iterator[str]:
    if rate := summary["options"]["fdr"]:
        yield f"Each variable's neighbours were found by {_STEPWISE}."
        yield f"We kept the {edges} with q ≤ {rate:g}."
    else:
        yield f"We selected {edges} by {_selection(summary)}."
    refit = "maximum likelihood" if summary["details"]["refit"] == "likelihood" else "regressions"
    yield f"The partial correlations were refitted on that graph by {refit}."
    yield (
        "P-values and 95% intervals are for each pair's partial correlation given the factors and its "
        "ends' neighbours, and are not adjusted for selection. Q-values count all "
        f"{_all_pairs(summary)}, with weights that were estimated from the same data, by each pair's "
        f"place in the graph {_WEIGHTED_RULE}."
    )
    if (weight := summary["blend_weight"]) is not None and weight < 1:
        yield (
            f"The precision matrix gives that model a cross-validated weight of {weight:.2f}, and the rest "
            "to a nonlinear shrinkage estimate."
        )
