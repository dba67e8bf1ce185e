"""How accurate the default estimator is, beside whichever peers are installed.

    python -m benchmarks.accuracy                    # every section
    python -m benchmarks.accuracy families real --seeds 1

The peers' estimates are cached under out/, so a rerun costs only our own fits.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from joblib import Memory
from scipy.sparse import csr_array
from scipy.stats import gmean

from benchmarks import answers, cases, datasets, peers, steadiness
from benchmarks.markdown import print_table
from benchmarks.sections import FAMILIES, PAPER_GRAPHS, Bench, run_sections
from ipod_cli.arrays import Floats
from ipod_cli.data.preparation.learning import prepare
from ipod_cli.data.reading import read_table
from ipod_cli.estimators.fit import Fit, Observations
from ipod_cli.estimators.problem import Problem
from ipod_cli.estimators.search import Search
from ipod_cli.estimators.values.rescaling import Rescaling
from ipod_cli.evaluation.held_out import RowScores, score_rows
from ipod_cli.evaluation.losses import edge_pattern, entropy_loss, recovery
from ipod_cli.evaluation.rivals import Estimate
from ipod_cli.evaluation.rivals.spectral import factor_counts
from ipod_cli.evaluation.scenarios import Simulation
from ipod_cli.linalg.precision import Precision
from ipod_cli.options.data import InputOptions
from ipod_cli.options.estimation import Options

LASSO = "Factor graphical lasso"

_HERE = Path(__file__).parent
_PEER_CODE = (_HERE / "peers.py").read_bytes() + (_HERE / "peers.R").read_bytes()


def figures(estimator: Callable[[Floats], Fit], simulations: list[Simulation]) -> Floats:
    """Three rows, over the simulations: entropy loss, edge F1, and whether K is right."""
    pairs = ((estimator(each.values), each.truth) for each in simulations)
    return np.transpose([(*losses(f.precision, f.residual_precision, t), f.k == t.k) for f, t in pairs])


def losses(precision: Precision, graph: csr_array | None, truth: Fit) -> tuple[float, float]:
    f1 = np.nan if graph is None else recovery(graph, truth.residual_precision).f1
    return entropy_loss(precision, truth.precision), f1


@Memory(_HERE.parent / "out" / "peers", verbose=0).cache
def peer_estimate(name: str, values: Floats, k: int, code: bytes = _PEER_CODE) -> Estimate | None:
    """In the units of `values`; None if the peer refuses them. `code` ties the cache to the peers' source."""
    scale = values.std(axis=0)
    try:
        estimate = peers.installed_peers()[name]((values - values.mean(axis=0)) / scale, k)
    except ValueError:
        return None
    return replace(estimate, precision=estimate.precision.scaled(1 / scale))


def peer_figures(name: str, simulations: list[Simulation]) -> Floats:
    """Two rows, over the simulations: entropy loss and edge F1. The peer is told the true K."""
    pairs = [(peer_estimate(name, each.values, each.truth.k), each.truth) for each in simulations]
    return np.transpose([losses(e.precision, e.graph, truth) if e else (np.nan,) * 2 for e, truth in pairs])


@Memory(_HERE.parent / "out" / "peers", verbose=0).cache
def network_estimates(name: str, values: Floats, code: bytes = _PEER_CODE) -> Floats:
    return peers.network_estimates(name, values)


def on_true_graph(simulation: Simulation, bench: Bench) -> Fit:
    """The refit that a perfect choice of K and of edges would give."""
    with Problem.of(Observations(simulation.values), Options(), bench.workers) as problem:
        order, upper = problem.standardisation.order, edge_pattern(simulation.truth.residual_precision)
        graph = (1.0 * (upper + upper.T))[order][:, order].sorted_indices()
        search = Search.start(problem.sample, simulation.truth.k, bench.workers).on_graph(
            graph, bench.workers
        )
        model = search.likeliest_model(bench.workers)[0]
        model = Rescaling.of(problem.sample, problem.raw, simulation.truth.k, problem.inflation).of_model(
            model
        )
        return problem.fit("true graph", model, model.precision)


def true_graph_loss(simulations: list[Simulation], bench: Bench) -> float:
    return gmean(
        [entropy_loss(on_true_graph(each, bench).precision, each.truth.precision) for each in simulations]
    )


def _cell(figures: Floats) -> str:
    """The geometric mean of the entropy loss and the mean of F1, of which a method may lack either."""
    loss, f1 = gmean(figures[0]), figures[1].mean()
    return (f"{loss:.2f}" if np.isfinite(loss) else "–") + ("" if np.isnan(f1) else f" / {f1:.2f}")


