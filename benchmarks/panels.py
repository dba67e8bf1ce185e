"""Check subjects, filtered series and lags, and print the tables of docs/subjects.md and docs/lags.md.

python -m benchmarks.panels                  # every section
python -m benchmarks.panels splits --seeds 20

The peers are fnets, graphicalVAR and mlVAR in R, and PCMCI from the PyPI package tigramite.
"""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from itertools import chain, product

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.stats import false_discovery_control, ttest_ind, ttest_rel
from sklearn.covariance import LedoitWolf
from sklearn.metrics import average_precision_score

import ipod_cli
from benchmarks import cases, datasets, peers, people
from benchmarks.latent import FAMILIES, share_of_runs
from benchmarks.markdown import print_table
from benchmarks.sections import Bench, run_sections
from ipod_cli.arrays import Floats, Mask

STUDIES = {"fmri_40_people": "subject", "diary_rowland": "subj_id", "diary_bringmann": "subj_id"}

_PCMCI = ["PCMCI"] if find_spec("tigramite") else []

type Table = Iterator[Sequence[object]]


def halved(frame: pd.DataFrame, subject: str, rng: Generator) -> pd.DataFrame:
    """With a column `half` that splits the subjects at random."""
    ids = rng.permutation(frame[subject].unique())
    return frame.assign(half=np.where(frame[subject].isin(ids[: len(ids) // 2]), "a", "b"))


def splits(bench: Bench) -> None:
    def row(name: str, subject: str) -> Sequence[object]:
        frame = datasets.read(f"{name}.csv.gz")

        def is_alarm(rng: Generator) -> bool:
            return (
                ipod_cli.diff(halved(frame, subject, rng), group_by="half", jobs=bench.workers.jobs).p_value
                < 0.05
            )

        return name, share_of_runs(bench, 100, is_alarm)

    if datasets.available():
        print_table(
            "diff of random halves of the people",
            ["Data", "Overall p < 0.05"],
            (row(*each) for each in STUDIES.items()),
        )


def by_t_tests(frame: pd.DataFrame, subject: str, names: list[str], paired: bool) -> float:
    """The q-value of the first two variables, from each subject's own partial correlations."""

    def own(rows: pd.DataFrame) -> Floats:
        values = rows[names].dropna().to_numpy()
        precision = LedoitWolf().fit((values - values.mean(axis=0)) / (values.std(axis=0) + 1e-9)).precision_
        return np.arctanh(people.partial_correlations(precision)[np.triu_indices(len(names), 1)])

    groups = [[own(rows) for _, rows in half.groupby(subject)] for _, half in frame.groupby("half")]
    return false_discovery_control((ttest_rel if paired else ttest_ind)(*groups).pvalue)[0]


def planted(bench: Bench) -> None:
    """In one group, the first variable gets a share of the second."""

    def row(
        title: str, subject: str, share: float, study: Callable[[Generator], pd.DataFrame]
    ) -> Sequence[object]:
        def found(seed: int) -> tuple[bool, bool]:
            frame = study(np.random.default_rng(seed)).rename(columns=str)
            names = [name for name in frame if name not in (subject, "half")]
            spreads = frame.groupby(subject)[names[:2]].transform("std").to_numpy() + 1e-9
            frame[names[0]] += (
                (frame["half"] == "b") * share * frame[names[1]] * spreads[:, 0] / spreads[:, 1]
            )
            tests = ipod_cli.diff(
                frame, group_by="half", subject=subject, continuous="*", jobs=bench.workers.jobs
            ).tests
            ours = np.any((tests.source == 0) & (tests.target == 1) & (tests.q_value <= 0.05))
            return ours, by_t_tests(frame, subject, names, "paired" in title) <= 0.05

        return title, *(f"{mean:.2f}" for mean in np.mean([*map(found, range(bench.seeds or 20))], axis=0))

    def simulated(rng: Generator) -> pd.DataFrame:
        return people.people(people.population("chain", 12, 0), 40, 100, rng)

    def real(name: str, first: int, count: int) -> Callable[[Generator], pd.DataFrame]:
        frame = datasets.read(f"{name}.csv.gz").dropna()

        def study(rng: Generator) -> pd.DataFrame:
            ids = rng.permutation(frame[subject := STUDIES[name]].unique())[:count]
            columns = [*rng.permutation(frame.columns[first:]), subject]
            return halved(frame.loc[frame[subject].isin(ids), columns], subject, rng)

        return study

    def twice(rng: Generator) -> pd.DataFrame:
        frame = simulated(rng)
        is_later = frame.groupby("person").cumcount() > frame.groupby("person")[0].transform("size") / 2
        return frame.assign(half=np.where(is_later, "b", "a"))

    def rows() -> Table:
        yield row(
            "Simulated, 20 people a group", "person", 0.25, lambda rng: halved(simulated(rng), "person", rng)
        )
        yield row("Simulated, 40 people, paired", "person", 0.15, twice)
        if datasets.available():
            yield row("fmri_40_people", "subject", 0.3, real("fmri_40_people", 1, 40))
            yield row("diary_rowland, 30 people a group", "subj_id", 0.15, real("diary_rowland", 4, 60))

    print_table("A planted difference has q ≤ 0.05", ["Data", "diff", "t tests"], rows())


def coverage(bench: Bench) -> None:
    def figures(count: int, seed: int, subject: str) -> list[float]:
        covariance = people.population(FAMILIES[seed % 4], 20, seed)
        frame = people.people(covariance, count, 150, np.random.default_rng(seed))
        options = {"subject": subject, "covariates": "person", "pairs": "*", "jobs": bench.workers.jobs}
        tests = ipod_cli.ipod(frame, **options).pair_tests
        true = people.partial_correlations(np.linalg.inv(covariance))[tests.source, tests.target]
        is_covered, is_real = (tests.lower <= true) & (true <= tests.upper), abs(true) > 1e-9
        return [
            is_covered[is_real].mean(),
            is_covered[~is_real].mean(),
            *_rates(tests.q_value <= 0.05, is_real)[:2],
        ]

    rows = (
        (count, title, *_means([figures(count, seed, subject) for seed in range(bench.seeds or 12)]))
        for count, (title, subject) in product((8, 20, 60), {"Subjects": "person", "Rows": "none"}.items())
    )
    header = ["People", "Variances across", "Coverage of edges", "Of absent edges", "False share", "Power"]
    print_table("People who differ, with about 150 rows of 20 variables each", header, rows)


def filtered(bench: Bench) -> None:
    def row(title: str, draw: Callable[[Generator], Floats]) -> Sequence[object]:
        def has_edge(rng: Generator) -> bool:
            return (
                len(ipod_cli.ipod(draw(rng), fdr=0.05, transform="none", jobs=bench.workers.jobs).edges) > 0
            )

        return title, share_of_runs(bench, 20, has_edge)

    def rows() -> Table:
        for n, p, band in (150, 90, (0.02, 0.2)), (150, 25, (0.02, 0.2)), (1200, 100, (0.007, 0.06)):
            yield row(
                f"Band-passed noise, {n:,} × {p}",
                lambda rng, n=n, p=p, band=band: people.band_passed(n, p, rng, *band),
            )
        if datasets.available():
            scans = [
                scan.iloc[:, 1:].to_numpy()
                for _, scan in datasets.read("fmri_40_people.csv.gz").groupby("subject")
            ]
            for p in 90, 25:
                yield row(
                    f"{p} regions in a real scan's dimensions",
                    lambda rng, p=p: people.in_time_subspace(scans[rng.integers(40)], p, rng),
                )

    print_table("Independent series", ["Data", "Any edge at --fdr 0.05"], rows())


def lagged_figures(result: ipod_cli.Result, precision: Floats, coefficients: Floats) -> list[float]:
    """For the lagged links and then the edges: the false share and power at q ≤ 0.05, and the list's F1."""
    p, figures = len(precision), []
    for tests, truth in (result.lags.tests, coefficients.T != 0), (result.tests, np.triu(precision) != 0):
        q_values, between = np.full((p, p), np.inf), ~np.eye(p, dtype=bool)
        q_values[tests.source, tests.target] = tests.q_value
        figures += [
            *_rates(q_values[between] <= 0.05, truth[between])[:2],
            _rates(q_values[between] <= 1, truth[between])[2],
        ]
    return figures


def lags(bench: Bench) -> None:
    def figures(seed: int, n: int, k: int, gaps: float, tail_df: float) -> list[float]:
        values, *truth = people.series(FAMILIES[seed % 4], n, 50, k, seed, tail_df)
        return lagged_figures(
            ipod_cli.ipod(cases.with_gaps(values, gaps), lags=1, jobs=bench.workers.jobs), *truth
        )

    settings = [("", n, k, 0, np.inf) for n, k in product((300, 3000), (0, 2))]
    settings += [("10% gaps", 1000, 2, 0.1, np.inf), ("Stormy spells", 1000, 2, 0, 4)]
    rows = (
        (f"{n:,}", k, title, *_means([figures(seed, n, k, *rest) for seed in range(bench.seeds or 12)]))
        for title, n, k, *rest in settings
    )
    header = [
        f"{which}: {figure}" for which in ("Lagged", "Edges") for figure in ("false share", "power", "F1")
    ]
    print_table("A VAR(1) of 50 variables", ["n", "K", "With", *header], rows)


def _pcmci(values: Floats, most_lag: int) -> Floats:
    """Q-values: sources × targets × lags from 1. `values` is rows × variables, or a stack of such series."""
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    frame = DataFrame(values, analysis_mode="multiple" if values.ndim == 3 else "single")
    found = PCMCI(frame, ParCorr()).run_pcmci(tau_min=1, tau_max=most_lag, fdr_method="fdr_bh")
    return found["p_matrix"][:, :, 1:]


def rivals(bench: Bench) -> None:
    def figures(name: str, k: int, seed: int) -> list[float]:
        values, precision, coefficients = people.series(FAMILIES[seed % 4], 300, 50, k, seed)
        between, start = ~np.eye(50, dtype=bool), time.perf_counter()
        if name == "ipod":
            found = lagged_figures(
                ipod_cli.ipod(values, lags=1, jobs=bench.workers.jobs), precision, coefficients
            )
            return [found[2], found[5], time.perf_counter() - start]
        if name == "PCMCI":
            links, edges, seconds = _pcmci(values, 1)[..., 0].T <= 0.05, None, time.perf_counter() - start
        else:
            seconds, (edges, links) = peers.links_from_rows(name, values, k)
        of_edges = np.nan if edges is None else _rates(edges[between] != 0, precision[between] != 0)[2]
        return [_rates(links[between] != 0, coefficients[between] != 0)[2], of_edges, seconds]

    names = ["ipod", *filter(peers.has_r_package, ["fnets", "graphicalVAR"]), *_PCMCI]
    rows = (
        (k, name, *_means([figures(name, k, seed) for seed in range(bench.seeds or 4)]))
        for k, name in product((0, 2), names)
    )
    print_table(
        "300 rows of 50 variables", ["K", "Method", "F1 of lagged links", "F1 of edges", "Seconds"], rows
    )


def known_links(bench: Bench) -> None:
    def rows(name: str, most_lag: int) -> Table:
        result = ipod_cli.ipod(datasets.FOLDER / f"{name}.csv.gz", lags=most_lag, jobs=bench.workers.jobs)
        known = {*datasets.read(f"{name}_edges.csv").iloc[:, :2].itertuples(index=False, name=None)}
        pairs, p = [*product(result.names, repeat=2)], len(result.names)
        is_known, between = np.array([pair in known for pair in pairs]), ~np.eye(p, dtype=bool).ravel()
        listed = result.lagged_edges.groupby(["source", "target"])["q_value"].min()
        q_values = {"ipod": listed.reindex(pairs, fill_value=2).to_numpy()}
        if _PCMCI:
            frame = datasets.read(f"{name}.csv.gz")
            series = frame[[*result.names]].to_numpy(float)
            series = series.reshape(frame["series"].nunique(), -1, p) if "series" in frame else series
            q_values["PCMCI"] = _pcmci(series, most_lag).min(axis=2).ravel()
        for method, q in q_values.items():
            q, truth = q[between], is_known[between]
            figures = [*_rates(q <= 0.05, truth)[:2], average_precision_score(truth, -q)]
            yield name, most_lag, method, *_means([figures])

    if datasets.available():
        header = ["Data", "Lags", "Method", "False share", "Power", "Average precision"]
        print_table(
            "Other people's simulations", header, chain(rows("lagged_returns", 3), rows("dream4_series", 1))
        )


def diaries(bench: Bench) -> None:
    """mlVAR lists the links with p < 0.05, and ipod those with q ≤ 0.05."""

    def rows(name: str, keys: list[str], first: int) -> Table:
        frame = datasets.read(f"{name}.csv.gz")
        names = [*frame.columns[first:]]
        frame = frame[keys + names].drop_duplicates(keys).dropna()  # The first period, where there are two.
        between = ~np.eye(len(names), dtype=bool)
        start = time.perf_counter()
        result = ipod_cli.ipod(
            frame, subject=keys[0], time=keys[1:], lags=1, fdr=0.05, jobs=bench.workers.jobs
        )
        our_seconds = time.perf_counter() - start
        seconds, found = peers.links_from_rows("mlVAR", frame.to_numpy(float), keys=len(keys))
        lists = ("Same-time", result.tests, np.triu(between)), ("Lagged", result.lags.tests, between)
        for (title, tests, is_pair), theirs in zip(lists, found.mT, strict=True):
            ours = np.zeros_like(theirs)
            ours[tests.source, tests.target] = tests.estimate
            signs = np.sign([ours[is_pair], theirs[is_pair]])
            counts = *np.count_nonzero(signs, axis=1), np.sum(signs.prod(axis=0) > 0)
            yield name, title, *counts, f"{our_seconds:.2f}", f"{seconds:.0f}"

    if datasets.available() and peers.has_r_package("mlVAR"):
        rowland = rows("diary_rowland", ["subj_id", "dayno", "beep"], 4)
        bringmann = rows("diary_bringmann", ["subj_id", "dayno", "beepno"], 5)
        header = ["Data", "Links", "ipod", "mlVAR", "Both, with one sign", "Seconds: ipod", "Seconds: mlVAR"]
        print_table("Diaries", header, chain(rowland, bringmann))


def _rates(found: Mask, real: Mask) -> list[float]:
    """The false share, the power and F1."""
    hits = np.sum(found & real)
    return [
        (found.sum() - hits) / max(found.sum(), 1),
        hits / real.sum(),
        2 * hits / (found.sum() + real.sum()),
    ]


def _means(runs: Sequence[Sequence[float]]) -> list[str]:
    return ["" if np.isnan(mean) else f"{mean:.2f}" for mean in np.mean(runs, axis=0)]


if __name__ == "__main__":
    warnings.simplefilter("ignore", ipod_cli.DataWarning)
    run_sections(__doc__, [splits, planted, coverage, filtered, lags, rivals, known_links, diaries])
