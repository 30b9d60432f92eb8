"""Rows kept in blocks, so that changing a few never copies the rest.

`write` and `truncate` can be repeated after an interrupt with the same result.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from certified.inputs import Array, Matrix


def runs(positions: Sequence[int], height: int) -> Iterator[tuple[int, int, int, int]]:
    """Cut `positions` into runs of neighbours: (block, first row, end row, index of the run's start)."""
    start, count = 0, len(positions)
    while start < count:
        block, first = divmod(positions[start], height)
        end, limit = start + 1, min(count, start + height - first)
        if isinstance(positions, range):
            end = limit
        while end < limit and positions[end] == positions[end - 1] + 1:
            end += 1
        yield block, first, first + end - start, start
        start = end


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

    def blocks(self, size: int) -> list[Array]:
        return [self._blocks[block][:end] for block, _, end, _ in runs(range(size), self.height)]


class _Piece(NamedTuple):
    """Consecutive CSR rows as bare arrays, since SciPy's constructors cost more than a request may."""

    data: Array
    indices: Any
    indptr: Any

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
    return _Piece(
        np.concatenate([_NO_ROWS.data, *(piece.data for piece in pieces)]),
        np.concatenate([_NO_ROWS.indices, *(piece.indices for piece in pieces)], dtype=np.int32),
        np.concatenate(pointers, dtype=np.int32 if total < 2**31 else np.int64),
    )


class SparseRows:
    """The same interface for CSR rows. A changed block is rebuilt, and its old arrays are overwritten."""

    def __init__(self, columns: int, height: int) -> None:
        self.columns, self.height = columns, height
        self._blocks: list[_Piece] = []
        self._matrices: dict[int, Matrix] = {}

    def take(self, positions: Sequence[int]) -> Matrix:
        pieces = [self._blocks[block].cut(first, end) for block, first, end, _ in runs(positions, self.height)]
        return self._matrix(_join(pieces))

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
            self._replace(block, _join([*pieces, old.cut(done, self.height)]))

    def truncate(self, size: int, old_size: int) -> None:
        for block, first, _, _ in runs(range(size, old_size), self.height):
            if block < len(self._blocks):
                self._replace(block, _join([self._blocks[block].cut(0, first)]))
        del self._blocks[size // self.height + 1 :]

    def blocks(self, size: int) -> list[Matrix]:
        count = -(-size // self.height)
        for block in range(count):
            if block not in self._matrices:
                self._matrices[block] = self._matrix(self._blocks[block])
        return [self._matrices[block] for block in range(count)]

    def _matrix(self, piece: _Piece) -> Matrix:
        return sparse.csr_array(tuple(piece), shape=(len(piece.indptr) - 1, self.columns))

    def _replace(self, block: int, piece: _Piece) -> None:
        old = self._blocks[block]
        self._matrices.pop(block, None)
        self._blocks[block] = piece
        old.data.fill(0)
        old.indices.fill(0)


def empty_like(rows: Matrix) -> DenseRows | SparseRows:
    """A store with blocks that suit `rows`."""
    size, columns = rows.shape
    if isinstance(rows, np.ndarray):
        # About 6 MB: still in the cache for a gradient's second product, yet enough for BLAS to use threads.
        return DenseRows((columns,), min(max(800_000 // columns, 1), 16_384))
    # Each block adds a dense vector to the gradient, so it should hold at least as many entries as one.
    return SparseRows(columns, min(max(2**15, columns) * max(size, 1) // max(rows.nnz, 1) + 1, 65_536))
