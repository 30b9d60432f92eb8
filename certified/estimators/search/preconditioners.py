"""Guesses at the inverse Hessian, each a function from a flat gradient to a flat step against it."""

from collections.abc import Callable
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.linalg.blas import ssyrk
from scipy.special import softmax

from certified.estimators.compiled import summing
from certified.estimators.proof import diagonal as diagonal_bound
from certified.estimators.proof import triangular
from certified.estimators.proof.objective import Objective
from certified.estimators.proof.prover import Prover
from certified.estimators.proof.rows import Rows, column_of
from certified.estimators.search.cost_model import SAMPLE_ROWS
from certified.estimators.threads import shares
from certified.lifecycle.inputs import Array

Preconditioner = Callable[[Array], Array]

_SCALING_ROWS = 8192


def _means(prover: Prover) -> Array:
    """Of the stored columns, and 0 for the intercept's."""
    objective = prover.objective
    table = objective.table
    means = np.zeros(table.width + 1)
    if objective.intercept:
        means[:-1] = prover.tally.moments()[0][:-1] - table.shift
    return means


def _curvatures(objective: Objective, scores: Array) -> Array:
    """Each record's, in a typical score."""
    if objective.loss.outputs == 1:
        return diagonal_bound.curvatures_of(objective.loss.kind, np.ascontiguousarray(scores))
    return (1 - np.square(softmax(scores, axis=1)).sum(axis=1)) / (objective.loss.outputs - 1)


class Scaling(NamedTuple):
    """Centres the columns, and divides each by its curvature."""

    means: Array
    scales: Array
    shared_scales: Array  # for a shift that all classes share

    def apply(self, gradient: Array) -> Array:
        if len(gradient) == len(self.means):
            return scale_one(gradient, self.means, self.scales)
        return _scale(gradient.reshape(len(self.means), -1), *self)


