"""Optima from cvxpy, on losses written out a second time so that they share no code with `certified`."""

import contextlib
import math
import warnings
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from certified import losses
from certified.descent import solver
from certified.lifecycle.inputs import Array
from proofs_check.checking.claim import Inconclusive
from proofs_check.runtime import libraries
from proofs_check.strategies import Problem

# Duality gaps to ask for in turn, on a problem scaled to a unit ball and unit slope. The first is at the
# edge of what an interior-point method reaches, and the one that is met sets the stated error.
GAPS = (1e-10, 1e-8, 1e-6)


class Optimum(NamedTuple):
    params: Array
    error: float  # a bound on its distance from the true optimum


def solve(program: Any, gaps: Sequence[float] = GAPS) -> float:
    """Solve with Clarabel to the first of `gaps` that it reaches, or raise `Inconclusive`."""
    cp = libraries.require("cvxpy")
    for gap in gaps:
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(cp.SolverError):  # the status tells
            program.solve(solver=cp.CLARABEL, warm_start=False, tol_gap_abs=gap, tol_gap_rel=gap, tol_feas=gap)
            if program.status == cp.OPTIMAL:
                return gap
    raise Inconclusive("the solver did not converge")


def optimum(problem: Problem) -> Optimum:
    """For a loss that cvxpy has no form of, the library's own solver answers, with its certified error."""
    loss = problem.loss
    family = next((each for each in losses.BUILT_IN if type(loss).value is each.value), None)
    if family is None:
        return Optimum(*solver.minimise(problem.objective))
    if not problem.records:
        return Optimum(np.zeros(problem.objective.shape), 0.0)
    counts = Counter(problem.records)
    rows = np.array([row for row, _ in counts], dtype=float)
    rows *= loss.feature_bound / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), loss.feature_bound)
    rows = np.column_stack([rows, np.ones(len(rows))]) if loss.fit_intercept else rows
    weights = np.array(list(counts.values())) / len(problem.records)
    atom, matrix, offset, weights, linear = _form(family, loss, rows * loss.radius, [y for _, y in counts], weights)
    scale = loss.lipschitz * loss.radius
    penalty = loss.l2 * loss.radius**2 / scale
    program, variable, parameters = _program(atom, *matrix.shape, loss.outputs)
    for parameter, value in zip(parameters, (matrix, offset, weights / scale, linear / scale, penalty), strict=True):
        parameter.value = value
    gap = 4 * solve(program) * max(abs(program.value), 1)
    # Strong convexity turns a gap in the objective into a distance.
    error = loss.radius * math.sqrt(2 * gap / penalty) if penalty else math.inf
    point = variable.value / max(float(np.linalg.norm(variable.value)), 1)
    return Optimum(loss.radius * point.reshape(problem.objective.shape), error)


def _form(
    family: type, loss: Any, rows: Array, labels: list[Any], weights: Array
) -> tuple[str, Array, Array, Array, Array]:
    """The data term as Σ weight × atom(matrix·θ + offset) + ⟨linear, θ⟩, up to a constant."""
    zero, linear = np.zeros(len(rows)), np.zeros((rows.shape[1], loss.outputs))
    if family is losses.Squared:
        return "square", rows, zero, weights / 2, -rows.T @ (weights * labels)[:, None]
    if family is losses.Huber:
        # A target beyond every score only adds a constant, which would cost the solver its precision.
        targets = np.clip(labels, -(reach := np.linalg.norm(rows, axis=1) + loss.threshold), reach)
        return "huber", rows / loss.threshold, -targets / loss.threshold, weights * loss.threshold**2 / 2, linear
    positions = np.array([loss.classes.index(label) for label in labels])
    if family is losses.Multinomial:
        return "softmax", rows, zero, weights, -rows.T @ (np.eye(loss.outputs)[positions] * weights[:, None])
    against = rows * (1 - 2 * positions)[:, None]
    if family is losses.Logistic:
        return "logistic", against, zero, weights, linear
    return "hinge", against / loss.width, zero + 1 / loss.width, weights * loss.width / 2, linear


@lru_cache(maxsize=512)
def _program(atom: str, size: int, columns: int, outputs: int) -> tuple[Any, Any, list[Any]]:
    """Compiled once for each shape: the data enter only as parameters."""
    cp = libraries.require("cvxpy")
    theta, scores = cp.Variable((columns, outputs)), cp.Variable((size, outputs))
    matrix, offset, linear = cp.Parameter((size, columns)), cp.Parameter(size), cp.Parameter((columns, outputs))
    weights, penalty = cp.Parameter(size, nonneg=True), cp.Parameter(nonneg=True)
    values = {
        "square": lambda: cp.square(scores[:, 0]),
        "huber": lambda: cp.huber(scores[:, 0], 1),
        "hinge": lambda: cp.huber(cp.pos(scores[:, 0]), 1),
        "logistic": lambda: cp.logistic(scores[:, 0]),
        "softmax": lambda: cp.log_sum_exp(scores, axis=1),
    }[atom]()
    risk = weights @ values + cp.sum(cp.multiply(linear, theta)) + penalty / 2 * cp.sum_squares(theta)
    constraints = [scores == matrix @ theta + offset[:, None], cp.norm(theta, "fro") <= 1]
    return cp.Problem(cp.Minimize(risk), constraints), theta, [matrix, offset, weights, linear, penalty]
