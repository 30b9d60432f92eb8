"""Each variant's invariant, guarantee and accuracy, along whole streams of the shipped unlearners."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

from certified import CertificationError, FeatureBoundWarning, PartitionedDescent, PerturbedDescent
from certified.descent import paper_formulas, solver
from certified.descent.base import Centre
from certified.descent.objective import Objective
from certified.descent.release import DescentRelease
from certified.lifecycle.inputs import Array
from proofs_check import strategies
from proofs_check.checking.claim import Claim, Comparison
from proofs_check.checking.gaussian import hidden_shift
from proofs_check.checking.search import Measure, claim
from proofs_check.strategies import Problem, Record

SOURCES = {
    "secret": "Theorem 3.1 (PMLR 9)",
    "perfect": "Theorem 3.2 (PMLR 28)",
    "regularized": "Theorem 3.4 (PMLR 10)",
    "weak": "Theorem 3.5 (PMLR 30, Remark 31)",
    "partitioned": "PMLR Theorem 14",
}
THEORY = "docs/theory/descent-to-delete.md"
FAILURE = 1e-12  # β: the chance that one release's noise or sample breaks the accuracy bound


@dataclass(frozen=True)
class Case:
    """A stream of requests, and the unlearner that serves it."""

    problem: Problem
    requests: list[list[Record] | int]
    variant: str
    settings: dict[str, Any]


@st.composite
def cases(draw: st.DrawFn, variant: str | None = None, calibration: str | None = None) -> Case:
    variant = variant or draw(st.sampled_from(list(SOURCES)))
    problem = draw(strategies.problems(condition=1))
    settings: dict[str, Any] = {
        "calibration": calibration or draw(st.sampled_from(["exact", "paper"])),
        "steps": draw(st.integers(1, 4)),
        "epsilon": draw(st.sampled_from([1.0, 0.1, 8.0])),
        "delta": draw(st.sampled_from([0.01, 1e-6])),
        "xi": draw(st.sampled_from({"weak": [1, 1.5, 3], "partitioned": [1, 4 / 3]}.get(variant, [1]))),
        "random_state": draw(st.integers(0, 9)),
    }
    longest = 6
    if variant == "partitioned":
        settings["copies"] = draw(st.integers(1, 2))
        if settings["calibration"] == "paper":  # hundreds of passes a request
            settings |= {"steps": 1, "delta": 0.3}
            longest = 2
    elif variant == "weak":
        longest = 2 if settings["xi"] == 3 else 4
    return Case(problem, draw(strategies.requests(problem, longest)), variant, settings)


class Moment(NamedTuple):
    """The state of things just after a request."""

    model: Any
    release: DescentRelease
    centre: Centre
    held: Problem  # the current records, tracked here and not read from the model
    single: bool  # every request so far changed one record, and none caused a refit

    def objective(self) -> Objective:
        """With the penalty that the variant adds."""
        plain = self.held.objective
        return Objective(plain.loss, plain.blocks, plain.size, plain.shape[0], self.model.schedule_.constants)

    def distance(self, centre: Centre | None = None) -> tuple[float, float]:
        """From the noise-free parameters to their optimum, and the error of that measurement."""
        centre = centre or self.centre
        if isinstance(self.model, PerturbedDescent):
            optimum, error = solver.minimise(self.objective())
            return _norm(centre.params - optimum), error
        current = _rows(self.held.objective)
        parts = list(centre.objectives())
        if not all(_rows(part) <= current for part in parts):
            return math.inf, 0.0  # a part holds a deleted record
        optima, errors = zip(*map(solver.minimise, parts), strict=True)
        return _norm(centre.params - np.mean(optima, axis=0)), max(errors)


def _rows(objective: Objective) -> set[tuple[float, ...]]:
    """Its distinct records, each as a row with the target at its end."""
    return {(*row, target) for rows, targets, _ in objective.blocks for row, target in zip(rows, targets, strict=True)}


def _norm(vector: Array) -> float:
    return float(np.linalg.norm(vector))


def _fitted(case: Case, observer: Callable[[Centre], None]) -> Any:
    """With the case's steps, doubled for as long as the perfect variant refuses them."""
    settings = dict(case.settings)
    build: Any = (
        PartitionedDescent if case.variant == "partitioned" else partial(PerturbedDescent, variant=case.variant)
    )
    while True:
        model = build(case.problem.loss, **settings)
        model.observer = observer
        try:
            with warnings.catch_warnings(action="ignore", category=FeatureBoundWarning):  # such rows are on purpose
                return model.fit(case.problem.X, case.problem.y)
        except CertificationError:
            if case.variant != "perfect" or settings["steps"] > 500:
                raise
            settings["steps"] *= 2


def moments(case: Case) -> Iterator[Moment]:
    centres: list[Centre] = []
    model = _fitted(case, centres.append)
    records = list(case.problem.records)
    single = True
    for request in case.requests:
        size = len(records)
        if isinstance(request, int):
            release = model.delete(model.ids_[:request])
            records = records[request:]
        else:
            new = case.problem.holding(request)
            release = model.add(new.X, new.y)
            records = records + request
        single = single and abs(len(records) - size) == 1 and not model.cost_.refit
        yield Moment(model, release, centres[-1], case.problem.holding(records), single)


