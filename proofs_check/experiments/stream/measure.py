"""Run one unlearner on a stream and record what it does."""

import contextlib
import itertools
import math
import tempfile
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from certified import Unlearner
from certified.descent import solver
from certified.descent.base import Centre
from certified.descent.objective import Objective
from certified.lifecycle.inputs import Array
from certified.losses import Loss
from proofs_check.checking.reference import estimator_risk, relative_distance, scikit_learn_optimum, true_distance
from proofs_check.datasets.sources import Dataset
from proofs_check.experiments.stream.growth import Judgement, judge
from proofs_check.experiments.stream.journal import Journal
from proofs_check.experiments.stream.requests import Stream
from proofs_check.report import progress
from proofs_check.runtime.resume import file_name

LEAST_ERROR = 1e-12  # smaller excess risks are rounding


@dataclass(frozen=True)
class Sample:
    """The costly measurements of one release. NaN marks what an unlearner does not offer."""

    request: int
    size: int
    excess_risk: float
    test_accuracy: float  # R² in regression
    sigma: float
    certified_distance: float
    true_distance: float  # of the noise-free parameters from their optimum
    distance_precision: float
    disagreement: float = math.nan  # with `retrained()`, on the test records
    retrained_distance: float = math.nan  # of the parameters, over the length of the retrained ones


@dataclass(frozen=True)
class Run:
    """The arrays have one entry for each request that was served."""

    name: str
    theorem: str
    finished: bool  # false if the budget ended it
    fit_passes: float
    sizes: Any
    gradients: Any
    seconds: Array
    refit: Any
    samples: list[Sample]
    resumed: tuple[int, ...] = ()  # the requests that followed loading the model
    judgement: Judgement = field(init=False)

    def __post_init__(self) -> None:
        # The paper allows the size to halve, and its error bounds grow as 1/size², so that is taken out.
        errors = [
            max(sample.excess_risk * min(sample.size / self.samples[0].size, 1) ** 2, LEAST_ERROR)
            if not math.isnan(sample.excess_risk)
            else max(1 - sample.test_accuracy, 0.01)
            for sample in self.samples
        ]
        object.__setattr__(self, "judgement", judge(self.passes, self.refit, np.array(errors)))

    @property
    def passes(self) -> Array:
        """C_i, in passes over the current data."""
        return self.gradients / self.sizes


