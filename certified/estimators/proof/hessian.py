"""The Hessian as a matrix, in a basis that the search proposes, with a bound on its error.

The Hessian is FᵀF. F has a row √weight B ⊗ x for each output of each record, and rows for the penalties. The error of F's column j
is relative to its length s_j, so in the basis T every error is a multiple of the *condition* Σ s_j |T_j|.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import dtrmm

from certified.estimators.compiled import kernel, summing
from certified.estimators.proof import bounds, losses, triangular
from certified.estimators.proof.bounds import TINY, UNIT
from certified.estimators.proof.curvature import Whitened
from certified.estimators.proof.losses import squared
from certified.estimators.proof.objective import Anchor, Objective
from certified.estimators.proof.rows import Rows, column_of
from certified.estimators.threads import shares
from certified.lifecycle.inputs import Array

_LONGEST_ROW = 1e60  # of a basis. Beyond it `LOWEST_EXPONENT` could matter


class Gram(NamedTuple):
    """FᵀF at an anchor's scores, with F in some basis."""

    matrix: Array  # the upper triangle
    roots: Array  # the lengths of F's columns before the change of basis
    chain: int  # the most additions that a term met


def gram(objective: Objective, anchor: Anchor, basis: Array | None = None) -> Gram:
    height, outputs = objective.shape
    size = height * outputs

    def product(blocks: Iterable[Array]) -> tuple[Array, Array, int]:
        matrix = np.zeros((size, size))
        squares = np.zeros(size)
        tallest = count = 0
        for factors in blocks:
            tallest = max(tallest, len(factors))
            count += 1
            if basis is not None:
                squares += np.einsum("ij,ij->j", factors, factors)
                factors = factors @ basis
            matrix += factors.T @ factors
        return matrix, squares, tallest + count

    penalties = [np.diag(np.repeat(np.sqrt(objective.penalty), outputs))]
    if outputs > 1:
        penalties.append(np.kron(np.diag(np.sqrt(objective.stiffness)), np.ones((1, outputs))))
    parts = _over_factors(product, objective, objective.rows, objective.loss.kind, anchor.scores)
    matrices, squares, chains = zip(*parts, product(penalties), strict=True)
    matrix = sum(matrices)
    roots = np.sqrt((np.diag(matrix) if basis is None else sum(squares)) + TINY**2)
    return Gram(np.triu(matrix), roots, max(chains) + len(chains))


