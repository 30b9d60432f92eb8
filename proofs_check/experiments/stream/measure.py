"""Run one unlearner on a stream and record what it does."""

import contextlib
import copy
import itertools
import math
import tempfile
import time
from collections import deque
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from certified import Unlearner
from certified.descent import solver
from certified.descent.base import Centre
from certified.descent.objective import Objective
from certified.estimators.base import CertifiedEstimator
from certified.lifecycle.inputs import Array
from certified.losses import Loss
from proofs_check.checking.reference import (
    Measured,
    estimator_risk,
    proved_distance,
    refined_distance,
    relative_distance,
    scikit_learn_optimum,
    true_distance,
)
from proofs_check.datasets.sources import Dataset
from proofs_check.experiments.stream.growth import Judgement, judge
from proofs_check.experiments.stream.journal import Journal
from proofs_check.experiments.stream.requests import Request, Stream
from proofs_check.report import progress
from proofs_check.runtime.resume import file_name

LEAST_ERROR = 1e-12  # smaller excess risks are rounding
REHEARSED = 20  # requests, which is enough to meet both kinds and one that reads all the records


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
        errors = [_error(sample, self.samples[0].size) for sample in self.samples]
        object.__setattr__(self, "judgement", judge(self.passes, self.refit, np.array(errors)))

    @property
    def passes(self) -> Array:
        """C_i, in passes over the current data."""
        return self.gradients / self.sizes


