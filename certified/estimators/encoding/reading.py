"""A caller's labels, checked. No message quotes a record."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from certified.lifecycle.inputs import Array, floats

LARGEST = 1e30
MAX_CLASSES = 1000


def is_moderate(values: Array) -> bool:
    """Whether there is no NaN, and no value beyond `LARGEST`."""
    return not values.size or bool(values.min() >= -LARGEST and values.max() <= LARGEST)


def moderate(name: str, values: Array) -> Array:
    if not is_moderate(values):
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
        warnings.warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning, 7)
        return y[:, 0]
    if y.ndim != 1:
        raise ValueError(f"y should be a 1d array, not one of shape {y.shape}")
    return y
