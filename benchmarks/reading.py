"""Time reading against pyarrow's own readers at their best settings, and measure the peak memory.

Usage: python benchmarks/reading.py [CASE ...]

Each figure comes from a fresh process, the best of three. Memory is the growth of the peak resident size
over that of the imports, in multiples of the matrix. The case `clutter` sets a file with a stray cell or a
wide line against the same file without it, in CPU time and in the peak size of the process.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import openpyxl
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
CLUTTERED = {
    "A cell at XFD1048576": [("small.xlsx", 40, 4), ("large.xlsx", 5_000, 50)],
    "A footer of 20,000 commas": [("small.csv", 2_000, 10), ("large.csv", 100_000, 50)],
    "A title of 20,000 commas": [("small.csv", 2_000, 10), ("large.csv", 100_000, 50)],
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


def generate_pair(clean: Path, cluttered: Path, clutter: str, n: int, p: int) -> None:
    if clean.suffix == ".csv":
        generate(clean, n, p)
        parts = [clean.read_bytes(), b"Returns" + b"," * 20_000 + b"\n"]
        cluttered.write_bytes(b"".join(parts if "footer" in clutter else parts[::-1]))
        return
    book = openpyxl.Workbook()
    for row in [[f"v{j}" for j in range(p)], *np.random.default_rng(0).standard_normal((n, p)).tolist()]:
        book.active.append(row)
    book.save(clean)
    book.active["XFD1048576"] = "note"
    book.save(cluttered)


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def cost(path: Path) -> tuple[float, int]:
    start = time.process_time()
    read_table(path)
    return time.process_time() - start, peak_bytes()


def compare_clutter(fresh: ProcessPoolExecutor) -> None:
    print("\n| Clutter | Rows × columns | Clean, s | Time ratio | Memory ratio |\n|---|---|---|---|---|")
    for clutter, files in CLUTTERED.items():
        for name, n, p in files:
            with tempfile.TemporaryDirectory() as folder:
                paths = Path(folder, name), Path(folder, f"cluttered-{name}")
                fresh.submit(generate_pair, *paths, clutter, n, p).result()
                clean, cluttered = (np.min([*fresh.map(cost, [path] * REPEATS)], axis=0) for path in paths)
            seconds, memory = cluttered / clean
            print(
                f"| {clutter} | {n:,} × {p:,} | {clean[0]:.3f} | {seconds:.2f} | {memory:.2f} |", flush=True
            )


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
    return read - start, prepared - read, (peak_bytes() - before) / table.values.nbytes


def main() -> None:
    print("| File | Rows × columns | MB | pyarrow, s | Read, s | Ratio | Prepare, s | Peak / matrix |")
    print("|---|---|---|---|---|---|---|---|")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for name in sys.argv[1:] or [*CASES, "clutter"]:
            if name == "clutter":
                compare_clutter(fresh)
                continue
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
