"""Rows kept in blocks, so that changing a few never copies the rest.

`write` and `truncate` can be repeated after an interrupt with the same result.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from certified.lifecycle.inputs import Array, Matrix

# A block, some of its rows, and which of the caller's positions those are: two slices, or two arrays.
Place = tuple[int, Any, Any]


def locate(positions: Any, height: int) -> list[Place]:
    """Group `positions` by block."""
    count = len(positions)
    if count == 1:
        block, row = divmod(int(positions[0]), height)
        return [(block, slice(row, row + 1), slice(0, 1))]
    if count == 0:
        return []
    if isinstance(positions, range):
        starts = [0, *range(height - positions[0] % height, count, height)]
        return [
            (positions[start] // height, slice(row := positions[start] % height, row + end - start), slice(start, end))
            for start, end in pairwise([*starts, count])
        ]
    blocks, rows = np.divmod(positions, height)
    order = np.argsort(blocks, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1)
    return [(int(blocks[group[0]]), rows[group], group) for group in groups]


class DenseRows:
    def __init__(self, row_shape: tuple[int, ...], height: int, dtype: type = np.float64) -> None:
        self.row_shape, self.height, self.dtype = row_shape, height, dtype
        self._blocks: list[Array] = []

    def take(self, places: list[Place], count: int) -> Array:
        taken = np.empty((count, *self.row_shape))
        for block, rows, which in places:
            taken[which] = self._blocks[block][rows]
        return taken

    def write(self, places: list[Place], new: Matrix) -> None:
        """At rising positions. Those past the last row must be located as a range."""
        new = self.matrix(new)
        for block, rows, which in places:
            if block == len(self._blocks):
                self._blocks.append(np.zeros((self.height, *self.row_shape), self.dtype))
            self._blocks[block][rows] = new[which]

    def truncate(self, tail: list[Place]) -> None:
        """Overwrite the last rows."""
        for block, rows, _ in tail:
            if block < len(self._blocks):
                self._blocks[block][rows] = 0
        # The spare block saves a stream that hovers at a boundary an allocation for each request.
        del self._blocks[tail[0][0] + 2 :]

    def wipe(self) -> None:
        for block in self._blocks:
            block.fill(0)

    def block(self, number: int, size: int) -> Array:
        return self._blocks[number][: size - number * self.height]

    @staticmethod
    def matrix(taken: Matrix) -> Array:
        return taken if isinstance(taken, np.ndarray) else taken.toarray()


class _Piece(NamedTuple):
    """Consecutive CSR rows as bare arrays, since SciPy's constructors cost more than a request may."""

    data: Array
    indices: Any
    indptr: Any

    def fill(self, value: int) -> None:
        self.data.fill(value)
        self.indices.fill(value)

    def cut(self, first: int, end: int) -> "_Piece":
        indptr = self.indptr[first : end + 1]
        if len(indptr) == 0:
            return _NO_ROWS
        return _Piece(self.data[indptr[0] : indptr[-1]], self.indices[indptr[0] : indptr[-1]], indptr)

    def pick(self, rows: Any) -> "_Piece":
        if isinstance(rows, slice):
            return self.cut(rows.start, rows.stop)
        starts = self.indptr[rows] - self.indptr[0]
        lengths = self.indptr[rows + 1] - self.indptr[rows]
        indptr = np.concatenate([[0], lengths.cumsum()]).astype(self.indptr.dtype)
        entries = np.repeat(starts - indptr[:-1], lengths) + np.arange(indptr[-1])
        return _Piece(self.data[entries], self.indices[entries], indptr)


_NO_ROWS = _Piece(np.empty(0), np.empty(0, np.int32), np.zeros(1, np.int32))


def _join(pieces: list[_Piece]) -> _Piece:
    total, pointers = 0, [_NO_ROWS.indptr]
    for piece in pieces:
        pointers.append(piece.indptr[1:] + (total - int(piece.indptr[0])))
        total += len(piece.data)
    data, indices, _ = zip(_NO_ROWS, *pieces, strict=True)
    kind = np.int32 if total < 2**31 else np.int64
    return _Piece(np.concatenate(data), np.concatenate(indices, dtype=np.int32), np.concatenate(pointers, dtype=kind))


class SparseRows:
    """The same interface for CSR rows. A changed block is rebuilt, and its old arrays are overwritten."""

    def __init__(self, columns: int, height: int) -> None:
        self.columns, self.height = columns, height
        self._blocks: list[_Piece] = []

    def take(self, places: list[Place], count: int) -> _Piece:
        taken = _join([self._blocks[block].pick(rows) for block, rows, _ in places])
        if len(places) < 2 or isinstance(places[0][2], slice):
            return taken
        return taken.pick(np.argsort(np.concatenate([which for _, _, which in places])))

    def write(self, places: list[Place], new: Matrix) -> None:
        new = sparse.csr_array(new) if isinstance(new, np.ndarray) else new
        new = _Piece(new.data, new.indices, new.indptr)
        for block, rows, which in places:
            if block == len(self._blocks):
                self._blocks.append(_NO_ROWS)
            old = self._blocks[block]
            if isinstance(rows, slice):
                self._blocks[block] = _join([old.cut(0, rows.start), new.pick(which), old.cut(rows.stop, self.height)])
            else:
                order = np.arange(len(old.indptr) - 1)
                order[rows] = len(order) + np.arange(len(rows))
                self._blocks[block] = _join([old, new.pick(which)]).pick(order)
            old.fill(0)

    def truncate(self, tail: list[Place]) -> None:
        for block, rows, _ in tail:
            if block < len(self._blocks):
                old = self._blocks[block]
                self._blocks[block] = old.cut(0, rows.start)
                old.cut(rows.start, self.height).fill(0)
        del self._blocks[tail[0][0] + 1 :]

    def block(self, number: int, size: int) -> Matrix:
        matrix, old = self.matrix(self._blocks[number]), self._blocks[number]
        if not np.may_share_memory(matrix.data, old.data):  # SciPy copies a short slice, and there must be one copy
            self._blocks[number] = _Piece(matrix.data, matrix.indices.copy(), matrix.indptr)
            matrix.indices = self._blocks[number].indices
            old.fill(0)
        return matrix

    def matrix(self, taken: Matrix) -> Matrix:
        if not isinstance(taken, _Piece):
            return sparse.csr_array(taken)
        return sparse.csr_array(tuple(taken), shape=(len(taken.indptr) - 1, self.columns))


def block_height(columns: int, dense: bool) -> int:
    """A function of the shape alone, so that a layout in insertion order remembers nothing."""
    if dense:
        # About 6 MB: still in the cache for a gradient's second product, yet enough for BLAS to use threads.
        return min(max(800_000 // columns, 1), 16_384)
    # Each block adds a dense vector to the gradient, so it should hold about as many entries as one.
    return min(max(columns // 8, 1024), 65_536)


def empty_like(rows: Matrix) -> DenseRows | SparseRows:
    columns, dense = rows.shape[1], isinstance(rows, np.ndarray)
    height = block_height(columns, dense)
    return DenseRows((columns,), height) if dense else SparseRows(columns, height)
