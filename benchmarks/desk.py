"""Run the manual's nightly job through the public markets, and check the figures that a desk would quote.

python -m benchmarks.desk                # every section
python -m benchmarks.desk rivals horizon
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

import ipod_cli
from benchmarks import datasets
from benchmarks.markdown import print_table
from benchmarks.sections import Bench, run_sections
from ipod_cli.api.analyses import name_fit
from ipod_cli.arrays import Floats
from ipod_cli.data.preparation.learning import prepare
from ipod_cli.data.reading import read_table
from ipod_cli.estimators.fit import Observations
from ipod_cli.estimators.forecast.forecaster import Forecaster
from ipod_cli.evaluation import methods
from ipod_cli.evaluation.rivals import Estimate
from ipod_cli.evaluation.rivals.tuning import invert
from ipod_cli.linalg.precision import Precision
from ipod_cli.options.data import InputOptions
from ipod_cli.results.store.summary import describe_run
from ipod_cli.runtime.workers import Workers

WINDOW, RENEWAL, MONTH, HALF_YEAR = 750, 5, 21, 126
RIVALS = ["dcc-nl", "nonlinear-shrinkage", "ewma"]

type Table = Iterator[Sequence[object]]


@dataclass(frozen=True)
class Market:
    title: str
    prices: pd.DataFrame
    books: pd.DataFrame
    """The first is the market."""
    transform: str = "return"

    @property
    def recipe(self) -> dict[str, Any]:
        return {"transform": f"{self.transform},winsorize", "last": WINDOW, "forecast": True}

    @cached_property
    def changes(self) -> pd.DataFrame:
        """Unclipped. A closed market earns nothing."""
        prices = self.prices.ffill()
        return (prices.diff() if self.transform == "diff" else prices.pct_change()).fillna(0)


def _dated(file: str) -> pd.DataFrame:
    return pd.read_csv(datasets.FOLDER / file, index_col=0)


def stocks(title: str, prices: pd.DataFrame) -> Market:
    p = prices.shape[1]
    books = {"long": np.full(p, 1 / p), "short": np.full(p, -1 / p), "long–short": np.resize([1, -1], p) / p}
    singles = pd.DataFrame(np.eye(p), prices.columns, prices.columns).iloc[:, :: -(-p // 20)]
    return Market(title, prices, pd.DataFrame(books, prices.columns).join(singles))


def markets() -> Iterator[Market]:
    def book(prices: pd.DataFrame, books: dict[str, dict[str, float]]) -> pd.DataFrame:
        return pd.DataFrame(books).reindex(prices.columns).fillna(0)

    yield stocks("452 stocks, 2003 to 2008", np.exp(datasets.log_returns("stock_prices.csv").cumsum()))
    yield stocks("460 stocks, 2006 to 2014", _dated("us_prices_2006_2014.csv.gz"))
    yield stocks("20 stocks, 1990 to 2022", _dated("us_prices_1990_2022.csv.gz"))
    world, yields = _dated("world_markets.csv.gz"), _dated("us_yields.csv.gz")
    regions = {
        "long": dict.fromkeys(world.columns[:11], 1 / 11),
        "Tokyo less New York": {"NIKKEI": 1, "SP500": -1},
        "Frankfurt less New York": {"DAX": 1, "SP500": -1},
        "Hong Kong less London": {"HSI": 1, "FTSE": -1},
    }
    yield Market("20 world markets", world, book(world, regions))
    curve = {"long": dict.fromkeys(yields.columns, -1 / 8), "10y less 2y": {"10y": 1, "2y": -1}}
    yield Market("8 yields", yields, book(yields, curve), "diff")


def _by_book(table: pd.DataFrame, market: Market) -> pd.DataFrame:
    """The single stocks count as one book."""
    is_single = market.books.columns.isin(market.prices.columns)
    return table.rename(dict.fromkeys(market.books.columns[is_single], "single stocks"))


def cm_iewma(rows: Floats) -> Estimate:
    """The peer's own package, with the half-lives of its README."""
    from cvx.covariance.combination import from_sigmas
    from cvx.covariance.ewma import iterated_ewma

    frame, experts = pd.DataFrame(rows), {}
    for pair in (10, 21), (21, 63), (63, 125):
        steps = iterated_ewma(frame, *pair, min_periods_cov=len(rows) - 40, clip_at=4.2)
        experts[pair] = {step.time: step.covariance for step in steps}
    solved = [step for step in from_sigmas(experts, frame).solve(window=10) if step]
    return Estimate(Precision.from_matrix(invert(solved[-1].covariance.to_numpy())))


