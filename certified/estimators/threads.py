"""Share a pass over the records among threads.

The threads live for one call, so there is no pool for a fork to break or for two models to contend for.
"""

import contextvars
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from itertools import pairwise
from typing import Any

import numba
from threadpoolctl import ThreadpoolController

WORK_FOR_A_THREAD = 800_000  # stored values; with fewer, starting a thread takes longer than it saves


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


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def one_blas_thread() -> AbstractContextManager[Any]:
    """A context in which BLAS uses no threads of its own, for the whole process.

    `shares` then splits the work. BLAS's own threads spin while they wait, which on a busy machine makes a Hessian many
    times slower.
    """
    # If another thread is in this context already, it is the one to restore the limit.
    if all(library.num_threads == 1 for library in _blas().lib_controllers):
        return nullcontext()
    return _blas().limit(limits=1)
