"""`unlearn stream` as a function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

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

type Factory = Callable[[losses.Loss], certified.Unlearner]
MAX_REQUESTS = 10**7
INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class StreamResult:
    """A `Run` for each unlearner that gave one."""

    settings: dict[str, Any]
    runs: dict[str, Run]
    failures: dict[str, str]  # why an unlearner has no run
    _unfinished: Path | None = field(default=None, compare=False)

    @property
    def ok(self) -> bool:
        """Whether every unlearner ran."""
        return not self.failures

    def summary(self) -> str:
        """The tables and the notes that the command prints."""
        runs = list(self.runs.values())
        tables = [presentation.verdicts(runs), presentation.costs(runs, self.settings)] if runs else []
        return "\n\n".join([*map(str, tables), "\n".join(presentation.notes(self.settings, runs, self.failures))])

    def sections(self) -> list[report.Section]:
        return presentation.sections(self.settings, list(self.runs.values()), self.failures)

    def write(self, out: str | PathLike[str]) -> Path:
        """Write the report into the folder `out`, and return its path.

        What was kept for resuming is then removed, unless the run was interrupted.
        """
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
    """Run unlearners on one stream of requests, and judge how the cost of each grows. This is ``unlearn stream``.

    Parameters
    ----------
    methods : sequence of str, optional
        Names of built-in methods. By default they are the certified ones that suit the data.
    own : mapping, optional
        Your own methods: for each name, a function from a loss to an unfitted unlearner.
    data : path, optional
        A CSV, TSV, Parquet, svmlight or .npz file. By default scikit-learn's digits, even against odd.
    classes : sequence, optional
        The labels to keep. Each entry is one label, or several joined by commas, and ``["all"]`` is every label.
    pattern : {"mixed", "delete", "window", "influence", "add"}, optional
        The kind of requests. By default they are random additions and deletions.
    requests : int or path, optional
        How many requests to make, or a log of requests to replay. By default 1000, or fewer if the records would
        run out.
    group : int, default 1
        How many records each request is for. The federated methods take them as one client.
    budget : float, optional
        An unlearner is stopped once its requests have taken this many seconds. By default it is 15, or 2 ms a
        request if that is more.
    seed : int, default 0
        Chooses the requests and the built-in methods' noise.
    l2 : float, default 0.01
        The strength of the loss's penalty.
    epsilon, delta : float, default 1.0 and 1e-6
        What the paper's algorithms promise. The estimators and retraining are exact.
    steps : int, optional
        The paper's algorithms take this many steps a request, and the noise follows.
    sigma : float, optional
        The paper's algorithms add this much noise, and the steps follow.
    calibration : {"exact", "paper"}, default "exact"
        Whether the noise and the steps come from the library's tighter bounds or from the paper's formulas.
    xi : float, default 1.0
        At request i the weak variant takes i^(2ξ) times the steps.
    resume : path, optional
        A folder to keep progress in, where the same call picks it up. It holds records until the report is written.
    **reading
        How to read a table: `label`, `id_column`, `task`, `text`, `header`, `separator`, `decimal` and `encoding`,
        like the command's options.

    Returns
    -------
    StreamResult
        ``runs[name]`` has each request's `passes` and `seconds`, the `samples` of accuracy, and the `judgement` with
        its `verdict`. ``failures[name]`` says why a method has no run, and `ok` is false if there is any.
        ``summary()`` gives the tables, and ``write(folder)`` the report.
    """
    seed = integer("seed", seed, 0, 2**32)
    log = requests if isinstance(requests, str | PathLike) else None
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
    if methods is None:
        methods = suited(len(dataset.classes))
    size = group * len(stream.initial)
    # All are built first, so that a bad setting is refused before anything runs.
    recipes = [Recipe(name, loss, size, dataset.X.shape[1], noise, xi) for name in methods]
    entrants = _entrants(recipes, own or {}, loss, seed)
    requests = _count(requests, stream)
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
    folder = folder_for(resume, list(entrants), settings, dataset)
    result = StreamResult(settings | {"built_in": list(methods)}, runs={}, failures={}, _unfinished=folder)
    _run_each(entrants, Bench(dataset, loss, stream, requests, budget, folder), result)
    return result


class _Entrant(NamedTuple):
    model: certified.Unlearner
    theorem: str  # the verdict that it should get


def _entrants(recipes: list[Recipe], own: Mapping[str, Factory], loss: losses.Loss, seed: int) -> dict[str, _Entrant]:
    entrants = {recipe.name: _Entrant(recipe.seeded(seed), recipe.theorem) for recipe in recipes}
    for name, make in own.items():
        if name in entrants:
            raise ValueError(f"{name!r} is already the name of a built-in method in this run")
        try:
            entrants[name] = _Entrant(make(loss), "none given")
        except TypeError as error:
            raise ValueError(f"{name} must be a function from a loss to an unfitted unlearner: {error}") from error
    if not entrants:
        raise ValueError("there is no method to run")
    return entrants


def _count(requests: Any, stream: Stream) -> int:
    if requests is None:
        return int(min(1000, 0.7 * stream.longest))
    count = integer("requests", requests, 1, MAX_REQUESTS)
    if count > stream.longest:
        raise ValueError(
            f"pattern {stream.pattern!r} has at most {stream.longest:,} requests on these data; try 'mixed'"
        )
    return count


def _run_each(entrants: dict[str, _Entrant], bench: Bench, result: StreamResult) -> None:
    """Entrants are taken out as they run, so that one fitted model is in memory at a time."""
    for name in list(entrants):
        model, theorem = entrants.pop(name)
        try:
            result.runs[name] = bench.run(name, model, theorem)
        except KeyboardInterrupt:
            result.failures.update(dict.fromkeys([name, *entrants], INTERRUPTED))
            raise Interrupted(result) from None
        except Exception as error:  # the others' results are worth having
            result.failures[name] = f"{type(error).__name__} at request {bench.reached}: {error}"


def _footprint(data: Dataset, records: int, outputs: int, requests: int) -> float:
    """Bytes beyond the data's: a model's records and three copies while it is sampled, a solver, and the results."""
    row = 12 * data.X.nnz / len(data.y) if sparse.issparse(data.X) else 8 * data.X.shape[1]
    return records * (4 * row + 500) + 8 * 64 * data.X.shape[1] * outputs + 300 * requests
