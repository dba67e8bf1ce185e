"""The public data sets, as the benchmarks prepare and split them. They are read from $IPOD_DATA."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from ipod_cli.arrays import Floats

FOLDER = Path(os.environ.get("IPOD_DATA", Path(__file__).parents[2] / "shared" / "data"))
YEAR = 252

type Split = tuple[Floats, Floats]
"""Training rows and held-out rows."""


def available() -> bool:
    if not FOLDER.is_dir():
        print("Skipping the public data sets: set IPOD_DATA to their folder.", file=sys.stderr)
    return FOLDER.is_dir()


def read(name: str) -> pd.DataFrame:
    return pd.read_csv(FOLDER / name)


def log_returns(name: str) -> pd.DataFrame:
    """The unadjusted splits of stock_prices.csv are set to zero."""
    returns = np.log(read(name).select_dtypes("number")).diff()[1:]
    return returns.mask(abs(returns) > 0.3, 0) if name == "stock_prices.csv" else returns


def stock_windows(horizon: int, count: int | None = None) -> list[Split]:
    """A year of daily log returns and the `horizon` days after it."""
    returns = log_returns("stock_prices.csv").to_numpy()
    ends = range(YEAR, len(returns), horizon)[:count]
    return [(returns[end - YEAR : end], returns[end : end + horizon]) for end in ends]


def daily_windows(first_day: str, count: int) -> list[Floats]:
    """The year of 20 stocks' log returns that ends on each of `count` days."""
    returns = np.log(pd.read_csv(FOLDER / "us_prices_1990_2022.csv.gz", index_col=0)).diff()
    first = returns.index.searchsorted(first_day) + 1
    return [returns.to_numpy()[end - YEAR : end] for end in range(first, first + count)]


def quarters(values: Floats, in_order: bool = False) -> list[Split]:
    """Hold out each quarter of the rows in turn: random ones, or consecutive ones."""
    places = np.arange(len(values)) if in_order else np.random.default_rng(0).permutation(len(values))
    quarter = places * 4 // len(values)
    return [(values[quarter != held], values[quarter == held]) for held in range(4)]


def held_out_splits(repeats: int) -> Iterator[tuple[str, list[Split]]]:
    """Three years of the stocks, each scored on the next; elsewhere, random quarters of the rows."""
    yield "stocks", stock_windows(YEAR, 3)
    frames = {
        "WebKB, 200 terms": np.log1p(read("webkb_counts.csv").iloc[:, 1:201]),
        "eyedata": read("eyedata.csv"),
        "isoprenoid": read("isoprenoid.csv"),
        "fMRI": read("fmri_timeseries.csv"),
        "bfi, complete rows": read("bfi.csv").dropna(),
        "Khan, first 300 genes": read("khan.csv").iloc[:, :300],
        "riboflavin, first 300 genes": read("riboflavin.csv").iloc[:, :300],
        "Sachs, logged": np.log(read("sachs.csv")),
    }
    for name, frame in frames.items():
        yield name, [_hold_out_quarter(frame.to_numpy(float), seed) for seed in range(repeats)]
    # These rows follow each other, so a random quarter has close kin among the training rows.
    for name in "isoprenoid", "fMRI":
        yield f"{name}, consecutive quarters", quarters(frames[name].to_numpy(float), in_order=True)


def _hold_out_quarter(values: Floats, seed: int) -> Split:
    held = np.random.default_rng(seed).permutation(len(values)) < len(values) // 4
    return values[~held], values[held]
