"""Sections of the accuracy benchmark that check the number a user would quote, not an average loss."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.covariance import GraphicalLassoCV, LedoitWolf

import ipod_cli
from benchmarks import cases, datasets, peers
from benchmarks.markdown import print_table
from benchmarks.sections import Bench
from ipod_cli.arrays import Floats
from ipod_cli.estimators.fit import Fit
from ipod_cli.evaluation.losses import edge_pattern, recovery
from ipod_cli.linalg.precision import Precision

Row = Sequence[object]


def _edges_in_twenty(fits: Sequence[Fit]) -> str:
    return f"{np.mean([edge_pattern(fit.residual_precision).nnz * 20 / len(fit.mean) for fit in fits]):.2f}"


def modules(bench: Bench) -> None:
    def rows() -> Iterator[Row]:
        for name, sizes in ("Ten of 30", cases.EQUAL_MODULES), ("Eight of 15 to 60", cases.MIXED_MODULES):
            for n in 100, 300:
                fits = [
                    bench.ipod(cases.modules(sizes, n, seed), blend=False)
                    for seed in range(bench.seeds or 20)
                ]
                yield name, n, f"{np.mean([fit.k == len(sizes) for fit in fits]):.0%}", _edges_in_twenty(fits)

    print_table(
        "Modules with hidden drivers", ["Modules", "n", "K right", "False edges for 20 variables"], rows()
    )


def small(bench: Bench) -> None:
    def rows() -> Iterator[Row]:
        for name, graph in ("Dense", cases.dense), ("Cliques of five", cases.cliques), ("Chain", "chain"):
            drawn = [
                each
                for p in (5, 10, 20, 30)
                for n in (300, 1000)
                for each in bench.draws([graph], 3, n=n, p=p)
            ]
            fits = [[bench.ipod(each.values, k=k, blend=False) for each in drawn] for k in (None, 0)]
            scores = [
                np.mean(
                    [
                        recovery(f.residual_precision, s.truth.residual_precision).f1
                        for f, s in zip(row, drawn, strict=True)
                    ]
                )
                for row in fits
            ]
            yield (
                name,
                f"{np.mean([fit.k == 0 for fit in fits[0]]):.0%}",
                *(f"{score:.3f}" for score in scores),
            )

    header = ["Graph", "K right", "Edge F1", "With `--k 0`"]
    print_table("No factor, p from 5 to 30, n = 300 and 1,000", header, rows())


def dependent(bench: Bench) -> None:
    def rows() -> Iterator[Row]:
        for name, case in cases.DEPENDENT_ROWS.items():
            fits = [
                bench.ipod(case(np.random.default_rng(seed).standard_normal))
                for seed in range(bench.seeds or 5)
            ]
            diagonal, worth = np.mean(
                [(f.precision.diagonal().mean(), f.details["effective_rows"]) for f in fits], axis=0
            )
            yield name, f"{worth:,.0f}", f"{diagonal:.2f}", _edges_in_twenty(fits)

    header = ["Pure noise", "Effective rows", "Mean of Ω's diagonal", "False edges for 20 variables"]
    print_table("Rows that hold less than they seem to", header, rows())
    drawn = bench.draws(["chain"], 20, n=500, p=20)
    fits = [bench.ipod(cases.with_outlying_rows(each.values, seed)) for seed, each in enumerate(drawn)]
    reversed_signs = sum((fit.residual_precision.diagonal(1) > 0).sum() for fit in fits)
    print(f"Five outlying rows in 500 reverse {reversed_signs} of {19 * len(fits)} edges of a chain.\n")


def survey(bench: Bench) -> None:
    if not datasets.available():
        return
    answers, upper = datasets.read("bfi.csv").to_numpy(), np.triu_indices(25, 1)
    estimators = {"ipod": lambda rows: bench.ipod(rows, blend=False).residual_precision.toarray()}
    if peers.has_r_package("qgraph"):
        estimators["qgraph, complete rows"] = lambda rows: peers.network_estimates(
            "qgraph", rows[~np.isnan(rows).any(axis=1)]
        )[0]

    def weights(precision: Floats) -> Floats:
        return (precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal())))[upper]

    def rows() -> Iterator[Row]:
        halves = [np.random.default_rng(seed).permutation(len(answers)) % 2 == 0 for seed in range(10)]
        for name, estimate in estimators.items():
            found = [
                np.corrcoef([weights(estimate(answers[rows])) for rows in (h, ~h)])[0, 1] for h in halves
            ]
            yield name, f"{min(found):.3f}", f"{np.median(found):.3f}"

    title = "bfi: the correlation between the edge weights of random halves, over ten splits"
    print_table(title, ["Method", "Least", "Median"], rows())


def _covariance(returns: Floats, bench: Bench, transform: str = "none") -> Floats:
    with warnings.catch_warnings(action="ignore", category=ipod_cli.DataWarning):
        return np.linalg.inv(ipod_cli.ipod(returns, transform=transform, jobs=bench.workers.jobs).precision)


def _nonlinear(returns: Floats) -> Floats:
    """Nonlinear shrinkage's precision matrix."""
    scale = returns.std(axis=0)
    return peers.nonlinear_shrinkage(returns / scale, 0).precision.scaled(1 / scale).to_dense()


