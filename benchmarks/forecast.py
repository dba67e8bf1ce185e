"""Check forecasts and scores on simulated rows, and time them. `desk` does the same on public markets.

python -m benchmarks.forecast                # every section
python -m benchmarks.forecast still_rows cost
"""

import time
import warnings
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

import ipod_cli
from benchmarks import cases, datasets
from benchmarks.markdown import print_table
from benchmarks.markets import garch_market
from benchmarks.sections import FAMILIES, Bench, run_sections
from ipod_cli.evaluation.losses import entropy_loss
from ipod_cli.evaluation.scenarios import draw

Table = Iterator[Sequence[object]]


def ordinary_rows(bench: Bench) -> None:
    kinds = {"Gaussian": {}, "t(4)": {"tail_df": 4}, "AR(1), 0.5": {"autocorrelation": 0.5}, "10% gaps": {}}

    def share(kind: str, n: int, p: int, seed: int, graph: str) -> float:
        values = draw(graph, n + 400, p, 3 * (seed % 2), seed, **kinds[kind]).values
        values = cases.with_gaps(values, 0.1) if kind.endswith("gaps") else values
        return np.mean(ipod_cli.ipod(values[:n], jobs=bench.workers.jobs).score(values[n:])["p_value"] < 0.05)

    def rows() -> Table:
        for n, p in (100, 20), (500, 100), (200, 300), (200, 1000):
            shares = [
                [share(kind, n, p, *run) for run in enumerate(FAMILIES * (bench.seeds or 1))]
                for kind in kinds
            ]
            yield (
                f"{n}, {p:,}",
                *(f"{np.mean(each):.1%} ({min(each):.0%} to {max(each):.0%})" for each in shares),
            )

    print_table("New rows with p < 0.05", ["n, p", *kinds], rows())


def still_rows(bench: Bench) -> None:
    def rows() -> Table:
        for (n, p), tail_df in product(((120, 10), (500, 30), (200, 200)), (None, 4)):
            losses = []
            for seed, graph in enumerate(FAMILIES * (bench.seeds or 3)):
                drawn = draw(graph, n, p, 2, seed, tail_df=tail_df)
                fits = (
                    ipod_cli.ipod(drawn.values, forecast=each, jobs=bench.workers.jobs)
                    for each in (True, False)
                )
                losses.append([entropy_loss(fit.precision, drawn.truth.precision) for fit in fits])
            yield (
                f"{n}, {p}",
                "t(4)" if tail_df else "Gaussian",
                f"{np.divide(*np.mean(losses, axis=0)) - 1:+.1%}",
            )

    print_table(
        "What --forecast adds to the entropy loss without dynamics", ["n, p", "Rows", "Added"], rows()
    )


def cost(bench: Bench) -> None:
    def rows() -> Table:
        inputs = {"500 × 20,000, GARCH": garch_market(500, 20_000, 3, 0).returns}
        if datasets.available():
            inputs["750 × 452, the stocks"] = datasets.log_returns("stock_prices.csv")[-750:]
        ipod_cli.ipod(garch_market(300, 600, 2, 0).returns, forecast=True)  # Loads the kernels.
        for title, data in inputs.items():
            times = [time.perf_counter()]
            for forecast in False, True:
                ipod_cli.ipod(data, forecast=forecast, jobs=bench.workers.jobs)
                times.append(time.perf_counter())
            still, moving = np.diff(times)
            yield title, f"{still:.1f}", f"{moving:.1f}", f"{moving / still:.2f}"

    print_table("Seconds", ["Data", "Default", "`--forecast`", "Ratio"], rows())


if __name__ == "__main__":
    warnings.simplefilter("ignore", ipod_cli.DataWarning)
    run_sections(__doc__, [ordinary_rows, still_rows, cost])
