"""Whose each record is, and which records a request to forget someone means.

A record that came with no subject is its own, under the id that it was given. To forget an unknown subject is no
error, so every near miss must be one. No message quotes a name.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self
from uuid import UUID

from certified.lifecycle.frames import Label
from certified.lifecycle.ids import ids_from_json, ids_to_json, listed, plain_ids
from certified.lifecycle.index import Arrivals, IndexLabels, refuse_misaligned
from certified.lifecycle.inputs import Id
from certified.lifecycle.spelling import LabelSpellings, Spellings, plainest

_TYPES = {"int": int, "str": str, "UUID": UUID}
_BLANKS = ("None", "nan", "<NA>", "NaT")  # as Python, NumPy and pandas print a missing value


class Held(Protocol):
    """The current records, of either store."""

    def __len__(self) -> int: ...

    def __contains__(self, key: Id) -> bool: ...

    @property
    def ids(self) -> list[Id]: ...


def read_subjects(given: Any, X: Any, y: Any, count: int, kind: type | None) -> list[Id | None]:
    """A subject or None for each of `count` new records. `kind` is the type of the model's subjects so far."""
    if isinstance(given, set | frozenset):
        raise ValueError("subjects cannot be a set, which has no order; pass one subject for each record")
    cells = _cells(given)
    if len(cells) != count:
        raise ValueError(
            f"subjects must have one entry for each of the {count} records, but has {len(cells)}; "
            "pass a column itself, and not its name"
        )
    refuse_misaligned("subjects", given, X, y)
    subjects: list[Id | None] = cells
    if not set(map(type, cells)) <= {*_TYPES.values(), type(None)}:
        subjects = _plain_or_none(cells)
    kinds = {*map(type, subjects), kind or type(None)} - {type(None)}
    if len(kinds) > 1:
        raise ValueError(
            f"a model's subjects must all have one type, but these would be {_type_names(kinds)}. "
            "Convert them, or one person could go by two names"
        )
    if str in kinds and any(plainest(subject) == "" for subject in set(subjects) if subject is not None):
        raise ValueError("subjects has a blank string; use None for a record that has no subject")
    return subjects


def _cells(given: Any) -> list[Any]:
    """A column lists its own cells, since NumPy would turn integers into floats if one were missing."""
    if hasattr(given, "to_list"):
        return list(given.to_list())
    if hasattr(given, "to_pylist"):
        return list(given.to_pylist())
    return listed(given, "subjects")


def _plain_or_none(cells: list[Any]) -> list[Id | None]:
    missing = [not isinstance(cell, str) and str(cell) in _BLANKS for cell in cells]
    filled = [0 if blank else cell for cell, blank in zip(cells, missing, strict=True)]
    if any(isinstance(cell, float) for cell in filled):
        raise ValueError(
            "subjects cannot be floats, which may have lost digits. Read a column of integers with blanks as 'Int64'"
        )
    return [None if blank else name for name, blank in zip(plain_ids(filled, "subjects"), missing, strict=True)]


def _type_names(kinds: set[type] | frozenset[type]) -> str:
    return " and ".join(sorted(kind.__name__ for kind in kinds))


@dataclass
class _Lookup:
    """The ways back from names to records."""

    records: dict[Id, dict[Id, None]] = field(default_factory=dict)  # each subject's ids, as an ordered set
    spellings: Spellings = field(default_factory=Spellings)  # of the subjects
    # These two are built when first needed.
    id_spellings: Spellings | None = None
    label_spellings: LabelSpellings | None = None  # of the records with no subject


