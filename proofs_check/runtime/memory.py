"""Refuse work that would not fit in memory before it starts."""

import contextlib
from pathlib import Path

import psutil

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def available() -> int:
    """The bytes that this process can still take."""
    free = psutil.virtual_memory().available
    for limit in _CONTAINER_LIMITS:  # psutil reports the host's memory
        with contextlib.suppress(OSError, ValueError):
            free = min(free, int(Path(limit).read_text()) - psutil.Process().memory_info().rss)
    return free


def require(estimate: float, what: str) -> None:
    """Raise a `ValueError` that names `what`, unless `estimate` bytes are available."""
    free = available()
    if estimate > free:
        raise ValueError(
            f"{what} needs about {estimate / 2**30:,.1f} GiB of memory, and {free / 2**30:,.1f} GiB is available"
        )
