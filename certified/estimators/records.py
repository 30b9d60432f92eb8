"""An estimator's records, by id, with edits that can be undone.

Unlike `lifecycle.records.Records`, which keeps its rows packed, this never moves a record. A deletion marks a slot
empty and then overwrites it, so it takes a few microseconds, and what the prover knows of the other slots stays true.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np

from certified.estimators.compiled import kernel
from certified.estimators.encoding.schema import Schema
from certified.estimators.encoding.terms import Marks
from certified.estimators.layout import choose_layout
from certified.estimators.proof.rows import Rows
from certified.estimators.proof.table import Layout, Table
from certified.lifecycle.inputs import Array, Id, Matrix
from certified.lifecycle.records import check_new, unknown_id

_CHUNK_ENTRIES = 2**20  # are copied at a time
# In place of a slot.
_ABSENT = -1
_WEIGHTLESS = -2
_GOING = -3  # a weightless record, until its deletion is final


class Batch(NamedTuple):
    """Some records of positive weight."""

    matrix: Matrix  # `Cells.numbers`
    targets: Array
    weights: Array | None = None
    marks: Sequence[Marks] | None = None


class Edit(NamedTuple):
    """One request's change. Making it changes nothing: see `SlottedRecords.apply`, `undo` and `finish`."""

    added: Sequence[Id]
    removed: Sequence[Id]
    slots: Any  # of those that have a weight
    old_count: int
    old_size: int
    old_used: int
    batch: Batch | None = None  # of the added records
    weighed: Any = None  # which of them are in it, if not all
    weightless: Sequence[Id] = ()  # among the removed


