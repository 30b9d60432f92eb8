"""Turn callers' features into the library's own copies. No message quotes a record."""

import contextlib
from collections.abc import Iterable
from typing import Any
from uuid import UUID

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from certified.lifecycle.frames import Column, Frame, as_frame, is_frame

type Array = NDArray[np.float64]
type Matrix = Any  # an Array of rows or a scipy.sparse.csr_array
type Id = int | str | UUID
type Ids = Id | Iterable[Id]


def floats(name: str, values: Any) -> Array:
    """`values` as float64, which may share the caller's memory."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.getmaskarray(values).any():
        raise ValueError(f"{name} has masked entries; fill them or drop their rows")
    hint = ""
    with contextlib.suppress(ValueError, OverflowError):  # NumPy's message would quote the value
        array = np.asarray(values)
        if array.dtype.kind in "biufO":
            return array.astype(np.float64, copy=False)
        hint = ". Complex data not supported" if array.dtype.kind == "c" else ""
    raise ValueError(f"{name} must be a rectangular array of real numbers{hint}")


def column_numbers(column: Column) -> Array:
    """A frame's column as float64, with NaN for a missing cell."""
    name = f"column {column.name!r}"
    dtype = column.dtype
    if dtype.is_temporal():
        raise ValueError(f"{name} has dates or durations; turn it into numbers")
    values = column.to_numpy()
    if values.dtype == object or not (dtype.is_numeric() or dtype.is_boolean()):
        # Only the frame's library can tell which of these cells are missing.
        values = np.where(column.is_null().to_numpy(), np.nan, values.astype(object))
    try:
        return floats(name, values)
    except TypeError:
        raise ValueError(f"{name} must hold real numbers") from None


def _frame_numbers(frame: Frame) -> Array:
    if not frame.columns:
        return np.empty(frame.shape)
    if frame.implementation.is_pandas():  # for which narwhals' schema takes ten times as long
        native = frame.to_native()
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(native.dtypes.tolist())):
            return native.to_numpy()
    elif all(dtype.is_integer() or dtype.is_float() for dtype in frame.schema.dtypes()):
        return frame.to_numpy()
    return np.column_stack([column_numbers(column) for column in frame.iter_columns()])


def features(X: Any, columns: int | None = None) -> Matrix:
    """`X` as a float64 array, or as a canonical CSR copy, not yet checked for NaNs.

    The messages use the phrases that scikit-learn's users know, and that its checks look for.
    """
    if not isinstance(X, np.ndarray) and sparse.issparse(X):
        X = sparse.csr_array(X, copy=True)
        X.check_format(full_check=True)
        X.data = floats("X", X.data)
        X.sum_duplicates()
        X.eliminate_zeros()
    else:
        if is_frame(X):
            X = _frame_numbers(as_frame(X))
        X = floats("X", X)
        if X.shape == (0,) and columns is not None:
            X = X.reshape(0, columns)
    if X.ndim != 2:
        raise ValueError(
            f"X must have shape (records, features), not {X.shape}. Reshape your data: one record is [row]"
        )
    if X.shape[1] == 0:
        raise ValueError(f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required.")
    if columns is not None and X.shape[1] != columns:
        raise ValueError(f"X has {X.shape[1]} features, but model is expecting {columns} features as input")
    return X


def with_intercept(X: Matrix, intercept: bool) -> Matrix:
    """A copy of `X`, with a last column of ones if asked."""
    n, d = X.shape
    if isinstance(X, np.ndarray):
        rows = np.empty((n, d + intercept))
        rows[:, :d] = X
        rows[:, d:] = 1.0
        return rows
    if not intercept:
        return X.copy()
    indptr = X.indptr + np.arange(n + 1, dtype=X.indptr.dtype)
    old = np.ones(indptr[-1], dtype=bool)
    old[indptr[1:] - 1] = False
    data = np.ones(len(old))
    data[old] = X.data
    indices = np.full(len(old), d, dtype=X.indices.dtype)
    indices[old] = X.indices
    return sparse.csr_array((data, indices, indptr), shape=(n, d + 1))


def row_lengths(X: Matrix) -> Array:
    """The Euclidean length of each row, or infinity where its square overflows."""
    if isinstance(X, np.ndarray):
        return np.sqrt(np.einsum("ij,ij->i", X, X))
    count = X.shape[0]
    owners = np.repeat(np.arange(count), np.diff(X.indptr))
    with np.errstate(over="ignore"):
        return np.sqrt(np.bincount(owners, X.data * X.data, count))


def bounded_rows(X: Matrix, bound: float, intercept: bool) -> Matrix:
    """`with_intercept`, after scaling longer rows of `X` down to length `bound`."""
    rows = with_intercept(X, intercept)
    if isinstance(X, np.ndarray):
        features = rows[:, : X.shape[1]]
        for i in _too_long(row_lengths(features), bound):
            _shorten(features[i], bound, i)
    else:
        for i in _too_long(row_lengths(X), bound):
            _shorten(rows.data[rows.indptr[i] : rows.indptr[i + 1] - intercept], bound, i)
    return rows


def _too_long(lengths: Array, bound: float) -> list[int]:
    # The tolerance leaves rows that the caller normalised as they are; `constants.SLACK` pays for it.
    return (~(lengths <= bound * (1 + 2.0**-28))).nonzero()[0].tolist()


def _shorten(row: Array, bound: float, number: int) -> None:
    largest = np.abs(row).max()
    if not np.isfinite(largest):
        raise ValueError(f"row {number} of X has a NaN or an infinity")
    row /= largest  # so that the squares cannot overflow
    row *= bound / np.sqrt(row @ row)
