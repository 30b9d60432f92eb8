"""A diagonal lower bound on the Hessian, for problems too wide for a matrix.

The penalty bounds the curvature in the coefficients. The intercept has no penalty, so its curvature comes from some of
the records, at the price of a share of that penalty.
"""

import math
from typing import Any

import numpy as np

from certified.estimators.compiled import kernel, summing
from certified.estimators.proof import bounds, losses
from certified.estimators.proof.bounds import SLACK, TINY, UNIT
from certified.estimators.proof.curvature import Whitened
from certified.estimators.proof.losses import softmax
from certified.estimators.proof.objective import Anchor, Objective
from certified.estimators.proof.rows import Rows, column_of
from certified.lifecycle.inputs import Array

_SPENT = 0.2  # the share of the penalty
_LEAST_CURVATURE = 1e-200  # less than this could be the effect of `LOWEST_EXPONENT` alone


class Diagonal:
    """A `Curvature` that holds at this anchor, until the records change. About `sample` records are looked at."""

    def __init__(self, objective: Objective, anchor: Anchor, sample: int) -> None:
        table = objective.table
        loss = objective.loss
        self._norms = table.norms
        self._drift = 0.0
        self.leverage = 0.0
        self.lengths = np.empty(objective.shape)
        penalised = table.width + (not objective.intercept)
        self.lengths[:penalised] = 1 / np.sqrt(objective.penalty[:penalised, None])
        if not objective.intercept:
            return
        slots = np.arange(0, table.used, max(table.count // max(sample, 1), 1))
        slots = slots[table.rows.live[slots] > 0]
        squares = _row_squares(table.rows, slots, objective.penalty)
        weights = objective.rows.weights[slots]
        if loss.outputs == 1:
            curvatures = curvatures_of(loss.kind, anchor.scores[slots])
            shared = float((weights * curvatures).sum())
        else:
            curvatures, shared = _softmax_curvatures(anchor.scores[slots], weights, objective.stiffness[-1])
        weighted_squares = SLACK * float((weights * curvatures * squares).sum())
        own = bounds.intercept_curvature(shared / SLACK, weighted_squares, _SPENT)
        self.lengths[:-1] /= math.sqrt(1 - _SPENT)
        self.lengths[-1] = 1 / math.sqrt(own) if shared > _LEAST_CURVATURE and own > 0 else np.inf
        longest = math.hypot(math.sqrt(squares.max(initial=0) / (1 - _SPENT)), self.lengths[-1, 0])
        self.leverage = loss.curvature_rate * longest
        self._drift = anchor.drift if loss.curvature_rate else 0.0

    def lowest(self) -> float:
        return bounds.lowest_curvature(0.0, 0.0, self._drift) / SLACK

    def whiten(self, anchor: Anchor) -> Whitened:
        gradient, norm, error = _whiten(anchor.gradient, anchor.error, anchor.spill, self._norms, self.lengths)
        return Whitened(gradient, norm, error + TINY)


def _softmax_curvatures(scores: Array, weights: Array, stiffness: float) -> tuple[Array, float]:
    """A bound on each record's Hessian in its scores, and the least eigenvalue of their sum with the stiffness."""
    classes = scores.shape[1]
    chances = np.empty_like(scores)
    softmax.chances(scores, chances)
    curvatures = np.minimum(2 * (1 - chances.max(axis=1)) + 64 * classes * UNIT, 0.5)
    # The sum is the Laplacian of a graph on the classes.
    roots = chances * np.sqrt(weights[:, None])
    edges = roots.T @ roots
    np.fill_diagonal(edges, 0)
    trace = edges.sum()
    matrix = np.diag(edges.sum(axis=1)) - edges + min(trace / classes**2, stiffness)
    # A Cholesky factorisation that succeeds proves its matrix positive semidefinite, up to its backward error.
    error = bounds.sum_error(UNIT, 3 * classes, 2 * np.trace(matrix))
    try:
        least = 0.99 * np.linalg.eigvalsh(matrix)[0] - error
        np.linalg.cholesky(matrix - (least + error) * np.eye(classes))
    except np.linalg.LinAlgError:
        return curvatures, 0.0
    return curvatures, max(float(least), 0.0)


@kernel
def curvatures_of(kind: int, scores: Array) -> Array:
    """Each record's second derivative, for a loss of one score."""
    found = np.empty(len(scores))
    factor = np.empty((1, 1))
    for record in range(len(scores)):
        losses.factor(kind, scores[record], factor)
        found[record] = factor[0, 0] ** 2
    return found


@summing
def _row_squares(rows: Rows, slots: Any, penalty: Array) -> Array:
    """Each row's Σ x_j²/penalty_j."""
    values, indices, starts, _, _, _, _, dense = rows
    squares = np.full(len(slots), TINY)
    for number, slot in enumerate(slots):
        total = 0.0
        for entry in range(starts[slot], starts[slot + 1]):
            total += values[entry] ** 2 / penalty[column_of(indices, dense, starts[slot], entry)]
        squares[number] += total
    return squares


@summing
def _whiten(gradient: Array, error: Array, spill: float, norms: Array, lengths: Array) -> tuple[Array, float, float]:
    flat_gradient = gradient.reshape(-1)
    flat_lengths = lengths.reshape(-1)
    whitened = np.empty(len(flat_gradient))
    square = error_square = 0.0
    for place in range(len(whitened)):
        whitened[place] = flat_gradient[place] * flat_lengths[place]
        square += whitened[place] ** 2
    for row in range(len(gradient)):
        error_square += ((error[row] + spill * norms[row]) * lengths[row, 0]) ** 2
    return whitened, np.sqrt(square), np.sqrt(error_square)
