"""How numba kernels are compiled.

numba's cache notices changes only in a kernel's own file, so a kernel calls no kernel of another file.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordered sums let dot products use SIMD. Infinities and NaNs keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,  # Kernels allocate nothing, so they need no reference counts and no runtime library.
}


class _Cache(FunctionCache):
    """What `cache=True` installs, but quicker to load, and with a full disk costing only a compilation."""

    def load_overload(self, signature: object, context: object) -> object:
        # numba would first import its whole compiler, which takes longer than a small fit.
        with suppress(OSError):
            return self._load_overload(signature, context)  # type: ignore[no-untyped-call]
        return None

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)  # type: ignore[no-untyped-call]


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk where possible."""
    compiled = numba.njit(**_OPTIONS)(function)
    # Some cron accounts can write to no cache folder. Without numba's JIT there is nothing to cache.
    with suppress(RuntimeError, AttributeError):
        compiled._cache = _Cache(compiled.py_func)  # type: ignore[no-untyped-call]
    return cast(Function, compiled)


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call. Leaving out its Python wrapper shortens the first run."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
    return cast(Function, numba.njit(**options)(function))