@dataclass
class Bench:
    """A stream with its data, and the least risks that all the runs on it share."""

    data: Dataset
    loss: Loss
    stream: Stream
    requests: int
    budget: float  # seconds of requests for each unlearner
    folder: Path | None = None  # where runs can be resumed from
    comparisons: int = 0  # samples that are also compared with retraining
    reached: int = 0  # the request in progress
    _least_risk: dict[int, float] = field(default_factory=dict)

    def run(self, name: str, model: Unlearner, theorem: str) -> Run:
        with tempfile.TemporaryDirectory() as scratch:
            journal = Journal((self.folder or Path(scratch)) / file_name(name), model, self.folder is not None)
            if not journal.about.get("ended"):
                model, served = journal.open(model)
                with contextlib.closing(journal):
                    self._serve(name, model, served, journal)
            log, samples = journal.requests(), [Sample(**each) for each in journal.samples()]
        sizes, gradients, seconds, refit = (log[each] for each in log.dtype.names)
        finished, resumed = len(log) == self.requests, tuple(journal.about["resumed"])
        return Run(
            name, theorem, finished, journal.about["fit_passes"], sizes, gradients, seconds, refit, samples, resumed
        )

    def _serve(self, name: str, model: Any, served: int, journal: Journal) -> None:
        self.reached, group, latest = served, self.stream.group, [None]
        held, requests = dict(enumerate(self.stream.initial.tolist())), itertools.islice(self.stream, self.requests)
        if hasattr(model, "observer"):
            model.observer = lambda centre: latest.__setitem__(0, centre)
        if not served:
            self._give(model.fit, model, list(held), list(held.values()))
            journal.note(fit_passes=model.cost_.gradients / (group * len(held)))
        spent = journal.requests()["seconds"].sum() if served else 0.0
        compared = {*np.linspace(0, self.requests, self.comparisons + 1).round().tolist()[1:]}
        sampled = {*range(1, 9), *np.geomspace(8, self.requests, 28).round().astype(int).tolist(), *compared}
        for number, (key, row) in enumerate(progress(requests, name, self.requests), 1):
            if row is None:
                del held[key]
            else:
                held[key] = row
            if number <= served:
                continue
            self.reached, started = number, time.perf_counter()
            if row is None:
                release = model.delete([key] if _federated(model) else self._spread([key]))
            else:
                release = self._give(model.add, model, [key], [row])
            seconds, size = time.perf_counter() - started, group * len(held)
            if (covered := getattr(release.certificate, "size", size)) != size:
                raise ValueError(f"its certificate is for {covered} records, but there are {size}")
            journal.request(size, model.cost_.gradients, seconds, bool(getattr(model.cost_, "refit", False)))
            spent += seconds
            if number in sampled or spent > self.budget:
                sample = self._sample(number, self._spread(list(held.values())), release, latest[0])
                journal.sample(
                    asdict(sample) | (self._compare(release, model.retrained().release_) if number in compared else {})
                )
            if spent > self.budget:
                break
            journal.save_if_due(model, number)
        journal.commit(ended=True)

    def _spread(self, numbers: list[int]) -> list[int]:
        """From the stream's rows or ids to those of the records."""
        group = self.stream.group
        return numbers if group == 1 else [number * group + each for number in numbers for each in range(group)]

    def _give(self, method: Any, model: Any, keys: list[int], rows: list[int]) -> Any:
        chosen = (
            slice(rows[0] * self.stream.group, (rows[0] + 1) * self.stream.group)
            if len(rows) == 1
            else self._spread(rows)
        )
        clients = {"clients": np.repeat(keys, self.stream.group)} if _federated(model) else {}
        return method(self.data.X[chosen], self.data.y[chosen], ids=self._spread(keys), **clients)

    def _compare(self, ours: Any, theirs: Any) -> dict[str, float]:
        return {
            "disagreement": float(np.mean(ours.predict(self.data.X_test) != theirs.predict(self.data.X_test))),
            "retrained_distance": relative_distance(ours, theirs),
        }

    def _sample(self, number: int, rows: list[int], release: Any, centre: Any) -> Sample:
        excess = distance = precision = math.nan
        if centre is not None and not isinstance(centre, Centre):  # an estimator, which has its own objective
            excess = estimator_risk(centre, release.params) - estimator_risk(centre, scikit_learn_optimum(centre))
        elif np.shape(release.params) == self.loss.shape(self.data.X.shape[1] + self.loss.fit_intercept):
            objective = Objective.of(self.loss, self.data.X[rows], self.data.y[rows])
            if number not in self._least_risk:
                self._least_risk[number] = objective.value(solver.minimise(objective, 1e-7, release.params)[0])
            # Noise can carry a release outside the ball, where the risk may be lower than anywhere inside.
            excess = objective.value(objective.project(release.params)) - self._least_risk[number]
        if centre is not None:
            distance, precision = true_distance(centre, centre.bound / 1e4)
        predicted, truth = release.predict(self.data.X_test), self.data.y_test
        if self.data.classes:
            accuracy = float(np.mean(np.clip(np.rint(predicted), 0, len(self.data.classes) - 1) == truth))
        else:
            accuracy = float(1 - np.mean((predicted - truth) ** 2) / (truth.var() or 1))
        sigma, certified = (getattr(release.certificate, name, math.nan) for name in ("sigma", "distance"))
        return Sample(number, len(rows), excess, accuracy, sigma, certified, distance, precision)


def _federated(model: Any) -> bool:
    return getattr(model, "unit", None) == "client"
