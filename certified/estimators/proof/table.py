"""The stored rows, in slots that do not move, and upper bounds on their sizes."""

import math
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
    columns: Any  # the design's column that each stored one holds, or −1 for a spare. The others are all zero
    # A column far from zero is stored less this, which keeps its precision. See `shifts_exactly`.
    shift: Array


def shifts_exactly(values: Array, shift: Array) -> Any:
    """For each column, whether all its values are within a factor of 2 of the shift. Their difference is then exact."""
    sizes = values * np.sign(shift)
    return ((2 * sizes >= np.abs(shift)) & (sizes <= 2 * np.abs(shift))).all(axis=0)


class Table:
    """Slots fill from 0 up, and a deleted record leaves an empty one. Every record has a positive weight."""

    def __init__(self, layout: Layout, design_width: int, slots: int, entries: int, targets: int = 1) -> None:
        self.dense = layout.dense
        self.shift = layout.shift
        self.width = len(layout.columns)
        self.targets = np.zeros((targets, slots))
        self.sample_weights = np.zeros(slots)
        self.class_weights: Array | None = None  # `rows.weights` has the product of the two
        self.rows = Rows(
            values=np.zeros(slots * self.width if layout.dense else entries),
            indices=np.zeros(0 if layout.dense else entries, np.uint32),
            starts=np.zeros(slots + 1, np.int64),
            targets=self.targets[0],
            live=np.zeros(slots),
            weights=self.sample_weights,
            width=self.width,
            dense=layout.dense,
        )
        self.used = 0  # slots
        self.count = 0  # current records
        self.longest = 0  # the most values that a row has
        self.measurements = 0  # an error that was bounded by `norms` before the latest may exceed them now
        self._shifted = np.flatnonzero(layout.shift)
        self._label(layout.columns, design_width)
        self.remeasure()

    @property
    def entries(self) -> int:
        return int(self.rows.starts[self.used])

    def _label(self, columns: Any, design_width: int) -> None:
        self.columns = columns
        self.design_width = design_width
        places = np.argsort(columns, kind="stable")[np.count_nonzero(columns < 0) :]
        self.order = np.append(places, self.width)  # the stored columns in the design's order, and then the intercept
        self.design_columns = columns[places]
        self.in_order = design_width == self.width and np.array_equal(columns, np.arange(design_width))

    def relabel(self, new_places: Any, design_width: int) -> None:
        """Follow a change of the design, whose column j is now `new_places[j]`.

        One that is gone has −1 and becomes a spare. It must be all zero in the current records.
        """
        self._label(np.where(self.columns >= 0, np.append(new_places, -1)[self.columns], -1), design_width)

    def _unknown_columns(self, matrix: Matrix) -> Any:
        """The design's columns that these rows use and the table does not store."""
        if len(self.design_columns) == self.design_width:
            return self.columns[:0]
        used = matrix.any(axis=0).nonzero()[0] if isinstance(matrix, np.ndarray) else matrix.indices
        known = np.append(self.design_columns, -1)[self.design_columns.searchsorted(used)] == used
        return used[:0] if known.all() else np.unique(used[~known])

    def _spares(self) -> Any:
        return np.flatnonzero((self.columns < 0) & (self.shift == 0))

    def admits(self, matrix: Matrix) -> bool:
        """Whether these rows of the design fit the layout and the room that is left."""
        if self.used + matrix.shape[0] > len(self.rows.live):
            return False
        if len(self._shifted):
            values = matrix[:, self.columns[self._shifted]]
            values = values if isinstance(values, np.ndarray) else values.toarray()
            if (self.columns[self._shifted] < 0).any() or not shifts_exactly(values, self.shift[self._shifted]).all():
                return False
        unknown = self._unknown_columns(matrix)
        if len(unknown) and len(unknown) > len(self._spares()):
            return False
        if self.dense:
            return True
        entries = np.count_nonzero(matrix) if isinstance(matrix, np.ndarray) else matrix.nnz
        return bool(self.entries + entries <= len(self.rows.values))

    def append(self, matrix: Matrix, targets: Array, weights: Array | None = None, planned: bool = False) -> None:
        """Write rows that the table `admits` into the next slots. `targets` has a column for each, if there are several.

        With `planned`, the layout was chosen for these rows, so they need no spare.
        """
        unknown = () if planned else self._unknown_columns(matrix)
        if len(unknown):
            columns = self.columns.copy()
            columns[self._spares()[: len(unknown)]] = unknown
            self._label(columns, self.design_width)
        first = self.used
        end = first + len(targets)
        self._write(matrix, first, end)
        self.targets[:, first:end] = targets.T
        self.sample_weights[first:end] = 1 if weights is None else weights
        self.rows.live[first:end] = 1
        self._weigh(first, end)
        if len(self._shifted):
            _shift(self.rows, first, end, self.shift)
        self.used = end
        self.count += len(targets)
        self._measure(first, end)

    def _write(self, matrix: Matrix, first: int, end: int) -> None:
        rows = self.rows
        if not isinstance(matrix, np.ndarray):
            places = self.order[self.design_columns.searchsorted(matrix.indices)]
            _write_sparse(rows, first, matrix.data, places, matrix.indptr.astype(np.int64))
        elif not self.dense:
            _write_nonzeros(rows, first, matrix, self.design_columns, self.order)
        else:
            rows.starts[first : end + 1] = np.arange(first, end + 1) * self.width
            block = rows.values[first * self.width : end * self.width].reshape(end - first, self.width)
            if self.in_order:
                shares(lambda low, high: np.copyto(block[low:high], matrix[low:high]), end - first, block.size)
            else:
                block[:, self.order[:-1]] = matrix[:, self.design_columns]

    def reweigh(self, class_weights: Array) -> None:
        """Multiply each record's weight by that of its class, in place of any earlier ones."""
        if self.rows.weights is self.sample_weights:
            self.rows = self.rows._replace(weights=np.zeros(len(self.sample_weights)))
        self.class_weights = class_weights
        self._weigh(0, self.used)
        self.remeasure()

    def _weigh(self, first: int, end: int) -> None:
        if self.class_weights is not None:
            factors = self.class_weights[self.targets[0, first:end].astype(np.intp)]
            self.rows.weights[first:end] = self.sample_weights[first:end] * factors

    def take(self, slots: Any) -> Matrix:
        """The design's rows as they were given: an array if they are stored as that, and otherwise a CSR matrix."""
        rows = self.rows
        if self.dense and self.in_order:
            return rows.values.reshape(len(rows.live), self.width)[slots] + self.shift
        lengths = rows.starts[slots + 1] - rows.starts[slots]
        starts = np.concatenate([[0], lengths.cumsum()])
        entries = np.repeat(rows.starts[slots] - starts[:-1], lengths) + np.arange(starts[-1])
        places = entries % max(self.width, 1) if self.dense else rows.indices[entries]
        values = rows.values[entries] + self.shift[places]
        columns = np.maximum(self.columns[places], 0)  # a spare's values are 0
        matrix = sparse.csr_array((values, columns, starts), shape=(len(slots), self.design_width))
        matrix.eliminate_zeros()
        matrix.sort_indices()
        return matrix

    def remeasure(self) -> None:
        """Tighten `norms`, which deletions leave as they were."""
        self._squares = np.full(self.width + 1, _LEAST_SQUARE)
        self.measurements += 1
        self.lightest = math.inf  # of the weights
        self._measure(0, self.used)

    def _measure(self, first: int, end: int) -> None:
        work = self.rows.starts[end] - self.rows.starts[first]
        parts = shares(lambda low, high: _squares(self.rows, first + low, first + high), end - first, work)
        for squares, longest, lightest in parts:
            self._squares += squares
            self.longest = max(self.longest, longest)
            self.lightest = min(self.lightest, lightest)
        # Upper bounds on each column's √(Σ weight × x²), and last on that of the intercept's column of ones.
        self.norms = np.sqrt(self._squares)

    def runs(self, slots: int) -> list[tuple[int, int]]:
        """The used slots, this many at a time."""
        return list(pairwise([*range(0, self.used, slots), self.used]))


