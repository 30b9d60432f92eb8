"""The labels that records had in a pandas index, kept so that a deletion never takes a label for a row number.

A record that comes without an id is known by its row number, its "position". If it came in a frame that is indexed
by customer, or shuffled, then 17 names one record as a position and another as a label.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from certified.errors import choice
from certified.lifecycle.frames import Label, Names, is_frame, is_pandas_index, pandas_index, plain_label, plain_labels
from certified.lifecycle.ids import counter_past, distinct_ids, listed
from certified.lifecycle.inputs import Id

type By = Literal["label", "position", "id"] | None
type Labels = Hashable | Iterable[Hashable]


class _Lookup:
    """The way back from labels to records."""

    def __init__(self) -> None:
        self.holders: dict[Label, list[Id]] = {}
        self.numbers: Counter[int] = Counter()  # how many records' labels read as each number

    def add(self, key: Id, label: Label) -> None:
        self.holders.setdefault(label, []).append(key)
        for number in _readings(label):
            self.numbers[number] += 1

    def remove(self, key: Id, label: Label) -> None:
        self.holders[label].remove(key)
        if not self.holders[label]:
            del self.holders[label]
        for number in _readings(label):
            self.numbers[number] -= 1
            if not self.numbers[number]:
                del self.numbers[number]


@dataclass
class IndexLabels:
    """The current records' labels. Every change can be made again after an interrupt, with the same result."""

    by_id: dict[Id, Label] = field(default_factory=dict)
    numbered: bool = False  # the fit's index was the row numbers, so a record with no entry has its id as its label
    named: bool = False  # the fit was given ids, so the numbers in `ids_` are not positions
    _lookup: _Lookup | None = None  # built by the first deletion, which a model in a cross-validation never sees

    def copy(self) -> Self:
        return type(self)(self.by_id.copy(), self.numbered, self.named)

    @property
    def own_by(self) -> str:
        """The `by` that reads `ids_`."""
        return "id" if self.named else "position"

    def update(self, labels: dict[Id, Label]) -> None:
        """Take in the labels of new records."""
        lookup = self._withdraw_lookup()
        self.by_id.update(labels)
        if lookup is not None:
            for key, label in labels.items():
                lookup.add(key, label)
        self._lookup = lookup

    def drop(self, ids: Iterable[Id]) -> None:
        """Forget these records' labels, if they have any."""
        lookup = self._withdraw_lookup()
        for key in ids:
            label = self.by_id.pop(key, None)
            if label is not None and lookup is not None:
                lookup.remove(key, label)
        self._lookup = lookup

    def resolve(self, given: Any, by: By, current: Callable[[], list[Id]]) -> list[Id]:
        """The ids of the records that a deletion names. One that could be read in two ways is refused.

        `current` lists all the current ids. It is called only in the rare case that needs them.
        """
        if by is not None:
            choice("by", by, ("label", "position", "id"))
        if by == "label":
            return self._labelled(given, current)
        if by == "position" and self.named:
            raise ValueError(
                "by='position' is for a model that numbered its records itself, and this one keeps no positions. "
                "Pass the ids that `ids_` lists, with no `by`"
            )
        if by == "id" and not self.named:
            raise ValueError("by='id' is for a model whose fit was given ids. Use by='label' or by='position'")
        ids = distinct_ids(given)
        if self.by_id and by is None:
            self._refuse_ambiguous(ids)
        return ids

    def to_json(self, ids: list[Id]) -> dict[str, Any]:
        """With a label or None for each of `ids`, unless no record has one."""
        labels = [self.by_id.get(key) for key in ids] if self.by_id else []
        return {"labels": labels, "numbered": self.numbered, "named": self.named}

    @classmethod
    def from_json(cls, saved: dict[str, Any], ids: list[Id]) -> Self:
        pairs = zip(ids, saved["labels"], strict=bool(saved["labels"]))
        labels = {key: plain_label(label) for key, label in pairs if label is not None}
        return cls(labels, saved["numbered"], saved["named"])

    def _withdraw_lookup(self) -> _Lookup | None:
        """The lookup is away while it changes, so an interrupt leaves none and never a wrong one."""
        lookup = self._lookup
        self._lookup = None
        return lookup

    def _built_lookup(self) -> _Lookup:
        if self._lookup is None:
            lookup = _Lookup()
            for key, label in self.by_id.items():
                lookup.add(key, label)
            self._lookup = lookup
        return self._lookup

    def _refuse_ambiguous(self, ids: list[Id]) -> None:
        lookup = self._built_lookup()
        for place, key in enumerate(ids):
            own = self.by_id.get(key)
            if type(key) is int:
                own_readings = set() if own is None else _readings(own)
                # Among numeric labels, even a number that no record has may be a customer: deleted, or in a test set.
                mistakable = bool(own_readings) and own != key
                claimed = lookup.numbers[key] > (key in own_readings)
            else:
                mistakable = False
                claimed = plain_label(key) in lookup.holders
            if mistakable or claimed:
                raise ValueError(
                    f"ids[{place}] could be a label or {'an id' if self.named else 'a position'}, since records came "
                    "with a pandas index and no ids. Say which: delete(..., by='label') reads the index, and "
                    f"delete(..., by='{self.own_by}') reads `ids_`. To settle it once, pass ids= to fit and add, "
                    "such as ids=X.index"
                )

    def _labelled(self, given: Any, current: Callable[[], list[Id]]) -> list[Id]:
        values = [given] if isinstance(given, tuple) else listed(given)  # a tuple is one label of a MultiIndex
        holders = self._built_lookup().holders
        present: set[Id] | None = None
        given_ids: set[Label] | None = None
        ids = []
        for place, value in enumerate(values):
            if isinstance(value, bool | np.bool_):
                raise ValueError(f"ids[{place}] is a bool; a mask does not name records, so pass the labels it selects")
            label = plain_label(value)
            found = holders.get(label, [])
            if self.numbered and type(label) is int and label not in self.by_id:
                if found and present is None:
                    present = set(current())
                if not found or (present and label in present):
                    found = [*found, label]
            if self.named and found:  # the ids may have been the fitted frame's labels
                if given_ids is None:
                    given_ids = set(plain_labels([key for key in current() if key not in self.by_id]))
                if label in given_ids:
                    raise ValueError(
                        f"ids[{place}] is one record's label and another's id. Find the record in `index_labels_` or "
                        "`ids_`, and delete it with by='id'"
                    )
            ids.append(self._only_holder(found, place))
        return distinct_ids(ids)

    def _only_holder(self, found: list[Id], place: int) -> Id:
        if not found and self.named:
            raise ValueError(
                f"ids[{place}] is an unknown label, but the record may still be here: no label is kept for a record "
                "that came with an id. Pass the ids that `ids_` lists, with no `by`"
            )
        if not found:
            raise ValueError(
                f"ids[{place}] is an unknown label: it was never added, is already deleted, or is of another type. "
                "Labels are kept only for records that came with a pandas index and no ids"
            )
        if len(found) > 1:
            raise ValueError(
                f"ids[{place}] is the label of {len(found)} records, which may be different people's. "
                f"Find their {self.own_by}s in `index_labels_`, and delete those with by='{self.own_by}'"
            )
        return found[0]


