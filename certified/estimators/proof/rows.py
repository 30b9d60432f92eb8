"""The records as kernels see them, and the two products of a pass: Xθ and Xᵀr."""

from typing import Any, NamedTuple

import numpy as np

from certified.estimators.compiled import inlined, kernel, summing
from certified.estimators.proof.instructions import LANES, add_scaled, fma, load, prefetch, store
from certified.lifecycle.inputs import Array

_AHEAD = 2048  # values. The processor does not foresee reads of four rows at once


class Rows(NamedTuple):
    """Record i is in slot i, and its values are `values[starts[i]:starts[i + 1]]`."""

    values: Array
    indices: Any  # each value's column. Empty if the rows are dense
    starts: Any
    targets: Array
    live: Array  # 1 in the slot of a current record, and otherwise 0
    weights: Array  # positive, in every slot that is live or being deleted
    width: int
    dense: bool


@inlined
def column_of(indices: Any, dense: bool, start: int, entry: int) -> int:
    """The column of `values[entry]`, in the row that begins at `start`."""
    return entry - start if dense else int(np.intp(indices[np.uintp(entry)]))


@summing
def dense_scores(block: Array, params: Array, intercept: float, out: Array) -> None:
    """Four rows at a time, which share the loads of `params`."""
    count, width = block.shape
    for row in range(count // 4):
        for place in range(4 * row * width + _AHEAD, 4 * (row + 1) * width + _AHEAD, LANES):
            prefetch(block, place)
        first = second = third = fourth = 0.0
        for column in range(width):
            first += block[4 * row, column] * params[column]
            second += block[4 * row + 1, column] * params[column]
            third += block[4 * row + 2, column] * params[column]
            fourth += block[4 * row + 3, column] * params[column]
        out[4 * row] = first + intercept
        out[4 * row + 1] = second + intercept
        out[4 * row + 2] = third + intercept
        out[4 * row + 3] = fourth + intercept
    for row in range(count - count % 4, count):
        total = intercept
        for column in range(width):
            total += block[row, column] * params[column]
        out[row] = total


@summing
def dense_pull(block: Array, residuals: Array, total: Array) -> None:
    count, width = block.shape
    for row in range(count // 4):
        first = residuals[4 * row]
        second = residuals[4 * row + 1]
        third = residuals[4 * row + 2]
        fourth = residuals[4 * row + 3]
        for column in range(width):
            upper = block[4 * row, column] * first + block[4 * row + 1, column] * second
            total[column] += upper + block[4 * row + 2, column] * third + block[4 * row + 3, column] * fourth
    for row in range(count - count % 4, count):
        residual = residuals[row]
        for column in range(width):
            total[column] += block[row, column] * residual


@kernel
def sparse_scores(values: Array, indices: Any, starts: Any, params: Array, intercept: float, out: Array) -> None:
    """Two sums of single numbers, which is quicker than the vector loads that the compiler would choose."""
    for row in range(len(out)):
        even = intercept
        odd = 0.0
        end = starts[row + 1]
        for entry in range(starts[row], end - 1, 2):
            even = fma(values[np.uintp(entry)], params[indices[np.uintp(entry)]], even)
            odd = fma(values[np.uintp(entry + 1)], params[indices[np.uintp(entry + 1)]], odd)
        if (end - starts[row]) % 2:
            even = fma(values[np.uintp(end - 1)], params[indices[np.uintp(end - 1)]], even)
        out[row] = even + odd


@summing
def sparse_pull(values: Array, indices: Any, starts: Any, residuals: Array, total: Array) -> None:
    for row in range(len(residuals)):
        residual = residuals[row]
        for entry in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            total[indices[entry]] += values[entry] * residual


@inlined
def _add_entry(total: Any, values: Array, indices: Any, dense: bool, start: int, entry: int, params: Array) -> Any:
    return add_scaled(total, values[np.uintp(entry)], load(params, column_of(indices, dense, start, entry) * LANES))


def score_chain(longest: int, dense: bool, outputs: int) -> int:
    """The most additions that a term meets in a score."""
    if outputs > 1:
        return longest // 4 + 5
    return longest if dense else longest // 2 + 2


@kernel
def lane_scores(rows: Rows, first: int, params: Array, out: Array) -> None:
    """For eight outputs: `params` has a row of them for each column and then the intercept, and `out` for each record."""
    values, indices, starts, _, _, _, width, dense = rows
    zeros = np.zeros(LANES)
    for row in range(len(out)):
        start = starts[first + row]
        end = starts[first + row + 1]
        # Four sums, so that none waits for another, and each is short.
        one = load(params, width * LANES)
        two = three = four = load(zeros, 0)
        for entry in range(start, end - 3, 4):
            one = _add_entry(one, values, indices, dense, start, entry, params)
            two = _add_entry(two, values, indices, dense, start, entry + 1, params)
            three = _add_entry(three, values, indices, dense, start, entry + 2, params)
            four = _add_entry(four, values, indices, dense, start, entry + 3, params)
        for entry in range(end - (end - start) % 4, end):
            one = _add_entry(one, values, indices, dense, start, entry, params)
        store(out, row * LANES, add_scaled(add_scaled(one, 1.0, two), 1.0, add_scaled(three, 1.0, four)))


@kernel
def lane_pull(rows: Rows, first: int, residuals: Array, total: Array) -> None:
    values, indices, starts, _, _, _, width, dense = rows
    for row in range(len(residuals)):
        start = starts[first + row]
        lanes = load(residuals, row * LANES)
        for entry in range(start, starts[first + row + 1]):
            place = column_of(indices, dense, start, entry) * LANES
            store(total, place, add_scaled(load(total, place), values[np.uintp(entry)], lanes))
        store(total, width * LANES, add_scaled(load(total, width * LANES), 1.0, lanes))
