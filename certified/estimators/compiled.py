"""Compile a function with numba, once for each installation."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# numba notices a change to a function's own file only, and kernels call kernels in other files.
_STAMP = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).with_name("proof").rglob("*.py"))))


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    function.__qualname__ += f"_{_STAMP:x}"  # the cache's files are named after this
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # no folder can be written, so every process compiles
        return numba.njit(function, **options)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Each operation rounds as it is written, so the result is the same on every machine."""
    return _compile(function, fastmath=False)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A `kernel` that is short enough to be copied into the loops that call it."""
    return _compile(function, fastmath=False, forceinline=True)


def summing[F: Callable[..., Any]](function: F) -> F:
    """Sums may be taken in any order, and a product may be fused with a sum. NaNs and infinities still spread."""
    return _compile(function, fastmath={"reassoc", "contract"})