def _over_factors[T](
    task: Callable[[Iterable[Array]], T], objective: Objective, rows: Rows, kind: int, scores: Array
) -> list[T]:
    """Give each thread some of the records' rows of F, a block at a time."""
    table = objective.table
    outputs = scores.shape[1]
    size = (table.width + 1) * outputs
    records = max(2**15 // size, min(size, 1024), 64) // outputs + 1

    def blocks(first: int, end: int) -> Iterator[Array]:
        room = np.empty((min(records, end - first) * outputs, size))
        for start in range(first, end, records):
            block = room[: min(records, end - start) * outputs]
            _fill(rows, kind, objective.intercept, scores, start, block)
            yield block

    return shares(
        lambda first, end: task(blocks(first, end)), table.used, table.used * outputs * size * (1 + size / 20)
    )


class Hessian:
    """A `Curvature` that follows edits and new anchors.

    `matrix` is within `error` of the whitened Hessian at the `reference` scores, over the current records.
    """

    def __init__(self, objective: Objective, anchor: Anchor, basis: Array, plain: Gram | None) -> None:
        """`plain` is this anchor's `gram` with no basis. Without it each row of F is whitened, which is slower.

        The error is then in proportion to the condition and not to its square, which exactly collinear columns need.
        """
        self._objective = objective
        self.basis = np.ascontiguousarray(np.triu(basis))
        self.lengths = np.linalg.norm(self.basis, axis=1).reshape(objective.shape) + TINY
        size = len(self.basis)
        own_units = objective.loss.own_units + 4
        found = plain or gram(objective, anchor, self.basis)
        condition = float(np.sum(found.roots * self.lengths.ravel()))
        if plain is None:
            self.matrix = np.ascontiguousarray(found.matrix)
            trace = float(np.trace(self.matrix))
            row_error = bounds.sum_error(UNIT, size + own_units, condition)
            self.error = bounds.product_error(math.sqrt(trace), row_error) + bounds.sum_error(UNIT, found.chain, trace)
        else:
            whole = plain.matrix + np.triu(plain.matrix, 1).T
            half = dtrmm(1.0, self.basis.T, whole.T, lower=1)
            self.matrix = np.ascontiguousarray(np.triu(dtrmm(1.0, self.basis, half, side=1)))
            self.error = bounds.sum_error(UNIT, found.chain + 2 * size + 2 * own_units, condition * condition)
        if not self.lengths.max() < _LONGEST_ROW:
            self.error = math.inf
        self.deviation = triangular.distance_from_identity(self.matrix)
        self.reference = anchor.scores.copy() if objective.loss.curvature_rate else anchor.scores
        self.leverage = math.nan  # until `measure_leverage`
        self._score_change = 0.0  # from the reference scores to the anchor's
        self._score_drift = 0.0  # the same, with the anchor's errors
        self._penalty_drift = 0.0
        self.follow(anchor)

    def measure_leverage(self) -> None:
        """R, from the longest whitened row."""
        objective = self._objective
        table = objective.table
        outputs = objective.loss.outputs
        if not objective.loss.curvature_rate:
            self.leverage = 0.0
            return
        height = table.width + 1
        # Each output's rows of T, in panels of columns. The rows below a panel's last column are 0 in it.
        edges = np.linspace(0, len(self.basis), min(height // 100, 6) + 2).astype(int)
        panels = [
            [np.ascontiguousarray(self.basis[output:end:outputs, start:end]) for start, end in pairwise(edges)]
            for output in range(outputs)
        ]

        def longest(blocks: Iterable[Array]) -> Any:
            found = 0.0
            for block in blocks:
                for own_panels in panels:
                    whitened = (block[:, : len(panel)] @ panel for panel in own_panels)
                    found = np.maximum(found, np.max(sum(np.einsum("ij,ij->i", each, each) for each in whitened)))
            return found

        unweighted = table.rows._replace(weights=table.rows.live)
        squares = _over_factors(longest, objective, unweighted, squared.KIND, np.zeros((table.used, 1)))
        error = bounds.sum_error(UNIT, table.width, float(np.sum(table.norms * self.lengths.max(axis=1))))
        error /= math.sqrt(table.lightest)
        self.leverage = objective.loss.curvature_rate * (math.sqrt(np.max(squares)) + error)

    def follow(self, anchor: Anchor) -> None:
        """Take note of a new anchor."""
        objective = self._objective
        if objective.loss.curvature_rate:
            live = objective.table.rows.live[: objective.table.used]
            self._score_change = losses.drift(objective.loss.kind, anchor.scores, self.reference, live)
            self._score_drift = self._score_change + anchor.drift

    def repenalise(self, penalty: Array) -> None:
        """Take note of a new penalty. The matrix keeps the one that it was made with."""
        reference = self._objective.penalty[:-1]
        self._penalty_drift = float(np.abs(np.log(penalty[:-1] / reference)).max(initial=0)) + 8 * UNIT

    @property
    def drift(self) -> float:
        """τ: the Hessian at the anchor is within a factor e^τ of the reference one."""
        return self._score_drift + self._penalty_drift

    def edit(self, anchor: Anchor, slots: Any, sign: int) -> None:
        """Add records or take them out, after the anchor has done so."""
        objective = self._objective
        loss = objective.loss
        if loss.curvature_rate:
            self._score_drift = self._score_change + anchor.drift
            if sign > 0:
                self.reference[slots] = anchor.scores[slots]
        arguments = objective.rows, loss.kind, objective.intercept, self.reference, slots, sign
        square, condition, longest, row_condition, deviation = _edit(*arguments, self.basis, self.lengths, self.matrix)
        terms = objective.table.longest + loss.outputs + loss.own_units + 2
        self.error += bounds.product_error(math.sqrt(square), bounds.sum_error(UNIT, terms, condition))
        largest = square + self.deviation + math.sqrt(len(self.matrix))
        self.error += bounds.sum_error(UNIT, len(slots) * loss.outputs, largest)
        self.deviation = deviation
        if sign > 0:
            added = loss.curvature_rate * (longest + bounds.sum_error(UNIT, terms, row_condition))
            if added > self.leverage or math.isnan(added):
                self.leverage = added

    def lowest(self) -> float:
        return bounds.lowest_curvature(self.deviation, self.error, self.drift)

    def whiten(self, anchor: Anchor) -> Whitened:
        norms = self._objective.table.norms
        gradient, norm, size, error = _whiten(
            self.basis, self.lengths, anchor.gradient, anchor.error, anchor.spill, norms
        )
        return Whitened(gradient, norm, error + bounds.sum_error(UNIT, len(gradient), size) + TINY)


@kernel
def _fill(rows: Rows, kind: int, intercept: bool, scores: Array, first: int, out: Array) -> None:
    values, indices, starts, _, live, weights, width, dense = rows
    outputs = scores.shape[1]
    factor = np.empty((outputs, outputs))
    flat = out.reshape(-1)
    if not (dense and outputs == 1):
        for place in range(len(flat)):
            flat[place] = 0
    for record in range(len(out) // outputs):
        slot = first + record
        start = starts[slot]
        if kind != squared.KIND or record == 0:
            losses.factor(kind, scores[slot], factor)
        root = np.sqrt(weights[slot]) * live[slot]
        if dense and outputs == 1:
            weight = factor[0, 0] * root
            for column in range(width):
                out[record, column] = weight * values[np.uintp(start + column)]
            out[record, width] = weight * intercept
            continue
        for row in range(outputs if live[slot] else 0):
            for output in range(outputs):
                weight = factor[row, output] * root
                for entry in range(start, starts[slot + 1]):
                    place = column_of(indices, dense, start, entry) * outputs + output
                    out[record * outputs + row, np.uintp(place)] = weight * values[np.uintp(entry)]
                out[record * outputs + row, width * outputs + output] = weight * intercept


@summing
def _edit(
    rows: Rows,
    kind: int,
    intercept: bool,
    reference: Array,
    slots: Any,
    sign: int,
    basis: Array,
    lengths: Array,
    matrix: Array,
) -> tuple[float, float, float, float, float]:
    """Returns |FT|² and the condition of the records' rows of F, the same of the longest x, and the new deviation."""
    values, indices, starts, _, _, weights, width, dense = rows
    outputs = reference.shape[1]
    size = len(basis)
    factor = np.empty((outputs, outputs))
    square = condition = longest = row_condition = 0.0
    deviation = np.inf
    for slot in slots:
        start = starts[slot]
        whitened = np.zeros((outputs, size))
        conditions = np.zeros(outputs)
        for output in range(outputs):
            for entry in range(start, starts[slot + 1] + intercept):
                stored = entry < starts[slot + 1]
                column = column_of(indices, dense, start, entry) if stored else width
                value = values[entry] if stored else 1.0
                triangular.add_row(whitened[output], value, basis, column * outputs + output)
                conditions[output] += abs(value) * lengths[column, output]
            longest = max(longest, triangular.length(whitened[output]))
            row_condition = max(row_condition, conditions[output])
        losses.factor(kind, reference[slot], factor)
        root = np.sqrt(weights[slot])
        for row in range(outputs):
            vector = np.zeros(size)
            for output in range(outputs):
                condition += abs(root * factor[row, output]) * conditions[output]
                for place in range(size):
                    vector[place] += root * factor[row, output] * whitened[output, place]
            square += triangular.length(vector) ** 2
            deviation = triangular.add_outer(matrix, float(sign), vector)
    return square, condition, longest, row_condition, deviation


@summing
def _whiten(
    basis: Array, lengths: Array, gradient: Array, error: Array, spill: float, norms: Array
) -> tuple[Array, float, float, float]:
    """Tᵀg, its length, Σ|g_j||T_j|, and the most that g's error can add."""
    outputs = gradient.shape[1]
    whitened = np.zeros(len(basis))
    size = total_error = 0.0
    for row in range(len(gradient)):
        square = 0.0
        for output in range(outputs):
            triangular.add_row(whitened, gradient[row, output], basis, row * outputs + output)
            size += abs(gradient[row, output]) * lengths[row, output]
            square += lengths[row, output] ** 2
        total_error += (error[row] + spill * norms[row]) * np.sqrt(square)
    return whitened, triangular.length(whitened), size, total_error
