"""The last tier: the gradient to any precision, in FLINT's ball arithmetic, which keeps its own account of rounding.

It is needed when θ* lies within about 1e-16 of a step from a cell's boundary, or for columns beyond pairs of floats.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from flint import arb, ctx

from certified.estimators.proof.bounds import TINY, UNIT
from certified.estimators.proof.compensated import penalty_gradient
from certified.estimators.proof.grid import MAX_HALVINGS, Grid
from certified.estimators.proof.losses.base import Arithmetic
from certified.estimators.proof.objective import Anchor, Objective
from certified.lifecycle.inputs import Array

BITS = 512
_RUN_PRODUCTS = 200_000  # are held at once

_turn = threading.RLock()
as_balls = np.frompyfunc(arb, 1, 1)
_radii = np.frompyfunc(lambda ball: float(ball.rad()), 1, 1)
BALLS = Arithmetic(np.add, np.multiply, np.divide, np.exp, rounded=lambda balls: balls.astype(float))


class Exact(NamedTuple):
    """What an `Anchor` holds as floats."""

    gradient: Any
    residual_square: Any


@contextmanager
def precision() -> Iterator[None]:
    """FLINT has one precision for all threads, so ours take turns. If other code lowers it, balls grow and stay true."""
    with _turn, ctx.workprec(BITS):
        yield


def _new_turn() -> None:
    global _turn
    _turn = threading.RLock()


if hasattr(os, "register_at_fork"):  # a thread that held the lock does not exist in the child
    os.register_at_fork(after_in_child=_new_turn)


def runs(objective: Objective) -> Iterator[tuple[Any, Any, Any, Any]]:
    """The current records, some at a time: their slots, and each value with its record's number and its column."""
    table = objective.table
    rows = table.rows
    for first, end in table.runs(_RUN_PRODUCTS // ((table.longest + 1) * objective.loss.outputs) + 1):
        entries = np.arange(rows.starts[first], rows.starts[end])
        owners = np.repeat(np.arange(first, end), np.diff(rows.starts[first : end + 1]))
        columns = entries - rows.starts[owners] if rows.dense else rows.indices[entries]
        slots = first + np.flatnonzero(rows.live[first:end])
        kept = rows.live[owners] > 0
        yield slots, as_balls(rows.values[entries[kept]]), slots.searchsorted(owners[kept]), columns[kept]


def evaluate(objective: Objective, point: Array) -> tuple[Anchor, Exact]:
    rows = objective.rows
    scores = np.zeros((len(rows.live), objective.loss.outputs))
    score_error = 0.0
    with precision():
        params = as_balls(point).sum(axis=0)
        total = penalty_gradient(BALLS, objective, params)
        square = arb(0)
        for slots, values, records, columns in runs(objective):
            found = np.tile(params[-1], (len(slots), 1))
            np.add.at(found, records, values[:, None] * params[columns])
            residuals, found = objective.loss.precisely(BALLS, found, rows.targets[slots])
            weighted = residuals * rows.weights[slots, None]
            np.add.at(total, columns, values[:, None] * weighted[records])
            if objective.intercept:
                total[-1] += weighted.sum(axis=0)
            square += (weighted * residuals).sum()
            scores[slots] = found.astype(float)
            score_error = max(score_error, _radii(found).max(initial=0.0))
    gradient = total.astype(float)
    error = 2 * (_radii(total).astype(float) + UNIT * np.abs(gradient)).sum(axis=1) + TINY
    square_error = 2 * (float(square.rad()) + UNIT * float(square))
    anchor = Anchor(point, gradient, error, 0.0, scores, 2 * score_error, float(square), square_error)
    return anchor, Exact(total, square)


def _irrational() -> Any:
    """Every boundary is moved by this, so that ridge's optimum, which is rational, is never on one."""
    return arb.pi() * 2.0**-80


def finest_cells(grid: Grid, shift: Array, parts: Array, errors: Array) -> tuple[Any, Array] | None:
    """Decide θ*'s finest cells, and return their middles as pairs, with errors. Any coarser cell is a union of them.

    θ* is within `errors` of the sum of `parts`. The result is in the grid's coordinates, as `rounding.recentre` gives them.
    """
    middles = np.zeros(errors.shape, complex)
    with precision():
        params = as_balls(parts).sum(axis=0) + as_balls(errors) * arb(0, 1)
        params[-1] += ((as_balls(grid.centres[:-1]) - shift)[:, None] * params[:-1]).sum(axis=0)
        for (row, output), value in np.ndenumerate(params):
            if grid.spreads[row]:
                step = grid.step / float(grid.spreads[row]) * 2.0**-MAX_HALVINGS
                offset = grid.offset(row, output) * 2.0**MAX_HALVINGS
                cell = (value / step + offset + _irrational()).floor().unique_fmpz()
                if cell is None:
                    return None
                middle = (int(cell) + Fraction(1, 2) - Fraction(offset)) * Fraction(step)
                middles[row, output] = complex(float(middle), float(middle - Fraction(float(middle))))
    return middles, np.zeros(errors.shape)


def halvings(grid: Grid, exact: Exact, shift: float) -> int:
    """`Grid.halvings`, if the residuals at θ* are within `shift` of the anchor's in length."""
    with precision():
        size = (exact.residual_square.nonnegative_part().sqrt() + arb(0, shift)) * (1 + _irrational())
        limits = [grid.target_norm * 2.0**-number for number in range(1, MAX_HALVINGS + 1)]
        below = sum(size < limit for limit in limits)
        return below if below + sum(size > limit for limit in limits) == MAX_HALVINGS else -1