class SlottedRecords:
    """The records' cells: the numbers in `table`, and any others in `marks`, by slot.

    Of a record whose weight is 0 only the id is kept, since it can never count. The schema is a bare one.
    """

    def __init__(
        self,
        schema: Schema,
        batches: Callable[[], Iterable[Batch]],
        ids: Sequence[Id],
        weighed: Any = None,
        coming: Matrix = None,
    ) -> None:
        """`batches` gives at least one, with the records for which `weighed` holds, or with all if that is None.

        There is room for the rows `coming`, and more.
        """
        extra = [] if coming is None else [coming]
        if schema.wordy and schema.dense:  # no pass will read this table
            layout, entries = Layout(True, np.arange(schema.width), np.zeros(schema.width)), 0
        else:
            layout, entries = choose_layout(
                lambda: chain((batch.matrix for batch in batches()), extra), schema.width, shifted=schema.intercept
            )
        size = len(ids) + sum(rows.shape[0] for rows in extra)
        self.schema = schema
        entries = entries * _with_room(size) // max(size, 1)
        self.table = Table(layout, schema.width, _with_room(size), entries, schema.several_targets or 1)
        self.marks: dict[int, Marks] = {}
        for batch in batches():
            self._append(batch, planned=True)
        # Row numbers need no table: each of the first so many slots has its own number as its id.
        self._numbered = len(ids) if weighed is None and ids == range(len(ids)) else 0
        self._slots: dict[Id, int] = {} if self._numbered else _slots_of(ids, 0, weighed)  # in the order they came
        self._size = len(ids)

    def __len__(self) -> int:
        return self._size

    @property
    def columns(self) -> int:
        return self.schema.width + self.schema.intercept

    def current(self) -> tuple[list[Id], Any]:
        """The ids in the order they came, and their slots."""
        numbered = np.flatnonzero(self.table.rows.live[: self._numbered])
        named = [key for key in self._slots if self._slot(key) != _ABSENT]
        return numbered.tolist() + named, np.append(numbered, np.array([self._slots[key] for key in named], np.intp))

    @property
    def ids(self) -> list[Id]:
        return self.current()[0]

    def _append(self, batch: Batch, planned: bool) -> None:
        if batch.marks is not None:
            self.marks.update((slot, marks) for slot, marks in enumerate(batch.marks, self.table.used) if marks)
        self.table.append(batch.matrix, batch.targets, batch.weights, planned)

    def marks_of(self, slots: list[int]) -> list[Marks]:
        return list(map(self.marks.get, slots, repeat(())))

    def batch(self, slots: Any) -> Batch:
        table = self.table
        targets = table.targets[:, slots].T
        marks = self.marks_of(slots.tolist()) if self.marks else None
        if not self.schema.several_targets:
            targets = targets[:, 0]
        return Batch(table.take(slots), targets, table.sample_weights[slots], marks)

    def everything(self) -> tuple[Matrix, Array]:
        """The rows and targets of the records that have a weight, as a file holds them. How they are stored does not show."""
        slots = self.current()[1]
        batch = self.batch(slots[slots >= 0])
        return self.schema.rows(batch.matrix), batch.targets

    def weights(self) -> Array:
        """Of all the current records."""
        slots = self.current()[1]
        return np.where(slots >= 0, self.table.sample_weights[slots], 0.0)

    def copy(self, schema: Schema | None = None, coming: Matrix = None) -> "SlottedRecords":
        """The current records with no empty slot between them, under the classes of `schema` if one is given."""
        new_schema = schema or self.schema
        ids, slots = self.current()
        weighed = slots >= 0
        slots = slots[weighed]
        height = _CHUNK_ENTRIES // (self.table.longest + 1) + 1

        def batches() -> Iterator[Batch]:
            for start in range(0, max(len(slots), 1), height):
                batch = self.batch(slots[start : start + height])
                yield batch._replace(targets=new_schema.retargeted(self.schema, batch.targets))

        unbroken = len(ids) == len(slots) == self._numbered == self.table.used
        return SlottedRecords(
            new_schema, batches, range(len(ids)) if unbroken else ids, None if weighed.all() else weighed, coming
        )

    def _slot(self, key: Id) -> int:
        """Of the current record with this id; or `_ABSENT`, or `_WEIGHTLESS`."""
        slot = self._slots.get(key, _ABSENT)
        if slot == _ABSENT and type(key) is int and 0 <= key < self._numbered:
            slot = key
        if slot == _WEIGHTLESS or (slot >= 0 and self.table.rows.live[slot]):
            return slot
        return _ABSENT

    def __contains__(self, key: Id) -> bool:
        return self._slot(key) != _ABSENT

    def addition(self, batch: Batch, ids: Sequence[Id], weighed: Any = None) -> Edit:
        """For rows that the table admits."""
        count = len(batch.targets) if weighed is None else len(weighed)
        check_new(count, count, ids, self.__contains__)
        used = self.table.used
        return Edit(
            ids,
            (),
            np.arange(used, used + len(batch.targets)),
            self.table.count,
            self._size,
            self.table.used,
            batch,
            weighed,
        )

    def removal(self, ids: list[Id]) -> Edit:
        slots = [self._slot(key) for key in ids]
        if _ABSENT in slots:
            raise unknown_id(ids, slots.index(_ABSENT), self.ids)
        weightless = []
        if _WEIGHTLESS in slots:
            weightless = [key for key, slot in zip(ids, slots, strict=True) if slot == _WEIGHTLESS]
            slots = [slot for slot in slots if slot >= 0]
        return Edit(
            (), ids, np.array(slots, np.intp), self.table.count, self._size, self.table.used, weightless=weightless
        )

    def apply(self, edit: Edit) -> None:
        self._size = edit.old_size + len(edit.added) - len(edit.removed)
        if edit.batch is not None:
            self._append(edit.batch, planned=False)
            self._slots.update(_slots_of(edit.added, edit.old_used, edit.weighed))
            return
        self.table.rows.live[edit.slots] = 0
        self.table.count = edit.old_count - len(edit.slots)
        for key in edit.weightless:
            self._slots[key] = _GOING

    def undo(self, edit: Edit) -> None:
        """Bring back the records as they were. Safe to repeat."""
        table = self.table
        rows = table.rows
        if edit.batch is not None:
            table.used = edit.old_used
            for unused in (rows.values, rows.indices):
                unused[table.entries :] = 0
            for unused in (*table.targets, table.sample_weights, rows.weights, rows.live, rows.starts[1:]):
                unused[table.used :] = 0
            for key in edit.added:
                self._slots.pop(key, None)
            self._drop_marks(edit.slots)
        else:
            rows.live[edit.slots] = 1
            self._slots.update(dict.fromkeys(edit.weightless, _WEIGHTLESS))
        table.count = edit.old_count
        self._size = edit.old_size

    def finish(self, edit: Edit) -> None:
        """Make an applied edit final, by overwriting the deleted records. Safe to repeat."""
        if edit.removed:
            overwrite(self.table, edit.slots)
            if self.marks:
                self._drop_marks(edit.slots)
            for key in edit.removed if self._slots else ():
                self._slots.pop(key, None)

    def _drop_marks(self, slots: Any) -> None:
        for slot in slots.tolist():
            self.marks.pop(slot, None)


def overwrite(table: Table, slots: Any) -> None:
    """Leave nothing of the records in these empty slots."""
    _overwrite(table.rows, table.targets, table.sample_weights, slots)


def is_mostly_empty(table: Table) -> bool:
    """Passes read the empty slots too, so there should never be more of them than of records."""
    return table.used > 2 * table.count + 64


def _slots_of(ids: Sequence[Id], first: int, weighed: Any) -> dict[Id, int]:
    if weighed is None:
        return dict(zip(ids, range(first, first + len(ids)), strict=True))
    return dict(zip(ids, np.where(weighed, first + weighed.cumsum() - 1, _WEIGHTLESS).tolist(), strict=True))


def _with_room(size: int) -> int:
    return size + size // 8 + 64


@kernel
def _overwrite(rows: Rows, targets: Array, sample_weights: Array, slots: Any) -> None:
    for slot in slots:
        rows.weights[slot] = sample_weights[slot] = 0
        for target in range(len(targets)):
            targets[target, slot] = 0
        for entry in range(rows.starts[slot], rows.starts[slot + 1]):
            rows.values[entry] = 0
            if not rows.dense:
                rows.indices[entry] = 0
