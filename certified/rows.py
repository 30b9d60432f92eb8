"""Rows kept in blocks, so that changing a few never copies the rest.

`write` and `truncate` can be repeated after an interrupt with the same result.
"""

from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from certified.inputs import Array, Matrix

Run = tuple[int, int, int, int]  # a block, its first row and end row, and the index of the run's first position


def runs(positions: Any, height: int) -> list[Run]:
    """Cut `positions` into runs of neighbours within a block."""
    count = len(positions)
    if count < 2:
        return [(positions[0] // height, (first := positions[0] % height), first + 1, 0)] if count else []
    if isinstance(positions, range):
        starts = [0, *range(height - positions[0] % height, count, height)]
        blocks, firsts = zip(*(divmod(positions[start], height) for start in starts), strict=True)
    else:
        places = np.asarray(positions)
        starts = [0, *(np.flatnonzero((np.diff(places) != 1) | (places[1:] % height == 0)) + 1).tolist()]
        blocks, firsts = (each.tolist() for each in np.divmod(places[starts], height))
    return [
        (block, first, first + end - start, start)
        for block, first, start, end in zip(blocks, firsts, starts, [*starts[1:], count], strict=True)
    ]


class DenseRows:
    def __init__(self, row_shape: tuple[int, ...], height: int) -> None:
        self.row_shape, self.height = row_shape, height
        self._blocks: list[Array] = []

    def take(self, places: list[Run], count: int) -> Array:
        taken = np.empty((count, *self.row_shape))
        for block, first, end, start in places:
            taken[start : start + end - first] = self._blocks[block][first:end]
        return taken

    def write(self, places: list[Run], rows: Matrix) -> None:
        """Put `rows` at rising positions, which may continue past the last row."""
        if not isinstance(rows, np.ndarray):
            rows = rows.toarray()
        for block, first, end, start in places:
            if block == len(self._blocks):
                self._blocks.append(np.zeros((self.height, *self.row_shape)))
            self._blocks[block][first:end] = rows[start : start + end - first]

    def truncate(self, tail: list[Run]) -> None:
        """Overwrite the last rows."""
        for block, first, end, _ in tail:
            if block < len(self._blocks):
                self._blocks[block][first:end] = 0
        # The spare block saves a stream that hovers at a boundary an allocation for each request.
        del self._blocks[tail[0][0] + 2 :]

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

    def take(self, places: list[Run], count: int) -> _Piece:
        return _join([self._blocks[block].cut(first, end) for block, first, end, _ in places])

    def write(self, places: list[Run], rows: Matrix) -> None:
        if isinstance(rows, np.ndarray):
            rows = sparse.csr_array(rows)
        new = _Piece(rows.data, rows.indices, rows.indptr)
        for block, changes in groupby(places, itemgetter(0)):
            if block == len(self._blocks):
                self._blocks.append(_NO_ROWS)
            old, done = self._blocks[block], 0
            pieces: list[_Piece] = []
            for _, first, end, start in changes:
                pieces += old.cut(done, first), new.cut(start, start + end - first)
                done = end
            self._blocks[block] = _join([*pieces, old.cut(done, self.height)])
            old.fill(0)

    def truncate(self, tail: list[Run]) -> None:
        for block, first, _, _ in tail:
            if block < len(self._blocks):
                old = self._blocks[block]
                self._blocks[block] = old.cut(0, first)
                old.cut(first, self.height).fill(0)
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
