import os
import pty
import re
from contextlib import suppress

import numpy as np
import pytest

from ipod_cli.cli.display.closing import show_closing_summary
from ipod_cli.cli.display.progress import ProgressLines
from ipod_cli.cli.display.terminal import Terminal
from ipod_cli.linalg.precision import Precision
from ipod_cli.results.highlights import leading_variables
from ipod_cli.results.result import Result

HOSTILE = "[red]x[/red]\x1b]0;title\x07:smile:"
COLOUR = re.compile(r"\x1b\[(\d+;)*(3\d|9\d)(;\d+)*m")

COMPILE_A_KERNEL = """
import numba, ipod_cli.api.analyses as analysis
estimate = analysis.estimate
analysis.estimate = lambda *given: numba.njit(lambda: 1)() and numba.njit(lambda: 2)() and estimate(*given)
"""


@pytest.fixture
def on_terminal(start):
    """Runs the program with a terminal for both outputs, and returns all that it was sent."""

    def on_terminal(command, setup="", **variables):
        inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
        screen, device = pty.openpty()
        environment = inherited | {"TERM": "xterm-256color", "COLUMNS": "100"} | variables
        process = start(command, setup, stdout=device, stderr=device, env=environment)
        os.close(device)
        shown = b""
        with suppress(OSError):  # Linux's way to say that the other end is closed.
            while chunk := os.read(screen, 1 << 16):
                shown += chunk
        os.close(screen)
        assert process.wait() == 0, shown
        return shown.decode()

    return on_terminal


def test_a_terminal_gets_colour_and_a_word_on_compiling_and_names_stay_text(on_terminal, frame):
    frame.rename(columns={"a": HOSTILE}).assign(flat=1.0).to_csv("data.csv", index=False)
    shown = on_terminal("ipod data.csv", COMPILE_A_KERNEL)
    assert COLOUR.search(shown)
    assert shown.count("Compiling") == 1
    assert shown.count(r"[red]x[/red]\x1b]0;title\x07:smile:") >= 2
    assert "\x07" not in shown
    assert shown.rindex("\x1b[?25h") > shown.rindex("\x1b[?25l"), "the cursor is left hidden"


def test_no_color_is_honoured_and_the_scree_bar_shows(on_terminal, frame):
    frame.assign(flat=1.0).to_csv("data.csv", index=False)
    shown = on_terminal("estimate-k data.csv", NO_COLOR="1")
    assert "Warning" in shown and "░" in shown
    assert not COLOUR.search(shown)


def test_a_name_cannot_forge_a_line_in_a_log(capsys):
    Terminal().warn("a\nError: b\u202e")
    assert capsys.readouterr().err == "Warning: a\\nError: b\\u202e\n"


def test_a_log_gets_few_lines_and_they_tell_the_time_left():
    lines, now = [], 0
    progress = ProgressLines(lines.append, clock=lambda: now)
    for now in range(1, 3601):
        progress.update("select", now, 3600)
        progress.log_if_due()
    progress.clear()
    assert lines[0] == "[5.0 s] select: 5 of 3,600, about 60 min left"
    assert 10 < len(lines) < 40


def test_a_factor_is_described_by_both_of_its_sides():
    names = ["a", "b", "c", "d"]
    assert leading_variables(np.array([-0.9, 0.7, -0.8, 0.1]), names) == "a, c against b"
    assert leading_variables(np.array([0.5, 0.9, -0.1, 0.2]), names) == "b, a, d"


def test_the_summary_names_hubs_and_tells_what_happened(capsys):
    star = np.eye(5)
    star[2, :] = star[:, 2] = [-0.1, -0.2, 1, 0.3, -0.4]
    precision = Precision.from_matrix(star)
    result = Result(
        method="ipod",
        precision=precision,
        residual_precision=precision.sparse,
        loadings=np.empty((5, 0)),
        mean=np.zeros(5),
        scale=np.ones(5),
        positive_definite=True,
        details={"row_autocorrelation": 0.4, "effective_rows": 50, "edges_converged": False, "rival_k": [1]},
        provenance={"n": 100},
        names=list("abcde"),
    )
    show_closing_summary(Terminal(), result, None, [])
    summary = capsys.readouterr().err
    assert "+0.40  c – e" in summary.splitlines()[4]
    assert "Hubs     c (4 edges)\n" in summary
    for words in "autocorrelation of 0.40", "as 50 independent", "0 (1 would fit", "they converged: edges":
        assert words in summary
    assert "weighted" not in summary
