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
from certified.estimators.proof.tally import Tally
from certified.lifecycle.inputs import Array

PLAIN, COMPENSATED, BALLS = range(3)  # the tiers of precision
_LARGEST = 1e100  # parameter, so that no score overflows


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

    def __init__(self, table: Table, loss: Loss, classes: int | None, settings: Settings) -> None:
        """`classes` is their number, or None in regression."""
        self.objective = Objective.of(table, loss, settings.alpha, settings.intercept)
        self.tally = Tally(table, classes or 0)
        self.gradients = 0  # records read, for the cost
        self._classes = classes
        self._noise = settings.noise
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
        if self.anchor is not None:
            self.gradients += len(slots)
            plain.edit(self.objective, self.anchor, slots, sign)
            if self.hessian is not None:
                self.hessian.edit(self.anchor, slots, sign)
        return self.tally.update(slots, sign)

    def tighten(self) -> None:
        """Measure the columns again, and drop all that rests on their old sizes."""
        old = self.objective
        old.table.remeasure()
        self.objective = Objective.of(old.table, old.loss, old.alpha, old.intercept)
        self.anchor = self.hessian = None
        self._moved()

    @property
    def grid(self) -> grid.Grid:
        if self._grid is None:
            table, loss, alpha, intercept, _, _ = self.objective
            floor = alpha / loss.curvature
            found = grid.measure(self.tally.sums, table.count, floor, self._noise, intercept, self._classes is None)
            self._grid = grid.Grid(*found[:3], table.layout.columns, self._salt, *found[3:])
        return self._grid

    def settle_constant(self) -> bool:
        """With no record, one class or equal targets, the release is a constant. Returns whether it is."""
        if self.objective.table.count == 0 or self._classes == 1:
            self.rounded = rounding.constant(self.objective.shape, 0.0)
        elif self.grid.unit == 0:
            self.rounded = rounding.constant(self.objective.shape, self.grid.target_mean)
        return self.rounded is not None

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
            raise ValueError("the basis has the wrong shape")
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
            raise ValueError("the step has the wrong shape")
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
        if not 0 <= enclosure.radius < math.inf or self.settle_constant():
            return enclosure
        cells = self.grid
        shift = self.objective.table.layout.shift
        residual_shift = SLACK * bounds.residual_shift(whitened.norm + whitened.error, curvature.lowest())
        halvings = 0
        if self.exact is None:
            if self._classes is None:
                halvings = cells.halvings(anchor.residual_square, anchor.residual_square_error, residual_shift)
            located = rounding.recentre(
                anchor.point, enclosure.move, enclosure.lengths, enclosure.radius, cells.centres, shift
            )
        else:
            from certified.estimators.proof import balls

            if self._classes is None:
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
        raise ValueError("the point has the wrong shape")
    if not objective.intercept:
        point[:, -1] = 0
    if not _ordered(point.reshape(len(point), -1)):
        raise ValueError("the point is not finite, or its parts overlap")
    return point


@kernel
def _ordered(parts: Array) -> bool:
    ordered = True
    for place in range(parts.shape[1]):
        rest = 0.0
        for part in range(1, len(parts)):
            rest += abs(parts[part, place])
        ordered &= rest <= UNIT * abs(parts[0, place]) and abs(parts[0, place]) < _LARGEST
    return ordered