def invariant(case: Case) -> Iterator[Comparison]:
    for now in moments(case):
        distance, error = now.distance()
        promise = now.release.certificate
        yield Comparison(distance, min(promise.distance, now.centre.bound), error, f"request {promise.request}")


def printed_invariant(case: Case) -> Iterator[Comparison]:
    for now in moments(case):
        if not now.single:
            return
        schedule = now.model.schedule_
        promise = now.release.certificate
        c = schedule.constants
        i = promise.request
        lipschitz = schedule.declared.lipschitz + getattr(schedule, "penalty", 0) * c.diameter
        scale = 4 * lipschitz / (c.strong_convexity * promise.initial_size)
        if case.variant == "perfect":
            scale += promise.sigma * math.sqrt(2 * schedule.parameters)
        if case.variant == "weak":
            bound = scale * i * c.contraction(paper_formulas.weak_steps(schedule.steps, i, schedule.xi))
        else:
            bound = scale * paper_formulas.geometric(c, getattr(schedule, "steps_per_part", schedule.steps))
        distance, error = now.distance()
        yield Comparison(distance, bound + 4 * schedule.rounding(promise.size), error, f"request {i}")


def guarantee(case: Case) -> Iterator[Comparison]:
    for now in moments(case):
        seen: list[Centre] = []
        observer = now.model.observer
        now.model.observer = seen.append
        reference = now.model.retrained().release_.certificate
        now.model.observer = observer
        if case.variant == "partitioned":
            # Under the coupling both runs have the same parts. Each is measured against its own parts' optima.
            gap, error = np.add(now.distance(), now.distance(seen[0]))
        else:
            gap = _norm(now.centre.params - seen[0].params)
            error = 0.0
        promise = now.release.certificate
        shift = gap / promise.sigma if reference.sigma == promise.sigma else math.inf
        allowed = hidden_shift(now.model.epsilon, now.model.delta)
        yield Comparison(shift, allowed, error / promise.sigma, f"request {promise.request}, in units of σ")


def stated_sigma(case: Case) -> Iterator[Comparison]:
    for now in moments(case):
        promise = now.release.certificate
        hidden = promise.sigma * hidden_shift(now.model.epsilon, now.model.delta)
        yield Comparison(max(promise.sensitivity, promise.distance), hidden, case=f"request {promise.request}")


def accuracy(case: Case) -> Iterator[Comparison]:
    for now in moments(case):
        promise = now.release.certificate
        objective = now.objective()
        plain = now.held.objective
        c = objective.constants
        tail = math.sqrt(2 * math.log(1 / FAILURE))
        farthest = promise.distance + promise.sigma * (1.001 * math.sqrt(now.release.params.size) + tail)
        if case.variant == "partitioned":
            # A part's gradient at θ* is a mean of K independent terms no longer than G (Hoeffding).
            parts = now.model.schedule_.parts
            spread = 1 + math.sqrt(2 * math.log(now.model.copies * parts / FAILURE))
            farthest += c.data_lipschitz * spread / (c.strong_convexity * math.sqrt(parts))
        optimum, error = solver.minimise(objective)
        where = f"request {promise.request}"
        yield Comparison(_norm(now.release.params - optimum), farthest, error, f"{where}, the distance")
        # The first term is missing from the paper, which takes the optimum to be inside the ball.
        bound = _norm(objective.gradient(optimum)) * farthest + c.smoothness * farthest**2 / 2
        bound += (c.strong_convexity - plain.loss.l2) * c.radius**2 / 2
        least = plain.value(solver.minimise(plain)[0])
        precision = 1e-13 * abs(least) + 2 * c.lipschitz * (error + 2 * plain.rounding)
        yield Comparison(plain.value(now.release.params) - least, bound, precision, f"{where}, the excess risk")


def _singles(case: Case) -> Case:
    """The paper's setting: each request changes one record, and the first cannot halve the data."""
    requests: list[list[Record] | int] = [1 if isinstance(each, int) else each[:1] for each in case.requests]
    records = case.problem.records
    if len(records) < 2:
        records *= 2
    return replace(case, problem=case.problem.holding(records), requests=requests)


def _claims(variant: str) -> list[Claim]:
    theorem = SOURCES[variant]
    either_calibration = cases(variant)
    as_printed = cases(variant, "paper").map(_singles)

    def stated(name: str, measure: Measure, statement: str, source: str, strategy: Any = either_calibration) -> Claim:
        examples = 20 if variant == "partitioned" else 50
        return claim(f"{name}/{variant}", statement, source=source, cases=strategy, examples=examples)(measure)

    return [
        stated(
            "invariant",
            invariant,
            "The noise-free parameters stay within the certified distance of their optimum.",
            THEORY,
        ),
        stated(
            "printed-invariant",
            printed_invariant,
            "On the printed schedule, the proof's invariant holds, up to rounding.",
            theorem,
            as_printed,
        ),
        stated("stated-sigma", stated_sigma, "Each certificate's σ hides its stated sensitivity.", THEORY),
        stated("guarantee", guarantee, "The unlearned and the retrained centres are as near as (ε, δ) needs.", theorem),
        stated(
            "accuracy",
            accuracy,
            "A release is within its distance plus the noise's reach, with the excess risk that follows.",
            theorem,
        ),
    ]


CLAIMS = [each for variant in SOURCES for each in _claims(variant)]
