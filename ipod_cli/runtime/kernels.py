"""How numba kernels are compiled.

numba's cache notices changes only in a kernel's own file, so a kernel calls no kernel of another file.
"""

from collections.abc import Callable
from functools import wraps
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordered sums let dot products use SIMD. Infinities and NaNs keep their meaning.
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile a function that only Python calls. It releases the GIL, and is cached on disk if possible."""
    uncached = numba.njit(**_OPTIONS)(function)
    try:
        compiled = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Some cron accounts can write to no cache folder.
        compiled = uncached

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        nonlocal compiled
        try:
            return compiled(*arguments, **keywords)
        except (OSError, EOFError, UnpicklingError):  # A full disk or a cut-off cache file: nothing has run.
            compiled = uncached
            return compiled(*arguments, **keywords)

    return cast(Function, call)


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call. It is cached as part of them."""
    return cast(Function, numba.njit(**_OPTIONS)(function))
