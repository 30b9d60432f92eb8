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

    def summary(self) -> str:
        runs = list(self.runs.values())
        return "\n\n".join(
            [
                str(presentation.verdicts(runs)),
                str(presentation.costs(runs)),
                "\n".join(presentation.notes(self.settings, runs)),
            ]
        )

    def sections(self) -> list[report.Section]:
        return presentation.sections(self.settings, list(self.runs.values()))

    def write(self, out: str | PathLike[str]) -> Path:
        return report.write(out, "Unlearning over a stream of requests", self.sections(), {"stream": self})


def run_stream(
    methods: Sequence[str] = tuple(METHODS),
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
    # All are built first, so that a bad setting is refused before anything runs.
    models = {name: _build(name, loss, noise | {"random_state": seed}, xi) for name in methods}
    for name, make in (own or {}).items():
        if name in models:
            raise ValueError(f"{name!r} is already the name of a built-in method in this run")
        if not callable(make):
            raise ValueError(f"{name} must be a function from a loss to an unfitted unlearner")
        models[name] = make(loss), "none given"
    if not models:
        raise ValueError("there is no method to run")
    stream = Stream.over(dataset, pattern, loss, seed)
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
    for name in (name for name in methods if name != "retrain"):
        try:
            models[name][0].plan(len(stream.initial), dataset.X.shape[1])
        except certified.CertificationError as error:  # now, rather than after the methods before it have run
            raise ValueError(f"{name}: {error}") from error
    return StreamResult(settings, {name: bench.run(name, *entry) for name, entry in models.items()})


def _build(name: str, loss: losses.Loss, noise: dict[str, Any], xi: float) -> tuple[Any, str]:
    choice("method", name, tuple(METHODS))
    unlearner, settings, theorem = METHODS[name]
    if name == "partitioned" and noise["calibration"] == "paper":
        theorem = PRINTED_PARTITIONED
    shared = {} if name == "retrain" else noise | {"xi": xi if name == "weak" else 1.0}
    return getattr(certified, unlearner)(loss, **settings, **shared), theorem
