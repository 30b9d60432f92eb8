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

__all__ = ["Optimum", "optimum"]

# Duality gaps to ask for in turn, on a problem scaled to a unit ball and unit slope. The first is at the
# edge of what an interior-point method reaches, and the one that is met sets the stated error.
GAPS = (1e-10, 1e-8, 1e-6)


class Optimum(NamedTuple):
    """A computed optimum.

    Parameters
    ----------
    params : ndarray
        The parameters, in the shape that the loss gives them.
    error : float
        A bound on their distance from the true optimum. It is infinite for a loss with no penalty.
    """

    params: Array
    error: float


def optimum(problem: Problem) -> Optimum:
    """Minimise a problem's mean loss over its ball.

    For a loss that cvxpy has no form of, the library's own solver answers, with its certified error.

    Parameters
    ----------
    problem : Problem
        As `proofs_check.strategies.problems` draws them.

    Returns
    -------
    Optimum

    Raises
    ------
    Inconclusive
        If the solver does not converge.
    ImportError
        If cvxpy is needed and is missing, as it is on Python 3.15.
    """
    loss = problem.loss
    family = next((each for each in losses.BUILT_IN if type(loss).value is each.value), None)
    if family is None:
        return Optimum(*solver.minimise(problem.objective))
    if not problem.records:
        return Optimum(np.zeros(problem.objective.shape), 0.0)

    counts = Counter(problem.records)
    rows = np.array([row for row, _ in counts], dtype=float)
    rows *= loss.feature_bound / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), loss.feature_bound)
    if loss.fit_intercept:
        rows = np.column_stack([rows, np.ones(len(rows))])
    labels = [label for _, label in counts]
    weights = np.array(list(counts.values())) / len(problem.records)
    form = _form(family, loss, rows * loss.radius, labels, weights)

    scale = loss.lipschitz * loss.radius
    penalty = loss.l2 * loss.radius**2 / scale
    program = _program(form.atom, *form.matrix.shape, loss.outputs)
    values = {
        "matrix": form.matrix,
        "offset": form.offset,
        "weights": form.weights / scale,
        "linear": form.linear / scale,
        "penalty": penalty,
    }
    for name, value in values.items():
        program.param_dict[name].value = value
    gap = 4 * solve(program) * max(abs(program.value), 1)

    # Strong convexity turns a gap in the objective into a distance.
    error = loss.radius * math.sqrt(2 * gap / penalty) if penalty else math.inf
    theta = program.var_dict["theta"].value
    point = theta / max(float(np.linalg.norm(theta)), 1)
    return Optimum(loss.radius * point.reshape(problem.objective.shape), error)


def solve(program: Any, gaps: Sequence[float] = GAPS) -> float:
    """Solve a cvxpy problem with Clarabel, and return the first of `gaps` that it reaches."""
    cp = libraries.require("cvxpy")
    for gap in gaps:
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(cp.SolverError):  # the status tells
            program.solve(solver=cp.CLARABEL, warm_start=False, tol_gap_abs=gap, tol_gap_rel=gap, tol_feas=gap)
            if program.status == cp.OPTIMAL:
                return gap
    raise Inconclusive("the solver did not converge")


class _Form(NamedTuple):
    """The data term as Σ weight × atom(matrix·θ + offset) + ⟨linear, θ⟩, up to a constant."""

    atom: str
    matrix: Array
    offset: Array
    weights: Array
    linear: Array


def _form(family: type, loss: Any, rows: Array, labels: list[Any], weights: Array) -> _Form:
    no_offset = np.zeros(len(rows))
    no_linear = np.zeros((rows.shape[1], loss.outputs))
    if family is losses.Squared:
        return _Form("square", rows, no_offset, weights / 2, linear=-rows.T @ (weights * labels)[:, None])
    if family is losses.Huber:
        # A target beyond every score only adds a constant, which would cost the solver its precision.
        limit = np.linalg.norm(rows, axis=1) + loss.threshold
        offset = -np.clip(labels, -limit, limit) / loss.threshold
        return _Form("huber", rows / loss.threshold, offset, weights * loss.threshold**2 / 2, no_linear)
    positions = np.array([loss.classes.index(label) for label in labels])
    if family is losses.Multinomial:
        linear = -rows.T @ (np.eye(loss.outputs)[positions] * weights[:, None])
        return _Form("softmax", rows, no_offset, weights, linear)
    against = rows * (1 - 2 * positions)[:, None]  # so that a positive score is a mistake
    if family is losses.Logistic:
        return _Form("logistic", against, no_offset, weights, no_linear)
    return _Form("hinge", against / loss.width, no_offset + 1 / loss.width, weights * loss.width / 2, no_linear)


@lru_cache(maxsize=512)
def _program(atom: str, size: int, columns: int, outputs: int) -> Any:
    """Compiled once for each shape: the data enter only as parameters."""
    cp = libraries.require("cvxpy")
    theta = cp.Variable((columns, outputs), name="theta")
    scores = cp.Variable((size, outputs))
    matrix = cp.Parameter((size, columns), name="matrix")
    offset = cp.Parameter(size, name="offset")
    linear = cp.Parameter((columns, outputs), name="linear")
    weights = cp.Parameter(size, name="weights", nonneg=True)
    penalty = cp.Parameter(name="penalty", nonneg=True)
    values = {
        "square": lambda: cp.square(scores[:, 0]),
        "huber": lambda: cp.huber(scores[:, 0], 1),
        "hinge": lambda: cp.huber(cp.pos(scores[:, 0]), 1),
        "logistic": lambda: cp.logistic(scores[:, 0]),
        "softmax": lambda: cp.log_sum_exp(scores, axis=1),
    }[atom]()
    risk = weights @ values + cp.sum(cp.multiply(linear, theta)) + penalty / 2 * cp.sum_squares(theta)
    constraints = [scores == matrix @ theta + offset[:, None], cp.norm(theta, "fro") <= 1]
    return cp.Problem(cp.Minimize(risk), constraints)
