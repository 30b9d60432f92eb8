"""The objective, and what is known of it at one point."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from certified.estimators.compiled import summing
from certified.estimators.proof import bounds
from certified.estimators.proof.losses.base import Loss
from certified.estimators.proof.rows import Rows
from certified.estimators.proof.table import Table
from certified.lifecycle.inputs import Array


class Objective(NamedTuple):
    """F(θ) = Σ_i weight_i loss(x_i θ) + Σ_j penalty_j |θ_j|²/2 + Σ_j stiffness_j (Σ_k θ_jk)²/2.

    θ has a row for each stored column and a last one for the intercept, and a column for each output. With no
    intercept, the last row is penalised and meets no data, so its optimum is 0.

    Softmax ignores a shift that all classes share. The last term charges for one, which leaves the optimal coefficients
    as they are, makes the intercepts sum to 0, and keeps the Hessian well conditioned.
    """

    table: Table
    rows: Rows  # the table's, with one of its targets
    loss: Loss
    intercept: bool
    penalty: Array
    stiffness: Array

    @classmethod
    def of(cls, table: Table, target: int, loss: Loss, intercept: bool, penalty: Array) -> "Objective":
        if not intercept and table.shift.any():
            raise ValueError("a shifted column needs an intercept to absorb the shift")
        stiffness = np.square(table.norms / (2 * loss.outputs)) * (loss.outputs > 1)
        return cls(table, table.rows._replace(targets=table.targets[target]), loss, intercept, penalty, stiffness)

    @property
    def shape(self) -> tuple[int, int]:
        return self.table.width + 1, self.loss.outputs

    def errors(
        self, unit: float, params: Array, scores: Array, slots: Any, chain: int, square: float, terms: int | None = None
    ) -> "Errors":
        """Of a sum over the records in `slots`, or over all if that is None, with chains of additions of that length.

        `square` is their Σ weight × r². `terms` is the chain of additions in a score, if it is shorter than a row.
        """
        table = self.table
        loss = self.loss
        score_error = bounds.score_error(unit, terms or table.longest, _weighted_size(params, table.norms))
        any_score_error = score_error / math.sqrt(table.lightest)
        growth = 1.0
        if loss.growth is not None:
            summed = scores[self.rows.live > 0] if slots is None else scores[slots]
            growth = loss.growth(summed.max(initial=-math.inf) + any_score_error)
        weight = table.norms.item(-1) ** 2
        own = growth * bounds.residual_error(unit, score_error, loss.curvature, loss.own_units, weight)
        size = math.sqrt(square)
        square_error = bounds.product_error(size, own) + bounds.sum_error(bounds.UNIT, table.used + 2, square)
        return Errors(own + bounds.sum_error(unit, chain + 1, size), square_error, any_score_error)

    def penalty_error(self, unit: float, params: Array) -> Array:
        """For each row, the error of the penalties' gradient."""
        outputs = self.loss.outputs
        rate = bounds.sum_error(unit, outputs + 1, 1.0)
        return _penalty_sizes(params, self.penalty, self.stiffness, rate)


class Errors(NamedTuple):
    spill: float  # a row of Xᵀr is off by at most this times its column's norm
    square: float  # of Σ weight × r²
    score: float  # of any one score


@dataclass(slots=True)
class Anchor:
    """A point θ at which the gradient over the current records is known.

    Row j of `gradient` is within `error[j] + spill × norms[j]` of the true one.
    """

    point: Array  # θ is the exact sum along the first axis. The later parts are below the last bit of the first
    gradient: Array
    error: Array
    spill: float
    scores: Array  # by slot
    score_error: float  # in any of them
    residual_square: float  # Σ weight × r²
    residual_square_error: float

    @property
    def drift(self) -> float:
        """How much the scores' errors, and the rounding of what is computed from them, can change a Hessian."""
        return 4 * self.score_error + 2.0**-38


@summing
def _weighted_size(params: Array, norms: Array) -> float:
    total = 0.0
    if params.shape[1] == 1:  # vectorises
        flat = params.reshape(-1)
        for row in range(len(flat)):
            total += norms[row] * (abs(flat[row]) + bounds.TINY)
        return total
    for row in range(len(params)):
        square = 0.0
        for output in range(params.shape[1]):
            square += params[row, output] ** 2
        total += norms[row] * (np.sqrt(square) + bounds.TINY)
    return total


@summing
def _penalty_sizes(params: Array, penalty: Array, stiffness: Array, rate: float) -> Array:
    outputs = params.shape[1]
    sizes = np.empty(len(params))
    if outputs == 1:  # vectorises, and has no stiffness
        flat = params.reshape(-1)
        for row in range(len(flat)):
            sizes[row] = rate * penalty[row] * abs(flat[row])
        return sizes
    for row in range(len(params)):
        total = 0.0
        for output in range(outputs):
            total += abs(params[row, output])
        sizes[row] = rate * (penalty[row] + outputs * stiffness[row]) * total
    return sizes
