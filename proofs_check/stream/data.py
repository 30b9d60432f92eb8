"""The records that a stream runs on."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.preprocessing import normalize

from certified.inputs import Array, floats

EVEN_AND_ODD = ("0,2,4,6,8", "1,3,5,7,9")
MAX_BYTES = 2**33
MAX_CLASSES = 1000


@dataclass(frozen=True)
class Dataset:
    """Rows have unit length, a scaling that looks at no other record. Labels are positions in `classes`."""

    name: str
    classes: tuple[str, ...]
    X: Array
    y: Any
    X_test: Array
    y_test: Any


def load(path: str | PathLike[str] | None = None, classes: Sequence[object] | None = None) -> Dataset:
    """scikit-learn's digits, even against odd, or all the classes of an .npz file.

    `classes` picks others: each entry is a label, or several joined by commas, and ["all"] is every label.
    A fifth of the records is held out for testing, unless the file has a test set.
    """
    if path is None:
        name, parts, classes = "scikit-learn's digits", [load_digits(return_X_y=True)], classes or EVEN_AND_ODD
    else:
        name, parts = Path(path).name, _read(path)
    parts = [(X, _labels(X, y)) for X, y in parts]
    present = np.unique(parts[0][1]).tolist()
    names = present if classes is None or list(classes) == ["all"] else [str(group) for group in classes]
    groups = [[group] if group in present else group.split(",") for group in names]
    position = {label: number for number, group in enumerate(groups) for label in group}
    if missing := [label for label in position if label not in present]:
        raise ValueError(f"{name} has no class {missing[0]!r}; its classes are {', '.join(present[:20])}")
    if not 2 <= len(groups) <= MAX_CLASSES or len(position) < sum(map(len, groups)):
        raise ValueError(f"a stream needs from 2 to {MAX_CLASSES:,} classes, with no label in two of them")
    parts = [_select(X, y, position) for X, y in parts]
    if len(parts) == 1:
        ((X, y),) = parts
        test, train = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) // 5])
        parts = [(X[train], y[train]), (X[test], y[test])]
    (X, y), (X_test, y_test) = parts
    if X.shape[1] != X_test.shape[1]:
        raise ValueError(f"training rows have {X.shape[1]} features and test rows have {X_test.shape[1]}")
    if len(y) < 8 or len(y_test) == 0:
        raise ValueError(f"{name} has too few records in these classes: a stream needs 8, and one to test on")
    return Dataset(name, tuple(names), X, y, X_test, y_test)


def _read(path: str | PathLike[str]) -> list[tuple[Any, Any]]:
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as members:
                if sum(member.file_size for member in members.infolist()) > MAX_BYTES:
                    raise ValueError(f"it unpacks to more than {MAX_BYTES >> 30} GiB")
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                keys = {key.lower(): key for key in archive}
                if len(keys) < len(archive):
                    raise ValueError("two of its arrays have names that differ only in case")
                for layout in (["x_train", "y_train", "x_test", "y_test"], ["x_train", "y_train"], ["x", "y"]):
                    if keys.keys() >= set(layout):
                        arrays = [archive[keys[key]] for key in layout]
                        return list(zip(arrays[::2], arrays[1::2], strict=True))
                raise ValueError(
                    f"it needs arrays x_train, y_train, x_test and y_test, or X and y, but has {list(archive)}"
                )
        except (zipfile.BadZipFile, ValueError, EOFError) as error:
            raise ValueError(f"cannot read {path} as an .npz file of records: {error}") from error


def _labels(X: Any, y: Any) -> Any:
    """Labels as text, so that 3, 3.0 and "3" are one class."""
    if X.ndim < 2 or y.shape not in ((len(X),), (len(X), 1)):
        raise ValueError(f"there must be one label for each row, but the shapes are {X.shape} and {y.shape}")
    if y.dtype.kind == "f":
        if not (np.isfinite(y) & (y == np.round(y))).all():
            raise ValueError("labels must be classes, but some are fractions, NaN or infinite")
        y = y.astype(np.int64)
    return y.ravel().astype(str)


def _select(X: Any, y: Any, position: dict[str, int]) -> tuple[Array, Any]:
    kept = np.flatnonzero(np.isin(y, list(position)))
    rows = floats("the features", X.reshape(len(X), np.prod(X.shape[1:]))[kept])
    if not (finite := np.isfinite(rows).all(axis=1)).all():
        raise ValueError(f"row {kept[finite.argmin()]} has a NaN or an infinity")
    if rows.size:  # by the largest entry first, so that squares cannot overflow
        rows = normalize(normalize(rows, "max", copy=False), copy=False)
    return rows, np.array([position[label] for label in y[kept].tolist()], dtype=np.intp)
