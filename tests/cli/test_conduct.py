"""The program as a process that nobody watches."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import ipod_cli
from ipod_cli.cli.main import cli

PATIENCE = 120
"""Seconds. Only a guard against hanging."""

ENDLESS_KERNEL = """
import hashlib, ipod_cli.api.analyses

def kernel(_):
    print("computing", flush=True)
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)  # Like BLAS: no GIL, and deaf to signals.

ipod_cli.api.analyses.estimate = lambda prepared, reading, options, workers: workers.map(kernel, [0, 1])
"""


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def test_runs_killed_at_100_random_moments_damage_nothing(frame):
    script = Path(__file__).with_name("kill_runs.py")
    outcome = subprocess.run([sys.executable, script, "100"], capture_output=True, text=True, check=False)
    assert outcome.returncode == 0, outcome.stderr
    assert sum(json.loads(outcome.stdout).values()) == 100


@pytest.mark.parametrize(("number", "jobs"), [(signal.SIGINT, 1), (signal.SIGTERM, 2)])
def test_a_signal_ends_a_kernel_and_leaves_the_earlier_result(run, start, frame, number, jobs):
    run("ipod data.csv -o out")
    before = snapshot("out")
    process = start(f"ipod data.csv -o out --quiet --jobs {jobs}", ENDLESS_KERNEL)
    assert process.stdout.readline().startswith("computing")
    assert "in use by another run" in run("ipod data.csv -o out", status=1).stderr
    process.send_signal(number)
    assert process.communicate(timeout=PATIENCE)[1] == "Interrupted.\n"
    assert process.returncode == 130
    assert snapshot("out") == before


def test_a_closed_pipe_ends_quietly_with_the_result_written(start, frame):
    process = start("ipod data.csv -o out --print precision --quiet")
    process.stdout.close()
    assert (process.stderr.read(), process.wait(PATIENCE)) == ("", 0)
    assert ipod_cli.load("out").names == list(frame)


def test_a_closed_log_does_not_cost_the_result(start, frame):
    process = start("ipod data.csv")
    process.stderr.close()
    assert process.stdout.read().startswith("source,target")
    assert process.wait(PATIENCE) == 0


def test_a_full_disk_leaves_the_earlier_result(run, start, frame):
    run("ipod data.csv -o out")
    before = snapshot("out")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    process = start("ipod data.csv -o out --quiet", limit)
    assert process.communicate(timeout=PATIENCE)[1] == "Error: cannot write to out: File too large\n"
    assert process.returncode == 1
    assert snapshot("out") == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_standard_output_is_an_error(start, frame):
    with Path("/dev/full").open("w") as full:
        process = start("ipod data.csv --quiet", stdout=full)
    error = process.communicate(timeout=PATIENCE)[1]
    assert (process.returncode, error) == (
        1,
        "Error: cannot write to standard output: No space left on device\n",
    )


@pytest.mark.parametrize(
    "environment",
    [
        {},
        # Not even root can create a folder inside the null device.
        dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "TMPDIR"], f"{os.devnull}/home")
        | {"LC_ALL": "C", "PYTHONUTF8": "0"},
    ],
    ids=["empty", "unwritable home and ASCII locale"],
)
def test_a_bare_environment_is_enough(start, frame, environment):
    frame.rename(columns={"a": "größe"}).to_csv("data.csv", index=False)
    process = start("ipod data.csv", env=environment)
    edges, log = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, log
    assert "größe" in edges


@pytest.mark.parametrize("option", ["-o", "--scheduler"])
def test_an_unset_variable_is_refused(frame, option):
    outcome = CliRunner().invoke(cli, ["ipod", "data.csv", option, ""])
    assert (outcome.exit_code, "is empty" in outcome.stderr) == (2, True)
    assert [path.name for path in Path().iterdir()] == ["data.csv"]


def test_another_commands_result_takes_force(run):
    run("simulate chain --n 50 --p 5 -o sim")
    data = Path("sim/data.csv").read_bytes()
    for command in ("ipod", "tilt", "estimate-k", "compare"):
        refusal = run(command, "- -o sim", stdin=data, status=2).stderr
        assert "holds a result of simulate" in refusal and "Read " not in refusal
    assert Path("sim/data.csv").read_bytes() == data
    run("ipod - -o sim --force", stdin=data)
    run("ipod - -o sim", stdin=data)
    assert "holds a result of ipod" in run("simulate chain --n 50 --p 5 -o sim", status=2).stderr


@pytest.mark.parametrize("steering", ["--max-k 3", "--criterion ic1"])
def test_a_fixed_k_is_not_steered(run, frame, steering):
    assert "--k fixes K" in run("ipod data.csv --k 1", steering, status=2).stderr
    run("ipod data.csv --k auto", steering)


@pytest.mark.parametrize("size", [10**15, 10**19, 10**400, -(10**400)], ids=["e15", "e19", "e400", "-e400"])
@pytest.mark.parametrize("command", ["ipod", "tilt", "estimate-k", "compare", "simulate"])
def test_a_huge_number_works_or_is_refused(frame, command, size):
    rest = {"simulate": ["chain"], "compare": ["data.csv", "--methods", "ipod,poet"]}.get(
        command, ["data.csv"]
    )
    for option in cli.commands[command].params:
        if option.type.name in ("integer", "float", "number"):
            needed = ["--walk-forward"] * (option.name == "window")
            outcome = CliRunner().invoke(cli, [command, *rest, *needed, f"{option.opts[-1]}={size}"])
            assert outcome.exit_code in (0, 2) or "no method gave" in outcome.stderr, (option, outcome.stderr)
            assert "bug" not in outcome.output, option
