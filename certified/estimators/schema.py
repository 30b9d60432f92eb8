"""How a caller's columns and labels become rows and targets. A function of the current records and the dtypes."""

import dataclasses
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from certified.inputs import Array, Matrix, aligned, column_names, features, floats, is_frame, with_intercept
from certified.rows import block_height

LARGEST = 1e30
MAX_CLASSES = 10_000
Categories = tuple[str | None, ...]  # None is a missing cell


@dataclass(frozen=True)
class Schema:
    """A text column becomes one column for each category, in sorted order. The intercept's column is last."""

    width: int  # the caller's columns
    intercept: bool
    sparse_input: bool
    names: tuple[str, ...] | None = None
    categories: tuple[Categories | None, ...] | None = None  # for each of the caller's columns, if any is text
    classes: tuple[Any, ...] | None = None  # None in regression

    @classmethod
    def empty(cls, X: Any, intercept: bool, classification: bool) -> "Schema":
        """With the kinds of `X`'s columns, and no category or class yet."""
        classes = () if classification else None
        if not is_frame(X):
            return cls(X.shape[1], intercept, sparse.issparse(X), classes=classes)
        names = column_names(X)
        text = [getattr(dtype, "kind", "O") in "OSUT" for dtype in X.dtypes]
        return cls(
            X.shape[1],
            intercept,
            False,
            names,
            tuple(() if each else None for each in text) if any(text) else None,
            classes,
        )

    @cached_property
    def places(self) -> dict[tuple[int, str | None], int]:
        """(the caller's column, a category) → the design's column. A numeric column has the category ""."""
        keys = [
            (number, each)
            for number, known in enumerate(self.categories or ())
            for each in ([""] if known is None else known)
        ]
        return {key: place for place, key in enumerate(keys)}

    @cached_property
    def columns(self) -> int:
        """Without the intercept's."""
        return self.width if self.categories is None else len(self.places)

    @cached_property
    def dense(self) -> bool:
        return not self.sparse_input and self.columns <= max(256, 8 * self.width)

    @cached_property
    def category_places(self) -> list[int]:
        return [place for (number, _), place in self.places.items() if (self.categories or ())[number] is not None]

    @property
    def feature_names(self) -> list[str]:
        names = self.names or [f"x{number}" for number in range(self.width)]
        if self.categories is None:
            return list(names)
        return [names[n] if self.categories[n] is None else f"{names[n]}={each}" for n, each in self.places]

    def read(self, X: Any) -> Any:
        """`X` as a checked matrix, or as a list of its columns if some are text."""
        X = aligned(X, self.names)
        if self.categories is None:
            matrix = features(X, self.width)
            _require_moderate("X", matrix if isinstance(matrix, np.ndarray) else matrix.data)
            return matrix
        if not is_frame(X) or X.shape[1] != self.width:
            raise ValueError(f"X must be a DataFrame with {self.width} columns, since some are text")
        return [
            _read_column(name, column, known is not None)
            for (name, column), known in zip(X.items(), self.categories, strict=True)
        ]

    def read_labels(self, y: Any) -> Any:
        """Floats in regression; otherwise the distinct labels, and each record's position among them."""
        if y is None:
            raise ValueError("the estimator requires y to be passed, but the target y is None")
        if self.classes is None:
            return _require_moderate("y", _vector(floats("y", y)))
        given = _vector(np.asarray(y) if hasattr(y, "__array__") else np.array(y, dtype=object))
        if given.dtype.kind in "biuf" and len(given) > 100:
            distinct, positions = np.unique(given, return_inverse=True)
            labels = distinct.tolist()
        else:
            seen: dict[Any, int] = {}
            positions = np.array([seen.setdefault(label, len(seen)) for label in given.tolist()], dtype=np.intp)
            labels = [label.item() if isinstance(label, np.generic) else label for label in seen]
        if set(labels) <= set(self.classes):
            return labels, positions
        together = [*self.classes, *labels]
        if not all(isinstance(label, str) for label in together):
            if not all(
                isinstance(label, int) or (isinstance(label, float) and label.is_integer()) for label in together
            ):
                raise ValueError(
                    "Unknown label type: y must be all strings or all whole numbers, not continuous, NaN or infinite"
                )
            # One type for all, so that the type of `classes_` cannot remember a record.
            kind = next((each for each in (float, int) if each in map(type, self.classes or labels)), bool)
            if any(kind(label) != label for label in labels):
                raise ValueError(f"the labels in y must be of the fitted type, {kind.__name__}")
            labels = list(map(kind, labels))
        if len(set(together)) > MAX_CLASSES:
            raise ValueError(f"y has more than {MAX_CLASSES:,} classes")
        return labels, positions

    def including(self, table: Any, labels: Any) -> "Schema":
        """With any new categories and classes, or itself if there are none."""
        categories, classes = self.categories, self.classes
        if categories is not None:
            categories = tuple(
                None if known is None else _sorted({*known, *column[0]})
                for known, column in zip(categories, table, strict=True)
            )
        if classes is not None and not set(labels[0]) <= set(classes):
            classes = tuple(sorted({*classes, *labels[0]}))
        return self._with(categories, classes)

    def only(self, present: Any, counts: Any) -> "Schema":
        """With just the categories whose design columns are `present`, and the classes with a count."""
        categories, classes = self.categories, self.classes
        if categories is not None and not present[self.category_places].all():
            categories = tuple(
                None if known is None else tuple(each for each in known if present[self.places[number, each]])
                for number, known in enumerate(categories)
            )
        if classes is not None and not all(map(counts.__getitem__, range(len(classes)))):
            classes = tuple(label for position, label in enumerate(classes) if counts[position])
        return self._with(categories, classes)

    def _with(self, categories: Any, classes: Any) -> "Schema":
        same = categories == self.categories and classes == self.classes
        return self if same else dataclasses.replace(self, categories=categories, classes=classes)

    def matrix(self, table: Any) -> Matrix:
        """The design, without the intercept's column. An unknown category has no effect."""
        if self.categories is None:
            return table
        size = len(table[0] if self.categories[0] is None else table[0][1])
        values, places = np.ones((size, self.width)), np.empty((size, self.width), np.int32)
        for number, (known, column) in enumerate(zip(self.categories, table, strict=True)):
            if known is None:
                values[:, number], places[:, number] = column, self.places[number, ""]
            else:
                places[:, number] = np.array([self.places.get((number, each), -1) for each in column[0]], np.int32)[
                    column[1]
                ]
        kept = (places >= 0) & (values != 0)
        indptr = np.concatenate([[0], kept.sum(axis=1).cumsum()])
        return sparse.csr_array((values[kept], places[kept], indptr), shape=(size, self.columns))

    def targets(self, labels: Any) -> Array:
        if self.classes is None:
            return labels
        return np.array([self.classes.index(label) for label in labels[0]], dtype=float)[labels[1]]

    def rows(self, matrix: Matrix) -> Matrix:
        """A copy to store."""
        if self.dense != isinstance(matrix, np.ndarray):
            matrix = matrix.toarray() if self.dense else sparse.csr_array(matrix)
        return with_intercept(matrix, self.intercept)

    def chunks(self, matrix: Matrix, targets: Array, ids: list[Any]) -> Iterator[tuple[Matrix, Array, list[Any]]]:
        height = block_height(self.columns + self.intercept, self.dense)
        for start in range(0, len(ids), height):
            some = slice(start, start + height)
            yield self.rows(matrix[some]), targets[some], ids[some]

    def convert(self, old: "Schema", rows: Matrix, targets: Array) -> tuple[Matrix, Array]:
        """Records that were stored under `old`, and that use nothing which this schema lacks."""
        if old.categories != self.categories:
            entries = sparse.csr_array(rows[:, : old.columns])
            places = np.array([self.places.get(key, -1) for key in old.places], np.int32)
            rows = self.rows(
                sparse.csr_array(
                    (entries.data, places[entries.indices], entries.indptr), shape=(len(targets), self.columns)
                )
            )
        if self.classes is not None and old.classes is not None:
            position = {label: number for number, label in enumerate(self.classes)}
            targets = np.array([position.get(label, -1) for label in old.classes], dtype=float)[targets.astype(np.intp)]
        return rows, targets

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Schema":
        def tuples(value: Any) -> Any:
            return tuple(map(tuples, value)) if isinstance(value, list | tuple) else value

        return cls(**{name: tuples(value) for name, value in saved.items()})


