"""Run the program and the API as fresh processes, and make the inputs that they read."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

RELEASED = {"PYTHONPATH": folder} if (folder := os.environ.get("IPOD_RELEASED")) else None
"""The environment that runs a checkout of an earlier release in place of this code."""
OUT = Path(__file__).parents[1] / "out" / "bench"
PROGRAM = Path(sys.executable).with_name("ipod-cli")
DEPENDENCIES = "numpy, scipy.sparse, scipy.linalg, click, pandas, pyarrow, highspy, rich.console, numba"


@dataclass(frozen=True, order=True)
class Run:
    seconds: float
    gigabytes: float
    output: str


def measure(command: Sequence[object], repeats: int = 1, **environment: str) -> Run:
    """The quickest of some runs, with its peak resident memory."""

    def once() -> Run:
        with tempfile.TemporaryFile("w+") as output:
            start = time.perf_counter()
            process = subprocess.Popen(list(map(str, command)), stdout=output, env=os.environ | environment)
            _, status, usage = os.wait4(process.pid, 0)
            seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
            if process.returncode:
                raise subprocess.CalledProcessError(process.returncode, process.args)
            output.seek(0)
            return Run(
                seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9, output.read()
            )

    return min(once() for _ in range(repeats))


def python(code: str, repeats: int = 1, **environment: str) -> Run:
    return measure([sys.executable, "-P", "-c", code], repeats, **environment)


def timed_python(setup: str, statement: str, repeats: int = 1, **environment: str) -> float:
    """The seconds of one statement in a fresh process, where it leaves no memory behind for later runs."""
    code = (
        f"import time\n{setup}\nstart = time.perf_counter()\n{statement}\nprint(time.perf_counter() - start)"
    )
    return min(float(python(code, **environment).output) for _ in range(repeats))


def program(command: str, data: Path, *options: object, repeats: int = 1, **environment: str) -> Run:
    """Run a command with its result folder at `OUT / "result"`."""
    arguments = [PROGRAM, command, data, "-o", OUT / "result", "--force", "--quiet", *options]
    return measure(arguments, repeats, **environment)


def with_gaps(data: Path) -> Path:
    """A Parquet copy that lacks 5% of the cells."""
    if not (copy := data.with_name("gaps.parquet")).exists():
        python(
            f"import numpy, pandas; x = pandas.read_{data.suffix[1:]}({str(data)!r})\n"
            f"x.mask(numpy.random.default_rng(0).random(x.shape) < 0.05).to_parquet({str(copy)!r})"
        )
    return copy


def stages() -> str:
    """The last result's slowest stages."""
    seconds = json.loads((OUT / "result" / "summary.json").read_text()).get("seconds", {})
    slowest = sorted(seconds.items(), key=lambda item: -item[1])[:4]
    return ", ".join(f"{name} {value:.2f}" for name, value in slowest)


def simulated(graph: str, n: int, p: int) -> Path:
    """A data file with three factors, beside its truth. It is kept for later runs. Large ones are Parquet."""
    folder, form = OUT / f"{graph}-{n}-{p}", "parquet" if n * p >= 5e6 else "csv"
    if not (folder / "summary.json").exists():
        options = ["--n", n, "--p", p, "--k", 3, "--seed", 7, "--format", form, "-o", folder, "--quiet"]
        measure([PROGRAM, "simulate", graph, *options])
    return folder / f"data.{form}"
