"""The stored rows, in slots that do not move, and upper bounds on their sizes."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from certified.estimators.compiled import kernel, summing
from certified.estimators.proof.rows import Rows
from certified.estimators.threads import shares
from certified.lifecycle.inputs import Array, Matrix

_LEAST_SQUARE = 1e-200  # covers the values whose squares underflow


class Layout(NamedTuple):
    """How the design's rows are stored. It changes the speed, and never a release."""

    dense: bool
    columns: Any  # the design's columns that are stored, in rising order. The others are all zero
    # A column far from zero is stored less this, which keeps its precision. See `shifts_exactly`.
    shift: Array


def shifts_exactly(values: Array, shift: Array) -> Any:
    """For each column, whether all its values are within a factor of 2 of the shift. Their difference is then exact."""
    sizes = values * np.sign(shift)
    return ((2 * sizes >= np.abs(shift)) & (sizes <= 2 * np.abs(shift))).all(axis=0)


class Table:
    """Slots fill from 0 up, and a deleted record leaves an empty one."""

    def __init__(self, layout: Layout, design_width: int, slots: int, entries: int) -> None:
        self.layout = layout
        self.design_width = design_width
        self.width = len(layout.columns)
        self.rows = Rows(
            values=np.zeros(slots * self.width if layout.dense else entries),
            indices=np.zeros(0 if layout.dense else entries, np.uint32),
            starts=np.zeros(slots + 1, np.int64),
            targets=np.zeros(slots),
            live=np.zeros(slots),
            width=self.width,
            dense=layout.dense,
        )
        self.used = 0  # slots
        self.count = 0  # current records
        self.longest = 0  # the most values that a row has
        # Upper bounds on the length of each column, and last on that of the intercept's column of ones.
        self.norms = np.full(self.width + 1, _LEAST_SQUARE**0.5)
        self._squares = np.full(self.width + 1, _LEAST_SQUARE)
        self._shifted = np.flatnonzero(layout.shift)

    @property
    def entries(self) -> int:
        return int(self.rows.starts[self.used])

    def admits(self, matrix: Matrix) -> bool:
        """Whether these rows of the design fit the layout and the room that is left."""
        if self.used + matrix.shape[0] > len(self.rows.live):
            return False
        if len(self._shifted):
            values = matrix[:, self.layout.columns[self._shifted]]
            values = values if isinstance(values, np.ndarray) else values.toarray()
            if not shifts_exactly(values, self.layout.shift[self._shifted]).all():
                return False
        if self.layout.dense:
            return True
        columns = matrix.nonzero()[1] if isinstance(matrix, np.ndarray) else matrix.indices
        return self.entries + len(columns) <= len(self.rows.values) and _all_among(columns, self.layout.columns)

    def append(self, matrix: Matrix, targets: Array) -> None:
        """Write rows that the table `admits` into the next slots."""
        rows = self.rows
        first = self.used
        end = first + len(targets)
        if rows.dense:
            rows.starts[first : end + 1] = np.arange(first, end + 1) * self.width
            block = rows.values[first * self.width : end * self.width].reshape(len(targets), self.width)
            if isinstance(matrix, np.ndarray):
                shares(lambda low, high: np.copyto(block[low:high], matrix[low:high]), len(targets), block.size)
            else:
                matrix.toarray(out=block)
        elif isinstance(matrix, np.ndarray):
            _write_nonzeros(rows, first, matrix, self.layout.columns)
        else:
            start = rows.starts[first]
            rows.starts[first : end + 1] = start + matrix.indptr
            rows.values[start : start + matrix.nnz] = matrix.data
            rows.indices[start : start + matrix.nnz] = self.layout.columns.searchsorted(matrix.indices)
        rows.targets[first:end] = targets
        rows.live[first:end] = 1
        if len(self._shifted):
            _shift(rows, first, end, self.layout.shift)
        self.used = end
        self.count += len(targets)
        self._measure(first, end)

    def take(self, slots: Any) -> Matrix:
        """The design's rows as they were given: an array if the layout is dense, and otherwise a CSR matrix."""
        rows = self.rows
        if rows.dense:
            return rows.values.reshape(-1, self.width)[slots] + self.layout.shift
        lengths = rows.starts[slots + 1] - rows.starts[slots]
        starts = np.concatenate([[0], lengths.cumsum()])
        entries = np.repeat(rows.starts[slots] - starts[:-1], lengths) + np.arange(starts[-1])
        places = rows.indices[entries]
        values = rows.values[entries] + self.layout.shift[places]
        return sparse.csr_array((values, self.layout.columns[places], starts), shape=(len(slots), self.design_width))

    def remeasure(self) -> None:
        """Tighten `norms`, which deletions leave as they were."""
        self._squares = np.full(self.width + 1, _LEAST_SQUARE)
        self._measure(0, self.used)

    def _measure(self, first: int, end: int) -> None:
        work = self.rows.starts[end] - self.rows.starts[first]
        parts = shares(lambda low, high: _squares(self.rows, first + low, first + high), end - first, work)
        for squares, longest in parts:
            self._squares += squares
            self.longest = max(self.longest, longest)
        self.norms = np.sqrt(self._squares)

    def runs(self, slots: int) -> list[tuple[int, int]]:
        """The used slots, this many at a time."""
        return list(pairwise([*range(0, self.used, slots), self.used]))


@kernel
def _all_among(columns: Any, stored: Any) -> bool:
    for column in columns:
        place = np.searchsorted(stored, column)
        if place == len(stored) or stored[place] != column:
            return False
    return True


@kernel
def _write_nonzeros(rows: Rows, first: int, matrix: Array, columns: Any) -> None:
    values, indices, starts = rows.values, rows.indices, rows.starts
    row_values = np.empty(len(columns) + 1)
    row_indices = np.empty(len(columns) + 1, np.uint32)
    for row in range(len(matrix)):
        found = 0
        for place in range(len(columns)):
            # Writing every value, and moving on only after one that is not zero, avoids a branch.
            value = matrix[row, np.uintp(columns[place])]
            row_values[np.uintp(found)] = value
            row_indices[np.uintp(found)] = place
            found += value != 0
        start = starts[first + row]
        for number in range(found):
            values[np.uintp(start + number)] = row_values[number]
            indices[np.uintp(start + number)] = row_indices[number]
        starts[first + row + 1] = start + found


@kernel
def _shift(rows: Rows, first: int, end: int, shift: Array) -> None:
    for slot in range(first, end):
        start = rows.starts[slot]
        for entry in range(start, rows.starts[slot + 1]):
            rows.values[entry] -= shift[entry - start if rows.dense else np.intp(rows.indices[entry])]


@summing
def _squares(rows: Rows, first: int, end: int) -> tuple[Array, int]:
    """Each column's sum of squares over the current records in these slots, and their longest row."""
    values, indices, starts, _, live, width, dense = rows
    squares = np.zeros(width + 1)
    longest = 0
    for slot in range(first, end):
        if not live[slot]:
            continue
        start = np.uintp(starts[slot])
        longest = max(longest, starts[slot + 1] - starts[slot])
        squares[width] += 1
        if dense:
            for column in range(width):
                squares[column] += values[start + np.uintp(column)] ** 2
        else:
            for entry in range(start, np.uintp(starts[slot + 1])):
                squares[indices[entry]] += values[entry] ** 2
    return squares, longest
