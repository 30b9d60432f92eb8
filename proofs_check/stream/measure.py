"""Run one unlearner on a stream and record what it does."""

import itertools
import math
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from certified import Unlearner, solver
from certified.convex import Centre
from certified.inputs import Array
from certified.losses import Loss
from certified.objective import Objective
from proofs_check.reference import estimator_risk, scikit_learn_optimum, true_distance
from proofs_check.report import progress
from proofs_check.stream.data import Dataset
from proofs_check.stream.growth import Judgement, judge
from proofs_check.stream.requests import Stream

LEAST_ERROR = 1e-12  # smaller excess risks are rounding


@dataclass(frozen=True)
class Sample:
    """The costly measurements of one release. NaN marks what an unlearner does not offer."""

    request: int
    size: int
    excess_risk: float
    test_accuracy: float
    sigma: float
    certified_distance: float
    true_distance: float  # of the noise-free parameters from their optimum
    distance_precision: float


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
    reached: int = 0  # the request in progress
    _least_risk: dict[int, float] = field(default_factory=dict)

    def run(self, name: str, model: Unlearner, theorem: str) -> Run:
        X, y, initial = self.data.X, self.data.y, self.stream.initial
        self.reached = 0
        held, samples, latest = dict(enumerate(initial.tolist())), [], [None]
        if hasattr(model, "observer"):
            model.observer = lambda centre: latest.__setitem__(0, centre)
        model.fit(X[initial], y[initial], ids=list(held))
        fit_passes, spent, number = model.cost_.gradients / len(held), 0.0, 0
        log = np.zeros(self.requests, dtype="i8,i8,f8,?")
        sampled = {*range(1, 9), *np.geomspace(8, self.requests, 28).round().astype(int).tolist()}
        for number, (key, row) in enumerate(progress(itertools.islice(self.stream, self.requests), name, len(log)), 1):
            self.reached, started = number, time.perf_counter()
            release = model.delete([key]) if row is None else model.add(X[row : row + 1], y[row : row + 1], ids=[key])
            seconds = time.perf_counter() - started
            if row is None:
                del held[key]
            else:
                held[key] = row
            if (covered := getattr(release.certificate, "size", len(held))) != len(held):
                raise ValueError(f"its certificate is for {covered} records, but there are {len(held)}")
            log[number - 1] = len(held), model.cost_.gradients, seconds, getattr(model.cost_, "refit", False)
            spent += seconds
            if number in sampled or spent > self.budget:
                samples.append(self._sample(number, list(held.values()), release, latest[0]))
            if spent > self.budget:
                break
        sizes, gradients, times, refit = (log[f"f{column}"][:number] for column in range(4))
        return Run(name, theorem, number == self.requests, fit_passes, sizes, gradients, times, refit, samples)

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
        predicted = np.clip(np.rint(release.predict(self.data.X_test)), 0, len(self.data.classes) - 1)
        accuracy = float(np.mean(predicted == self.data.y_test))
        sigma, certified = (getattr(release.certificate, name, math.nan) for name in ("sigma", "distance"))
        return Sample(number, len(rows), excess, accuracy, sigma, certified, distance, precision)
