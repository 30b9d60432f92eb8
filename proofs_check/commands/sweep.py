"""`unlearn sweep` as a function: one short stream for each method, size, ε and seed."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib.figure
import numpy as np

from certified.errors import integer, real
from proofs_check import report
from proofs_check.checking.claim import Interrupted
from proofs_check.datasets.sources import Dataset, load
from proofs_check.experiments.stream.methods import Recipe, loss_for, suited
from proofs_check.experiments.stream.options import METHODS
from proofs_check.experiments.stream.run import run_stream
from proofs_check.report import Figure, Section, Table
from proofs_check.report.page import printable
from proofs_check.report.style import colour, legend, panels, spread
from proofs_check.runtime import resume as resuming
from proofs_check.runtime.workers import Workers

MAX_POINTS = 100_000


@dataclass(frozen=True)
class Sweep:
    """Each point has its `method`, `size`, `epsilon` and `seed`, and then its measurements or a `failure`."""

    settings: dict[str, Any]
    points: list[dict[str, Any]]
    _unfinished: Path | None = field(default=None, compare=False)

    @property
    def ok(self) -> bool:
        return not any("failure" in point for point in self.points)

    def _cells(self) -> dict[tuple[str, int, float], list[dict[str, Any]]]:
        groups = itertools.groupby(self.points, lambda point: (point["method"], point["size"], point["epsilon"]))
        return {key: list(points) for key, points in groups}

    def _table(self) -> Table:
        rows = []
        for (method, size, epsilon), points in self._cells().items():
            if failures := [point["failure"] for point in points if "failure" in point]:
                measured = [failures[0], "", "", ""]
            else:
                measured = [
                    spread([point[name] for point in points], form)
                    for name, form in (("passes", ".3g"), ("milliseconds", ".3g"), ("score", ".3f"))
                ]
                verdicts = {point["verdict"] + ("" if point["finished"] else ", ended by budget") for point in points}
                measured.append("; ".join(sorted(verdicts)))
            rows.append([method, f"{size:,}", f"{epsilon:g}", *measured])
        caption = "The mean over the seeds, with the least and the most. Cost is a request's; the score is the last release's accuracy, or R²."
        return Table(["Method", "Records", "ε", "Passes", "Milliseconds", "Test score", "Verdict"], rows, caption)

    def _figure(self) -> matplotlib.figure.Figure:
        figure, axes = panels(1, 3, 3.8)
        cells = {key: points for key, points in self._cells().items() if all("failure" not in each for each in points)}
        size, epsilon = (
            max(self.settings["sizes"]),
            float(np.sort(self.settings["epsilons"])[len(self.settings["epsilons"]) // 2]),
        )
        views = (1, 2, epsilon, "milliseconds"), (2, 1, size, "passes"), (1, 2, epsilon, "score")
        for each, (along, fixed, value, name) in zip(axes, views, strict=True):
            for method in self.settings["methods"]:
                line = sorted(
                    (key[along], np.mean([point[name] for point in points]))
                    for key, points in cells.items()
                    if key[0] == method and key[fixed] == value
                )
                each.plot(
                    *np.reshape(line, (-1, 2)).T, marker="o", color=colour(list(METHODS).index(method)), label=method
                )
            ticks = self.settings["sizes" if along == 1 else "epsilons"]
            each.set(
                xscale="log",
                xlabel="records" if along == 1 else "ε",
                yscale="linear" if name == "score" or not cells else "log",
            )
            each.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
            each.set_xticks([], minor=True)
        for each, title in zip(
            axes,
            (
                f"Milliseconds a request, ε = {epsilon:g}",
                f"Passes a request, {size:,} records",
                f"Test score, ε = {epsilon:g}",
            ),
            strict=True,
        ):
            each.set_title(title)
        legend(figure, axes[0])
        return figure

    def summary(self) -> str:
        return "\n".join([str(self._table()), *map(printable, self.settings["notes"])])

    def write(self, out: str | PathLike[str]) -> Path:
        about = "Data: {data}. Each point is a stream of {requests:,} requests, run with {seeds} seeds.".format(
            **self.settings
        )
        blocks: list[Any] = [
            about,
            *self.settings["notes"],
            Figure("sweep", self._figure(), "Means over the seeds."),
            self._table(),
        ]
        page = report.write(
            out, "A sweep of unlearners", [Section("Cost and accuracy by size and ε", blocks)], {"sweep": self}
        )
        resuming.discard(self._unfinished)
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
    """`sizes` default to a quarter, a half and all of the records. `reading` goes to `data.load`, and `stream` to `run_stream`.

    All but the times is the same in any number of `jobs` and on a Dask `scheduler`, unless a budget ends a stream.
    """
    dataset = data if isinstance(data, Dataset) else load(data, **reading or {})
    total, workers = len(dataset.y), Workers(jobs, scheduler)
    methods = (
        [
            name
            for name in suited(len(dataset.classes))
            if name in ("secret", "partitioned", "logistic-regression", "ridge")
        ]
        if methods is None
        else list(dict.fromkeys(methods))
    )
    sizes = sorted(
        {integer("size", size, 8, total) for size in sizes or [max(total // share, 8) for share in (4, 2, 1)]}
    )
    epsilons = sorted({real("epsilon", each) for each in epsilons})
    first = integer("seed", seed, 0, 2**31)
    axes = methods, sizes, epsilons, range(first, first + integer("seeds", seeds, 1, MAX_POINTS))
    integer("the number of points", int(np.prod([len(each) for each in axes])), 1, MAX_POINTS)
    for name in methods:
        Recipe(name, loss_for(len(dataset.classes), 1.0), total, dataset.X.shape[1])  # refuses a bad name now
    stream["requests"] = integer("requests", requests, 1, 10**7)
    settings = stream | {
        "data": dataset.name,
        "notes": dataset.notes,
        "methods": methods,
        "sizes": sizes,
        "epsilons": epsilons,
        "seeds": seeds,
        "seed": seed,
    }
    subsets, folder = (
        {size: dataset.subset(size) for size in sizes},
        resuming.folder_for(resume, "sweep", settings, dataset),
    )
    tasks = [
        partial(_point, method, subsets[size], epsilon, each, stream)
        for method, size, epsilon, each in itertools.product(*axes)
    ]
    return Sweep(settings, resuming.finish(tasks, workers, folder, "streams"), folder)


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
