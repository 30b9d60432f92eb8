"""An estimator's records, by id, with edits that can be undone.

Unlike `lifecycle.records.Records`, which keeps its rows packed, this never moves a record. A deletion marks a slot
empty and then overwrites it, so it takes a few microseconds, and what the prover knows of the other slots stays true.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from certified.estimators.compiled import kernel
from certified.estimators.encoding.schema import Schema
from certified.estimators.layout import choose_layout
from certified.estimators.proof.rows import Rows
from certified.estimators.proof.table import Table
from certified.lifecycle.inputs import Array, Id, Matrix
from certified.lifecycle.records import check_new, unknown_id

_CHUNK_ENTRIES = 2**20  # are copied at a time


class Edit(NamedTuple):
    """One request's change. Making it changes nothing: see `SlottedRecords.apply`, `undo` and `finish`."""

    added: Sequence[Id]
    removed: Sequence[Id]
    slots: Any
    old_count: int
    matrix: Matrix = None  # of the added records
    targets: Any = None


class SlottedRecords:
    """Slots are in the order that the records came."""

    def __init__(
        self,
        schema: Schema,
        chunks: Callable[[], Iterable[tuple[Matrix, Array]]],
        ids: Sequence[Id],
        coming: Matrix = None,
    ) -> None:
        """`chunks` gives the design's rows and the targets, at least once. There is room for the rows `coming`, and more."""
        extra = [] if coming is None else [coming]
        layout, entries = choose_layout(lambda: chain((rows for rows, _ in chunks()), extra), schema.columns)
        size = len(ids) + sum(rows.shape[0] for rows in extra)
        self.schema = schema
        self.table = Table(layout, schema.columns, _with_room(size), entries * _with_room(size) // max(size, 1))
        for rows, targets in chunks():
            self.table.append(rows, targets)
        # Row numbers need no table: each of the first so many slots has its own number as its id.
        self._numbered = len(ids) if ids == range(len(ids)) else 0
        self._slots: dict[Id, int] = {} if self._numbered else dict(zip(ids, range(len(ids)), strict=True))

    def __len__(self) -> int:
        return self.table.count

    def __contains__(self, key: Id) -> bool:
        return self._slot(key) >= 0

    @property
    def columns(self) -> int:
        return self.schema.columns + self.schema.intercept

    @property
    def ids(self) -> list[Id]:
        live = self.table.rows.live
        named = [key for key, slot in self._slots.items() if live[slot]]
        return np.flatnonzero(live[: self._numbered]).tolist() + named

    def everything(self) -> tuple[Matrix, Array]:
        """The current rows as a file holds them, and their targets. Neither shows how they are stored."""
        slots = np.flatnonzero(self.table.rows.live)
        return self.schema.rows(self.table.take(slots)), self.table.rows.targets[slots]

    def copy(self, schema: Schema | None = None, coming: Matrix = None) -> "SlottedRecords":
        """The current records with no empty slot between them, encoded by `schema` if one is given."""
        table = self.table
        new_schema = schema or self.schema
        slots = np.flatnonzero(table.rows.live)
        height = _CHUNK_ENTRIES // (table.longest + 1) + 1

        def chunks() -> Iterator[tuple[Matrix, Array]]:
            for start in range(0, max(len(slots), 1), height):
                some = slots[start : start + height]
                yield new_schema.convert(self.schema, table.take(some), table.rows.targets[some])

        unbroken = len(slots) == self._numbered == table.used
        return SlottedRecords(new_schema, chunks, range(len(slots)) if unbroken else self.ids, coming)

    def _slot(self, key: Id) -> int:
        """Of the current record with this id, or −1."""
        slot = self._slots.get(key, -1)
        if slot < 0 and type(key) is int and 0 <= key < self._numbered:
            slot = key
        return slot if slot >= 0 and self.table.rows.live[slot] else -1

    def addition(self, matrix: Matrix, targets: Array, ids: Sequence[Id]) -> Edit:
        """For rows that the table admits."""
        check_new(matrix.shape[0], len(targets), ids, lambda key: self._slot(key) >= 0)
        used = self.table.used
        return Edit(ids, (), np.arange(used, used + len(ids)), self.table.count, matrix, targets)

    def removal(self, ids: list[Id]) -> Edit:
        slots = [self._slot(key) for key in ids]
        if -1 in slots:
            raise unknown_id(slots.index(-1))
        return Edit((), ids, np.array(slots, np.intp), self.table.count)

    def apply(self, edit: Edit) -> None:
        if edit.added:
            self.table.append(edit.matrix, edit.targets)
            self._slots.update(zip(edit.added, edit.slots.tolist(), strict=True))
        else:
            self.table.rows.live[edit.slots] = 0
            self.table.count = edit.old_count - len(edit.removed)

    def undo(self, edit: Edit) -> None:
        """Bring back the records as they were. Safe to repeat."""
        table = self.table
        if edit.added:
            table.used = int(edit.slots[0])
            rows = table.rows
            for unused in (rows.values, rows.indices):
                unused[table.entries :] = 0
            for unused in (rows.targets, rows.live, rows.starts[1:]):
                unused[table.used :] = 0
            for key in edit.added:
                self._slots.pop(key, None)
        else:
            table.rows.live[edit.slots] = 1
        table.count = edit.old_count

    def finish(self, edit: Edit) -> None:
        """Make an applied edit final, by overwriting the deleted records. Safe to repeat."""
        if edit.removed:
            _overwrite(self.table.rows, edit.slots)
            for key in edit.removed if self._slots else ():
                self._slots.pop(key, None)


def _with_room(size: int) -> int:
    return size + size // 8 + 64


@kernel
def _overwrite(rows: Rows, slots: Any) -> None:
    for slot in slots:
        rows.targets[slot] = 0
        for entry in range(rows.starts[slot], rows.starts[slot + 1]):
            rows.values[entry] = 0
            if not rows.dense:
                rows.indices[entry] = 0
