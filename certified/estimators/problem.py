"""F(θ) = C Σ ℓ + |θ|²/2 over the stored records, and its gradient with a bound on the rounding.

θ is flat, one class after another. Large products go through SciPy's BLAS alone, because NumPy has a second
thread pool, and the two would take each other's cores.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.blas import ddot, dgemm, dgemv

from certified.estimators.links import UNIT, Link
from certified.estimators.scales import Scales
from certified.lifecycle.inputs import Array, Matrix
from certified.lifecycle.records import Block, Records

FEW = 12  # rows summed at once, in extended precision
WIDE_UNIT = float(np.finfo(np.longdouble).eps)


def length(vector: Array) -> float:
    return math.sqrt(ddot(vector, vector))


def _careful_pull(rows: Matrix, residuals: Any) -> Any:
    """Xᵀr. Dense rows are summed FEW at a time and then in pairs, so that no term meets more than 2 × FEW additions."""
    if not isinstance(rows, np.ndarray):
        return rows.T @ residuals
    sums = [rows[start : start + FEW].T @ residuals[start : start + FEW] for start in range(0, len(rows), FEW)]
    while len(sums) > 1:
        sums = [sum(sums[start : start + 2]) for start in range(0, len(sums), 2)]
    return sums[0]


@dataclass
class Point:
    """`gradient` is within `error`, entry by entry, of the exact one for slightly shifted scores."""

    params: Array
    gradient: Array
    error: Array
    blur: float  # the length of those shifts, over all the records
    drift: float  # τ: how far the scores are from those of the Hessian model
    norms: Array | None  # of the columns; None once the records have changed
    value: float | None  # F, if it was asked for
    scores: list[Array] | None = None  # by block, if a Hessian model was in use; None once the records have changed


class Problem:
    """With `free`, the last column is an unpenalised intercept, and dense rows and the targets are centred."""

    def __init__(self, records: Records, link: Link, weight: float, free: bool, scales: Scales, mean: float) -> None:
        self.records, self.link, self.weight, self.free = records, link, weight, free
        self.active, self.columns = scales.active, len(scales.columns)
        self.size = self.columns * link.outputs
        self.gradients = 0
        self.wide = False  # take passes in extended precision, where the platform has it
        self.penalty = np.ones(self.size)
        self.penalty[-1] = not free
        self.stiffness: Any = None
        self.offset: Any = None
        self.mean = mean if free else 0.0
        self._norms: tuple[Any, Any] = None, None
        self._compact: list[Block] | None = None
        if self.active is not None:
            # The rows on their active columns alone. They share the stored values, and last for one request.
            place = np.empty(records.columns, np.int32)
            place[self.active] = np.arange(self.columns)
            self._compact = [
                Block.of(
                    sparse.csr_array((rows.data, place[rows.indices], rows.indptr), (len(targets), self.columns)),
                    targets,
                )
                for rows, targets, _ in records.blocks()
            ]
        self.dense = isinstance(next(iter(records.blocks())).rows, np.ndarray)
        if free and self.dense:
            self.offset = sum(np.einsum("ij->j", rows) for rows, _, _ in records.blocks()) / len(records)
            self.offset[-1] = 0

    def stiffen(self, columns: Any) -> None:
        """Penalise a shift that all classes share, which leaves the optimum alone and the Hessian far better."""
        self.stiffness = columns**2 * max(min(self.weight, 1) * len(self.records) / self.link.outputs**3, 1)

    def centred(self, rows: Matrix) -> Matrix:
        return rows if self.offset is None else rows - self.offset

    def entries(self) -> int:
        return len(self.records) * self.columns if self.dense else sum(rows.nnz for rows, _, _ in self.records.blocks())

    def blocks(self) -> Collection[Block]:
        return self._compact or self.records.blocks()

    def close(self) -> None:
        """Drop the compact rows, which would otherwise show which columns a record had after its deletion."""
        self._compact = None

    def table(self, params: Array) -> Array:
        """θ with a row for each column."""
        return params if self.link.outputs == 1 else params.reshape(self.link.outputs, -1).T

    @staticmethod
    def times(rows: Matrix, table: Array) -> Array:
        if not isinstance(rows, np.ndarray):
            return rows @ table
        return dgemv(1.0, rows.T, table, trans=1) if table.ndim == 1 else dgemm(1.0, rows.T, table, trans_a=1)

    @staticmethod
    def _pull(transposed: Matrix, residuals: Array) -> Any:
        """Xᵀr."""
        if not isinstance(transposed, np.ndarray):
            return transposed @ residuals
        return dgemv(1.0, transposed, residuals) if residuals.ndim == 1 else dgemm(1.0, transposed, residuals)

    def evaluate(self, params: Array, scales: Scales, reference: Array | None, valued: bool) -> Point:
        """One pass. `reference` has the scores, by position, at which a Hessian model was made."""
        link, table, blocks = self.link, self.table(params), self.blocks()
        total: Any = 0.0
        squares: Any = scales.squares if self.offset is None else 0.0
        residual_square = target_square = drift = value = 0.0
        start, kept = 0, []
        for rows, targets, transposed in blocks:
            if self.wide:
                rows, targets = rows.astype(np.longdouble), targets.astype(np.longdouble)
            if self.offset is not None:
                rows = rows - self.offset
                transposed, squares = rows.T, squares + np.einsum("ij,ij->j", rows, rows).astype(float)
            if self.mean:
                targets = targets - self.mean
                target_square += ddot(targets, targets)
            scores = rows @ table if self.wide else self.times(rows, table)
            residuals = link.residuals(scores, targets)
            value += link.total(scores, targets) if valued else 0.0
            total = total + (_careful_pull(rows, residuals) if self.wide else self._pull(transposed, residuals))
            residual_square += ddot(flat := residuals.ravel("K"), flat)
            if reference is not None:
                kept.append(scores)
                drift = max(drift, link.drift(scores - reference[start : start + len(targets)]))
            start += len(targets)
        self.gradients += start
        total = total.T.ravel()
        gradient, sizes = self.weight * total.astype(float, copy=False) + self.penalty * params, np.abs(params)
        if squares is not self._norms[0]:
            self._norms = squares, np.tile(np.sqrt(squares), link.outputs)
        norms = self._norms[1]
        pull = math.sqrt(residual_square)
        unit, value = WIDE_UNIT if self.wide else UNIT, self.weight * value + ddot(self.penalty * params, params) / 2
        chain = (min(start, 2 * FEW if self.wide and self.dense else self.records.height) + len(blocks) + 2) * unit
        error = self.weight * (chain * pull + link.residual_error(pull, start, unit)) * norms
        error += 2 * UNIT * (sizes + np.abs(gradient))
        if self.stiffness is not None:
            shared, most = (self.stiffness * each.reshape(link.outputs, -1).sum(axis=0) for each in (params, sizes))
            gradient += np.tile(shared, link.outputs)
            value += ddot(np.tile(shared, link.outputs), params) / 2
            error += (link.outputs + 2) * UNIT * np.tile(most, link.outputs)
        blur = unit * ((self.columns + 2) * ddot(sizes, norms) + math.sqrt(target_square))
        return Point(params, gradient, error, blur, drift + 2 * blur, norms, value if valued else None, kept or None)

    def blur(self, params: Array, scales: Scales) -> float:
        """The length of float64's rounding error over all the records' scores, for rows that are not centred."""
        return (self.columns + 2) * UNIT * ddot(np.abs(params), np.tile(np.sqrt(scales.squares), self.link.outputs))

    def distance(self, point: Point, scales: Scales) -> tuple[float, float]:
        """A bound on |S(θ − θ*)| from the penalty's curvature alone, and the part of it that is rounding."""
        norms = point.norms
        assert norms is not None
        largest, slack = float(scales.columns.max()), math.sqrt(self.weight * self.link.curvature) * point.blur / 2

        def bound(gradient: Array) -> float:
            if not self.free:
                return largest * (length(gradient) + slack)
            size, last = len(self.records), abs(gradient[-1])
            means = length(norms) / math.sqrt(size)
            moved = length(gradient) + means * last + slack
            return (largest + means) * moved + last / (self.weight * size) + point.blur / math.sqrt(size)

        stretch = self.stretch(scales)
        return stretch * bound(np.abs(point.gradient) + point.error), stretch * bound(point.error)

    def shift(self, point: Point, rows: Array, targets: Array, sign: int) -> Array:
        """Add centred `rows` to the point's gradient, or take them out. Returns their scores."""
        link, sizes, table = self.link, np.abs(rows), self.table(point.params)
        self.gradients += len(rows)
        targets = targets - self.mean if self.mean else targets
        scores = self.times(rows, table)
        residuals = link.residuals(scores, targets)
        point.gradient = point.gradient + (sign * self.weight) * self._pull(rows.T, residuals).T.ravel()
        # A deleted record's terms cancel only up to the rounding of its scores, then and now.
        blur = (self.columns + 2) * UNIT * length(self.times(sizes, np.abs(table)).ravel("K"))
        blur += UNIT * length(targets) if self.mean else 0.0
        pull = length(residuals.ravel("K"))
        spill = 2 * link.curvature * blur + (len(rows) + 2) * UNIT * pull + 2 * link.residual_error(pull, len(rows))
        norms = sizes[0] if len(rows) == 1 else np.sqrt(np.einsum("ij,ij->j", rows, rows))
        norms = norms if link.outputs == 1 else np.tile(norms, link.outputs)
        point.error = point.error + (self.weight * spill) * norms + UNIT * np.abs(point.gradient)
        point.drift, point.norms, point.value, point.scores = max(point.drift, 2 * blur), None, None, None
        point.blur = math.hypot(point.blur, blur) if sign > 0 else point.blur
        return scores

    def stretch(self, scales: Scales) -> float:
        """How much undoing the centring can lengthen a change to θ, in the norm |S·|."""
        return 1.0 if self.offset is None else 1 + length(self.offset / scales.columns)

    def uncentre(self, params: Array) -> tuple[Array, float]:
        """θ for the rows as they are stored, and the rounding that this adds to the intercept."""
        if not self.free:
            return params, 0.0
        found, error = params.copy(), 0.0
        if self.offset is not None:
            found[-1] -= ddot(self.offset, params)
            error = UNIT * (self.columns * ddot(np.abs(self.offset), np.abs(params)) + abs(found[-1]))
        found[-1] += self.mean
        return found, error + UNIT * abs(found[-1])
