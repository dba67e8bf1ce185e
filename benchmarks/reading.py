"""Time reading against pyarrow's own readers at their best settings, and measure the peak memory.

Usage: python benchmarks/reading.py [CASE ...]

Each figure comes from a fresh process, the best of three. Memory is the growth of the peak resident size
over that of the imports, in multiples of the matrix.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas  # noqa: F401  (pyarrow imports it on first use, which is no part of reading)
import psutil
import pyarrow as pa
from pyarrow import csv, parquet

from ipod_cli.data.preparation.learning import prepare
from ipod_cli.data.reading import read_table
from ipod_cli.runtime.machine import usable_cores
from ipod_cli.runtime.workers import Workers

CASES = {
    "tall.csv": (210_000, 100),
    "square.csv": (4_600, 4_600),
    "wide.csv": (210, 100_000),
    "tall.parquet": (1_000_000, 100),
    "wide.parquet": (500, 100_000),
}
REPEATS = 3


def generate(path: Path, n: int, p: int) -> None:
    columns = np.random.default_rng(0).standard_normal((p, n))
    names = [f"v{j}" for j in range(p)]
    if path.suffix == ".parquet":
        parquet.write_table(pa.table(list(columns), names), path)
        return
    with path.open("w") as file:
        print(*names, sep=",", file=file)
        for row in columns.T.round(6):
            file.write(",".join(map(str, row.tolist())) + "\n")


def time_pyarrow(path: Path, p: int, block_size: int) -> float:
    types = csv.ConvertOptions(column_types={f"v{j}": pa.float64() for j in range(p)})
    start = time.perf_counter()
    if path.suffix == ".parquet":
        parquet.ParquetFile(path).read()
    else:
        csv.read_csv(path, csv.ReadOptions(block_size=block_size), convert_options=types)
    return time.perf_counter() - start


def time_ours(path: Path) -> tuple[float, float, float]:
    """Seconds to read, seconds to prepare, and peak memory in matrices."""
    with Workers(usable_cores()) as workers:
        before, start = psutil.Process().memory_info().rss, time.perf_counter()
        table = read_table(path, workers=workers)
        read = time.perf_counter()
        prepare(table, workers=workers)
        prepared = time.perf_counter()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return read - start, prepared - read, (peak - before) / table.values.nbytes


def main() -> None:
    print("| File | Rows × columns | MB | pyarrow, s | Read, s | Ratio | Prepare, s | Peak / matrix |")
    print("|---|---|---|---|---|---|---|---|")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for name in sys.argv[1:] or CASES:
            with tempfile.TemporaryDirectory() as folder:
                path, (n, p) = Path(folder, name), CASES[name]
                fresh.submit(generate, path, n, p).result()
                # Wide files want large blocks, since pyarrow pays for each column of each block.
                sizes = [megabytes << 20 for megabytes in ((1, 4, 16) if p < 1000 else (25, 50, 100))]
                theirs = min(fresh.submit(time_pyarrow, path, p, size).result() for size in sizes)
                read, prepared, peak = min(fresh.submit(time_ours, path).result() for _ in range(REPEATS))
                print(
                    f"| {name} | {n:,} × {p:,} | {path.stat().st_size / 1e6:.0f} | {theirs:.2f} | {read:.2f} "
                    f"| {read / theirs:.2f} | {prepared:.2f} | {peak:.1f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
