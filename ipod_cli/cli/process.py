"""The life of the process: leave promptly on a signal, and without delay when the work is done."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from ipod_cli.results.store.folder import abandon_open_folders

FAILED, INTERRUPTED = 1, 130
_CLEAR_LINE_AND_SHOW_CURSOR = b"\r\x1b[2K\x1b[?25h"


def run_and_exit(program: Callable[[], object]) -> NoReturn:
    """Run `program`, which ends by raising SystemExit, on a thread of its own.

    Python handles signals on the main thread, between bytecodes. A kernel or a matrix product can run for
    minutes without one, so the main thread does nothing but wait.
    """
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _on_signal)
    status = FAILED

    def work() -> None:
        nonlocal status
        try:
            program()
        except SystemExit as request:
            status = int(request.code or 0)
        except BaseException:
            traceback.print_exc()

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.1)  # A signal that another thread receives does not end an unlimited wait.
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, AttributeError):  # Closed by the reader, or never open.
            stream.flush()
    # An ordinary exit would wait for a failed run's kernels, and spend long taking numba and pandas apart.
    os._exit(status)


def _on_signal(*_: object) -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    try:
        # The work goes on for a moment, and its complaints about the vanishing files would only confuse.
        stderr = os.dup(2)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        os.write(stderr, _CLEAR_LINE_AND_SHOW_CURSOR * os.isatty(stderr) + b"Interrupted.\n")
    finally:
        abandon_open_folders()
        os._exit(INTERRUPTED)
