"""`unlearn stream` as a function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import certified
from certified import losses
from certified.errors import choice, integer, real
from proofs_check import report
from proofs_check.evidence import Interrupted
from proofs_check.stream import presentation
from proofs_check.stream.data import Dataset, load
from proofs_check.stream.measure import Bench, Run
from proofs_check.stream.options import METHODS, PRINTED_PARTITIONED
from proofs_check.stream.requests import Stream

Factory = Callable[[losses.Loss], certified.Unlearner]
MAX_REQUESTS = 10**7


@dataclass(frozen=True)
class StreamResult:
    settings: dict[str, Any]
    runs: dict[str, Run]
    failures: dict[str, str]  # why an unlearner has no run

    @property
    def ok(self) -> bool:
        return not self.failures

    def summary(self) -> str:
        runs = list(self.runs.values())
        tables = [presentation.verdicts(runs), presentation.costs(runs)] if runs else []
        return "\n\n".join([*map(str, tables), "\n".join(presentation.notes(self.settings, runs, self.failures))])

    def sections(self) -> list[report.Section]:
        return presentation.sections(self.settings, list(self.runs.values()), self.failures)

    def write(self, out: str | PathLike[str]) -> Path:
        return report.write(out, "Unlearning over a stream of requests", self.sections(), {"stream": self})


def run_stream(
    methods: Sequence[str] | None = None,
    *,
    own: Mapping[str, Factory] | None = None,
    data: str | PathLike[str] | Dataset | None = None,
    classes: Sequence[object] | None = None,
    pattern: str = "mixed",
    requests: int | None = None,
    budget: float | None = None,
    seed: int = 0,
    l2: float = 0.01,
    epsilon: float = 1.0,
    delta: float = 1e-6,
    steps: int | None = None,
    sigma: float | None = None,
    calibration: str = "exact",
    xi: float = 1.0,
) -> StreamResult:
    """Run the named `methods`, and your `own` (name: function of the loss), on one stream, and judge each.

    An unlearner is stopped once its requests have taken `budget` seconds. See docs/streams.md.
    """
    seed = integer("seed", seed, 0, 2**32)
    dataset = data if isinstance(data, Dataset) else load(data, classes)
    family = losses.Logistic if len(dataset.classes) == 2 else losses.Multinomial
    loss = family(l2=real("l2", l2), feature_bound=1.0, radius=l2**-0.5, classes=tuple(range(len(dataset.classes))))
    noise: dict[str, Any] = {
        "epsilon": epsilon,
        "delta": delta,
        "steps": steps,
        "sigma": sigma,
        "calibration": calibration,
    }
    stream = Stream.over(dataset, pattern, loss, seed)
    if methods is None:
        methods = [name for name in METHODS if name != "ridge" or len(dataset.classes) == 2]
    # All are built first, so that a bad setting is refused before anything runs.
    models = {name: _build(name, loss, noise, seed, xi, len(stream.initial)) for name in methods}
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
        raise ValueError(f"pattern {pattern!r} has at most {stream.longest:,} requests on these data; try 'mixed'")
    budget = max(15.0, requests / 500) if budget is None else real("budget", budget)
    bench = Bench(dataset, loss, stream, requests, budget)
    settings = noise | {
        "data": dataset.name,
        "classes": dataset.classes,
        "features": dataset.X.shape[1],
        "initial_size": len(stream.initial),
        "test_size": len(dataset.y_test),
        "loss": repr(loss),
        "pattern": pattern,
        "requests": requests,
        "budget": budget,
        "seed": seed,
        "xi": xi,
    }
    result = StreamResult(settings | {"built_in": list(methods)}, {}, {})
    for name, (model, theorem) in models.items():
        try:
            result.runs[name] = bench.run(name, model, theorem)
        except KeyboardInterrupt:
            result.failures.update(
                {each: "interrupted" for each in models if each not in result.runs | result.failures}
            )
            raise Interrupted(result) from None
        except Exception as error:  # the others' results are worth having
            result.failures[name] = f"{type(error).__name__} at request {bench.reached}: {error}"
    return result


def _build(name: str, loss: losses.Loss, noise: dict[str, Any], seed: int, xi: float, size: int) -> tuple[Any, str]:
    choice("method", name, tuple(METHODS))
    unlearner, settings, theorem = METHODS[name]
    build, seed = getattr(certified, unlearner), seed * len(METHODS) + list(METHODS).index(name)
    if name == "retrain":
        return build(loss), theorem
    if name in ("logistic-regression", "ridge"):
        if name == "ridge" and loss.outputs > 1:
            raise ValueError("ridge regresses on labels 0 and 1, so it needs two classes")
        # The same penalty as the others, at the initial size.
        penalty = loss.l2 * size if name == "ridge" else 1 / (loss.l2 * size)
        return build(penalty, epsilon=noise["epsilon"], delta=noise["delta"], random_state=seed), theorem
    if name == "partitioned" and noise["calibration"] == "paper":
        theorem = PRINTED_PARTITIONED
    return build(loss, **settings, **noise, random_state=seed, xi=xi if name == "weak" else 1.0), theorem
