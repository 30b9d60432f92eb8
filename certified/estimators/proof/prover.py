"""The one way to a release.

The search calls a `Prover` with points, bases and steps of its own choosing. Bad ones cost time, and cannot change the
result: `rounded` is None until the cells of θ* over the current records are proved.
"""

import hashlib
import math
from typing import Any, NamedTuple

import numpy as np

from certified.estimators.compiled import kernel
from certified.estimators.proof import bounds, compensated, grid, hessian, plain, rounding, triangular
from certified.estimators.proof.bounds import SLACK, UNIT
from certified.estimators.proof.curvature import Curvature, Whitened
from certified.estimators.proof.diagonal import Diagonal
from certified.estimators.proof.losses.base import Loss
from certified.estimators.proof.objective import Anchor, Objective
from certified.estimators.proof.table import Table
from certified.estimators.proof.tally import Tally, target_moments
from certified.lifecycle.inputs import Array

PLAIN, COMPENSATED, BALLS = range(3)  # the tiers of precision
_LARGEST = 1e100  # parameter, so that no score overflows


class BadProposalError(ValueError):
    """A point, basis or step that cannot even be checked."""


class Settings(NamedTuple):
    """A release is a function of these and of the set of records."""

    alpha: float
    intercept: bool
    noise: float
    seed: int | None


class Enclosure(NamedTuple):
    """Each coordinate of θ* is within `radius × lengths` of the anchor's point plus `move`."""

    move: Array
    radius: float
    lengths: Array


