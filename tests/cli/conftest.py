import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from ipod_cli.cli.main import cli


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def samples():
    return Path(__file__).parents[2] / "sample_data"


@pytest.fixture
def frame():
    """A small chain, also written to data.csv."""
    values = np.random.default_rng(0).normal(size=(120, 8))
    for j in range(1, 8):
        values[:, j] += 0.6 * values[:, j - 1]
    frame = pd.DataFrame(values, columns=list("abcdefgh")).round(5)
    frame.to_csv("data.csv", index=False)
    return frame


@pytest.fixture
def run():
    """Runs a command in this process and checks its exit status. Text is split at spaces, paths are not."""

    def run(*parts, status=0, stdin=None):
        words = [word for part in parts for word in (part.split() if isinstance(part, str) else [str(part)])]
        outcome = CliRunner().invoke(cli, words, input=stdin, catch_exceptions=False)
        assert outcome.exit_code == status, outcome.stderr
        return outcome

    return run


@pytest.fixture
def start():
    """Starts the program as a process, after running the Python statements of `setup` in it."""
    processes = []

    def start(command, setup="", **settings):
        script = f"{setup}\nfrom ipod_cli.cli.main import main\nmain()"
        settings = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"} | settings
        processes.append(subprocess.Popen([sys.executable, "-c", script, *command.split()], **settings))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()
