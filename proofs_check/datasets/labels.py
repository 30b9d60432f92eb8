"""Decide between classes and regression, and turn a file's labels into numbers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from proofs_check.datasets import cells

MAX_CLASSES = 1000
FEW_VALUES = 20  # whole-number labels with no more values than this are taken for classes


def read(
    name: str, y: Any, classes: Sequence[object] | None, task: str | None
) -> tuple[tuple[str, ...], Any, list[str]]:
    """The classes' names, or none in regression; each record's class or target, with NaN to leave it out; and notes."""
    notes = []
    if task is None and not classes and y.dtype.kind == "f":
        values = np.unique(y[~np.isnan(y)])
        whole = not (values % 1).any()
        task = "classification" if whole and len(values) <= FEW_VALUES else "regression"
        if whole and len(values) > 2:
            notes.append(
                f"The labels are {len(values):,} whole numbers, and were taken for {task}; --task can say otherwise."
            )
    if unlabelled := np.count_nonzero(y == "" if y.dtype == object else y != y):
        notes.append(f"{unlabelled:,} records without a label are left out.")
    if task == "regression":
        return (), _targets(y, classes), notes
    names, positions = _classes(name, y, classes)
    return names, positions, notes


def _targets(y: Any, classes: object) -> Any:
    if classes or y.dtype.kind not in "biuf" or np.isinf(y).any():
        raise ValueError("regression needs labels that are finite numbers, and takes no --classes")
    return y.astype(float)


def _classes(name: str, y: Any, classes: Sequence[object] | None) -> tuple[tuple[str, ...], Any]:
    """The classes' names, and each record's position among them, or NaN. As text, 3, 3.0 and "3" are one label."""
    values, codes = np.unique(y, return_inverse=True)
    if y.dtype.kind == "f":
        labels = ["" if math.isnan(each) else str(each).removesuffix(".0") for each in values.tolist()]
    else:
        labels = values.astype(str).tolist()
    present = sorted(set(labels) - {""})
    if classes is None and len(set(map(cells.folded, present))) < len(present) and max(map(len, present)) > 1:
        raise ValueError(
            f"some labels differ only in case: {', '.join(present[:20])}; "
            "join them as in `--classes yes,Yes no`, or give `--classes all`"
        )
    names = present if classes is None or list(classes) == ["all"] else [str(group) for group in classes]
    if not 2 <= len(names) <= MAX_CLASSES:
        raise ValueError(f"a stream needs from 2 to {MAX_CLASSES:,} classes, and there are {len(names):,}")
    groups = [[group] if group in present else group.split(",") for group in names]
    position = {label: number for number, group in enumerate(groups) for label in group}
    if missing := [label for label in position if label not in present]:
        raise ValueError(f"{name} has no class {missing[0]!r}; its classes are {', '.join(present[:20])}")
    if len(position) < sum(map(len, groups)):
        raise ValueError("there must be no label in two classes")
    return tuple(names), np.array([position.get(label, np.nan) for label in labels])[codes]
