"""Run tasks on any `concurrent.futures` executor, so that losing a worker loses nothing."""

import itertools
import operator
import os
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ProcessPoolExecutor
from functools import partial
from typing import TypeVar

R = TypeVar("R")

_FORKED_FROM: list[int] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _FORKED_FROM.append(os.getppid()))

AT_ONCE = 64  # tasks that exist at a time, which bounds the copies of records in flight


def check(executor: object) -> None:
    """A forked worker would keep a copy of all that the caller then held, deleted records and secret state included."""
    if executor is not None and not isinstance(executor, Executor):
        raise ValueError("executor must be a concurrent.futures.Executor, such as Dask's client.get_executor()")
    if isinstance(executor, ProcessPoolExecutor) and next(
        in_order(executor, iter([partial(_forked_from, os.getpid())]))
    ):
        raise ValueError(
            'forked workers would keep deleted records; give the pool multiprocessing.get_context("spawn")'
        )


def _forked_from(caller: int) -> bool:
    return caller in _FORKED_FROM


def in_order(executor: Executor | None, tasks: Iterator[Callable[[], R]]) -> Iterator[R]:
    """The tasks' results. A task whose worker or executor is lost runs here, with the same result."""
    if executor is None:
        yield from (task() for task in tasks)
        return
    while some := list(itertools.islice(tasks, AT_ONCE)):
        futures: list[Future[R] | None] = []
        try:
            futures.extend(_submit(executor, task) for task in some)
            for task, future in zip(some, futures, strict=True):
                yield task() if future is None or _lost(future) else future.result()
        finally:
            for future in filter(None, futures):
                future.cancel()


def _submit(executor: Executor, task: Callable[[], R]) -> Future[R] | None:
    try:
        return executor.submit(operator.call, task)  # as an argument, since an executor may cache functions
    except Exception:  # it is broken or shut down, for which each kind of executor has an error of its own
        return None


def _lost(future: Future[R]) -> bool:
    try:
        error = future.exception()
    except CancelledError:
        return True
    # Dask runs a task again by itself, and raises KilledWorker when several workers have died under it.
    return isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker"
