"""How numba kernels are compiled, and how their cache is kept right.

numba's cache notices changes only in a kernel's own file, so a kernel calls no kernel of another file.
"""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import numba
from xxhash import xxh3_64_hexdigest

# Reordered sums let dot products use SIMD. Infinities and NaNs keep their meaning.
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only Python calls. It releases the GIL, and is cached on disk if possible."""
    renamed = FunctionType(function.__code__, function.__globals__, argdefs=function.__defaults__)
    try:
        # numba names its files after the function. Were a name reused, a new index could point to old code.
        renamed.__qualname__ = f"{function.__qualname__}_{_edition(function)}"
        compiled = numba.njit(cache=True, **_OPTIONS)(renamed)
        files = _CacheFiles(Path(compiled.stats.cache_path), renamed.__qualname__)
        files.remove_unless_sealed()
    except RuntimeError, OSError, AttributeError:  # No writable folder, or numba's JIT is switched off.
        return subroutine(function)

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        known = len(compiled.stats.cache_misses)
        try:
            return compiled(*arguments, **keywords)
        except OSError:  # It was compiled, but the disk had no room for it. Nothing has run yet.
            return compiled(*arguments, **keywords)
        finally:
            if len(compiled.stats.cache_misses) > known:
                files.seal()

    return cast(Function, call)


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call. It is cached as part of them."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


def _edition(function: Callable[..., Any]) -> str:
    """A digest of all that a kernel's machine code is made from."""
    sources = (Path(file).read_bytes() for file in (inspect.getfile(function), __file__))
    return xxh3_64_hexdigest(b"".join([*sources, numba.__version__.encode(), sys.version.encode()]))


class _CacheFiles:
    """One kernel's index and code, with their checksum. numba would run damaged code, or fail each time."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder = folder
        self._pattern = f"*.{name}-*.nb[ic]"
        self._seal = folder / f"{name}.checksum"

    def seal(self) -> None:
        with suppress(OSError):
            self._seal.write_bytes(self._checksum())

    def remove_unless_sealed(self) -> None:
        with suppress(OSError):
            if self._seal.read_bytes() == self._checksum():
                return
        for file in self._folder.glob(self._pattern):
            file.unlink(missing_ok=True)

    def _checksum(self) -> bytes:
        files = sorted(self._folder.glob(self._pattern))
        return xxh3_64_hexdigest(b"".join(file.read_bytes() for file in files)).encode()
