"""The gradient in pairs of floats, for when float64's rounding alone leaves a cell undecided."""

from typing import Any

import numpy as np

from certified.estimators.compiled import kernel
from certified.estimators.proof import arithmetic
from certified.estimators.proof.arithmetic import add, multiply
from certified.estimators.proof.bounds import PAIR_UNIT, UNIT
from certified.estimators.proof.losses.base import Arithmetic
from certified.estimators.proof.objective import Anchor, Objective
from certified.estimators.proof.rows import Rows, column_of
from certified.estimators.threads import shares
from certified.lifecycle.inputs import Array

_RUN_ROWS = 2048


@kernel
def _apply(operation: int, left: Any, right: Any) -> Any:
    """The operations are numbered in the order of `Arithmetic`'s fields."""
    out = np.empty(len(left), np.complex128)
    if operation == 0:
        for place in range(len(out)):
            out[place] = add(left[place], right[place])
    elif operation == 1:
        for place in range(len(out)):
            out[place] = multiply(left[place], right[place])
    elif operation == 2:
        for place in range(len(out)):
            out[place] = arithmetic.divide(left[place], right[place])
    else:
        for place in range(len(out)):
            out[place] = arithmetic.pair_exp(left[place])
    return out


def _elementwise(operation: int) -> Any:
    def apply(left: Any, right: Any = 0.0) -> Any:
        both = np.empty((2, *np.broadcast_shapes(np.shape(left), np.shape(right))), complex)
        both[0] = left
        both[1] = right
        return _apply(operation, both[0].reshape(-1), both[1].reshape(-1)).reshape(both.shape[1:])

    return apply


PAIRS = Arithmetic(_elementwise(0), _elementwise(1), _elementwise(2), _elementwise(3), rounded=np.real)


def penalty_gradient(arithmetic: Arithmetic, objective: Objective, params: Any) -> Any:
    shared = params[:, :1]
    for output in range(1, params.shape[1]):
        shared = arithmetic.add(shared, params[:, output : output + 1])
    own = arithmetic.multiply(params, objective.penalty[:, None])
    return arithmetic.add(own, arithmetic.multiply(shared, objective.stiffness[:, None]))


def evaluate(objective: Objective, point: Array) -> Anchor:
    """`point` has two parts."""
    table = objective.table
    rows = objective.rows
    params = PAIRS.add(point[0], point[1])
    scores = np.zeros((len(rows.live), objective.loss.outputs))
    runs = table.runs(max(_RUN_ROWS, 8 * table.width * table.used // (table.entries + 1)))

    def sweep(first_run: int, end_run: int) -> tuple[Any, float]:
        total = np.zeros_like(params)
        square = 0.0
        for first, end in runs[first_run:end_run]:
            residuals, found = objective.loss.precisely(
                PAIRS, _scores(rows, params, first, end), rows.targets[first:end]
            )
            residuals[rows.live[first:end] == 0] = 0
            scores[first:end] = found.real
            weights = rows.weights[first:end, None]
            square += float((weights * np.square(residuals.real)).sum())
            residuals = PAIRS.multiply(residuals, weights)
            total = PAIRS.add(total, _pull(rows, residuals, first))
        return total, square

    parts = shares(sweep, len(runs), 10 * table.entries * objective.loss.outputs)
    total = penalty_gradient(PAIRS, objective, params)
    for part, _ in parts:
        part[-1] *= objective.intercept
        total = PAIRS.add(total, part)
    gradient = total.real.copy()
    square = sum(part_square for _, part_square in parts)
    errors = objective.errors(PAIR_UNIT, point[0], scores, None, runs[0][1] + 2 * len(runs), square)
    error = len(parts) * objective.penalty_error(PAIR_UNIT, point[0]) + UNIT * np.abs(gradient).sum(axis=1)
    return Anchor(point, gradient, error, errors.spill, scores, errors.score, square, errors.square)


@kernel
def _scores(rows: Rows, params: Any, first: int, end: int) -> Any:
    values, indices, starts, _, _, _, width, dense = rows
    scores = np.empty((end - first, params.shape[1]), np.complex128)
    for slot in range(first, end):
        start = starts[slot]
        for output in range(params.shape[1]):
            scores[slot - first, output] = params[width, output]
        for entry in range(start, starts[slot + 1]):
            column = column_of(indices, dense, start, entry)
            value = complex(values[entry], 0.0)
            for output in range(params.shape[1]):
                scores[slot - first, output] = add(
                    scores[slot - first, output], multiply(params[column, output], value)
                )
    return scores


@kernel
def _pull(rows: Rows, residuals: Any, first: int) -> Any:
    values, indices, starts, _, _, _, width, dense = rows
    total = np.zeros((width + 1, residuals.shape[1]), np.complex128)
    for record in range(len(residuals)):
        start = starts[first + record]
        for entry in range(start, starts[first + record + 1]):
            column = column_of(indices, dense, start, entry)
            value = complex(values[entry], 0.0)
            for output in range(residuals.shape[1]):
                total[column, output] = add(total[column, output], multiply(residuals[record, output], value))
        for output in range(residuals.shape[1]):
            total[width, output] = add(total[width, output], residuals[record, output])
    return total
