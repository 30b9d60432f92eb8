"""A caller's labels and DataFrame columns, checked. No message quotes a record."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from certified.lifecycle.inputs import Array, floats

LARGEST = 1e30
MAX_CLASSES = 10_000


def moderate(name: str, values: Array) -> Array:
    if values.size and not (values.min() >= -LARGEST and values.max() <= LARGEST):
        raise ValueError(f"{name} has a NaN, an infinity or a value beyond ±{LARGEST:g}")
    return values


def read_labels(y: Any, classes: tuple[Any, ...] | None) -> Any:
    """Floats if `classes` is None; otherwise the distinct labels, and each record's position among them."""
    if y is None:
        raise ValueError("the estimator requires y to be passed, but the target y is None")
    if classes is None:
        return moderate("y", _vector(floats("y", y)))
    given = _vector(np.asarray(y) if hasattr(y, "__array__") else np.array(y, dtype=object))
    if given.dtype.kind in "biuf" and len(given) > 100:
        distinct, positions = np.unique(given, return_inverse=True)
        labels = distinct.tolist()
    else:
        seen: dict[tuple[type, Any], int] = {}  # with the type, as 1, 1.0 and True are equal
        positions = np.array([seen.setdefault((type(label), label), len(seen)) for label in given.tolist()], np.intp)
        labels = [label.item() if isinstance(label, np.generic) else label for _, label in seen]
    # The labels have one type and one spelling, so that `classes_` cannot remember which record brought a class.
    kinds, kind = set(map(type, labels)), type((*classes, *labels, "")[0])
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
        raise ValueError(f"y has more than {MAX_CLASSES:,} classes")
    return labels, positions


def _vector(y: Any) -> Any:
    if y.ndim == 2 and y.shape[1] == 1:
        warnings.warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning, 6)
        return y[:, 0]
    if y.ndim != 1:
        raise ValueError(f"y should be a 1d array, not one of shape {y.shape}")
    return y


def read_column(name: object, column: Any, text: bool) -> Array | tuple[Sequence[str | None], Any]:
    """Numbers; or the distinct categories, and each record's position among them."""
    if not text:
        if getattr(column.dtype, "kind", "O") in "mM":
            raise ValueError(f"column {name!r} has dates or durations; turn it into numbers")
        values = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.to_numpy(object, na_value=np.nan)
        return moderate(f"column {name!r}", floats(f"column {name!r}", values))
    positions, distinct = column.array.factorize()  # only those that occur; a missing cell has position −1
    values = np.asarray(distinct, dtype=object).tolist()
    if column.dtype == object and not all(isinstance(value, str | bool) for value in values):
        raise ValueError(f"column {name!r} has objects that are not text; give it a numeric, string or category dtype")
    # 3 and 3.0 are one category: pandas turns a column of ints into floats when a cell is missing.
    names = [str(int(value) if isinstance(value, float) and value.is_integer() else value) for value in values]
    return [*names, None] if (positions < 0).any() else names, positions