def _turnover(precisions: Sequence[Floats]) -> float:
    sums = np.sum(precisions, axis=1)
    return abs(np.diff(sums / sums.sum(axis=1, keepdims=True), axis=0)).sum(axis=1).mean()


def crashes(bench: Bench) -> None:
    if not (datasets.available() and "Nonlinear shrinkage" in peers.installed_peers()):
        return

    def rows() -> Iterator[Row]:
        for first_day in "2008-10-01", "2020-03-01":
            windows = datasets.daily_windows(first_day, 100)
            theirs = _turnover([_nonlinear(window) for window in windows])
            for transform in "none", "winsorize":
                found = np.array([_covariance(window, bench, transform) for window in windows])
                ratios = np.sqrt(found.mean(axis=(1, 2))) / np.mean(windows, axis=2).std(axis=1)
                turnovers = (f"{each:.3f}" for each in (_turnover(np.linalg.inv(found)), theirs))
                yield first_day, transform, f"{ratios.min():.2f} to {ratios.max():.2f}", *turnovers

    header = [
        "From",
        "Transform",
        "Equal-weight volatility / the sample's",
        "Weights' daily change",
        "Nonlinear shrinkage's",
    ]
    print_table("100 daily windows of 252 rows, on 20 stocks", header, rows())
    moves = []
    for seed, year in enumerate(range(1993, 2023, 2)):
        (window,), rng = datasets.daily_windows(f"{year}-01-01", 1), np.random.default_rng(seed)
        split, stocks = window.copy(), rng.choice(20, 1 + seed % 3, replace=False)
        split[rng.integers(datasets.YEAR, size=len(stocks)), stocks] += np.log(0.5)
        changes = np.sqrt(_covariance(split, bench).diagonal() / _covariance(window, bench).diagonal()) - 1
        moves.append(abs(np.delete(changes, stocks)).max())
    print(f"Up to three unadjusted splits move no other stock's volatility by more than {max(moves):.2%}.\n")


def sector_risk(bench: Bench) -> None:
    if not datasets.available():
        return
    sectors = datasets.read("stock_sectors.csv")["sector"].to_numpy()
    members = sectors[:, None] == np.unique(sectors)
    long = members / members.sum(axis=0)
    windows = datasets.stock_windows(datasets.YEAR // 2)

    def linear(returns: Floats) -> Floats:
        scale = returns.std(axis=0)
        return LedoitWolf(store_precision=False).fit(returns / scale).covariance_ * np.outer(scale, scale)

    estimators = {"ipod": lambda returns: _covariance(returns, bench), "Ledoit–Wolf": linear}
    if "Nonlinear shrinkage" in peers.installed_peers():
        estimators["Nonlinear shrinkage"] = lambda returns: np.linalg.inv(_nonlinear(returns))

    def rows() -> Iterator[Row]:
        for name, estimate in estimators.items():
            covariances, cells = [estimate(training) for training, _ in windows], []
            for weights in long, long - 1 / len(long):
                scores = [
                    held @ weights / np.sqrt(np.einsum("ij,ij->j", weights, covariance @ weights))
                    for covariance, (_, held) in zip(covariances, windows, strict=True)
                ]
                bias = np.vstack(scores).std(axis=0)
                cells.append(f"{bias.mean():.2f} ({bias.min():.2f} to {bias.max():.2f})")
            yield name, *cells

    title = "Realised over forecast risk of the ten sectors, fitted to a year and held for six months"
    print_table(title, ["Method", "Long the sector", "And short the market"], rows())


def genes(bench: Bench) -> None:
    def loss(precision: Floats | Precision, held: Floats) -> float:
        return Precision.from_matrix(np.asarray(precision)).gaussian_loss(held) / held.shape[1]

    def margins(values: Floats, rival: type) -> float:
        found = []
        for training, held in datasets.quarters(values):
            training, held = (
                (rows - training.mean(axis=0)) / training.std(axis=0) for rows in (training, held)
            )
            ours = loss(bench.ipod(training).precision, held)
            try:
                with warnings.catch_warnings(action="ignore"):
                    found.append(ours - loss(rival().fit(training).precision_, held))
            except FloatingPointError:  # The lasso's solver gives up on some blocks, which then don't count.
                return np.nan
        return np.mean(found)

    def rows() -> Iterator[Row]:
        for name in "riboflavin", "khan":
            values = datasets.read(f"{name}.csv").to_numpy()
            for p, count in (60, 12), (300, 6):
                starts = np.linspace(0, values.shape[1] - p, bench.seeds or count, dtype=int)
                linear = [margins(values[:, start:][:, :p], LedoitWolf) for start in starts]
                # The lasso takes a minute for a block of 300.
                lasso = [
                    margins(values[:, start:][:, :p], GraphicalLassoCV) for start in starts[:: p // 50 + 1]
                ]
                yield (
                    name,
                    p,
                    *(
                        f"{np.nanmean(m):+.3f}; wins {np.sum(np.less(m, 0))} of {np.isfinite(m).sum()}"
                        for m in (linear, lasso)
                    ),
                )

    if datasets.available():
        header = ["Data", "Genes", "Against Ledoit–Wolf", "Against `GraphicalLassoCV`"]
        print_table("Blocks of adjacent genes: our held-out loss less the peer's", header, rows())


SECTIONS = (modules, small, dependent, survey, crashes, sector_risk, genes)