def _sorted(categories: set[str | None]) -> Categories:
    return tuple(sorted(categories, key=lambda each: (each is None, each)))


def _vector(y: Any) -> Any:
    if y.ndim == 2 and y.shape[1] == 1:
        warnings.warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning, 5)
        return y[:, 0]
    if y.ndim != 1:
        raise ValueError(f"y should be a 1d array, not one of shape {y.shape}")
    return y


def _require_moderate(name: str, values: Array) -> Array:
    if values.size and not (values.min() >= -LARGEST and values.max() <= LARGEST):
        raise ValueError(f"{name} has a NaN, an infinity or a value beyond ±{LARGEST:g}")
    return values


def _read_column(name: object, column: Any, text: bool) -> Array | tuple[Sequence[str | None], Any]:
    """Numbers; or the distinct categories, and each record's position among them."""
    if not text:
        if getattr(column.dtype, "kind", "O") in "mMc":
            raise ValueError(f"column {name!r} has dates, durations or complex numbers; turn it into real numbers")
        values = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.to_numpy(object, na_value=np.nan)
        return _require_moderate(f"column {name!r}", floats(f"column {name!r}", values))
    positions, distinct = column.array.factorize()  # only those that occur; a missing cell has position −1
    values = np.asarray(distinct, dtype=object).tolist()
    if column.dtype == object and not all(isinstance(value, str | bool) for value in values):
        raise ValueError(f"column {name!r} has objects that are not text; give it a numeric, string or category dtype")
    # 3 and 3.0 are one category: pandas turns a column of ints into floats when a cell is missing.
    names = [str(int(value) if isinstance(value, float) and value.is_integer() else value) for value in values]
    return [*names, None] if (positions < 0).any() else names, positions
