"""Run independent tasks in this process, in local processes, or on a Dask cluster."""

import contextlib
import itertools
import operator
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import joblib
import psutil
from threadpoolctl import threadpool_limits

from certified.errors import integer
from proofs_check import report

MAX_JOBS = 1024
# Tasks use what a process has one of: Hypothesis's state, torch's generator and the thread pools.
_ONE_AT_A_TIME = threading.RLock()


@dataclass(frozen=True)
class Workers:
    """`jobs` local processes, None for one a core; or the cluster at `scheduler`."""

    jobs: int | None = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None:
            integer("jobs", self.jobs, 1, MAX_JOBS)
        if self.scheduler is not None and find_spec("distributed") is None:
            raise ImportError(
                "a scheduler needs Dask: in a clone of convex-unlearning, run `pip install '.[cluster]'`",
                name="distributed",
            )

    def local(self, tasks: int | None = None) -> int:
        """How many of this many tasks run at once on this machine."""
        if self.scheduler:
            return 0
        return min(self.jobs or joblib.cpu_count(), tasks or MAX_JOBS)

    def run[R](
        self, tasks: Iterable[Callable[[], R]], total: int | None = None, threads: int | None = 1
    ) -> Iterator[tuple[int, R]]:
        """Each task's number and result, as they finish. Tasks are drawn only as workers become free.

        With one thread a task, sums are taken in the same order everywhere.
        """
        numbered = (partial(_call, number, task, threads) for number, task in enumerate(tasks))
        if self.scheduler is not None:
            return _on_cluster(self.scheduler, numbered)
        if self.local(total) == 1:
            return (task() for task in numbered)
        pool = joblib.Parallel(self.local(total), return_as="generator_unordered", pre_dispatch="n_jobs", batch_size=1)
        return pool(joblib.delayed(_for_parent)(os.getpid(), task) for task in numbered)

    def map[R](self, tasks: list[Callable[[], R]]) -> list[R]:
        """The results in order."""
        return [result for _, result in sorted(self.run(tasks, len(tasks)), key=lambda each: each[0])]


def _call[R](number: int, task: Callable[[], R], threads: int | None) -> tuple[int, R]:
    with _ONE_AT_A_TIME, report.quiet(), threadpool_limits(threads) if threads else contextlib.nullcontext():
        return number, task()


def _for_parent[R](parent: int, task: Callable[[], R]) -> R:
    if parent != os.getpid():
        _follow(parent)
    return task()


@cache
def _follow(parent: int) -> None:
    """A worker must not work on after its command is killed, beside the run that resumes it."""

    def wait() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _on_cluster(address: str, tasks: Iterator[Any]) -> Iterator[Any]:
    """Dask runs a lost worker's tasks again elsewhere."""
    import distributed

    with distributed.Client(address, timeout=10, set_as_default=False) as client:
        try:
            client.wait_for_workers(1, timeout=30)
        except TimeoutError:
            raise OSError(f"the cluster at {address} has no worker") from None
        running = distributed.as_completed(loop=client.loop)

        def top_up() -> None:
            """Keep two tasks waiting for each worker, and one even while every worker is lost."""
            wanted = max(2 * len(client.nthreads()), 1) - running.count()
            for task in itertools.islice(tasks, max(wanted, 0)):
                running.add(client.submit(operator.call, task, pure=False))

        top_up()
        for future in running:
            yield future.result()
            top_up()
