"""How a caller's columns and labels become rows and targets. A function of the current records and the dtypes."""

import dataclasses
import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy import sparse

from certified.estimators.encoding.reading import is_text, moderate, read_column
from certified.lifecycle.frames import Names, aligned, as_frame, column_names, is_frame
from certified.lifecycle.inputs import Array, Matrix, features, with_intercept

Categories = tuple[str | None, ...]  # None is a missing cell


@dataclass(frozen=True)
class Schema:
    """A text column becomes one column for each category, in sorted order. The intercept's column is last."""

    width: int  # the caller's columns
    intercept: bool
    sparse_input: bool
    names: Names | None = None
    categories: tuple[Categories | None, ...] | None = None  # for each of the caller's columns, if any is text
    classes: tuple[Any, ...] | None = None  # None in regression
    several_targets: int = 0  # their number, if y has a column for each
    log_link: bool = False  # a prediction is the exponential of the score

    if TYPE_CHECKING:
        places: ClassVar[dict[tuple[int, str | None], int]]  # (the caller's column, a category or "") → the design's
        columns: ClassVar[int]  # without the intercept's
        dense: ClassVar[bool]

    @classmethod
    def empty(cls, X: Any, intercept: bool, task: str) -> "Schema":
        """With the kinds of `X`'s columns, and no category or class yet. The task is "classes", "counts" or "amounts"."""
        labels: dict[str, Any] = {"classes": () if task == "classes" else None, "log_link": task == "counts"}
        if not is_frame(X):
            return cls(X.shape[1], intercept, sparse.issparse(X), **labels)
        frame = as_frame(X)
        kinds = tuple(() if is_text(frame, name, dtype) else None for name, dtype in frame.schema.items())
        if not kinds:
            features(frame)  # which says that a column is needed
        categories = kinds if () in kinds else None
        return cls(len(kinds), intercept, False, column_names(frame), categories, **labels)

    def __post_init__(self) -> None:
        # Derived at once, not on demand: which caches are filled would show what has happened to the model.
        known = self.categories or ()
        keys = [(number, each) for number, some in enumerate(known) for each in ([""] if some is None else some)]
        columns = len(keys) if known else self.width
        self.__dict__.update(
            places={key: place for place, key in enumerate(keys)},
            columns=columns,
            dense=not self.sparse_input and columns <= max(256, 8 * self.width),
        )

    @property
    def feature_names(self) -> list[str]:
        if self.names in (None, tuple(range(self.width))):
            names = [f"x{number}" for number in range(self.width)]
        else:
            names = [str(name) for name in self.names or ()]
        if self.categories is None:
            return names
        return [names[n] if self.categories[n] is None else f"{names[n]}={each}" for n, each in self.places]

    def read(self, X: Any) -> Any:
        """`X` as a checked matrix, or as a list of its columns if some are text."""
        X = aligned(X, self.names)
        if self.categories is None:
            matrix = features(X, self.width)
            moderate("X", matrix if isinstance(matrix, np.ndarray) else matrix.data)
            return matrix
        if not is_frame(X) or len((frame := as_frame(X)).columns) != self.width:
            raise ValueError(f"X must be a DataFrame with {self.width} columns, since some are text")
        columns = zip(frame.iter_columns(), self.categories, strict=True)
        return [read_column(column, text=known is not None) for column, known in columns]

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
        """With just the categories whose design columns are among those `present`, and the classes with a count."""
        categories = self.categories
        classes = self.classes
        if categories is not None:
            held = set(present.tolist())
            categories = tuple(
                None if known is None else tuple(each for each in known if self.places[number, each] in held)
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
        """The design as a file holds it, with the intercept's column."""
        if self.dense != isinstance(matrix, np.ndarray):
            matrix = matrix.toarray() if self.dense else sparse.csr_array(matrix)
        return with_intercept(matrix, self.intercept)

    def convert(self, old: "Schema", rows: Matrix, targets: Array) -> tuple[Matrix, Array]:
        """Records that were stored under `old`, and that use nothing which this schema lacks."""
        if old.categories != self.categories:
            entries = sparse.csr_array(rows)
            places = np.array([self.places.get(key, -1) for key in old.places], np.int32)
            parts = entries.data, places[entries.indices], entries.indptr
            rows = sparse.csr_array(parts, shape=(len(targets), self.columns))
        if self.classes is not None and old.classes not in (None, self.classes):
            position = {label: number for number, label in enumerate(self.classes)}
            targets = np.array([position.get(label, -1) for label in old.classes], dtype=float)[targets.astype(np.intp)]
        return rows, targets

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Schema":
        def tuples(value: Any) -> Any:
            return tuple(map(tuples, value)) if isinstance(value, list | tuple) else value

        return cls(**{name: tuples(value) for name, value in saved.items()})


def _from_text(text: str) -> Schema:
    """Pickled releases of version 0.2.0 call this."""
    return Schema.from_json(json.loads(text))


def _sorted(categories: set[str | None]) -> Categories:
    return tuple(sorted(categories, key=lambda each: (each is None, each)))
