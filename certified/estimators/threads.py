"""Share a pass over the records among threads.

The threads live for one call, so there is no pool for a fork to break or for two models to contend for.
"""

import contextvars
import os
import threading
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numba
from threadpoolctl import ThreadpoolController

WORK_FOR_A_THREAD = 400_000  # stored values; with fewer, starting a thread takes longer than it saves


def shares[T](task: Callable[[int, int], T], size: int, work: float) -> list[T]:
    """Split `range(size)` into runs, and return `task(first, end)` for each. `NUMBA_NUM_THREADS` limits their number."""
    count = min(numba.config.NUMBA_NUM_THREADS, int(work // WORK_FOR_A_THREAD), size)
    if count < 2:
        return [task(0, size)]
    runs = list(pairwise(size * number // count for number in range(count + 1)))
    results: list[Any] = [None] * count
    errors: list[Exception] = []
    context = contextvars.copy_context()  # which has NumPy's error state

    def run(number: int) -> None:
        try:
            results[number] = context.copy().run(task, *runs[number])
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


class _OneBlasThread:
    """A context in which BLAS uses no threads of its own, for the whole process. It may be entered by many threads.

    `shares` then splits the work. BLAS's own threads spin while they wait, which on a busy machine makes a Hessian many
    times slower.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit: Any = None

    @cached_property
    def _libraries(self) -> Any:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._limit = self._libraries.limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()
if hasattr(os, "register_at_fork"):  # a thread that held the lock does not exist in the child
    os.register_at_fork(after_in_child=one_blas_thread.__init__)  # type: ignore[misc]
