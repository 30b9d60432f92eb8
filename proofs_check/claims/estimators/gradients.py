"""An anchor's gradient, scores and residuals are within their stated errors, in every tier and after edits.

The errors have several terms, and each instance here makes one of them the largest.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from certified.estimators.proof.bounds import SLACK, UNIT
from certified.estimators.proof.prover import BALLS, COMPENSATED, PLAIN
from proofs_check.checking.claim import Comparison
from proofs_check.claims.estimators.problem import Problem, Random, length, sampled, targets


def _compare(problem: Problem, what: str) -> Iterator[Comparison]:
    anchor = problem.prover.anchor
    assert anchor is not None
    precise = problem.precise()
    params = problem.anchor_point()
    allowed = anchor.error + anchor.spill * problem.table.norms
    for row, error in enumerate(precise.gradient(params) - anchor.gradient):
        # The last term is mpmath's own error.
        yield Comparison(length(error), SLACK * allowed[row] + 1e-50, case=f"{what}, row {row} of the gradient")
    error = abs(precise.residual_square(params) - anchor.residual_square)
    yield Comparison(float(error), SLACK * anchor.residual_square_error + 1e-50, case=f"{what}, Σr²")
    if problem.kind != "multinomial":  # whose scores may share a shift
        scores = anchor.scores[: len(problem.live)][problem.live]
        error = (np.abs(precise.rows @ params - scores) - UNIT * np.abs(scores)).max()
        yield Comparison(float(error), SLACK * anchor.score_error + 1e-50, case=f"{what}, the scores")


def cancelling_scores(kind: str, rng: Random, size: float, weight: float = 1.0) -> tuple[Problem, Any]:
    """Two equal columns of this size, and parameters at which they cancel."""
    small, large = rng.normal(size=(2, 6))
    problem = Problem(kind, rng, np.c_[small, size * large, size * large], weights=np.full(6, weight), alpha=1e-20)
    params = rng.normal(size=problem.shape)
    params[2] = -params[1]
    if kind == "poisson":
        params[-1] = 8  # where its curvature is far above 1
    return problem, params


def _instances(kind: str, rng: Random, tier: int) -> Iterator[tuple[str, Problem, Any]]:
    X = rng.normal(size=(6, 2))
    weights = rng.uniform(0.1, 3, 6)
    for intercept in (True, False):
        problem = Problem(kind, rng, X, weights=weights, intercept=intercept)
        yield "ordinary records", problem, rng.normal(size=problem.shape)
    size = 1e8 if tier == PLAIN else 1e20
    yield "scores that cancel", *cancelling_scores(kind, rng, size)
    yield "light records whose scores cancel", *cancelling_scores(kind, rng, size, weight=1e-12)

    y = targets(kind, rng, 6)
    mirrored = Problem(kind, rng, np.vstack([X, -X]), np.tile(y, 2), np.tile(weights, 2), intercept=False)
    yield "a sum that cancels", mirrored, 0.0
    heavy = Problem(kind, rng, X, alpha=1e12 * rng.uniform(1, 2))
    yield "a heavy penalty", heavy, rng.normal(size=heavy.shape)


def after_a_pass(tier: int, kind: str, rng: Random) -> Iterator[Comparison]:
    for what, problem, params in _instances(kind, rng, tier):
        problem.evaluate(params, tier)
        yield from _compare(problem, what)


def after_edits(kind: str, rng: Random) -> Iterator[Comparison]:
    def anchored(tier: int, **settings: Any) -> Problem:
        problem = Problem(kind, rng, np.c_[rng.normal(size=(6, 2)), np.zeros(6)], **settings)
        params = rng.normal(size=problem.shape)
        params[1] = -params[0]
        problem.evaluate(params, tier)
        return problem

    for tier in (PLAIN, COMPENSATED, BALLS):
        problem = anchored(tier)
        problem.delete(5)
        problem.add(rng.normal(size=3), 1.0, weight=0.3)
        yield from _compare(problem, "a deletion, and an addition that takes a spare column")
        slot = problem.add([1e8, 1e8 + 0.1, 0.3], 1.0)
        yield from _compare(problem, "a long row whose score cancels")
        problem.delete(slot)
        yield from _compare(problem, "that row's deletion")

        problem = anchored(tier)
        problem.prover.repenalise(1e12 * rng.uniform(1, 2, 3))
        yield from _compare(problem, "a much heavier penalty")

    # Each of these records is too light to change the last bit of the gradient, or of Σr².
    problem = Problem(kind, rng, np.ones((4, 1)), weights=np.full(4, 1e-9), alpha=1e9, intercept=False)
    problem.evaluate(1.0, BALLS)
    assert problem.prover.anchor is not None
    weight = 0.2 * np.spacing(problem.prover.anchor.gradient[0, 0])
    for _ in range(60):
        problem.add([1.0], 0.0, weight)
    yield from _compare(problem, "many light additions")


_STATEMENT = "The gradient, the scores and Σr² are within their stated errors {}."
CLAIMS = [
    sampled("estimator-gradient/plain", _STATEMENT.format("in float64"), partial(after_a_pass, PLAIN), 2),
    sampled("estimator-gradient/pairs", _STATEMENT.format("in pairs of floats"), partial(after_a_pass, COMPENSATED), 2),
    sampled("estimator-gradient/balls", _STATEMENT.format("in ball arithmetic"), partial(after_a_pass, BALLS), 2),
    sampled("estimator-gradient/edits", _STATEMENT.format("after edits with no pass"), after_edits, 2),
]
