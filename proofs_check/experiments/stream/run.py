"""`unlearn stream` as a function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from scipy import sparse

import certified
from certified import losses
from certified.errors import integer, real
from proofs_check import report
from proofs_check.checking.claim import Interrupted
from proofs_check.datasets.sources import Dataset, load
from proofs_check.experiments.stream import presentation
from proofs_check.experiments.stream.measure import Bench, Run
from proofs_check.experiments.stream.methods import Recipe, loss_for, suited
from proofs_check.experiments.stream.requests import Replay, Stream
from proofs_check.runtime import memory
from proofs_check.runtime.resume import discard, folder_for

Factory = Callable[[losses.Loss], certified.Unlearner]
MAX_REQUESTS = 10**7
INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class StreamResult:
    settings: dict[str, Any]
    runs: dict[str, Run]
    failures: dict[str, str]  # why an unlearner has no run
    _unfinished: Path | None = field(default=None, compare=False)

    @property
    def ok(self) -> bool:
        return not self.failures

    def summary(self) -> str:
        runs = list(self.runs.values())
        tables = [presentation.verdicts(runs), presentation.costs(runs, self.settings)] if runs else []
        return "\n\n".join([*map(str, tables), "\n".join(presentation.notes(self.settings, runs, self.failures))])

    def sections(self) -> list[report.Section]:
        return presentation.sections(self.settings, list(self.runs.values()), self.failures)

    def write(self, out: str | PathLike[str]) -> Path:
        """What was kept for resuming is then removed, unless the run was interrupted."""
        page = report.write(out, "Unlearning over a stream of requests", self.sections(), {"stream": self})
        if INTERRUPTED not in self.failures.values():
            discard(self._unfinished)
        return page


def run_stream(
    methods: Sequence[str] | None = None,
    *,
    own: Mapping[str, Factory] | None = None,
    data: str | PathLike[str] | Dataset | None = None,
    classes: Sequence[object] | None = None,
    pattern: str | None = None,
    requests: int | str | PathLike[str] | None = None,
    group: int = 1,
    budget: float | None = None,
    seed: int = 0,
    l2: float = 0.01,
    epsilon: float = 1.0,
    delta: float = 1e-6,
    steps: int | None = None,
    sigma: float | None = None,
    calibration: str = "exact",
    xi: float = 1.0,
    resume: str | PathLike[str] | None = None,
    **reading: Any,
) -> StreamResult:
    """Run the named `methods`, and your `own` (name: function of the loss), on one stream, and judge each.

    `requests` is their number, or a log to replay. An unlearner is stopped once its requests have taken `budget`
    seconds. Progress is kept in the folder `resume`, where the same call picks it up. `reading` says how to read a
    table: see `data.load`, and docs/guides/streams.md.
    """
    seed, log = integer("seed", seed, 0, 2**32), requests if isinstance(requests, str | PathLike) else None
    if isinstance(data, Dataset) and (reading or log):
        raise ValueError("a log, and options for reading, need data from a file")
    dataset = data if isinstance(data, Dataset) else load(data, classes, log=log, **reading)
    loss = loss_for(len(dataset.classes), l2)
    noise: dict[str, Any] = {
        "epsilon": epsilon,
        "delta": delta,
        "steps": steps,
        "sigma": sigma,
        "calibration": calibration,
    }
    if dataset.log is None:
        stream = Stream.over(dataset, pattern or "mixed", loss, seed, group)
    elif pattern or group != 1:
        raise ValueError("a log is replayed as it is, so leave out the pattern and the group")
    else:
        stream = Replay.of(dataset.log, len(dataset.y))
        requests = int(stream.longest) if log or requests is None else requests
    methods, size = suited(len(dataset.classes)) if methods is None else methods, group * len(stream.initial)
    # All are built first, so that a bad setting is refused before anything runs.
    recipes = [Recipe(name, loss, size, dataset.X.shape[1], noise, xi) for name in methods]
    models = {recipe.name: (recipe.seeded(seed), recipe.theorem) for recipe in recipes}
    for name, make in (own or {}).items():
        if name in models:
            raise ValueError(f"{name!r} is already the name of a built-in method in this run")
        try:
            models[name] = make(loss), "none given"
        except TypeError as error:
            raise ValueError(f"{name} must be a function from a loss to an unfitted unlearner: {error}") from error
    if not models:
        raise ValueError("there is no method to run")
    requests = (
        int(min(1000, 0.7 * stream.longest)) if requests is None else integer("requests", requests, 1, MAX_REQUESTS)
    )
    if requests > stream.longest:
        raise ValueError(
            f"pattern {stream.pattern!r} has at most {stream.longest:,} requests on these data; try 'mixed'"
        )
    budget = max(15.0, requests / 500) if budget is None else real("budget", budget)
    memory.require(_footprint(dataset, group * stream.largest(requests), loss.outputs, requests), "this stream")
    settings = noise | {
        "data": dataset.name,
        "classes": dataset.classes,
        "features": dataset.X.shape[1],
        "initial_size": size,
        "test_size": len(dataset.y_test),
        "loss": repr(loss),
        "pattern": stream.pattern,
        "group": group,
        "notes": dataset.notes,
        "requests": requests,
        "budget": budget,
        "seed": seed,
        "xi": xi,
    }
    folder = folder_for(resume, list(models), settings, dataset)
    bench = Bench(dataset, loss, stream, requests, budget, folder)
    result = StreamResult(settings | {"built_in": list(methods)}, {}, {}, folder)
    names = list(models)
    for name in names:
        try:
            result.runs[name] = bench.run(name, *models.pop(name))  # so that one model is in memory at a time
        except KeyboardInterrupt:
            result.failures.update({each: INTERRUPTED for each in names if each not in result.runs | result.failures})
            raise Interrupted(result) from None
        except Exception as error:  # the others' results are worth having
            result.failures[name] = f"{type(error).__name__} at request {bench.reached}: {error}"
    return result


def _footprint(data: Dataset, records: int, outputs: int, requests: int) -> float:
    """Bytes beyond the data's: a model's records and three copies while it is sampled, a solver, and the results."""
    row = 12 * data.X.nnz / len(data.y) if sparse.issparse(data.X) else 8 * data.X.shape[1]
    return records * (4 * row + 500) + 8 * 64 * data.X.shape[1] * outputs + 300 * requests
