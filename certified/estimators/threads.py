"""Share a pass over the records among threads.

The threads live for one call, so there is no pool for a fork to break or for two models to contend for.
"""

import threading
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numba

WORK_FOR_A_THREAD = 400_000  # stored values; with fewer, starting a thread takes longer than it saves


def shares[T](task: Callable[[int, int], T], size: int, work: float) -> list[T]:
    """Split `range(size)` into runs, and return `task(first, end)` for each. `NUMBA_NUM_THREADS` limits their number."""
    count = min(numba.config.NUMBA_NUM_THREADS, int(work // WORK_FOR_A_THREAD), size)
    if count < 2:
        return [task(0, size)]
    runs = list(pairwise(size * number // count for number in range(count + 1)))
    results: list[Any] = [None] * count
    errors: list[Exception] = []

    def run(number: int) -> None:
        try:
            results[number] = task(*runs[number])
        except Exception as error:
            errors.append(error)

    threads = [threading.Thread(target=run, args=(number,)) for number in range(1, count)]
    for thread in threads:
        thread.start()
    run(0)
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]
    return results