def _error(sample: Sample, first_size: int) -> float:
    """The error that must not grow: the excess risk, or the test error where there is none."""
    if math.isnan(sample.excess_risk):
        return max(1 - sample.test_accuracy, 0.01)
    # The paper allows the size to halve, and its error bounds grow as 1/size², so that is taken out.
    return max(sample.excess_risk * min(sample.size / first_size, 1) ** 2, LEAST_ERROR)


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
        """Serve the stream with `model`, or the rest of it if the folder has an unfinished run."""
        with tempfile.TemporaryDirectory() as scratch:
            journal = Journal((self.folder or Path(scratch)) / file_name(name), model, self.folder is not None)
            if not journal.about.get("ended"):
                if isinstance(model, CertifiedEstimator):
                    self._rehearse(copy.deepcopy(model))
                model, served = journal.open(model)
                with contextlib.closing(journal):
                    self._serve(name, model, served, journal)
            log = journal.requests()
            samples = [Sample(**each) for each in journal.samples()]
        return Run(
            name=name,
            theorem=theorem,
            finished=len(log) == self.requests,
            fit_passes=journal.about["fit_passes"],
            sizes=log["size"],
            gradients=log["gradients"],
            seconds=log["seconds"],
            refit=log["refit"],
            samples=samples,
            resumed=tuple(journal.about["resumed"]),
        )

    def _rehearse(self, spare: Any) -> None:
        """Serve the stream's start untimed, so that compiling or loading the kernels is not taken for a request."""
        self.reached = 0
        rows = self.stream.initial.tolist()
        self._give(spare.fit, spare, list(range(len(rows))), rows)
        for request in itertools.islice(self.stream, min(REHEARSED, self.requests)):
            self.reached += 1
            self._send(spare, request)

    def _serve(self, name: str, model: Any, served: int, journal: Journal) -> None:
        """The first `served` requests are in the model and the journal already."""
        self.reached = served
        held = dict(enumerate(self.stream.initial.tolist()))  # each id's row
        centres: deque[Any] = deque([None], maxlen=1)
        if hasattr(model, "observer"):
            model.observer = centres.append
        if served:
            spent = journal.requests()["seconds"].sum()
        else:
            spent = 0.0
            self._give(model.fit, model, list(held), list(held.values()))
            journal.note(fit_passes=model.cost_.gradients / (self.stream.group * len(held)))
        compared = {*np.linspace(0, self.requests, self.comparisons + 1).round().tolist()[1:]}
        sampled = {*range(1, 9), *np.geomspace(8, self.requests, 28).round().astype(int).tolist(), *compared}

        requests = progress(itertools.islice(self.stream, self.requests), name, self.requests)
        for number, request in enumerate(requests, 1):
            if request.row is None:
                del held[request.id]
            else:
                held[request.id] = request.row
            if number <= served:
                continue
            self.reached = number
            started = time.perf_counter()
            release = self._send(model, request)
            seconds = time.perf_counter() - started
            spent += seconds

            size = self.stream.group * len(held)
            covered = getattr(release.certificate, "size", size)
            if covered != size:
                raise ValueError(f"its certificate is for {covered} records, but there are {size}")
            journal.request(size, model.cost_.gradients, seconds, bool(getattr(model.cost_, "refit", False)))
            if number in sampled or spent > self.budget:
                sample = asdict(self._sample(number, self._spread(list(held.values())), release, centres[-1]))
                if number in compared:
                    sample |= self._compare(release, model.retrained().release_)
                journal.sample(sample)
            if spent > self.budget:
                break
            journal.save_if_due(model, number)
        journal.commit(ended=True)

    def _send(self, model: Any, request: Request) -> Any:
        if request.row is not None:
            return self._give(model.add, model, [request.id], [request.row])
        return model.delete([request.id] if _federated(model) else self._spread([request.id]))

    def _spread(self, numbers: list[int]) -> list[int]:
        """From the stream's rows or ids to those of the records."""
        group = self.stream.group
        return numbers if group == 1 else [number * group + each for number in numbers for each in range(group)]

    def _give(self, method: Any, model: Any, keys: list[int], rows: list[int]) -> Any:
        """Call the model's `fit` or `add` with these rows."""
        group = self.stream.group
        # A slice copies nothing, so a request's time is the model's.
        chosen = slice(rows[0] * group, (rows[0] + 1) * group) if len(rows) == 1 else self._spread(rows)
        clients = {"clients": np.repeat(keys, group)} if _federated(model) else {}
        return method(self.data.X[chosen], self.data.y[chosen], ids=self._spread(keys), **clients)

    def _compare(self, ours: Any, theirs: Any) -> dict[str, float]:
        return {
            "disagreement": float(np.mean(ours.predict(self.data.X_test) != theirs.predict(self.data.X_test))),
            "retrained_distance": relative_distance(ours, theirs),
        }

    def _sample(self, number: int, rows: list[int], release: Any, centre: Any) -> Sample:
        excess_risk = self._excess_risk(number, rows, release, centre)
        measured = Measured(math.nan, math.nan)
        proved = getattr(release.certificate, "distance", math.nan)
        if centre is not None:
            paper = isinstance(centre, Centre)
            measured = true_distance(centre, centre.bound / 1e4) if paper else refined_distance(centre)
            proved = proved_distance(centre, release.certificate)
        return Sample(
            request=number,
            size=len(rows),
            excess_risk=excess_risk,
            test_accuracy=self._test_accuracy(release),
            sigma=getattr(release.certificate, "sigma", math.nan),
            certified_distance=proved,
            true_distance=measured.distance,
            distance_precision=measured.precision,
        )

    def _excess_risk(self, number: int, rows: list[int], release: Any, centre: Any) -> float:
        if centre is not None and not isinstance(centre, Centre):  # an estimator, which has its own objective
            return estimator_risk(centre, release.params) - estimator_risk(centre, scikit_learn_optimum(centre))
        if np.shape(release.params) != self.loss.shape(self.data.X.shape[1] + self.loss.fit_intercept):
            return math.nan
        objective = Objective.of(self.loss, self.data.X[rows], self.data.y[rows])
        if number not in self._least_risk:
            optimum, _ = solver.minimise(objective, 1e-7, release.params)
            self._least_risk[number] = objective.value(optimum)
        # Noise can carry a release outside the ball, where the risk may be lower than anywhere inside.
        return objective.value(objective.project(release.params)) - self._least_risk[number]

    def _test_accuracy(self, release: Any) -> float:
        predicted = release.predict(self.data.X_test)
        truth = self.data.y_test
        if self.data.classes:
            return float(np.mean(np.clip(np.rint(predicted), 0, len(self.data.classes) - 1) == truth))
        return float(1 - np.mean((predicted - truth) ** 2) / (truth.var() or 1))


def _federated(model: Any) -> bool:
    return getattr(model, "unit", None) == "client"
