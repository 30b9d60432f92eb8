"""How far a request moves the optimum, and how fast descent finds it, on each loss."""

import dataclasses
from collections.abc import Iterator

import numpy as np
from hypothesis import strategies as st

from certified import losses
from certified.descent import paper_formulas, solver
from proofs_check import strategies
from proofs_check.checking.claim import Claim, Comparison
from proofs_check.checking.search import claim
from proofs_check.oracle import optimum
from proofs_check.strategies import LossSource, Problem


def _moved(before: Problem, after: Problem, bound: float) -> Comparison:
    old = optimum(before)
    new = optimum(after)
    return Comparison(float(np.linalg.norm(old.params - new.params)), bound, old.error + new.error)


@st.composite
def _changes(draw: st.DrawFn, family: LossSource) -> tuple[Problem, strategies.Record, int]:
    """A problem, another record, and how many copies of it come or go. It often shares a row with the first."""
    problem = draw(strategies.problems(family))
    row, label = draw(strategies.records(problem.loss, problem.width, problem.extreme))
    if not draw(st.booleans()):
        row, _ = problem.records[0]
    return problem, (row, label), draw(st.integers(1, 3))


def _descents(family: LossSource) -> st.SearchStrategy[tuple[Problem, int]]:
    """A problem, and a number of steps."""
    return st.tuples(strategies.problems(family), st.integers(1, 12))


def lemma_2_12(case: tuple[Problem, strategies.Record, int]) -> Comparison:
    # Of the addition and the deletion between two datasets, the deletion has the smaller bound.
    problem, record, _ = case
    larger = problem.holding([*problem.records, record])
    return _moved(larger, problem, paper_formulas.sensitivity(problem.loss.constants, len(larger.records)))


@claim(
    "sensitivity",
    "Adding or deleting k records moves the optimum by at most kL/(mN), N being the larger size.",
    source="docs/theory/descent-to-delete.md",
    cases=_changes(None),
    examples=400,
)
def sensitivity(case: tuple[Problem, strategies.Record, int]) -> Comparison:
    problem, record, count = case
    larger = problem.holding([*problem.records, *[record] * count])
    return _moved(larger, problem, problem.loss.constants.sensitivity(len(larger.records), count))


@claim(
    "replacement",
    "Replacing k of b records moves the optimum by at most 2kG/(mb).",
    source="docs/theory/descent-to-delete.md",
    cases=_changes(None),
    examples=250,
)
def replacement(case: tuple[Problem, strategies.Record, int]) -> Comparison:
    problem, record, count = case
    size = len(problem.records)
    count = min(count, size)
    other = problem.holding([*[record] * count, *problem.records[count:]])
    return _moved(problem, other, problem.loss.constants.replacement_sensitivity(size, count))


def theorem_2_13(case: tuple[Problem, int]) -> Iterator[Comparison]:
    problem, longest = case
    best = optimum(problem)
    params = problem.start
    first = float(np.linalg.norm(params - best.params))
    for steps in range(1, longest + 1):
        params = solver.descend(problem.objective, params, 1)
        distance = float(np.linalg.norm(params - best.params))
        bound = problem.loss.constants.contraction(steps) * first
        yield Comparison(distance, bound, 2 * best.error + problem.objective.rounding, f"step {steps}")


@claim(
    "theorem-2.14",
    "On a convex loss, T projected steps of size 1/M leave a gap of at most M|θ₀−θ*|²/(2T).",
    source="Theorem 2.14 (PMLR 21)",
    cases=_descents(None),
    examples=120,
)
def theorem_2_14(case: tuple[Problem, int]) -> Iterator[Comparison]:
    penalised, longest = case
    loss = dataclasses.replace(penalised.loss, l2=0.0)
    problem = dataclasses.replace(penalised, loss=loss)
    objective = problem.objective
    params = problem.start
    # The proof holds with any point of the ball as θ*, so the oracle's error does not matter.
    best = optimum(problem).params
    least = objective.value(best)
    first = float(np.linalg.norm(params - best))
    error = 1e-13 * (1 + abs(least) + loss.lipschitz * loss.radius)
    for steps in range(1, longest + 1):
        params = solver.step(objective, params, 1 / loss.smoothness)
        bound = paper_formulas.convex_gap(loss.smoothness, first, steps)
        yield Comparison(objective.value(params) - least, bound, error, f"step {steps}")


@claim(
    "stopping-rule",
    "The solver's result is within the distance that its last step certifies.",
    source="docs/theory/descent-to-delete.md",
    cases=_descents(None),
    examples=120,
)
def stopping_rule(case: tuple[Problem, int]) -> Comparison:
    problem, digits = case
    params, bound = solver.minimise(problem.objective, problem.loss.radius * 10.0 ** (1 - digits % 4), problem.start)
    best = optimum(problem)
    return Comparison(float(np.linalg.norm(params - best.params)), bound, best.error)


def claims(family: LossSource, label: str) -> list[Claim]:
    """The paper's two basic bounds, on one loss or one class of losses."""
    lemma = "One addition or deletion moves the optimum by at most 2L/(mn)."
    theorem = "T projected steps of size 2/(M+m) shrink the distance to the optimum by γ^T."
    return [
        claim(f"lemma-2.12/{label}", lemma, source="Lemma 2.12 (PMLR 8)", cases=_changes(family))(lemma_2_12),
        claim(f"theorem-2.13/{label}", theorem, source="Theorem 2.13 (PMLR 20)", cases=_descents(family))(theorem_2_13),
    ]


_LEMMAS, _THEOREMS = zip(*(claims(family, family.__name__.lower()) for family in losses.BUILT_IN), strict=True)
CLAIMS = [*_LEMMAS, *_THEOREMS, theorem_2_14, sensitivity, replacement, stopping_rule]