def scaling(prover: Prover) -> Scaling:
    objective = prover.objective
    outputs = objective.loss.outputs
    table = objective.table
    assert prover.anchor is not None
    slots = np.arange(0, table.used, table.used // _SCALING_ROWS + 1)
    weights = (table.rows.live * table.rows.weights)[slots] * _curvatures(objective, prover.anchor.scores[slots])
    weights *= table.used / len(slots)
    total = weights.sum() + 1e-6 * prover.grid.weight
    means = _means(prover)
    # A sample may miss a rare column, so a little of its overall variance is added.
    squares = np.maximum(_centred_squares(table.rows, slots, weights, means), 0) + 0.05 * total * prover.grid.variances
    squares[-1] = total * objective.intercept
    scales = 1 / (squares + objective.penalty)
    shared_scales = 1 / (outputs * objective.stiffness + objective.penalty) if outputs > 1 else scales
    return Scaling(means, scales, shared_scales)


@summing
def _centred_squares(rows: Rows, slots: Any, weights: Array, means: Array) -> Array:
    """Each column's Σ weight × (x − mean)²."""
    values, indices, starts, _, _, _, _, dense = rows
    squares = np.zeros(len(means))
    total = 0.0
    for number, slot in enumerate(slots):
        total += weights[number]
        for entry in range(starts[slot], starts[slot + 1]):
            column = column_of(indices, dense, starts[slot], entry)
            squares[column] += weights[number] * values[entry] * (values[entry] - 2 * means[column])
    for column in range(len(means)):
        squares[column] += total * means[column] ** 2
    return squares


@summing
def scale_one(gradient: Array, means: Array, scales: Array) -> Array:
    """A `Scaling` for one output."""
    step = np.empty(len(gradient))
    last = gradient[-1]
    moved = 0.0
    for row in range(len(step)):
        step[row] = (gradient[row] - means[row] * last) * scales[row]
        moved += means[row] * step[row]
    step[-1] -= moved
    return step


@summing
def _scale(gradient: Array, means: Array, scales: Array, shared_scales: Array) -> Array:
    height, outputs = gradient.shape
    step = np.empty(height * outputs)
    # The shift that all classes share meets the stiffness alone, and no data.
    shared = np.zeros(height)
    for row in range(height):
        for output in range(outputs):
            shared[row] += gradient[row, output] / outputs
    for output in range(outputs):
        last = gradient[-1, output] - shared[-1]
        moved = 0.0
        for row in range(height):
            own = (gradient[row, output] - shared[row] - means[row] * last) * scales[row]
            step[row * outputs + output] = own + shared[row] * shared_scales[row]
            moved += means[row] * own
        step[(height - 1) * outputs + output] -= moved
    return step


def from_basis(basis: Array) -> Preconditioner:
    """For an upper triangular basis in which the Hessian is about the identity."""
    return lambda gradient: triangular.times(basis, _transposed_times(basis, gradient))


@summing
def _transposed_times(basis: Array, vector: Array) -> Array:
    found = np.zeros(len(vector))
    for row in range(len(vector)):
        triangular.add_row(found, vector[row], basis, row)
    return found


def sampled_inverse(prover: Prover) -> Preconditioner:
    """The inverse, in float32, of a Hessian from the records that weigh most in it."""
    objective = prover.objective
    assert prover.anchor is not None
    height, outputs = objective.shape
    size = height * outputs
    means = _means(prover)
    # Columns are centred and scaled, and come class by class, so that each pair of classes has a block.
    spreads = np.sqrt(prover.grid.weight * prover.grid.variances + objective.penalty)
    spreads[-1] = np.sqrt(prover.grid.weight + 1)
    matrix = _sampled_hessian(prover, means, spreads)
    diagonal = matrix.diagonal() + np.tile(objective.penalty / spreads**2, outputs).astype(np.float32)
    blocks = matrix.reshape(outputs, height, outputs, height)
    rows = np.arange(height)
    if outputs > 1:
        # The shared shift is solved for apart, so any curvature of the right size will do for it here.
        shared = diagonal.reshape(outputs, height).mean(axis=0) / outputs
        blocks[:, rows, :, rows] += shared[:, None, None]
        diagonal += np.tile(shared, outputs)
    diagonal += 1e-30
    inverse = _invert(matrix, diagonal)
    shared_scales = 1 / (outputs * objective.stiffness + objective.penalty) if outputs > 1 else 0 * spreads

    def product(vector: Any, first: int, end: int) -> Any:
        # Later rows of a triangle are shorter.
        first, end = (size - int(size * np.sqrt(1 - each / size)) for each in (first, end))
        found: Any = np.zeros(size, np.float32)
        triangular.add_symmetric_times(found, inverse, vector, first, end)
        return found

    def apply(flat: Array) -> Array:
        gradient = flat.reshape(height, outputs)
        shared = gradient.mean(axis=1, keepdims=True) * (outputs > 1)
        gradient = gradient - shared
        vector = ((gradient - means[:, None] * gradient[-1]) / spreads[:, None]).T.ravel()
        largest = np.abs(vector).max() + 1e-300
        vector = (vector / largest).astype(np.float32)
        found: Any = sum(shares(lambda first, end: product(vector, first, end), size, size * size / 4))
        step = found.reshape(outputs, height).T * (largest / spreads[:, None])
        step[-1] -= (means[:, None] * step).sum(axis=0)
        step -= step.mean(axis=1, keepdims=True) * (outputs > 1)
        return (step + shared * shared_scales[:, None]).ravel()

    return apply


def _sampled_hessian(prover: Prover, means: Array, spreads: Array) -> Any:
    """Of the loss alone. Both triangles are filled."""
    objective = prover.objective
    table = objective.table
    height, outputs = objective.shape
    assert prover.anchor is not None
    scores = prover.anchor.scores[: table.used]
    live = (table.rows.live * table.rows.weights)[: table.used]
    # Softmax's Hessian is a sum over the pairs of classes, of the product of their probabilities.
    chances = (
        softmax(scores, axis=1).T.copy()
        if outputs > 1
        else np.array([_curvatures(objective, scores), np.ones(table.used)])
    )
    matrix = np.zeros((outputs, height, outputs, height), np.float32)
    rng = np.random.default_rng(0)
    for one, other in combinations(range(len(chances)), 2):
        weights = live * chances[one] * chances[other]
        kept = _inclusion(weights, SAMPLE_ROWS * height)
        slots = np.flatnonzero(rng.random(len(kept)) < kept)
        rows: Any = np.empty((len(slots), height), np.float32)
        roots = np.sqrt(weights[slots] / kept[slots])
        _standardise(table.rows, slots, roots, means, 1 / spreads, objective.intercept, rows)
        block = np.zeros((height, height), np.float32)
        if len(slots):
            block = ssyrk(1.0, rows.T)
            block = block + np.triu(block, 1).T
        matrix[one, :, one] += block
        if outputs > 1:
            matrix[other, :, other] += block
            matrix[one, :, other] = matrix[other, :, one] = -block
    return matrix.reshape(height * outputs, -1)


def _inclusion(weights: Array, count: int) -> Array:
    """Chances in proportion to the weights, but at most 1, that keep about `count` records."""
    chances = np.zeros(len(weights))
    rate = 0.0
    for _ in range(4):
        rest = weights[chances < 1].sum()
        if rest < 1e-100:
            break
        rate = max(rate, (count - np.count_nonzero(chances == 1)) / rest)
        chances = np.minimum(weights * rate, 1)
    return np.where(weights > 1e-20, chances, 0)  # smaller ones would be subnormal in float32, and slow


@summing
def _standardise(
    rows: Rows, slots: Any, roots: Array, means: Array, scales: Array, intercept: bool, out: Array
) -> None:
    row = np.empty(rows.width + 1)
    for number, slot in enumerate(slots):
        for column in range(len(row)):
            row[column] = -means[column]
        row[-1] = intercept
        start = rows.starts[slot]
        for entry in range(start, rows.starts[slot + 1]):
            row[entry - start if rows.dense else np.intp(rows.indices[entry])] += rows.values[entry]
        for column in range(len(row)):
            out[number, column] = row[column] * scales[column] * roots[number]


def _invert(matrix: Array, diagonal: Array) -> Array:
    """In place, in the upper triangle. The diagonal is raised until the factorisation succeeds."""
    for shift in 2e-6 * 30.0 ** np.arange(6):
        np.fill_diagonal(matrix, diagonal * (1 + shift))
        _, failed = lapack.spotrf(matrix.T, lower=1, clean=0, overwrite_a=1)
        if not failed:
            lapack.spotri(matrix.T, lower=1, overwrite_c=1)
            return matrix
        for row in range(len(matrix)):  # the other triangle is untouched
            matrix[row, row:] = matrix[row:, row]
    matrix.fill(0)
    np.fill_diagonal(matrix, 1 / diagonal)
    return matrix
