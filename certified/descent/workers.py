"""Run tasks on any `concurrent.futures` executor, so that losing a worker loses nothing."""

import itertools
import operator
import os
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ProcessPoolExecutor
from functools import partial

# A forked process notes here which process it was forked from.
_FORKED_FROM: list[int] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _FORKED_FROM.append(os.getppid()))

# This many tasks exist at a time, which bounds the copies of records in flight.
AT_ONCE = 64


def check(executor: object) -> None:
    """Refuse anything but None or an executor whose workers were not forked from this process.

    A forked worker would keep a copy of all that the caller then held, deleted records and secret state included.
    """
    if executor is not None and not isinstance(executor, Executor):
        raise ValueError("executor must be a concurrent.futures.Executor, such as Dask's client.get_executor()")
    if not isinstance(executor, ProcessPoolExecutor):
        return
    question = partial(_forked_from, os.getpid())
    (forked,) = in_order(executor, iter([question]))
    if forked:
        raise ValueError(
            'forked workers would keep deleted records; give the pool multiprocessing.get_context("spawn")'
        )


def _forked_from(caller: int) -> bool:
    return caller in _FORKED_FROM


def in_order[R](executor: Executor | None, tasks: Iterator[Callable[[], R]]) -> Iterator[R]:
    """Yield the tasks' results. A task whose worker or executor is lost runs here, with the same result."""
    if executor is None:
        for task in tasks:
            yield task()
        return
    while batch := list(itertools.islice(tasks, AT_ONCE)):
        futures: list[Future[R] | None] = []
        try:
            futures.extend(_submit(executor, task) for task in batch)
            for task, future in zip(batch, futures, strict=True):
                if future is None or _lost(future):
                    yield task()
                else:
                    yield future.result()
        finally:
            for future in filter(None, futures):
                future.cancel()


def _submit[R](executor: Executor, task: Callable[[], R]) -> Future[R] | None:
    """Return the task's future, or None if the executor is broken or shut down."""
    try:
        # The task goes as an argument, since an executor may cache functions.
        return executor.submit(operator.call, task)
    except Exception:  # Each kind of executor has an error of its own for this.
        return None


def _lost[R](future: Future[R]) -> bool:
    """Wait for a task, and say whether it ended for want of a worker."""
    try:
        error = future.exception()
    except CancelledError:
        return True
    # Dask runs a task again by itself, and raises KilledWorker when several workers have died under it.
    return isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker"