def rivals(bench: Bench) -> None:
    methods.METHODS["cm-iewma"] = methods.Method(methods.rival(cm_iewma), "CM-IEWMA", methods.DENSE)

    def walked(title: str, data: pd.DataFrame, units: float, **options: Any) -> Table:
        # CM-IEWMA's quickest correlations are singular for hundreds of assets.
        names = ["ipod-forecast", *RIVALS, *["cm-iewma"] * (data.shape[1] < 100)]
        comparison = ipod_cli.compare(
            data, methods=names, walk_forward=True, jobs=bench.workers.jobs, **options
        )
        table = comparison.table.loc[names]
        table["loss"] = 2 * (table["held_out_nll"] - table["held_out_nll"].iloc[0])
        for name, row in table.iterrows():
            risk, error = row[["min_variance_risk", "risk_difference_se"]] * units
            figures = (
                f"{risk:.3f} ± {error:.3f}",
                f"{row.loss:+.3f}",
                f"{row.bias:.2f}",
                f"{row.turnover:.2f}",
            )
            yield title * (name == names[0]), f"`{name}`", *figures

    def rows() -> Table:
        for market in markets():
            units = np.sqrt(datasets.YEAR) * (1 if market.transform == "diff" else 100)
            options = {
                "window": WINDOW,
                "folds": round((len(market.prices) - WINDOW) / HALF_YEAR),
                "every": RENEWAL,
            }
            yield from walked(
                market.title, market.prices, units, transform=market.recipe["transform"], **options
            )
        file = datasets.FOLDER / "raw" / "49_Industry_Portfolios.CSV"
        months = pd.read_csv(file, skiprows=11, nrows=1074, index_col=0)
        months = months.mask(months < -99).dropna().reset_index(drop=True)
        yield from walked("49 industries, monthly", months, np.sqrt(12), window=240, folds=26, every=1)

    print_table("Walking forward", ["Data", "Method", "Volatility", "Loss", "Bias", "Turnover"], rows())


def nights(market: Market, start: int, bench: Bench) -> list[dict[str, Any]]:
    """Half a year of the job. The parameters are learnt on its first night."""
    reading, workers, found = InputOptions(**market.recipe), Workers(), []
    learnt = prepare(read_table(market.prices[:start], reading), reading)
    forecaster = Forecaster.learn(learnt.observations, bench.ipod, workers)
    prices = market.prices[start - WINDOW - 1 : start + HALF_YEAR]
    assert learnt.preparation
    values = learnt.preparation.apply(read_table(prices, reading)).values
    for day in range(len(values) - WINDOW):
        window = values[day : day + WINDOW]
        fit = forecaster.after(Observations(window[~np.isnan(window).all(axis=1)]), workers)
        result = name_fit(replace(fit, scores=None), learnt, describe_run([reading], {}))
        score = result.score(prices[day + WINDOW - MONTH : day + WINDOW + 2], last=1).iloc[0]
        change = market.changes.iloc[start + day]
        risk = result.risk(market.books.loc[result.names])
        least = {
            "least": change[result.names] @ result.min_variance_weights,
            "least_risk": result.min_variance_risk,
        }
        found.append({**score, **least, "risk": risk.assign(outcome=change @ market.books)})
    return found


