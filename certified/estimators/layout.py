"""Choose how to store some rows. The choice changes speed and precision, and never a release."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from certified.estimators.compiled import kernel
from certified.estimators.proof.table import Layout, shifts_exactly
from certified.estimators.threads import shares
from certified.lifecycle.inputs import Array, Matrix

_SAMPLE = 256  # rows
_DENSE_SHARE = 0.4  # of the values; with fewer that are not zero, a pass is quicker over those alone
_WIDEST_MADE_DENSE = 4096


def choose_layout(
    matrices: Callable[[], Iterable[Matrix]], width: int, spares: int = 0, shifted: bool = True
) -> tuple[Layout, int]:
    """For the rows of all the matrices, which it may ask for twice. Also returns how many values a sparse layout holds.

    There are at least this many spare columns, for those that later rows or a wider design may bring. Only a model
    with an intercept can take `shifted` columns.
    """
    first = next(iter(matrices()))
    sample = first[:: first.shape[0] // _SAMPLE + 1]
    if isinstance(sample, np.ndarray):
        dense = bool(np.count_nonzero(sample) >= _DENSE_SHARE * sample.size)
        full = np.flatnonzero(sample.all(axis=0)) if len(sample) else np.arange(0)
    else:
        dense = width <= _WIDEST_MADE_DENSE and sample.nnz > _DENSE_SHARE * sample.shape[0] * width
        seen, counts = np.unique(sample.indices, return_counts=True)
        full = seen[counts == sample.shape[0]]
    far, shift = _far_columns(sample, full if shifted else full[:0])
    columns = np.arange(width if dense else 0)
    entries = 0
    for matrix in matrices() if len(far) or not dense else ():
        if len(far):
            exact = shifts_exactly(_dense_columns(matrix, far), shift)
            far = far[exact]
            shift = shift[exact]
        if not dense:
            present, count = _present(matrix)
            columns = np.union1d(columns, present)
            entries += count
    if not dense and len(columns) < width:
        spares = max(spares, min(len(columns) // 32 + 4, width - len(columns)))
    shifts = np.zeros(len(columns) + spares)
    shifts[columns.searchsorted(far)] = shift
    columns = np.append(columns, np.full(spares, -1))
    return Layout(dense, columns, shifts), entries


def _dense_columns(matrix: Matrix, columns: Any) -> Array:
    if isinstance(matrix, np.ndarray):
        return matrix[:, columns]
    return matrix[:, columns].toarray()


def _far_columns(sample: Matrix, full: Any) -> tuple[Any, Array]:
    """Those that vary little beside their size, such as timestamps, and a value from each."""
    if not len(full):
        return full, np.zeros(0)
    values = np.sort(_dense_columns(sample, full), axis=0)
    middle = values[len(values) // 2]
    far = values[-1] - values[0] < np.abs(middle) / 4
    return full[far], middle[far]


def _present(matrix: Matrix) -> tuple[Any, int]:
    """The columns that are not all zero, and the number of values that are not."""
    if not isinstance(matrix, np.ndarray):
        return np.unique(matrix.indices), matrix.nnz
    counts = sum(shares(lambda first, end: _count_nonzeros(matrix[first:end]), len(matrix), matrix.size))
    return np.flatnonzero(counts), int(np.sum(counts))


@kernel
def _count_nonzeros(matrix: Array) -> Any:
    counts = np.zeros(matrix.shape[1], np.int64)
    for row in range(len(matrix)):
        for column in range(len(counts)):
            counts[column] += matrix[row, column] != 0
    return counts