@kernel
def _write_sparse(rows: Rows, first: int, data: Array, places: Any, pointers: Any) -> None:
    for row in range(len(pointers) - 1):
        start = rows.starts[first + row]
        length = pointers[row + 1] - pointers[row]
        rows.starts[first + row + 1] = start + (rows.width if rows.dense else length)
        for number in range(length):
            entry = pointers[row] + number
            if rows.dense:
                rows.values[start + places[entry]] = data[entry]
            else:
                rows.values[start + number] = data[entry]
                rows.indices[start + number] = places[entry]


@kernel
def _write_nonzeros(rows: Rows, first: int, matrix: Array, columns: Any, places: Any) -> None:
    values, indices, starts = rows.values, rows.indices, rows.starts
    row_values = np.empty(len(columns) + 1)
    row_indices = np.empty(len(columns) + 1, np.uint32)
    for row in range(len(matrix)):
        found = 0
        for place in range(len(columns)):
            # Writing every value, and moving on only after one that is not zero, avoids a branch.
            value = matrix[row, np.uintp(columns[place])]
            row_values[np.uintp(found)] = value
            row_indices[np.uintp(found)] = places[place]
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
def _squares(rows: Rows, first: int, end: int) -> tuple[Array, int, float]:
    """Over the current records in these slots: each column's weighted squares, the longest row and the least weight."""
    values, indices, starts, _, live, weights, width, dense = rows
    squares = np.zeros(width + 1)
    longest = 0
    lightest = np.inf
    for slot in range(first, end):
        if not live[slot]:
            continue
        start = np.uintp(starts[slot])
        longest = max(longest, starts[slot + 1] - starts[slot])
        weight = weights[slot]
        lightest = min(lightest, weight)
        squares[width] += weight
        if dense:
            for column in range(width):
                squares[column] += weight * values[start + np.uintp(column)] ** 2
        else:
            for entry in range(start, np.uintp(starts[slot + 1])):
                squares[indices[entry]] += weight * values[entry] ** 2
    return squares, longest, lightest
