"""The current records, by id, with edits that can be undone."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from certified.lifecycle.inputs import Array, Id, Matrix
from certified.lifecycle.rows import DenseRows, empty_like, locate


class Block(NamedTuple):
    rows: Matrix
    targets: Array
    transposed: Matrix  # kept because SciPy takes longer to transpose a small block than to multiply by it

    @classmethod
    def of(cls, rows: Matrix, targets: Array) -> "Block":
        return cls(rows, targets, rows.T)

    def __reduce__(self) -> tuple[Any, ...]:
        return Block.of, self[:2]  # or the rows would travel twice


class Patch(NamedTuple):
    """Records to put at rising positions, ids to retire, and the sizes before and after."""

    positions: Sequence[int]
    rows: Matrix
    targets: Array
    ids: list[Id]
    retired: Sequence[Id]
    old_size: int
    size: int


class Edit(NamedTuple):
    """One request's change. Making it changes nothing: see `Records.apply`, `undo` and `finish`."""

    added: list[Id]
    removed: list[Id]
    rows: Matrix  # of the records that come or go, for `Records.matrix`
    targets: Array
    positions: Sequence[int]  # where they are put, or where they were
    movers: Sequence[int]  # a deletion moves the records here to the patch's positions
    patch: Patch


def check_new(rows: int, targets: int, ids: Sequence[Id], is_current: Callable[[Id], bool]) -> None:
    """Refuse an addition whose parts differ in length, or that has a current record's id."""
    if not rows == targets == len(ids):
        raise ValueError(f"X, y and ids have different lengths: {rows}, {targets}, {len(ids)}")
    if any(map(is_current, ids)):
        place = next(place for place, key in enumerate(ids) if is_current(key))
        raise ValueError(f"ids[{place}] belongs to a current record; give the new one an unused id")


def unknown_id(ids: Sequence[Id], place: int, current: Iterable[Id], unknown: str = "unknown") -> ValueError:
    """The error for `ids[place]`, which is none of the `current` ids."""
    kind = type(ids[place]).__name__
    kinds = sorted({type(key).__name__ for key in current})
    if kinds and kind not in kinds:
        return ValueError(
            f"ids[{place}] is {unknown}: it has the type {kind}, but the current ids have the type "
            f"{' or '.join(kinds)}. Nothing was deleted, so convert it and ask again"
        )
    other_type = ", or has the wrong type" if len(kinds) > 1 else ""
    return ValueError(f"ids[{place}] is {unknown}: it was never added, or is already deleted{other_type}")


