"""How a caller's columns and labels become rows and targets. A function of the current records and the settings."""

import dataclasses
import json
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, chain, compress, repeat
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from certified.estimators.encoding.cells import (
    Cells,
    is_short_pandas_frame,
    read_frame,
    read_matrix,
    read_short_pandas_frame,
)
from certified.estimators.encoding.kinds import column_kinds, has_sparse_columns, string_columns
from certified.estimators.encoding.quantities import WORDY, Kind
from certified.estimators.encoding.terms import (
    Marks,
    Terms,
    column_of,
    is_blank,
    split_into_words,
    term_for,
    terms_from_json,
    terms_to_json,
    value_of,
)
from certified.lifecycle.frames import Names, aligned, as_frame, column_names, is_frame
from certified.lifecycle.inputs import Array, Matrix, features, with_intercept

_SMALL = 2**12  # entries of a design, below which an array is quicker to make than a sparse matrix


class Run(NamedTuple):
    """The terms that one of the caller's columns has in the design, and where the first is."""

    terms: tuple[str, ...]
    start: int


@dataclass(frozen=True)
class Schema:
    """The design has the caller's columns in their order, and then the intercept's.

    A column of numbers is followed by its flag for blanks, and one of strings is replaced by its categories or words.
    """

    width: int  # the caller's columns
    intercept: bool
    sparse_input: bool
    names: Names | None = None
    kinds: tuple[Kind, ...] | None = None  # None if every column holds plain numbers
    classes: tuple[Any, ...] | None = None  # None in regression
    several_targets: int = 0  # their number, if y has a column for each
    log_link: bool = False  # a prediction is the exponential of the score
    terms: tuple[str, ...] = ()  # those that have a column in the design, sorted
    fills: tuple[tuple[int, float], ...] = ()  # each column of numbers that has a blank, and what stands in for one
    strings: tuple[int, ...] = ()  # the columns of categories or text in which every cell must be a string or a blank

    if TYPE_CHECKING:
        wordy: ClassVar[list[int]]  # the caller's columns of categories or text
        text: ClassVar[list[int]]
        runs: ClassVar[dict[int, Run]]  # by the caller's column
        places: ClassVar[dict[str, int]]  # each term's column in the design
        columns: ClassVar[int]  # of the design, without the intercept's
        dense: ClassVar[bool]
        _uneven: ClassVar[Any]  # the caller's columns that do not have just one in the design
        _offsets: ClassVar[Any]  # how far the columns are moved that come after so many of those

    @classmethod
    def empty(cls, X: Any, intercept: bool, task: str, text: Names, kinds: tuple[Kind, ...] = ()) -> "Schema":
        """With the kinds of `X`'s columns, and no term or class yet. The task is "classes", "counts" or "amounts"."""
        labels: dict[str, Any] = {"classes": () if task == "classes" else None, "log_link": task == "counts"}
        names = column_names(X)
        if names is None:
            return cls(X.shape[1], intercept, sparse.issparse(X), **labels).under(intercept, text)
        frame = as_frame(X)
        if not names:
            features(frame)  # which says that a column is needed
        kinds = kinds or column_kinds(frame, names, text)
        plain = set(kinds) == {"number"}
        schema = cls(len(names), intercept, has_sparse_columns(frame), names, None if plain else kinds, **labels)
        return dataclasses.replace(schema, strings=string_columns(frame, kinds)).under(intercept, text)

    def under(self, intercept: bool, text: Names) -> "Schema":
        """With just the columns named in `text` as text, and all others of strings as categories."""
        strings = {self.names[column]: column for column in self.wordy} if self.names else {}
        for name in text:
            if name not in strings:
                raise ValueError(f"text names {name!r}, but X is not a frame with a column of strings of that name")
        kinds = list(self.kinds or ())
        for name, column in strings.items():
            kinds[column] = "text" if name in text else "category"
        return dataclasses.replace(self, intercept=intercept, kinds=tuple(kinds) or None)

    def __post_init__(self) -> None:
        # Derived at once, not on demand: which caches are filled would show what has happened to the model.
        kinds = list(enumerate(self.kinds or ()))
        wordy = [column for column, kind in kinds if kind in WORDY]
        runs = {}
        places: dict[str, int] = {}
        while (first := len(places)) < len(self.terms):
            column = column_of(self.terms[first])
            terms = self.terms[first : bisect_right(self.terms, term_for(column, None))]
            start = first + column + 1 - bisect_right(wordy, column)
            runs[column] = Run(terms, start)
            places.update(zip(terms, range(start, start + len(terms)), strict=True))
        columns = self.width - len(wordy) + len(places)
        extra = Counter({column: len(run.terms) for column, run in runs.items()})
        extra.subtract(wordy)
        uneven = sorted(extra)
        self.__dict__.update(
            _uneven=np.array(uneven, np.intp),
            _offsets=np.array([0, *accumulate(map(extra.__getitem__, uneven))]),
            wordy=wordy,
            text=[column for column, kind in kinds if kind == "text"],
            runs=runs,
            places=places,
            columns=columns,
            dense=not self.sparse_input and columns <= max(256, 8 * self.width),
        )

    def bare(self) -> "Schema":
        """Without the terms and the fill values."""
        return dataclasses.replace(self, terms=(), fills=())

    @property
    def number_columns(self) -> Any:
        """The caller's columns that hold numbers, dates, durations or times."""
        return np.delete(np.arange(self.width), self.wordy)

    @property
    def number_places(self) -> Any:
        """Where the design has the `number_columns`."""
        return self._places_of(self.number_columns)

    def _places_of(self, columns: Any) -> Any:
        return columns + self._offsets[self._uneven.searchsorted(columns)]

    def new_places(self, old: "Schema") -> Any:
        """Where this design has each column of an `old` one with other terms, or −1."""
        places = np.empty(old.columns, np.intp)
        places[old.number_places] = self.number_places
        for terms, start in old.runs.values():
            places[start : start + len(terms)] = _looked_up(self.places, terms)
        return places

    @property
    def feature_names(self) -> list[str]:
        """A column's name, "column=category", "column=word", or "column=None" for its blanks."""
        if self.names in (None, tuple(range(self.width))):
            names = [f"x{column}" for column in range(self.width)]
        else:
            names = [str(name) for name in self.names or ()]
        wordy = set(self.wordy)
        found = []
        for column, name in enumerate(names):
            if column not in wordy:
                found.append(name)
            if column in self.runs:
                found += [f"{name}={value_of(term)}" for term in self.runs[column].terms]
        return found

    def read(self, X: Any) -> Cells:
        """`X`, checked."""
        if not is_frame(X):
            if self.kinds is not None:
                raise ValueError(f"X must be a DataFrame with {self.width} columns, since some are not plain numbers")
            return read_matrix(features(X, self.width))
        if self.kinds and self.names and is_short_pandas_frame(X, self.names):
            cells = read_short_pandas_frame(X, self.kinds, self.names)
            if cells is not None:
                return cells
        frame = as_frame(aligned(X, self.names))
        if (width := frame.shape[1]) != self.width:
            raise ValueError(f"X has {width} features, but model is expecting {self.width} features as input")
        if self.kinds is None and not self.sparse_input:
            with suppress(TypeError, ValueError):  # `read_frame` is slower, but names the column and the remedy
                return read_matrix(features(frame), frame.columns)
        all_numbers: list[Kind] = ["number"] * width
        return read_frame(frame, self.kinds or all_numbers, self.strings, self.sparse_input)

    def terms_of(self, marks: Sequence[Marks]) -> Terms:
        return split_into_words(marks, self.text)

    def matrix(self, numbers: Matrix, terms: Terms | None, centres: Array | None = None) -> Matrix:
        """The design, without the intercept's column. A term that has no column has no effect.

        A blank in a column with no fill value takes that column's entry in `centres`, which follows the design.
        """
        if terms is None and not self.terms:
            return numbers
        if isinstance(numbers, np.ndarray):
            rows, columns = numbers.nonzero()
            values = numbers[rows, columns]
        else:
            rows = np.repeat(np.arange(numbers.shape[0]), np.diff(numbers.indptr))
            columns = numbers.indices
            values = numbers.data
        entries = [(rows, self._places_of(columns), values)]
        if terms is not None:
            entries += self._entries(terms, centres)
        rows, places, values = map(np.concatenate, zip(*entries, strict=True))
        order = np.flatnonzero((places >= 0) & (values != 0))
        if numbers.shape[0] * self.columns <= _SMALL:
            design = np.zeros((numbers.shape[0], self.columns))
            design[rows[order], places[order]] = values[order]
            return design
        order = order[np.argsort((rows * self.columns + places)[order], kind="stable")]
        starts = rows[order].searchsorted(np.arange(numbers.shape[0] + 1))
        return sparse.csr_array((values[order], places[order], starts), shape=(numbers.shape[0], self.columns))

    def _entries(self, terms: Terms, centres: Array | None) -> list[tuple[Any, Any, Array]]:
        """The rows, places and values of the terms, and those of the numbers that stand in for blanks."""
        held = list(chain.from_iterable(terms.held))
        rows = np.repeat(np.arange(len(terms.held)), np.fromiter(map(len, terms.held), np.intp))
        amounts = (
            np.ones(len(held)) if terms.amounts is None else np.fromiter(chain.from_iterable(terms.amounts), float)
        )
        entries = [(rows, _looked_up(self.places, held), amounts)]
        blanks = self.blank_numbers(set(held))
        if blanks:
            places = self._places_of(np.array(list(map(column_of, blanks))))
            which = _looked_up({blank: number for number, blank in enumerate(blanks)}, held)
            filled = which >= 0
            which = which[filled]
            entries.append((rows[filled], places[which], self._stand_ins(blanks, places, centres)[which]))
        return entries

    def blank_numbers(self, terms: set[str]) -> list[str]:
        """Those of `terms` that mark a blank in one of the `number_columns`."""
        kinds = self.kinds
        return [term for term in filter(is_blank, terms) if kinds is None or kinds[column_of(term)] not in WORDY]

    def _stand_ins(self, blanks: list[str], places: Any, centres: Array | None) -> Array:
        fills = dict(self.fills)
        found = []
        for column, place in zip(map(column_of, blanks), places, strict=True):
            if column in fills:
                found.append(fills[column])
            elif centres is not None:
                found.append(centres[place])
            else:
                raise ValueError("X has a NaN, and this release, from version 0.2.0, has no value to fill it with")
        return np.array(found)

    def including(self, labels: Any) -> "Schema":
        """With any new classes, or itself if there are none."""
        if self.classes is None or set(labels[0]) <= set(self.classes):
            return self
        return dataclasses.replace(self, classes=tuple(sorted({*self.classes, *labels[0]})))

    def only(self, counts: Any) -> "Schema":
        """With just the classes that have a count, or itself if all have."""
        if self.classes is None or counts.all():
            return self
        return dataclasses.replace(self, classes=tuple(compress(self.classes, counts)))

    def targets(self, labels: Any) -> Array:
        if self.classes is None:
            return labels
        return np.array([self.classes.index(label) for label in labels[0]], dtype=float)[labels[1]]

    def retargeted(self, old: "Schema", targets: Array) -> Array:
        """Targets that were stored under `old`, and that have no class which this schema lacks."""
        if self.classes is None or old.classes is None or old.classes == self.classes:
            return targets
        position = {label: number for number, label in enumerate(self.classes)}
        return np.array([position.get(label, -1) for label in old.classes], dtype=float)[targets.astype(np.intp)]

    def rows(self, matrix: Matrix) -> Matrix:
        """Rows as a file holds them, with the intercept's column."""
        if self.dense != isinstance(matrix, np.ndarray):
            matrix = matrix.toarray() if self.dense else sparse.csr_array(matrix)
        rows = with_intercept(matrix, self.intercept)
        if not isinstance(rows, np.ndarray):
            # SciPy's choice of width follows how the rows were stored, which deleted records had a say in.
            rows.indices = rows.indices.astype(np.int64, copy=False)
            rows.indptr = rows.indptr.astype(np.int64, copy=False)
        return rows

    def to_json(self) -> dict[str, Any]:
        saved = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return saved | {"terms": terms_to_json(self.terms)}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Schema":
        def tuples(value: Any) -> Any:
            return tuple(map(tuples, value)) if isinstance(value, list | tuple) else value

        fields = {name: tuples(value) for name, value in saved.items()}
        if (categories := fields.pop("categories", None)) is not None:  # format 1
            fields["kinds"] = tuple("number" if known is None else "category" for known in categories)
            fields["terms"] = [(column, each) for column, known in enumerate(categories) for each in known or ()]
        fields["terms"] = terms_from_json(fields.get("terms", ()))
        return cls(**fields)


def _looked_up(places: dict[str, int], terms: Sequence[str]) -> Any:
    return np.fromiter(map(places.get, terms, repeat(-1)), np.intp, len(terms))


def _from_text(text: str) -> Schema:
    """Pickled releases of version 0.2.0 call this."""
    return Schema.from_json(json.loads(text))
