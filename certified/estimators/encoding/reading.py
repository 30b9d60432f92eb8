"""A caller's labels and a frame's columns, checked. No message quotes a record."""

import warnings
from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.exceptions import DataConversionWarning

from certified.lifecycle.frames import Column, Frame
from certified.lifecycle.inputs import Array, column_numbers, floats

LARGEST = 1e30
MAX_CLASSES = 1000


def moderate(name: str, values: Array) -> Array:
    if values.size and not (values.min() >= -LARGEST and values.max() <= LARGEST):
        raise ValueError(f"{name} has a NaN, an infinity or a value beyond ±{LARGEST:g}")
    return values


def read_labels(y: Any, classes: tuple[Any, ...] | None, several: bool = False) -> Any:
    """Floats if `classes` is None; otherwise the distinct labels, and each record's position among them.

    With `several`, the floats may have a column for each of several targets.
    """
    if y is None:
        raise ValueError("the estimator requires y to be passed, but the target y is None")
    if classes is None:
        targets = moderate("y", floats("y", y))
        return targets if several and targets.ndim == 2 and targets.shape[1] > 1 else _vector(targets)
    given = _vector(np.asarray(y) if hasattr(y, "__array__") else np.array(y, dtype=object))
    if given.dtype.kind in "biuf" and len(given) > 100:
        distinct, positions = np.unique(given, return_inverse=True)
        labels = distinct.tolist()
    else:
        seen: dict[tuple[type, Any], int] = {}  # with the type, as 1, 1.0 and True are equal
        positions = np.array([seen.setdefault((type(label), label), len(seen)) for label in given.tolist()], np.intp)
        labels = [label.item() if isinstance(label, np.generic) else label for _, label in seen]
    # The labels have one type and one spelling, so that `classes_` cannot remember which record brought a class.
    kinds = set(map(type, labels))
    kind = type((*classes, *labels, "")[0])  # the fitted classes' type, or else that of the first label
    whole = kinds <= {bool, int, float} and kind is not str and all(label % 1 == 0 for label in labels)
    if len(kinds) > 1 or not (whole or kinds | {kind} == {str} or not labels):
        raise ValueError(
            "Unknown label type: y must be all strings or all whole numbers of one type, not continuous, NaN or infinite"
        )
    if whole:
        if any(kind(label) != label for label in labels):
            raise ValueError(f"the labels in y must be of the fitted type, {kind.__name__}")
        labels = [kind(int(label)) for label in labels]
    if len(classes) + len(labels) > MAX_CLASSES and len({*classes, *labels}) > MAX_CLASSES:
        raise ValueError(f"y has more than {MAX_CLASSES:,} classes; if it holds amounts, such as prices, use Ridge")
    return labels, positions


def _vector(y: Any) -> Any:
    if y.ndim == 2 and y.shape[1] == 1:
        warnings.warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning, 6)
        return y[:, 0]
    if y.ndim != 1:
        raise ValueError(f"y should be a 1d array, not one of shape {y.shape}")
    return y


def is_text(frame: Frame, name: Any, dtype: nw.dtypes.DType) -> bool:
    """Whether the column holds categories, and not numbers."""
    if dtype == nw.Unknown:  # such as pandas' sparse numbers, or its intervals
        return frame.get_column(name).to_numpy().dtype.kind in "OSUT"
    return dtype in (nw.String, nw.Categorical, nw.Enum, nw.Object, nw.Binary)


def read_column(column: Column, text: bool) -> Array | tuple[Sequence[str | None], Any]:
    """Numbers; or the distinct categories, and each record's position among them."""
    if not text:
        return moderate(f"column {column.name!r}", column_numbers(column))
    try:
        distinct, positions = _factorized(column)
    except TypeError:
        raise ValueError(f"column {column.name!r} has lists or other objects that are not text") from None
    wordy = all(cell is None or isinstance(cell, str | bool) for cell in distinct)
    if not wordy and column.dtype in (nw.String, nw.Object):
        raise ValueError(
            f"column {column.name!r} has objects that are not text; give it a numeric, string or category dtype"
        )
    return [None if cell is None else _category_name(cell) for cell in distinct], positions


def _factorized(column: Column) -> tuple[list[Any], Any]:
    """The distinct cells that occur, with None for a missing one, and each record's position among them."""
    if column.implementation.is_pandas_like():  # narwhals has no `factorize`, and pandas' is several times faster
        positions, found = column.to_native().array.factorize()
        distinct = np.asarray(found, dtype=object).tolist()
        if (positions < 0).any():
            distinct.append(None)  # a missing cell has position −1
        return distinct, positions
    cells = column.to_list()
    places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
    return list(places), np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))


def _category_name(cell: object) -> str:
    # 3 and 3.0 are one category: pandas turns a column of ints into floats when a cell is missing.
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
