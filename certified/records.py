"""The current records, by id, with edits that can be undone."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from certified.inputs import Array, Id, Matrix
from certified.rows import DenseRows, empty_like


class Block(NamedTuple):
    rows: Matrix
    targets: Array
    transposed: Matrix  # kept because SciPy takes longer to transpose a small block than to multiply by it

    @classmethod
    def of(cls, rows: Matrix, targets: Array) -> "Block":
        return cls(rows, targets, rows.T)


class Patch(NamedTuple):
    """Records to put at rising positions, and the size afterwards."""

    positions: Sequence[int]
    rows: Matrix
    targets: Array
    ids: list[Id]
    size: int


class Edit(NamedTuple):
    """One request's change. Making it changes nothing: see `Records.apply`, `undo` and `finish`."""

    added: list[Id]
    removed: list[Id]
    before: Patch
    after: Patch


class Records:
    """Rows and targets at positions 0 to size − 1. A deletion fills its gap with the last record.

    Every change can be repeated after an interrupt, which is what makes a request all or nothing.
    """

    def __init__(self, rows: Matrix, targets: Array, ids: list[Id]) -> None:
        self.columns: int = rows.shape[1]
        self._rows: Any = empty_like(rows)
        self._targets = DenseRows((), self._rows.height)
        self._position: dict[Id, int] = {}  # in insertion order
        self.by_position: list[Id] = []
        self._blocks: dict[int, Block] = {}
        self._stale: set[int] = set()
        self._nothing = (self._rows.take([]), np.empty(0))
        self.apply(self.addition(rows, targets, ids))

    def __len__(self) -> int:
        return len(self.by_position)

    @property
    def ids(self) -> list[Id]:
        """In insertion order, which unlike the positions says nothing about past deletions."""
        return [key for key, place in self._position.items() if place >= 0]

    def take(self, ids: Sequence[Id]) -> tuple[Matrix, Array]:
        rows, targets = self._take([self._position[key] for key in ids])
        return self._rows.matrix(rows), targets

    def copy(self) -> "Records":
        """Laid out as a fit on the current records would lay them out."""
        ids = self.ids
        return Records(*self.take(ids), ids)

    def blocks(self) -> Collection[Block]:
        """Views of all the rows and their targets, valid until the next edit."""
        size = len(self.by_position)
        for number in sorted(self._stale):
            if number * self._rows.height < size:
                self._blocks[number] = Block.of(self._rows.block(number, size), self._targets.block(number, size))
            else:
                self._blocks.pop(number, None)
        self._stale.clear()
        return self._blocks.values()

    def addition(self, rows: Matrix, targets: Array, ids: list[Id]) -> Edit:
        if not rows.shape[0] == len(targets) == len(ids):
            raise ValueError(f"X, y and ids have different lengths: {rows.shape[0]}, {len(targets)}, {len(ids)}")
        for place, key in enumerate(ids):
            if key in self._position:
                raise ValueError(f"ids[{place}] belongs to a current record; give the new one an unused id")
        old, new = len(self), len(self) + len(ids)
        return Edit(ids, [], Patch([], *self._nothing, [], old), Patch(range(old, new), rows, targets, ids, new))

    def removal(self, ids: list[Id]) -> Edit:
        gone = [self._position.get(key, -1) for key in ids]
        if -1 in gone:
            raise ValueError(f"ids[{gone.index(-1)}] is unknown: it was never added, or is already deleted")
        old, new = len(self), len(self) - len(ids)
        gaps = sorted(place for place in gone if place < new)
        movers = sorted(set(range(new, old)).difference(gone))
        touched = [*gaps, *range(new, old)]
        return Edit([], ids, self._patch(touched, touched, old), self._patch(gaps, movers, new))

    def apply(self, edit: Edit) -> None:
        for key in edit.removed:
            self._position[key] = -1  # the key keeps its place in the order, in case of `undo`
        self._put(edit.after, edit.before.size)

    def undo(self, edit: Edit) -> None:
        self._put(edit.before, edit.after.size)
        for key in edit.added:
            self._position.pop(key, None)

    def finish(self, edit: Edit) -> None:
        """Make an applied edit final, overwriting the copies that `undo` would have needed."""
        for key in edit.removed:
            self._position.pop(key, None)
        edit.before.rows.fill(0)
        edit.before.targets.fill(0)

    def _take(self, positions: Sequence[int]) -> tuple[Matrix, Array]:
        return self._rows.take(positions), self._targets.take(positions)

    def _patch(self, positions: list[int], sources: list[int], size: int) -> Patch:
        return Patch(positions, *self._take(sources), [self.by_position[place] for place in sources], size)

    def _put(self, patch: Patch, other_size: int) -> None:
        height = self._rows.height
        self._stale.update(
            [place // height for place in patch.positions], range(patch.size // height, other_size // height + 1)
        )
        self._rows.write(patch.positions, patch.rows)
        self._targets.write(patch.positions, patch.targets)
        for place, key in zip(patch.positions, patch.ids, strict=True):
            self.by_position[place : place + 1] = [key]
            self._position[key] = place
        if patch.size < other_size:
            self._rows.truncate(patch.size, other_size)
            self._targets.truncate(patch.size, other_size)
            del self.by_position[patch.size :]