def nearest(bench: Bench) -> None:
    """The peers that choose graphs best. They have no model of factors."""
    names = [name for name in peers.R_NETWORKS if peers.has_r_package(name)]

    def peer_losses(name: str, simulation: Simulation) -> tuple[float, float]:
        """With the penalty that is best in hindsight, where there is a choice."""
        estimates = map(Precision.from_matrix, network_estimates(name, simulation.values))
        return min(losses(each, each.sparse, simulation.truth) for each in estimates)

    def rows() -> Iterator[Sequence[object]]:
        for n, p in (500, 100), (200, 300):
            simulations = bench.draws(FAMILIES, 1, n=n, p=p)
            theirs = [
                "needs n > p"
                if name == "qgraph" and n <= p
                else _cell(np.transpose([peer_losses(name, s) for s in simulations]))
                for name in names
            ]
            ours = _cell(figures(bench.ipod, simulations))
            yield f"{n}, {p}", ours, f"{true_graph_loss(simulations, bench):.2f}", *theirs

    title = "All families without factors: entropy loss / edge F1"
    print_table(title, ["n, p", "ipod", "True graph", *names], rows())


def paper(bench: Bench) -> None:
    def rows() -> Iterator[Sequence[object]]:
        for n in 500, 1000, 5000:
            loss, f1, right = figures(bench.ipod, bench.draws(PAPER_GRAPHS, 20, n=n, p=100, k=3)).mean(axis=1)
            yield f"{n:,}", f"{loss:.2f}", f"{f1:.3f}", f"{right:.0%}"

    title = "The paper's three graphs, p = 100, K = 3: means"
    print_table(title, ["n", "Entropy loss", "Edge F1", "K right"], rows())


def hard(bench: Bench) -> None:
    scenarios = {
        "A hub of degree 50, p = 100, no factor": (cases.star, {"p": 100}),
        "Chain, p = 20, no factor": ("chain", {"p": 20}),
        "Chain, p = 100, three factors with loadings × 0.3": (
            "chain",
            {"p": 100, "k": 3, "loading_scale": 0.3},
        ),
        **{f"Chain, p = {p}, K = {k}": ("chain", {"p": p, "k": k}) for p in (20, 30) for k in (1, 3)},
    }

    def rows() -> Iterator[Sequence[object]]:
        for name, (graph, scenario) in scenarios.items():
            loss, f1, right = figures(bench.ipod, bench.draws([graph], 20, n=500, **scenario)).mean(axis=1)
            yield name, f"{loss:.2f}", f"{f1:.3f}", f"{right:.0%}"

    title = "Where eigenvalues mislead about K, n = 500: means"
    print_table(title, ["Case", "Entropy loss", "Edge F1", "K right"], rows())


def _beside_peers(title: str, blocks: dict[str, list[Simulation]], bench: Bench) -> None:
    names = list(peers.installed_peers())

    def rows() -> Iterator[Sequence[object]]:
        for label, simulations in blocks.items():
            ours = figures(bench.ipod, simulations)
            yield (
                label,
                f"{ours[2].mean():.0%}",
                _cell(ours),
                f"{true_graph_loss(simulations, bench):.2f}",
                *(_cell(peer_figures(name, simulations)) for name in names),
            )

    header = ["Scenario", "K right", "ipod", "True graph", *names]
    print_table(f"{title}: entropy loss / edge F1", header, rows())


def families(bench: Bench) -> None:
    sizes = (500, 100), (1000, 100), (200, 300)
    blocks = {f"n = {n:,}, p = {p}": bench.draws(FAMILIES, 3, n=n, p=p, k=3) for n, p in sizes}
    _beside_peers("All families, K = 3", blocks, bench)


def conditions(bench: Bench) -> None:
    changes: dict[str, dict[str, float]] = {
        **{f"K = {k}": {"k": k} for k in (0, 1, 3, 8)},
        "K = 8, p = 30": {"k": 8, "p": 30},
        "Weak factors, loadings × 0.3": {"loading_scale": 0.3},
        "Student-t rows, 4 degrees of freedom": {"tail_df": 4},
        "AR(1) rows of 0.5": {"autocorrelation": 0.5},
        "n = 100, p = 200": {"n": 100, "p": 200},
    }
    base = {"n": 500, "p": 100, "k": 3}
    blocks = {label: bench.draws(FAMILIES, 1, **base | change) for label, change in changes.items()}
    _beside_peers("All families, changing n = 500, p = 100, K = 3", blocks, bench)


def null(bench: Bench) -> None:
    kinds = {"Gaussian": {}, "AR(1) of 0.5": {"autocorrelation": 0.5}, "Student-t(4)": {"tail_df": 4}}

    def rows() -> Iterator[Sequence[object]]:
        for n, p in (60, 300), (200, 300), (500, 100), (5000, 40):
            rates = []
            for kind in kinds.values():
                fits = [bench.ipod(s.values) for s in bench.draws(["independent"], 5, n=n, p=p, **kind)]
                rates.append(np.mean([edge_pattern(fit.residual_precision).nnz for fit in fits]) * 20 / p)
            yield f"{n:,}, {p}", *(f"{rate:.2f}" for rate in rates)

    print_table("False edges for every 20 independent variables", ["n, p", *kinds], rows())


