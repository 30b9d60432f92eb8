"""A pipeline's records, by id, with edits that can be undone."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from certified.lifecycle.inputs import Id
from certified.lifecycle.records import check_new, unknown_id


class Record(NamedTuple):
    row: bytearray  # see `forms`
    label: bytearray  # see `cells`
    weight: float


class Edit(NamedTuple):
    """One request's change. Making it changes nothing: see `PackedRecords.apply`, `undo` and `finish`."""

    added: Sequence[Id]
    removed: Sequence[Id]
    records: Sequence[Record]  # that come or go


class PackedRecords:
    """In the order that they came."""

    def __init__(self, ids: Sequence[Id], records: Sequence[Record]) -> None:
        self._records = dict(zip(ids, records, strict=True))
        self._leaving: set[Id] = set()  # while a deletion may yet be undone

    def __len__(self) -> int:
        return len(self._records) - len(self._leaving)

    def __contains__(self, key: Id) -> bool:
        return key in self._records and key not in self._leaving

    @property
    def ids(self) -> list[Id]:
        return [key for key in self._records if key not in self._leaving]

    def take(self, ids: Sequence[Id]) -> list[Record]:
        return [self._records[key] for key in ids]

    def copy(self) -> Self:
        ids = self.ids
        return type(self)(ids, [Record(row.copy(), label.copy(), weight) for row, label, weight in self.take(ids)])

    def addition(self, records: Sequence[Record], ids: Sequence[Id]) -> Edit:
        check_new(len(records), len(records), ids, self.__contains__)
        return Edit(ids, (), records)

    def removal(self, ids: list[Id]) -> Edit:
        for place, key in enumerate(ids):
            if key not in self:
                raise unknown_id(ids, place, self.ids)
        return Edit((), ids, self.take(ids))

    def apply(self, edit: Edit) -> None:
        if edit.added:
            self._records.update(zip(edit.added, edit.records, strict=True))
        self._leaving.update(edit.removed)

    def undo(self, edit: Edit) -> None:
        """Bring back the records as they were. Safe to repeat."""
        for key in edit.added:
            self._records.pop(key, None)
        self._leaving.clear()

    def finish(self, edit: Edit) -> None:
        """Make an applied edit final, by overwriting the deleted records. Safe to repeat."""
        if edit.removed:
            for key, record in zip(edit.removed, edit.records, strict=True):
                record.row[:] = bytes(len(record.row))
                record.label[:] = bytes(len(record.label))
                self._records.pop(key, None)
        self._leaving.clear()

    def arrays(self) -> dict[str, Any]:
        """What a saved file needs."""
        records = self.take(self.ids)
        pieces = [piece for record in records for piece in (record.row, record.label)]
        return {
            "packed": np.frombuffer(b"".join(pieces), np.uint8),
            "ends": np.cumsum([0, *map(len, pieces)], dtype=np.int64),
            "weights": np.array([record.weight for record in records], dtype=float),
        }

    @classmethod
    def of_arrays(cls, ids: list[Id], arrays: Any) -> Self:
        packed = memoryview(arrays["packed"])
        pieces = [bytearray(packed[start:end]) for start, end in pairwise(arrays["ends"].tolist())]
        parts = zip(pieces[::2], pieces[1::2], arrays["weights"].tolist(), strict=True)
        return cls(ids, [Record(*each) for each in parts])
