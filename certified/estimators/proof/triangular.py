"""Products with the upper triangle of a matrix. BLAS has them too, but its threads would hold up the next pass."""

import numpy as np

from certified.estimators.compiled import summing
from certified.lifecycle.inputs import Array


@summing
def length(vector: Array) -> float:
    square = 0.0
    for place in range(len(vector)):
        square += vector[place] ** 2
    return np.sqrt(square)


@summing
def add_row(total: Array, factor: float, matrix: Array, row: int) -> None:
    for column in range(np.uintp(row), np.uintp(len(total))):
        total[column] += factor * matrix[np.uintp(row), column]


@summing
def times(matrix: Array, vector: Array) -> Array:
    found = np.empty(len(vector))
    for row in range(len(vector)):
        total = 0.0
        for column in range(np.uintp(row), np.uintp(len(vector))):
            total += matrix[row, column] * vector[column]
        found[row] = total
    return found


@summing
def add_symmetric_times(found: Array, matrix: Array, vector: Array, first: int, end: int) -> None:
    """Add what these rows of the triangle give to a symmetric matrix's product."""
    for row in range(first, end):
        factor = vector[np.uintp(row)]
        total = matrix[np.uintp(row), np.uintp(row)] * factor
        for column in range(np.uintp(row + 1), np.uintp(len(vector))):
            total += matrix[np.uintp(row), column] * vector[column]
            found[column] += matrix[np.uintp(row), column] * factor
        found[np.uintp(row)] += total


@summing
def add_outer(matrix: Array, sign: float, vector: Array) -> float:
    """Add sign × vvᵀ to a symmetric matrix. Returns its distance from the identity, in the Frobenius norm."""
    square = 0.0
    for row in range(len(vector)):
        factor = sign * vector[row]
        matrix[row, row] += factor * vector[row]
        beside = 0.0
        for column in range(np.uintp(row + 1), np.uintp(len(vector))):
            value = matrix[row, column] + factor * vector[column]
            matrix[row, column] = value
            beside += value * value
        square += 2 * beside + (matrix[row, row] - 1) ** 2
    return np.sqrt(square)


def distance_from_identity(matrix: Array) -> float:
    return add_outer(matrix, 0.0, np.zeros(len(matrix)))


@summing
def try_step(basis: Array, matrix: Array, gradient: Array, step: Array) -> tuple[Array, float, float]:
    """For a whitened gradient g and step δ: Tδ, |δ| and |g + Aδ|."""
    residual = gradient.copy()
    add_symmetric_times(residual, matrix, step, 0, len(step))
    return times(basis, step), length(step), length(residual)
