"""Kill runs at random moments, and check the folder after each. Prints how often it held what.

test_conduct.py runs this as a process of its own, which has no threads and so is safe to fork. A forked run
skips the imports, which leaves more of the kills for the moments that matter.
"""

import json
import os
import random
import signal
import sys
import time
from collections import Counter
from pathlib import Path

import ipod_cli
from ipod_cli.cli.main import cli, main

COMMON = ["ipod", "data.csv", "--quiet", "--jobs", "1", "--no-blend"]
VARIANTS = {0: ["--k", "0"], 1: ["--k", "1", "--graphml"]}
OUT = Path("out")
USER_FILES = {"notes.txt": b"mine", "edges.old.csv": b"also mine"}


def fork_run(k):
    """Returns the run's process id, at the moment when it opens its folder."""
    started, start = os.pipe()
    if pid := os.fork():
        os.close(start)
        os.read(started, 1)
        os.close(started)
        return pid

    def dawdle(event, arguments):
        if event in ("open", "os.rename", "os.remove", "os.mkdir") and str(arguments[0]).startswith("out"):
            os.write(start, b".") if event == "os.mkdir" and str(arguments[0]) == "out" else time.sleep(0.002)

    sys.addaudithook(dawdle)
    sys.argv[1:] = [*COMMON, *VARIANTS[k], "-o", str(OUT)]
    main()


def finish(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def inspect():
    assert {name: (OUT / name).read_bytes() for name in USER_FILES} == USER_FILES
    try:
        result = ipod_cli.load(OUT)
    except ipod_cli.InputError as error:
        assert "incomplete" in str(error), error
        return "detected"
    assert {path.name for path in OUT.glob("[!.]*")} == {*result.summary["files"], *USER_FILES}
    for name in set(result.summary["files"]) - {"summary.json"}:
        assert (OUT / name).read_bytes() == Path(f"reference{result.k}", name).read_bytes(), name
    return "whole"


def kill_runs(count):
    for k, options in VARIANTS.items():
        cli.main([*COMMON, *options, "-o", f"reference{k}"], standalone_mode=False)
    OUT.mkdir()
    for name, content in USER_FILES.items():
        (OUT / name).write_bytes(content)
    pid, start = fork_run(1), time.monotonic()
    assert finish(pid) == 0
    span, rng, states = time.monotonic() - start, random.Random(0), Counter()
    while states.total() < count:
        pid = fork_run(rng.randrange(2))
        time.sleep(rng.uniform(0, 1.2 * span))
        os.kill(pid, signal.SIGKILL)
        status, state = finish(pid), inspect()
        if status == -signal.SIGKILL:
            states[state] += 1
        else:  # It finished first, with no --force, whatever the last run left.
            assert (status, state) == (0, "whole")
            span *= 0.95
        if state == "detected" and rng.random() < 0.7:  # Most kills should find a whole result to damage.
            assert (finish(fork_run(rng.randrange(2))), inspect()) == (0, "whole")
    assert (finish(fork_run(0)), inspect()) == (0, "whole")
    assert not list(OUT.glob(".*"))
    return states


if __name__ == "__main__":
    print(json.dumps(kill_runs(int(sys.argv[1]))))