class Arrivals(NamedTuple):
    """Who the records of a fit or an addition are."""

    ids: Sequence[Id]
    next_id: int  # the counter, once they are in
    labels: IndexLabels
    subjects: list[Id | None] | None = None  # if any were given; None for a record that is its own subject

    @property
    def numbered(self) -> bool:
        """Whether the records came with no ids, and were given row numbers."""
        return isinstance(self.ids, range)

    @classmethod
    def of(
        cls, X: Any, y: Any, ids: list[Id] | None, count: int, next_id: int = 0, held: IndexLabels | None = None
    ) -> Self:
        """For `count` records. An addition passes the model's counter, and the labels that it holds."""
        if ids is not None:
            return cls(ids, counter_past(next_id + len(ids), ids), IndexLabels(named=True))
        numbers = range(next_id, next_id + count)
        indexes = [index for index in (pandas_index(X), pandas_index(y)) if index is not None]
        telling = [index for index in indexes if not _is_row_numbers(index)]
        if not telling and held is not None and held.by_id:
            telling = indexes  # among labelled records, a lone row labelled 0 may well be customer 0
        if not telling:
            return cls(numbers, next_id + count, IndexLabels(numbered=bool(indexes)))
        labels = plain_labels(telling[0].tolist())
        if not telling[0].equals(telling[-1]):  # X and y disagree, and either may be the one that is meant
            labels = list(zip(labels, plain_labels(telling[-1].tolist()), strict=False))
        # Inputs of different lengths are refused where the records are stored.
        return cls(numbers, next_id + count, IndexLabels(dict(zip(numbers, labels, strict=False))))


def refuse_misaligned(name: str, given: Any, X: Any, y: Any) -> None:
    """Refuse a pandas column or index that goes with the records, if it says that its rows are in another order."""
    index = pandas_index(given)
    if index is None and not is_pandas_index(given):
        return
    theirs = pandas_index(X)
    if theirs is None:
        theirs = pandas_index(y)
    if theirs is None:
        return
    if index is None:
        if _is_reordering(given, theirs):
            raise ValueError(
                f"{name} is the records' index in another order, so it may name other people's rows. Pass the index "
                f"of the very frame that you pass as X, or {name}.to_list() to match them by position"
            )
    elif not index.equals(theirs):
        raise ValueError(
            f"{name} has another index than the records, so its rows may be other people's. Pass "
            f"{name}.loc[X.index] to match them by label, or {name}.to_list() to match them by position"
        )


def _is_reordering(one: Any, other: Any) -> bool:
    if len(one) != len(other) or one.equals(other):
        return False
    first = plain_labels(one.tolist())
    second = plain_labels(other.tolist())
    return first != second and set(first) == set(second)


def refuse_row(given: Any, names: Names | None, argument: str = "ids") -> None:
    """Refuse one row of a table, as `frame.loc[500]` or `itertuples` gives it, whose cells would be read as ids."""
    if _is_row(given, names or ()):
        raise ValueError(
            f"{argument} cannot be a row of a table; pass just the cell that names the record. If it is no row, "
            "pass it as a list"
        )


def _is_row(given: Any, names: Names) -> bool:
    if isinstance(given, tuple):
        return hasattr(given, "_fields") and len(given) > 1
    index = pandas_index(given)
    if index is None or is_frame(given) or _is_row_numbers(index):
        return False
    labels = set(plain_labels(index.tolist()))
    # A number among the columns' names is too likely to be a row's label as well.
    if labels == set(names) or any(type(name) is not int and name in labels for name in names):
        return True
    # A row is named after its label and indexed by the columns' names, and a column the other way round.
    return len(index) > 1 and index.inferred_type == "string" and not isinstance(given.name, str | None)


def _is_row_numbers(index: Any) -> bool:
    return len(index) == 0 or (index.dtype.kind in "iuf" and np.array_equal(index.to_numpy(), np.arange(len(index))))


def _readings(label: Label) -> set[int]:
    """The numbers by which a caller might name the record with this label."""
    if isinstance(label, int):
        return {label}
    if isinstance(label, str):
        return {int(label)} if label.isdecimal() and len(label) < 100 else set()
    return {number for part in label for number in _readings(part)}