class Prover:
    """`anchor`, `hessian` and the like are for the search to read. Only the methods change them."""

    def __init__(self, table: Table, loss: Loss, classes: int | None, settings: Settings, target: int = 0) -> None:
        """`classes` is their number, or None in regression. `target` says which of the table's is fitted."""
        self.tally = Tally(table, target, classes or 0)
        self.gradients = 0  # records read, for the cost
        self._classes = classes
        self._settings = settings
        self._target = target
        self._factors = np.ones(table.width)
        self._measurements = table.measurements
        self.objective = Objective.of(table, target, loss, settings.intercept, self._penalty(loss))
        self._key = hashlib.sha256(f"mask {settings.seed}".encode()).digest()
        self._salt = int.from_bytes(hashlib.sha256(f"offsets {settings.seed}".encode()).digest()[:8], signed=True)
        self.hessian: hessian.Hessian | None = None
        self.anchor: Anchor | None = None
        self._forget_results()

    def _forget_results(self) -> None:
        self.rounded: rounding.Rounded | None = None
        self.enclosure: Enclosure | None = None
        self._grid: grid.Grid | None = None
        self._moved()

    def _moved(self) -> None:
        """Drop what held for the last gradient only."""
        self._whitened: Whitened | None = None
        self._gram: hessian.Gram | None = None
        self.exact: Any = None

    def edit(self, slots: Any, sign: int, keep: bool = True) -> bool:
        """Follow the table, where these slots have just been filled or marked empty.

        Without `keep`, the anchor and the Hessian are dropped. Returns whether a column or a class is now empty.
        """
        self._forget_results()
        if not keep:
            self.anchor = self.hessian = None
        if self.anchor is not None and len(slots):
            self.gradients += len(slots)
            plain.edit(self.objective, self.anchor, slots, sign)
            if self.hessian is not None:
                self.hessian.edit(self.anchor, slots, sign)
        emptied = self.tally.update(slots, sign)
        if self.objective.loss.averaged:
            self._follow_penalty()
        return emptied

    def repenalise(self, factors: Array) -> None:
        """Multiply each stored column's penalty by its factor, in place of any earlier one."""
        if not np.array_equal(factors, self._factors):
            if np.shape(factors) != self._factors.shape or not 1e-70 <= factors.min() <= factors.max() <= 1e70:
                raise ValueError("each stored column needs a penalty factor from 1e-70 to 1e70")
            self._factors = np.array(factors, float)
            self._forget_results()
            self._follow_penalty()

    def _penalty(self, loss: Loss) -> Array:
        alpha = self._settings.alpha
        if loss.averaged:
            alpha *= self.tally.weight or 1.0
        return np.append(alpha * self._factors, 0.0 if self._settings.intercept else 1.0)

    def _follow_penalty(self) -> None:
        penalty = self._penalty(self.objective.loss)
        if self.anchor is not None:
            change = (penalty - self.objective.penalty)[:, None] * self.anchor.point[0]
            self.anchor.gradient += change
            sizes = (np.abs(change) + np.abs(self.anchor.gradient)).sum(axis=1)
            self.anchor.error += bounds.sum_error(UNIT, 1, 1.0) * sizes
        if self.hessian is not None:
            self.hessian.repenalise(penalty)
        self.objective = self.objective._replace(penalty=penalty)

    def restart(self) -> None:
        """Drop all that rests on the columns' norms or the classes' weights, after the table has changed either."""
        old = self.objective
        self.objective = Objective.of(old.table, self._target, old.loss, old.intercept, old.penalty)
        self._measurements = old.table.measurements
        self.anchor = self.hessian = None
        self._forget_results()

    @property
    def outdated(self) -> bool:
        """Whether nothing can be proved before a `restart`."""
        return self._measurements != self.objective.table.measurements

    @property
    def grid(self) -> grid.Grid:
        """For records in which there is something to fit."""
        self.settle_constant()
        assert self._grid is not None
        return self._grid

    def settle_constant(self) -> bool:
        """With no record, one class or no optimum, the release is a constant. Returns whether there is a result."""
        objective = self.objective
        table = objective.table
        if self._grid is not None or self.rounded is not None:
            return self.rounded is not None
        if table.count == 0 or self._classes == 1:
            self.rounded = rounding.constant(objective.shape, 0.0)
            return True
        sums = self.tally.sums
        unit, curvature, constant = objective.loss.scale(*target_moments(sums), objective.intercept)
        if constant is not None:
            self.rounded = rounding.constant(objective.shape, constant)
            return True
        noise = self._settings.noise * unit
        found = grid.measure(sums, table.order, objective.penalty, curvature, noise, objective.intercept)
        self._grid = grid.Grid(*found, table.columns, table.order, self._salt, unit, self.tally.weight)
        return False

    def evaluate(self, point: Array, tier: int) -> Anchor:
        """Take a pass at the sum of `point`'s parts, and make it the anchor. Only `BALLS` reads more than two parts."""
        objective = self.objective
        point = _checked(point, objective, all_parts=tier == BALLS)
        self._moved()
        if tier == PLAIN:
            self.anchor = plain.evaluate(objective, point)
        elif tier == COMPENSATED:
            self.anchor = compensated.evaluate(objective, point)
        else:
            from certified.estimators.proof import balls  # FLINT is seldom needed

            self.anchor, self.exact = balls.evaluate(objective, point)
        self.gradients += objective.table.count
        if self.hessian is not None:
            self.hessian.follow(self.anchor)
        return self.anchor

    def gram(self) -> Array:
        """The upper triangle of the Hessian at the anchor, from which the search may find a basis."""
        assert self.anchor is not None
        self._gram = hessian.gram(self.objective, self.anchor)
        return self._gram.matrix.copy()

    def adopt(self, basis: Array, by_rows: bool) -> hessian.Hessian:
        """Bound the Hessian in this upper triangular basis: from the last `gram`, or else by whitening each row."""
        assert self.anchor is not None
        if np.shape(basis) != (math.prod(self.objective.shape),) * 2:
            raise BadProposalError("the basis has the wrong shape")
        self._whitened = None
        self.hessian = hessian.Hessian(
            self.objective, self.anchor, np.asarray(basis, float), None if by_rows else self._gram
        )
        return self.hessian

    def drop_hessian(self) -> None:
        self.hessian = self._whitened = None

    def whitened(self) -> Whitened:
        """The anchor's gradient in the Hessian's basis."""
        assert self.anchor is not None
        assert self.hessian is not None
        if self._whitened is None:
            self._whitened = self.hessian.whiten(self.anchor)
        return self._whitened

    def try_step(self, step: Array) -> Enclosure:
        """Locate θ* from the Hessian and a whitened step, and round it if that decides every cell."""
        found = self.hessian
        whitened = self.whitened()
        assert found is not None
        if step.shape != whitened.gradient.shape:
            raise BadProposalError("the step has the wrong shape")
        move, length, residual = triangular.try_step(found.basis, found.matrix, whitened.gradient, step)
        lowest = found.lowest()
        radius = bounds.distance(whitened.norm + whitened.error, lowest, found.leverage)
        if radius < math.inf:
            motion = found.leverage * radius
            highest = 1 + found.deviation + found.error
            size = whitened.norm + (math.sqrt(len(step)) + found.deviation) * length
            residual += whitened.error + bounds.sum_error(UNIT, len(step), size)
            hessian_error = found.error + highest * bounds.hessian_change(found.drift, motion)
            radius = bounds.distance_after_step(residual, length, hessian_error, lowest, motion)
            radius += bounds.sum_error(UNIT, len(step), length)
        return self._round(Enclosure(move.reshape(found.lengths.shape), radius, found.lengths), found, whitened)

    def try_anchor(self, sample: int) -> tuple[Enclosure, Whitened]:
        """Locate θ* from the penalty and about `sample` records, and round it if that decides every cell."""
        assert self.anchor is not None
        found = Diagonal(self.objective, self.anchor, sample)
        whitened = found.whiten(self.anchor)
        radius = bounds.distance(whitened.norm + whitened.error, found.lowest(), found.leverage)
        return self._round(Enclosure(np.zeros(found.lengths.shape), radius, found.lengths), found, whitened), whitened

    def _round(self, enclosure: Enclosure, curvature: Curvature, whitened: Whitened) -> Enclosure:
        anchor = self.anchor
        assert anchor is not None
        if not 0 <= enclosure.radius < math.inf or self.outdated or self.settle_constant():
            return enclosure
        cells = self.grid
        shift = self.objective.table.shift
        residual_shift = SLACK * bounds.residual_shift(whitened.norm + whitened.error, curvature.lowest())
        by_residuals = not self.objective.loss.curvature_rate
        halvings = 0
        located: tuple[Any, Array] | None
        if self.exact is None:
            if by_residuals:
                halvings = cells.halvings(anchor.residual_square, anchor.residual_square_error, residual_shift)
            located = rounding.recentre(
                anchor.point, enclosure.move, enclosure.lengths, enclosure.radius, cells.centres, shift
            )
        else:
            from certified.estimators.proof import balls

            if by_residuals:
                halvings = balls.halvings(cells, self.exact, residual_shift)
            parts = np.concatenate([anchor.point, [enclosure.move]])
            located = balls.finest_cells(cells, shift, parts, SLACK * enclosure.radius * enclosure.lengths)
        if halvings >= 0 and located is not None:
            self.rounded = rounding.rounded(cells, *located, halvings, self._key)
            self.enclosure = enclosure
        return enclosure


def _checked(point: Array, objective: Objective, all_parts: bool) -> Array:
    """A copy of at least two parts, whose later ones are together below the last bit of the first."""
    point = np.array(point if all_parts else point[:2], dtype=float, order="C")
    if len(point) < 2 or point.shape[1:] != objective.shape:
        raise BadProposalError("the point has the wrong shape")
    if not objective.intercept:
        point[:, -1] = 0
    if not _ordered(point.reshape(len(point), -1)):
        raise BadProposalError("the point is not finite, or its parts overlap")
    return point


@kernel
def _ordered(parts: Array) -> bool:
    rest = np.zeros(parts.shape[1])
    for part in range(1, len(parts)):
        for place in range(len(rest)):
            rest[place] += abs(parts[part, place])
    ordered = 0
    for place in range(len(rest)):
        ordered += (rest[place] <= UNIT * abs(parts[0, place])) & (abs(parts[0, place]) < _LARGEST)
    return ordered == len(rest)