def stability(bench: Bench) -> None:
    def rows() -> Iterator[Sequence[object]]:
        for n, p in (500, 100), (200, 300):
            simulations = bench.draws(FAMILIES, 1, n=n, p=p, k=3)
            frequencies = [bench.ipod(s.values, stability=20, blend=False).stability for s in simulations]
            for level in 0.5, 0.8, 0.95:
                found = [
                    recovery(frequency >= level, simulation.truth.residual_precision)
                    for frequency, simulation in zip(frequencies, simulations, strict=True)
                ]
                hits, false, missed = np.sum(
                    [(r.true_positives, r.false_positives, r.false_negatives) for r in found], axis=0
                )
                false_share, held = false / max(1, hits + false), hits / (hits + missed)
                yield f"{n}, {p}", level, f"{false_share:.2%}", f"{held:.0%}"

    header = ["n, p", "Stability at least", "False among them", "True edges held"]
    print_table("Stable edges over all families, K = 3, 20 subsamples", header, rows())


def tilt(bench: Bench) -> None:
    def rows() -> Iterator[Sequence[object]]:
        for k in 0, 3:
            for graph in "chain", "neighbours":
                simulations = bench.draws([graph], 5, n=500, p=100, k=k)
                loss, f1, _ = figures(bench.tilt, simulations).mean(axis=1)
                yield graph, k, f"{loss:.2f}", f"{f1:.3f}"

    print_table("tilt, n = 500, p = 100: means", ["Graph", "K", "Entropy loss", "Edge F1"], rows())


def _held_out(precision: Precision, split: datasets.Split) -> RowScores:
    training, held = split
    return score_rows(precision, held - training.mean(axis=0), training.std(axis=0))


def _peer_held_out(name: str, splits: list[datasets.Split]) -> list[RowScores]:
    """Empty if the peer refuses a split. K is the eigenvalue ratio's, or up to 8 where that finds none."""
    scores = []
    for split in splits:
        training = split[0]
        standardised = (training - training.mean(axis=0)) / training.std(axis=0)
        k = factor_counts(standardised)[0] or min(8, min(training.shape) // 5)
        if (estimate := peer_estimate(name, training, k)) is None:
            return []
        scores.append(_held_out(estimate.precision, split))
    return scores


def real(bench: Bench) -> None:
    def loss(scores: list[RowScores]) -> float:
        return float(np.mean([s.loss.sum() / s.cells.sum() for s in scores])) if scores else np.nan

    def rows() -> Iterator[Sequence[object]]:
        for name, splits in datasets.held_out_splits(bench.seeds or 2):
            fits = [bench.ipod(training) for training, _ in splits]
            ours = loss([_held_out(fit.precision, split) for fit, split in zip(fits, splits, strict=True)])
            theirs = [loss(_peer_held_out(peer, splits)) for peer in peers.installed_peers()]
            gap = ours - np.nanmin(theirs)
            yield (
                name,
                ", ".join(str(fit.k) for fit in fits),
                ", ".join(f"{fit.blend_weight or 0:.2f}" for fit in fits),
                *(f"{figure:.3f}" for figure in (ours, *theirs)),
                f"{gap:+.3f}",
            )

    if datasets.available():
        header = [
            "Data",
            "K",
            "Blend weight",
            "ipod",
            *peers.installed_peers(),
            "From the best peer",
        ]
        print_table("Held-out (tr SΩ − log det Ω)/p, lower is better", header, rows())


def risk(bench: Bench) -> None:
    def annual(scores: list[RowScores]) -> str:
        return f"{np.concatenate([s.portfolio for s in scores]).std() * np.sqrt(datasets.YEAR):.2%}"

    def rows() -> Iterator[Sequence[object]]:
        windows = datasets.stock_windows(datasets.YEAR // 2)
        yield "ipod", annual([_held_out(bench.ipod(window[0]).precision, window) for window in windows])
        for peer in peers.installed_peers():
            yield peer, annual(scores) if (scores := _peer_held_out(peer, windows)) else "refused"

    if datasets.available():
        title = "Minimum-variance portfolio of the stocks, fitted to a year and held for six months"
        print_table(title, ["Method", "Annual volatility"], rows())


def sectors(bench: Bench) -> None:
    if not datasets.available():
        return
    table = read_table(datasets.FOLDER / "stock_prices.csv")
    stocks = prepare(table, InputOptions(transform=("log-return", "rank")))
    sector = datasets.read("stock_sectors.csv").set_index("ticker")["sector"][stocks.names].to_numpy()
    values = stocks.observations.values
    found = {"ipod": bench.ipod(values, blend=False).residual_precision}
    if LASSO in peers.installed_peers():
        found[LASSO] = peer_estimate(LASSO, values, 1).graph
    ends = {name: edge_pattern(graph).nonzero() for name, graph in found.items()}
    rows = [(name, f"{len(i):,}", f"{np.mean(sector[i] == sector[j]):.0%}") for name, (i, j) in ends.items()]
    print_table("Edges between the 452 stocks", ["Method", "Edges", "Within a sector"], rows)


if __name__ == "__main__":
    run_sections(
        __doc__,
        [
            nearest,
            paper,
            hard,
            families,
            conditions,
            null,
            stability,
            tilt,
            real,
            risk,
            sectors,
            *answers.SECTIONS,
            *steadiness.SECTIONS,
        ],
    )
