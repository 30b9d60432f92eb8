"""Rows kept in blocks, so that changing a few never copies the rest.

`write` and `truncate` can be repeated after an interrupt with the same result.
"""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from certified.inputs import Array, Matrix


def runs(positions: Sequence[int], height: int) -> list[tuple[int, int, int, int]]:
    """Cut `positions` into runs of neighbours: (block, first row, end row, index of the run's start)."""
    start, count, found = 0, len(positions), []
    while start < count:
        block, first = divmod(positions[start], height)
        end = start + 1
        if end < count:
            limit = min(count, start + height - first)
            end = limit if type(positions) is range else end
            while end < limit and positions[end] == positions[end - 1] + 1:
                end += 1
        found.append((block, first, first + end - start, start))
        start = end
    return found


class DenseRows:
    def __init__(self, row_shape: tuple[int, ...], height: int) -> None:
        self.row_shape, self.height = row_shape, height
        self._blocks: list[Array] = []

    def take(self, positions: Sequence[int]) -> Array:
        taken = np.empty((len(positions), *self.row_shape))
        for block, first, end, start in runs(positions, self.height):
            taken[start : start + end - first] = self._blocks[block][first:end]
        return taken

    def write(self, positions: Sequence[int], rows: Matrix) -> None:
        """Put `rows` at rising `positions`, which may continue past the last row."""
        if not isinstance(rows, np.ndarray):
            rows = rows.toarray()
        for block, first, end, start in runs(positions, self.height):
            if block == len(self._blocks):
                self._blocks.append(np.zeros((self.height, *self.row_shape)))
            self._blocks[block][first:end] = rows[start : start + end - first]

    def truncate(self, size: int, old_size: int) -> None:
        """Overwrite the rows from `size` on."""
        for block, first, end, _ in runs(range(size, old_size), self.height):
            if block < len(self._blocks):
                self._blocks[block][first:end] = 0
        # The spare block spares a stream that hovers at a boundary an allocation per request.
        del self._blocks[size // self.height + 2 :]

    def block(self, number: int, size: int) -> Array:
        return self._blocks[number][: size - number * self.height]

    def matrix(self, taken: Array) -> Array:
        return taken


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

    def take(self, positions: Sequence[int]) -> _Piece:
        return _join([self._blocks[block].cut(first, end) for block, first, end, _ in runs(positions, self.height)])

    def write(self, positions: Sequence[int], rows: Matrix) -> None:
        if isinstance(rows, np.ndarray):
            rows = sparse.csr_array(rows)
        new = _Piece(rows.data, rows.indices, rows.indptr)
        for block, changes in groupby(runs(positions, self.height), itemgetter(0)):
            if block == len(self._blocks):
                self._blocks.append(_NO_ROWS)
            old, done = self._blocks[block], 0
            pieces: list[_Piece] = []
            for _, first, end, start in changes:
                pieces += old.cut(done, first), new.cut(start, start + end - first)
                done = end
            self._blocks[block] = _join([*pieces, old.cut(done, self.height)])
            old.fill(0)

    def truncate(self, size: int, old_size: int) -> None:
        for block, first, _, _ in runs(range(size, old_size), self.height):
            if block < len(self._blocks):
                old = self._blocks[block]
                self._blocks[block] = old.cut(0, first)
                old.cut(first, self.height).fill(0)
        del self._blocks[size // self.height + 1 :]

    def block(self, number: int, size: int) -> Matrix:
        return self.matrix(self._blocks[number])

    def matrix(self, taken: _Piece) -> Matrix:
        return sparse.csr_array(tuple(taken), shape=(len(taken.indptr) - 1, self.columns))


def empty_like(rows: Matrix) -> DenseRows | SparseRows:
    """A store with blocks that suit `rows`."""
    size, columns = rows.shape
    if isinstance(rows, np.ndarray):
        # About 6 MB: still in the cache for a gradient's second product, yet enough for BLAS to use threads.
        return DenseRows((columns,), min(max(800_000 // columns, 1), 16_384))
    # Each block adds a dense vector to the gradient, so it should hold at least as many entries as one.
    return SparseRows(columns, min(max(2**14, columns) * max(size, 1) // max(rows.nnz, 1) + 1, 65_536))