@dataclass(frozen=True)
class Subjects:
    """The current records' subjects.

    The containers change in place, and every change can be made again after an interrupt with the same result.
    The types outlive the records, as the columns' types do, so that a repeated request is read as it was at first.
    """

    numbered: bool  # the fit had no ids, so its records have row numbers
    kind: type | None = None  # of the subjects, once there has been one
    id_kinds: frozenset[type] = frozenset()  # of the ids that were given to records with no subject
    by_id: dict[Id, Id] = field(default_factory=dict)  # a record that is its own subject has no entry
    exceptions: set[Id] = field(default_factory=set)  # integer ids of added records, for which `numbered` is wrong
    _lookup: _Lookup = field(default_factory=_Lookup)

    @classmethod
    def of(cls, arrivals: Arrivals) -> Self:
        """Those of a fit."""
        return cls(arrivals.numbered).joined(arrivals)

    def copy(self) -> Self:
        found = type(self)(self.numbered, self.kind, self.id_kinds, exceptions=self.exceptions.copy())
        found._enter(self.by_id)
        return found

    def joined(self, arrivals: Arrivals) -> Self:
        """Take in new records. The result shares this object's containers, and has any new types."""
        kind = self.kind
        alone = arrivals.ids
        if arrivals.subjects is not None:
            pairs = zip(arrivals.ids, arrivals.subjects, strict=True)
            named = {key: subject for key, subject in pairs if subject is not None}
            self._enter(named)
            kind = next(map(type, named.values()), kind)
            alone = [key for key in arrivals.ids if key not in named]
        if arrivals.numbered != self.numbered:
            self.exceptions.update(key for key in alone if type(key) is int)
        if self._lookup.id_spellings is not None:
            for key in arrivals.ids:
                self._lookup.id_spellings.add(key)
        if self._lookup.label_spellings is not None:
            self._lookup.label_spellings.update(self._labels_alone(arrivals.labels))
        id_kinds = self.id_kinds if arrivals.numbered else self.id_kinds.union(map(type, alone))
        if kind is self.kind and id_kinds == self.id_kinds:
            return self
        return replace(self, kind=kind, id_kinds=id_kinds)

    def _enter(self, named: dict[Id, Id]) -> None:
        self.by_id.update(named)  # first, so that `drop` can undo the rest
        records = self._lookup.records
        for key, subject in named.items():
            if subject not in records:
                records[subject] = {}
                self._lookup.spellings.add(subject)
            records[subject][key] = None

    def drop(self, ids: Sequence[Id]) -> None:
        """Forget whose these records were, and the name of each subject who has no other."""
        lookup = self._lookup
        if not (self.by_id or self.exceptions or lookup.id_spellings or lookup.label_spellings):
            return
        for key in ids:
            self.exceptions.discard(key)
            if lookup.id_spellings is not None:
                lookup.id_spellings.discard(key)
            if lookup.label_spellings is not None:
                lookup.label_spellings.discard(key)
            subject = self.by_id.get(key)
            if subject is None:
                continue
            others = lookup.records.get(subject, {})
            others.pop(key, None)
            if not others:
                lookup.spellings.discard(subject)
                lookup.records.pop(subject, None)
            del self.by_id[key]

    def resolve(self, given: Any, held: Held, labels: IndexLabels, verbatim: bool) -> list[Id]:
        """The ids of all the records of the subjects that a request names. A near miss is refused."""
        names = plain_ids(given, "subjects")
        asked = set(names)
        found: dict[Id, None] = {}
        for place, name in enumerate(names):
            problem = self._wrong_type(name)
            if problem is None and plainest(name) == "" and not self._is_alone(name, held):
                problem = "is a blank string, which names nobody"
            if problem is None and not verbatim:
                problem = self._misspelling(name, asked, held) or self._other_reading(name, held, labels)
            if problem is not None:
                raise ValueError(f"subjects[{place}] {problem}. Nobody was forgotten")
            found.update(self._lookup.records.get(name, {}))
            if self._is_alone(name, held) and not self._is_mere_number(name):
                found[name] = None
        return list(found)

    def _is_alone(self, key: Id, held: Held) -> bool:
        """Whether this is the id of a current record that has no subject."""
        return key not in self.by_id and key in held

    def _is_mere_number(self, key: Id) -> bool:
        """Whether the id of a record with no subject may equal someone's name by chance, and so names nobody."""
        if type(key) is int and self.numbered != (key in self.exceptions):
            return True
        return self.kind is not None and type(plainest(key)) is int

    def _wrong_type(self, name: Id) -> str | None:
        if type(name) is self.kind or type(name) in self.id_kinds:
            return None
        if self.kind is not None:
            return f"has the type {type(name).__name__}, but this model's subjects have the type {self.kind.__name__}"
        if self.id_kinds:
            return (
                f"has the type {type(name).__name__}, but this model has no subjects, and the ids that it was given "
                f"have the type {_type_names(self.id_kinds)}"
            )
        return (
            "cannot be looked up, since the records came with no subjects and no ids, and a row number could be "
            "taken for a person. Pass subjects= to fit, or use delete for row numbers"
        )

    def _misspelling(self, name: Id, asked: set[Id], held: Held) -> str | None:
        lookup = self._lookup
        alike = {other for other in lookup.spellings.like(name) if other in lookup.records}
        if self.id_kinds:
            ids = self._ids_like(name, held) if str in self.id_kinds else {plainest(name)}
            alike.update(key for key in ids if self._is_alone(key, held))
        if alike <= asked:
            return None
        return (
            "differs from a current subject only in type, letter case, spaces or the way that it is written. If they "
            "are one person, list each spelling that `subjects_` or `ids_` has. If not, pass verbatim=True"
        )

    def _other_reading(self, name: Id, held: Held, labels: IndexLabels) -> str | None:
        remedy = "To erase that record, use delete. If only a subject is meant, pass verbatim=True"
        plain = plainest(name)
        if any(self._is_alone(key, held) and self._is_mere_number(key) for key in (name, plain)):
            return f"could be a person, or the id or row number of a record that has no subject. {remedy}"
        is_known = name in self._lookup.records or self._is_alone(name, held)
        may_be_id = self.by_id and not is_known and type(plain) is not int
        if may_be_id and any(key in self.by_id for key in self._ids_like(name, held)):
            return f"is no subject, but is the id of a record that has one. {remedy}"
        if labels.by_id and len(self.by_id) < len(held):
            if self._lookup.label_spellings is None:
                self._lookup.label_spellings = LabelSpellings(self._labels_alone(labels))
            if self._lookup.label_spellings.holders(name):
                return f"could be a person, or the pandas label of a record that has no subject. {remedy}"
        return None

    def _ids_like(self, name: Id, held: Held) -> set[Id]:
        """Every current id that is a spelling of the name, and perhaps one that is not current."""
        if self._lookup.id_spellings is None:
            self._lookup.id_spellings = Spellings(held.ids)
        return self._lookup.id_spellings.like(name)

    def _labels_alone(self, labels: IndexLabels) -> dict[Id, Label]:
        return {key: label for key, label in labels.by_id.items() if key not in self.by_id}

    def to_json(self, ids: list[Id]) -> dict[str, Any]:
        """With a subject or None for each of `ids`, unless no record has one."""
        names: list[Any] = [self.by_id.get(key) for key in ids] if self.by_id else []
        return {
            "names": ids_to_json(names),
            "type": None if self.kind is None else self.kind.__name__,
            "id_types": sorted(kind.__name__ for kind in self.id_kinds),
            "numbered": self.numbered,
            "exceptions": sorted(self.exceptions),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any] | None, ids: list[Id]) -> Self:
        if saved is None:  # format 1 does not say whether an integer id was given, or is a row number
            return cls(numbered=True, id_kinds=frozenset(map(type, ids)) - {int})
        found = cls(
            numbered=saved["numbered"],
            kind=_TYPES.get(saved["type"]),
            id_kinds=frozenset(_TYPES[name] for name in saved["id_types"]),
            exceptions=set(saved["exceptions"]),
        )
        pairs = zip(ids, ids_from_json(saved["names"]), strict=bool(saved["names"]))
        found._enter({key: subject for key, subject in pairs if subject is not None})
        return found