class Records:
    """Rows and targets at positions 0 to size − 1. A deletion fills its gap with the last record.

    Each change is noted before it is made, and can be made again after an interrupt with the same result.
    That is what makes a request all or nothing.
    """

    def __init__(self, rows: Matrix, targets: Array, ids: list[Id]) -> None:
        self.columns: int = rows.shape[1]
        self._rows: Any = empty_like(rows)
        self.height: int = self._rows.height
        self.matrix = self._rows.matrix
        self._targets = DenseRows((), self.height)
        self._position: dict[Id, int] = {}  # in insertion order; −1 while a deletion may yet be undone
        self.by_position: list[Id] = []
        self._blocks: dict[int, Block] = {}
        self._stale: set[int] = set()
        self._pending: Patch | None = None
        self.apply(self.addition(rows, targets, ids))

    def __len__(self) -> int:
        return len(self.by_position)

    def __contains__(self, key: Id) -> bool:
        return self._position.get(key, -1) >= 0

    @property
    def ids(self) -> list[Id]:
        """In insertion order, which unlike the positions says nothing about past deletions."""
        return [key for key, place in self._position.items() if place >= 0]

    def take(self, ids: Sequence[Id]) -> tuple[Matrix, Array]:
        rows, targets = self._take([self._position[key] for key in ids])
        return self.matrix(rows), targets

    def everything(self) -> tuple[Matrix, Array]:
        """The current rows and targets, in the order they came."""
        return self.take(self.ids)

    def copy(self) -> "Records":
        return Records.gather(self.chunks())

    def chunks(self) -> Iterable[tuple[Matrix, Array, list[Id]]]:
        """Copies of the records in insertion order, a block's worth at a time. There is always a first."""
        ids = self.ids
        for start in range(0, max(len(ids), 1), self.height):
            yield *self.take(some := ids[start : start + self.height]), some

    @classmethod
    def gather(cls, chunks: Iterable[tuple[Matrix, Array, list[Id]]]) -> "Records":
        """From one or more chunks, holding no second copy of the whole."""
        records = cls(*next(rest := iter(chunks)))
        for chunk in rest:
            records.apply(records.addition(*chunk))
        return records

    def blocks(self) -> Collection[Block]:
        """Views of all the rows and their targets, in order of position, valid until the next edit."""
        size = len(self.by_position)
        for number in sorted(self._stale):
            if number * self.height < size:
                self._blocks[number] = Block.of(self._rows.block(number, size), self._targets.block(number, size))
            else:
                self._blocks.pop(number, None)
        self._stale.clear()
        return self._blocks.values()

    def addition(self, rows: Matrix, targets: Array, ids: list[Id]) -> Edit:
        check_new(rows.shape[0], len(targets), ids, self._position.__contains__)
        patch = self._appending(rows, targets, ids)
        return Edit(ids, [], rows, targets, range(patch.old_size, patch.size), (), patch)

    def removal(self, ids: list[Id]) -> Edit:
        gone = [self._position.get(key, -1) for key in ids]
        if -1 in gone:
            raise unknown_id(ids, gone.index(-1), self.ids)
        old = len(self.by_position)
        new = old - len(ids)
        gaps = sorted([place for place in gone if place < new])
        movers = sorted(set(range(new, old)).difference(gone))
        patch = Patch(gaps, *self._take(movers), [self.by_position[i] for i in movers], ids, old, new)
        return Edit([], ids, *self._take(gone), gone, movers, patch)

    def apply(self, edit: Edit) -> None:
        self._put(edit.patch)

    def undo(self, edit: Edit) -> None:
        """Bring back the records as they were, if perhaps at other positions. Safe to repeat."""
        if self._pending is not None:
            self._put(self._pending)
        if edit.removed and self._position[edit.removed[0]] < 0:
            self._put(self._appending(edit.rows, edit.targets, edit.removed))
        if edit.added and self._position.get(edit.added[0], -1) >= 0:
            self.apply(self.removal(edit.added))
        for key in edit.added:
            self._position.pop(key, None)

    def finish(self, edit: Edit) -> None:
        """Make an applied edit final, overwriting the copies that `undo` would have needed."""
        if edit.removed:
            for key in edit.removed:
                self._position.pop(key, None)
            edit.rows.fill(0)
            edit.targets.fill(0)

    def sort(self) -> None:
        """Lay the records out as a fit on them would, in insertion order, a block at a time and in place."""
        size = len(self)
        where = np.fromiter(self._position.values(), np.intp, len(self._position))
        where = where[where >= 0]  # where[k] is the position of the k-th record, and rank is its inverse
        rank, ids = np.empty(size, np.intp), np.array(self.ids, dtype=object)
        rank[where] = np.arange(size)
        for start in range(0, size, self.height):
            here = np.arange(start, end := min(start + self.height, size))
            if (where[here] == here).all():
                continue
            # Records that do not belong in this block go to the positions of those that come into it.
            places = np.concatenate([here, np.sort(where[here][where[here] >= end])])
            moved = np.concatenate([here, rank[here][rank[here] >= end]])
            self._put(Patch(places.tolist(), *self._take(where[moved]), ids[moved].tolist(), (), size, size))
            where[moved], rank[places] = places, moved

    def _take(self, positions: Any) -> tuple[Matrix, Array]:
        places = locate(positions, self.height)
        return self._rows.take(places, len(positions)), self._targets.take(places, len(positions))

    def _appending(self, rows: Matrix, targets: Array, ids: list[Id]) -> Patch:
        old = len(self.by_position)
        return Patch(range(old, old + len(ids)), rows, targets, ids, (), old, old + len(ids))

    def _put(self, patch: Patch) -> None:
        self._pending = patch
        positions, places = patch.positions, locate(patch.positions, self.height)
        self._stale.update([place[0] for place in places])
        self._rows.write(places, patch.rows)
        self._targets.write(places, patch.targets)
        if isinstance(positions, range):
            self.by_position[positions.start : positions.stop] = patch.ids
        else:
            for position, key in zip(positions, patch.ids, strict=True):
                self.by_position[position] = key
        self._position.update(zip(patch.ids, positions, strict=True))
        for key in patch.retired:
            self._position[key] = -1  # the key keeps its place in the order
        if patch.size < patch.old_size:
            tail = locate(range(patch.size, patch.old_size), self.height)
            self._stale.update([place[0] for place in tail])
            self._rows.truncate(tail)
            self._targets.truncate(tail)
            del self.by_position[patch.size :]
        self._pending = None
