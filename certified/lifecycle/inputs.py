"""Turn callers' features and ids into the library's own copies. No message quotes a record."""

import contextlib
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = Any  # an Array of rows or a scipy.sparse.csr_array
Id: TypeAlias = int | str
Ids: TypeAlias = Id | Iterable[Id]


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


def is_frame(X: Any) -> bool:
    return hasattr(X, "iloc") and hasattr(X, "columns")


def column_names(X: Any) -> tuple[str, ...] | None:
    if not is_frame(X) or not all(isinstance(name, str) for name in X.columns):
        return None
    if len(set(X.columns)) < len(X.columns):
        raise ValueError("X has two columns of the same name")
    return tuple(X.columns)


def aligned(X: Any, names: tuple[str, ...] | None) -> Any:
    """A DataFrame with its columns in the fitted order. Anything else is taken as it comes."""
    if names is None or not is_frame(X) or tuple(X.columns) == names:
        return X
    if len(X.columns) != len(names) or set(X.columns) != set(names):
        raise ValueError(f"X must have the columns that the model was fitted with: {list(names)}")
    return X[list(names)]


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
            if any(getattr(dtype, "kind", "O") in "mM" for dtype in X.dtypes):
                raise ValueError("X has a column of dates or durations; turn it into numbers")
            plain = all(isinstance(dtype, np.dtype) for dtype in X.dtypes)
            X = X.to_numpy() if plain else X.to_numpy(object, na_value=np.nan)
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
    data, indices = np.ones(len(old)), np.full(len(old), d, dtype=X.indices.dtype)
    data[old], indices[old] = X.data, X.indices
    return sparse.csr_array((data, indices, indptr), shape=(n, d + 1))


def bounded_rows(X: Matrix, bound: float, intercept: bool) -> Matrix:
    """`with_intercept`, after scaling longer rows of `X` down to length `bound`."""
    rows, (n, d) = with_intercept(X, intercept), X.shape
    if isinstance(X, np.ndarray):
        for i in _too_long(np.sqrt(np.einsum("ij,ij->i", rows[:, :d], rows[:, :d])), bound):
            _shorten(rows[i, :d], bound, i)
        return rows
    with np.errstate(over="ignore"):
        lengths = np.sqrt(np.bincount(np.repeat(np.arange(n), np.diff(X.indptr)), X.data * X.data, n))
    for i in _too_long(lengths, bound):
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


def distinct_ids(ids: Ids) -> list[Id]:
    """One id or several, as a list of plain ints and strings with no repeats."""
    items: Any = ids.tolist() if isinstance(ids, np.ndarray) else ids
    if isinstance(items, (str, bytes)) or not hasattr(items, "__iter__"):
        items = [items]
    items = list(items)
    if set(map(type, items)) <= {int, str} and len(set(items)) == len(items):
        return items
    found: dict[Id, int] = {}
    for place, given in enumerate(items):
        key = given.item() if isinstance(given, np.generic) else given
        if type(key) not in (int, str):
            raise ValueError(f"ids must be ints or strings, but ids[{place}] is a {type(key).__name__}")
        if found.setdefault(key, place) != place:
            raise ValueError(f"ids[{place}] repeats ids[{found[key]}]")
    return list(found)
