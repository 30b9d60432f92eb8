"""`unlearn sweep` as a function: one short stream for each method, size, ε and seed."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from certified.errors import integer, real
from proofs_check import report
from proofs_check.checking.claim import Interrupted
from proofs_check.datasets.sources import Dataset, load
from proofs_check.experiments.stream import sweep_results
from proofs_check.experiments.stream.methods import Recipe, loss_for, suited
from proofs_check.experiments.stream.run import MAX_REQUESTS, run_stream
from proofs_check.report.page import printable
from proofs_check.runtime.resume import discard, finish, folder_for
from proofs_check.runtime.workers import Workers

DEFAULT_METHODS = ("secret", "partitioned", "logistic-regression", "ridge")
MAX_POINTS = 100_000


@dataclass(frozen=True)
class Sweep:
    """Each point has its `method`, `size`, `epsilon` and `seed`, and then its measurements or a `failure`."""

    settings: dict[str, Any]
    points: list[dict[str, Any]]
    _unfinished: Path | None = field(default=None, compare=False)

    @property
    def ok(self) -> bool:
        """Whether every stream gave a result."""
        return not any("failure" in point for point in self.points)

    def summary(self) -> str:
        """The table that the command prints."""
        return "\n".join([str(sweep_results.table(self.points)), *map(printable, self.settings["notes"])])

    def write(self, out: str | PathLike[str]) -> Path:
        """Write the report into the folder `out`, and return its path. What was kept for resuming is removed."""
        section = sweep_results.section(self.settings, self.points)
        page = report.write(out, "A sweep of unlearners", [section], {"sweep": self})
        discard(self._unfinished)
        return page


def sweep(
    methods: Sequence[str] | None = None,
    *,
    sizes: Sequence[int] | None = None,
    epsilons: Sequence[float] = (0.1, 1.0, 10.0),
    seeds: int = 3,
    seed: int = 0,
    data: str | PathLike[str] | Dataset | None = None,
    reading: dict[str, Any] | None = None,
    requests: int = 100,
    jobs: int | None = 1,
    scheduler: str | None = None,
    resume: str | PathLike[str] | None = None,
    **stream: Any,
) -> Sweep:
    """Run one short stream for each method, size, ε and seed. This is ``unlearn sweep``.

    Everything but the times is the same wherever it runs, unless a budget ends a stream.

    Parameters
    ----------
    methods : sequence of str, optional
        Names of built-in methods. By default they are secret, partitioned and the estimators that suit the data.
    sizes : sequence of int, optional
        The numbers of training records. By default they are a quarter, a half and all of them.
    epsilons : sequence of float, default (0.1, 1.0, 10.0)
        The values of ε.
    seeds : int, default 3
        How many seeds to run.
    seed : int, default 0
        The first of them.
    data : path, optional
        A file of records, as for `run_stream`.
    reading : dict, optional
        How to read it: `classes`, and the options that `run_stream` takes for reading.
    requests : int, default 100
        How many requests each stream has.
    jobs, scheduler
        Where to run, as for `audit`.
    resume : path, optional
        A folder to keep finished streams in, where the same call picks them up.
    **stream
        Other arguments of `run_stream`.

    Returns
    -------
    Sweep
        `points` has a dict for each stream, with its "method", "size", "epsilon" and "seed", and then its
        measurements or a "failure". `ok` is false if any failed. ``summary()`` gives a table, and ``write(folder)``
        the report.
    """
    dataset = data if isinstance(data, Dataset) else load(data, **(reading or {}))
    total = len(dataset.y)
    workers = Workers(jobs, scheduler)
    if methods is None:
        methods = [name for name in suited(len(dataset.classes)) if name in DEFAULT_METHODS]
    methods = list(dict.fromkeys(methods))
    sizes = sizes or [max(total // share, 8) for share in (4, 2, 1)]
    sizes = sorted({integer("size", size, 8, total) for size in sizes})
    epsilons = sorted({real("epsilon", epsilon) for epsilon in epsilons})
    first_seed = integer("seed", seed, 0, 2**31)
    all_seeds = range(first_seed, first_seed + integer("seeds", seeds, 1, MAX_POINTS))
    integer("the number of points", len(methods) * len(sizes) * len(epsilons) * len(all_seeds), 1, MAX_POINTS)
    for name in methods:
        Recipe(name, loss_for(len(dataset.classes), 1.0), total, dataset.X.shape[1])  # refuses a bad name now
    stream["requests"] = integer("requests", requests, 1, MAX_REQUESTS)

    settings = stream | {
        "data": dataset.name,
        "notes": dataset.notes,
        "methods": methods,
        "sizes": sizes,
        "epsilons": epsilons,
        "seeds": seeds,
        "seed": seed,
    }
    subsets = [dataset.subset(size) for size in sizes]
    tasks = [
        partial(_point, method, subset, epsilon, each, stream)
        for method, subset, epsilon, each in itertools.product(methods, subsets, epsilons, all_seeds)
    ]
    folder = folder_for(resume, "sweep", settings, dataset)
    return Sweep(settings, finish(tasks, workers, folder, "streams"), folder)


def _point(method: str, data: Dataset, epsilon: float, seed: int, stream: dict[str, Any]) -> dict[str, Any]:
    point = {"method": method, "size": len(data.y), "epsilon": epsilon, "seed": seed}
    try:
        result = run_stream([method], data=data, epsilon=epsilon, seed=seed, **stream)
    except Interrupted:  # whose result is one stream's, and not the sweep's
        raise KeyboardInterrupt from None
    if result.failures:
        return point | {"failure": result.failures[method]}
    run = result.runs[method]
    last = run.samples[-1]
    return point | {
        "passes": float(run.passes.mean()),
        "milliseconds": 1e3 * float(run.seconds.mean()),
        "score": last.test_accuracy,
        "excess_risk": last.excess_risk,
        "sigma": last.sigma,
        "verdict": run.judgement.verdict,
        "finished": run.finished,
    }