def next_day(bench: Bench) -> None:
    alarms, tails = [], []
    for market in markets():
        starts = range(WINDOW + 1, len(market.prices), HALF_YEAR)
        alone = replace(bench, workers=Workers())
        periods = bench.workers.map(
            lambda start, market=market, alone=alone: nights(market, start, alone), starts
        )
        days = pd.DataFrame([night for period in periods for night in period]).query(
            "cause not in ['', 'stale']"
        )
        risks = _by_book(pd.concat(list(days["risk"])), market)
        is_crash = np.array(
            [abs(each["outcome"].iloc[0]) > 4 * each["volatility"].iloc[0] for each in days["risk"]]
        )
        alarms.append(
            [
                market.title,
                f"{(days['p_value'][is_crash] < 0.01).sum()} of {is_crash.sum()}",
                *(f"{(days['p_value'][~is_crash] < rate).mean():.1%}" for rate in (0.01, 0.05)),
                f"{np.sqrt(np.mean((days['least'] / days['least_risk']) ** 2)):.2f}",
            ]
        )
        for name, each in risks.groupby(level=0, sort=False):
            breaches = each[-each["outcome"] > each["value_at_risk"]]
            bias = np.sqrt(np.mean((each["outcome"] / each["volatility"]) ** 2))
            shortfall = -(breaches["outcome"] / breaches["expected_shortfall"]).mean()
            tails.append(
                [market.title, name, f"{bias:.2f}", f"{len(breaches) / len(each):.2%}", f"{shortfall:.2f}"]
            )
    header = [
        "Data",
        "Moves of 4 sd with p < 0.01",
        "Other days with p < 0.01",
        "p < 0.05",
        "`min_variance_risk`",
    ]
    print_table("Alarms, and realised over forecast risk", header, alarms)
    print_table(
        "The next day", ["Data", "Book", "Bias", "Breaches at 99%", "Realised over expected shortfall"], tails
    )


def horizon(bench: Bench) -> None:
    def month(start: int, market: Market, changes: pd.DataFrame) -> pd.DataFrame:
        result = ipod_cli.ipod(market.prices[:start], horizon=MONTH, jobs=1, **market.recipe)
        risk = result.risk(market.books.loc[result.names])
        sums = changes[start : start + MONTH].sum()
        risk["outcome"] = sums @ market.books
        least = result.min_variance_risk, sums[result.names] @ result.min_variance_weights
        risk.loc["`min_variance_risk`", ["volatility", "outcome"]] = least
        return risk

    def rows() -> Table:
        for market in markets():
            starts = range(WINDOW + 1, len(market.prices) - MONTH, MONTH)
            months = pd.concat(bench.workers.map(month, starts, market, market.changes))
            months["third"] = months.groupby(level=0)["volatility"].transform(pd.qcut, 3, labels=False)
            months["square"] = (months["outcome"] / months["volatility"]) ** 2
            for name, each in (
                _by_book(months, market).drop("short", errors="ignore").groupby(level=0, sort=False)
            ):
                biases = np.sqrt(
                    [each["square"].mean(), *each.groupby("third")["square"].mean().iloc[[0, 2]]]
                )
                yield market.title, name, len(starts), *(f"{bias:.2f}" for bias in biases)

    header = ["Data", "Book", "Months", "All", "Calmest third", "Stormiest third"]
    print_table("Realised over forecast risk at 21 days", header, rows())


def steadiness(bench: Bench) -> None:
    def change(night: int, market: Market) -> Floats:
        results = (ipod_cli.ipod(market.prices[: night + day], jobs=1, **market.recipe) for day in (0, 1))
        before, after = (each.risk(market.books.loc[each.names]) for each in results)
        is_crash = (
            abs(market.changes.iloc[night] @ market.books.iloc[:, 0]) > 4 * before["volatility"].iloc[0]
        )
        shares = [(each["factor_volatility"] / each["volatility"]) ** 2 for each in (before, after)]
        return abs(shares[1] - shares[0]).to_numpy() * (np.nan if is_crash else 1)

    def rows() -> Table:
        for market in markets():
            count = bench.seeds or (10 if market.prices.shape[1] > 100 else 60)
            chosen = np.linspace(WINDOW + 1, len(market.prices) - 1, count, dtype=int)
            changes = np.array(bench.workers.map(change, chosen, market))
            figures = np.nanmedian(changes), np.nanquantile(changes, 0.99), np.nanmax(changes)
            yield market.title, count, *(f"{figure:.3f}" for figure in figures)

    header = ["Data", "Nights", "Median", "99th percentile", "Largest"]
    print_table("Overnight change in a book's factor share", header, rows())


if __name__ == "__main__":
    warnings.simplefilter("ignore", ipod_cli.DataWarning)
    if datasets.available():
        run_sections(__doc__, [rivals, next_day, horizon, steadiness])
