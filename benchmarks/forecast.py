"""Check forecasts, risks and scores against what came next, and print the tables of docs/forecast.md.

python -m benchmarks.forecast                # every section
python -m benchmarks.forecast backtest cost
"""

import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

import ipod_cli
from benchmarks import cases, datasets
from benchmarks.markdown import print_table
from benchmarks.markets import garch_market
from benchmarks.sections import FAMILIES, Bench, run_sections
from ipod_cli.api.analyses import name_fit
from ipod_cli.arrays import Floats
from ipod_cli.data.preparation.learning import prepare
from ipod_cli.data.reading import read_table
from ipod_cli.estimators.fit import Observations
from ipod_cli.estimators.forecast.forecaster import Forecaster
from ipod_cli.evaluation.losses import entropy_loss
from ipod_cli.evaluation.scenarios import draw
from ipod_cli.options.data import InputOptions
from ipod_cli.results.store.summary import describe_run

WINDOW, RENEWAL = 750, 5
MARKETS = {
    "452 stocks, 2003 to 2008": ("stock_prices.csv", 126),
    "460 stocks, 2006 to 2014": ("us_prices_2006_2014.csv.gz", 126),
    "20 stocks, 1990 to 2022": ("us_prices_1990_2022.csv.gz", 252),
}
"""Each one's file, and the days between refits."""
METHODS = ["ipod-forecast", "ipod", "dcc-nl", "nonlinear-shrinkage", "ewma"]

Table = Iterator[Sequence[object]]


def backtest(bench: Bench) -> None:
    def walked(title: str, data: object, per_year: int, **options: object) -> Table:
        table = ipod_cli.compare(
            data, methods=METHODS, walk_forward=True, jobs=bench.workers.jobs, **options
        ).table
        losses = 2 * (table["held_out_nll"] - table.at[METHODS[0], "held_out_nll"])
        for name, row in table.loc[METHODS].iterrows():
            risk, error = row[["min_variance_risk", "risk_difference_se"]] * np.sqrt(per_year)
            figures = (
                f"{risk:.2%} ± {error:.2%}",
                f"{losses[name]:+.3f}",
                f"{row.bias:.2f}",
                f"{row.turnover:.2f}",
            )
            yield title * (name == METHODS[0]), f"`{name}`", *figures

    def rows() -> Table:
        for title, (file, refit) in MARKETS.items():
            returns = datasets.log_returns(file)
            folds = round((len(returns) - WINDOW) / refit)
            yield from walked(title, returns, datasets.YEAR, window=WINDOW, folds=folds, every=RENEWAL)
        months = pd.read_csv(
            datasets.FOLDER / "raw" / "49_Industry_Portfolios.CSV", skiprows=11, nrows=1074, index_col=0
        )
        months = months.mask(months < -99).dropna().reset_index(drop=True) / 100
        yield from walked("49 industries, monthly", months, 12, window=240, folds=26, every=1)

    if datasets.available():
        print_table("Walking forward", ["Data", "Method", "Volatility", "Loss", "Bias", "Turnover"], rows())


def _next_days(bench: Bench, returns: Floats, refit: int) -> Iterator[tuple[ipod_cli.Result, Floats]]:
    """Every other day, with the result of the night before it."""
    for start in range(WINDOW, len(returns), refit):
        window = returns[start - WINDOW : start]
        prepared = prepare(read_table(window))
        forecaster = Forecaster.learn(Observations(window), bench.ipod, bench.workers)
        for day in range(start, min(start + refit, len(returns)), 2):
            fit = replace(forecaster.fit, precision=forecaster.after(returns[start:day]))
            yield name_fit(fit, prepared, describe_run([InputOptions()], {})), returns[day]


def promises(bench: Bench) -> None:
    def rows() -> Table:
        sectors = datasets.read("stock_sectors.csv").set_index("ticker")["sector"]
        for title, (file, refit) in MARKETS.items():
            returns = datasets.log_returns(file)
            p, members = returns.shape[1], pd.get_dummies(sectors.reindex(returns.columns)).to_numpy(float)
            books = [np.ones((p, 1)), members[:, members.sum(axis=0) > 1], np.eye(p)]
            squares, flags = [], []
            for result, row in _next_days(bench, returns.to_numpy(), refit):
                deviation, covariance = row - result.mean, result.covariance().to_numpy()
                least = (deviation @ result.min_variance_weights / result.min_variance_risk) ** 2
                squares.append(
                    [*(np.mean((deviation @ w) ** 2 / np.sum(covariance @ w * w, 0)) for w in books), least]
                )
                flags.append(result.score(row)["p_value"].item() < 0.05)
            yield (
                title,
                *(f"{bias:.2f}" for bias in np.sqrt(np.mean(squares, axis=0))),
                f"{np.mean(flags):.1%}",
            )

    if datasets.available():
        header = [
            "Data",
            "Equal weights",
            "Sectors",
            "Single stocks",
            "`min_variance_risk`",
            "Days with p < 0.05",
        ]
        print_table("Realised over forecast risk on the next day", header, rows())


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
            inputs["750 × 452, the stocks"] = datasets.log_returns("stock_prices.csv")[-WINDOW:]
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
    warnings.filterwarnings("ignore", "Mean of empty slice|invalid value", RuntimeWarning)
    run_sections(__doc__, [backtest, promises, ordinary_rows, still_rows, cost])
