"""The records that a stream runs on."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.datasets import load_digits, load_svmlight_file
from sklearn.preprocessing import normalize

from certified.errors import choice, integer
from certified.lifecycle.inputs import Matrix, floats
from empirical.data import formats
from proofs_check.datasets import TASKS, cells, features, labels, request_log
from proofs_check.runtime import memory

EVEN_AND_ODD = ("0,2,4,6,8", "1,3,5,7,9")
SVMLIGHT = ".svm", ".svmlight", ".libsvm"
type File = str | PathLike[str]


@dataclass(frozen=True)
class Dataset:
    """Rows have unit length, and nothing in a row depends on another record that a stream could delete.

    Labels are positions in `classes`. In regression there are none, and the targets are standardised.
    """

    name: str
    classes: tuple[str, ...]
    X: Matrix
    y: Any
    X_test: Matrix
    y_test: Any
    notes: tuple[str, ...] = ()  # how the file was read
    log: request_log.Log | None = None

    def subset(self, size: int) -> Dataset:
        """With `size` of the training records, drawn at random but always the same."""
        kept = np.random.default_rng(0).permutation(len(self.y))[: integer("size", size, 8, len(self.y))]
        return replace(self, X=self.X[kept], y=self.y[kept])


class _Raw(NamedTuple):
    X: Any  # a matrix, or a table's `Columns`
    y: Any
    ids: Any = None
    tested: int = 0  # the last rows, if the file has a test set of its own


def load(
    path: File | None = None,
    classes: Sequence[object] | None = None,
    *,
    label: str | None = None,
    id_column: str | None = None,
    task: str | None = None,
    text: Sequence[str] = (),
    log: File | None = None,
    **layout: Any,
) -> Dataset:
    """scikit-learn's digits, even against odd, or a file, with any `log` of requests on it. See docs/guides/data.md.

    `classes` picks labels: each entry is one, or several joined by commas, and ["all"] is every label.
    `layout` may give `header`, `separator`, `decimal` and `encoding`.
    """
    how = cells.Layout(**layout)
    for name, value, options in (("task", task, TASKS), ("decimal", how.decimal, (".", ","))):
        if value is not None:
            choice(name, value, options)
    if path is None:
        if label or id_column:
            raise ValueError("--label and --id name columns of a table, so give --data too")
        name = "scikit-learn's digits"
        raw = _Raw(*load_digits(return_X_y=True))
        if not classes:
            classes = None if task == "regression" else EVEN_AND_ODD
    else:
        name = Path(path).name
        known = list(map(str, classes or ())) if classes or task == "classification" else None
        with _reading(path):
            raw = _read(Path(path), label, id_column, text, how, known)
    names, y, notes = labels.read(name, raw.y, classes, task)
    own = len(y) - raw.tested  # the rows before the file's test set
    requests = None
    if log is not None:
        requests = _read_log(log, name, raw, id_column, how.encoding)
        notes.append(f"The log names records by {'their row numbers, from 0' if raw.ids is None else id_column}.")
    train, test = _split(~np.isnan(y), own, requests)
    if len(train) < 8 or len(test) == 0:
        raise ValueError(f"{name} has too few records in these classes: a stream needs 8, and one to test on")
    X, read_as = raw.X.encode(test) if isinstance(raw.X, features.Columns) else (raw.X, [])
    y = np.nan_to_num(y).astype(np.intp) if names else features.standardised(y, test)
    if requests is not None:
        total = len(requests.rows)
        requests = _renumbered(requests, train, len(y))
        if skipped := total - len(requests.rows):
            notes.append(f"{skipped:,} requests for records that are left out or held out for testing are skipped.")
    return Dataset(name, names, _unit(X, train), y[train], _unit(X, test), y[test], (*read_as, *notes), requests)


def _read_log(log: File, name: str, raw: _Raw, id_column: str | None, encoding: str) -> request_log.Log:
    ids = raw.ids
    if ids is None:
        if "id" in map(cells.folded, getattr(raw.X, "names", ())):
            raise ValueError(
                f"{name} has a column id, which the log may mean; give --id id, or rename it to go by row numbers"
            )
        ids = np.arange(len(raw.y) - raw.tested).astype(str)
    with _reading(log):
        return request_log.read(Path(log), ids, id_column, encoding)


def _renumbered(requests: request_log.Log, train: Any, rows: int) -> request_log.Log:
    """The requests for training records, with each row as its position among those."""
    position = np.full(rows, -1)
    position[train] = np.arange(len(train))
    kept = position[requests.rows] >= 0
    return request_log.Log(position[requests.rows][kept], requests.adds[kept])


@contextlib.contextmanager
def _reading(path: File) -> Iterator[None]:
    """Make sure that an error names the file."""
    try:
        yield
    except ValueError as error:
        if str(path) in str(error):
            raise
        raise ValueError(f"cannot use {path}: {error}") from None


def _read(
    path: Path,
    label: str | None,
    id_column: str | None,
    text: Sequence[str],
    layout: cells.Layout,
    classes: list[str] | None,
) -> _Raw:
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsx", ".ods", ".gz", ".zip", ".bz2", ".xz"):
        raise ValueError("it is a workbook or is compressed; save or unpack it as CSV")
    if suffix not in (".npz", *SVMLIGHT) and label is not None:
        return _Raw(*features.read(path, label, id_column, text, layout, classes))
    if label or id_column:
        raise ValueError("its columns have no names, so leave out --label and --id")
    if suffix == ".npz":
        arrays = formats.npz(path)
        rows = [X.reshape(len(X), np.prod(X.shape[1:], dtype=int)) for X in arrays[::2]]
        y = np.concatenate([formats.labels(*pair) for pair in zip(arrays[::2], arrays[1::2], strict=True)])
        if rows[0].shape[1] != rows[-1].shape[1]:
            raise ValueError(f"training rows have {rows[0].shape[1]} features and test rows have {rows[-1].shape[1]}")
        return _Raw(np.concatenate(rows), y, tested=len(y) - len(rows[0]))
    memory.require(4 * path.stat().st_size, f"reading {path.name}")
    try:
        X, y = load_svmlight_file(str(path))
    except (ValueError, OverflowError) as error:
        raise ValueError(f"it is not in svmlight format ({str(error)[:100]}); for a table, give --label") from None
    return _Raw(sparse.csr_array(X), y)


def _split(usable: Any, own: int, requests: request_log.Log | None) -> tuple[Any, Any]:
    """The training rows and the test rows.

    Rows from `own` on are the file's test set. Without one a fifth is held out, if possible from those that no
    request names.
    """
    rows = np.flatnonzero(usable)
    if own < len(usable):
        return rows[rows < own], rows[rows >= own]
    train, test = (rows[part] for part in formats.held_out(len(rows)))
    if requests is not None:
        shuffled = np.r_[test, train]
        quiet = shuffled[~np.isin(shuffled, requests.rows)][: len(test)]
        if 4 * len(quiet) >= len(test):
            return shuffled[~np.isin(shuffled, quiet)], quiet
    return train, test


def _unit(X: Any, kept: Any) -> Matrix:
    """The `kept` rows, scaled to unit length."""
    if sparse.issparse(X):
        rows = X[kept]
    else:
        memory.require(8 * len(kept) * X.shape[1], "holding the records as float64")
        rows = floats("the features", X[kept])
    finite = np.isfinite(np.ravel(abs(rows * 0).sum(axis=1)))
    if not finite.all():
        raise ValueError(f"row {kept[finite.argmin()]} has a NaN or an infinity")
    rows = normalize(rows, "max", copy=False)  # first, so that squares cannot overflow
    return normalize(rows, copy=False)
