"""A table as the bytes of each row, and back.

A table that is put together again depends on its rows and its types alone. No string's width, list of categories or
layout in memory is left from a row that is gone. No message quotes a record.
"""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from certified.estimators.pipeline.cells import in_python, pack, unpack
from certified.lifecycle.frames import aligned, as_frame, column_names, is_frame, plain_labels
from certified.lifecycle.inputs import floats

_NARWHALS_TYPES = {
    kind.__name__: kind for kind in (nw.Float32, nw.Float64, nw.Boolean, nw.String, nw.Date, nw.Datetime, nw.Duration)
}


class Form(ABC):
    """The kind of a table and the types of its columns, which are settings. A subclass's fields are plain JSON."""

    @abstractmethod
    def rows(self, X: Any) -> list[bytearray]:
        """A copy of each row of `X`."""

    @abstractmethod
    def table(self, rows: list[bytearray]) -> Any:
        """A new table of one or more such rows."""


@dataclass(frozen=True)
class Dense(Form):
    shape: list[int]  # of a row
    dtype: str

    def rows(self, X: Any) -> list[bytearray]:
        array = floats("X", X.toarray() if sparse.issparse(X) else X).astype(self.dtype, copy=False)
        _check_shape(array.shape[1:], self.shape)
        return [bytearray(row.tobytes()) for row in array]

    def table(self, rows: list[bytearray]) -> Any:
        return np.frombuffer(bytearray().join(rows), self.dtype).reshape(len(rows), *self.shape).copy()


@dataclass(frozen=True)
class Sparse(Form):
    width: int
    dtype: str

    @property
    def _entry(self) -> np.dtype[Any]:
        return np.dtype([("column", "<i4"), ("value", self.dtype)])

    def rows(self, X: Any) -> list[bytearray]:
        matrix = sparse.csr_array(X if sparse.issparse(X) else floats("X", X), copy=True)
        _check_shape(matrix.shape[1:], [self.width])
        if self.width >= 2**31:
            raise ValueError("a pipeline's sparse table must have fewer than 2³¹ columns")
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        entries = np.empty(matrix.nnz, self._entry)
        entries["column"] = matrix.indices
        entries["value"] = floats("X", matrix.data)
        return [bytearray(entries[start:end].tobytes()) for start, end in pairwise(matrix.indptr.tolist())]

    def table(self, rows: list[bytearray]) -> Any:
        entries = np.frombuffer(b"".join(rows), self._entry)
        ends = np.cumsum([0, *map(len, rows)]) // self._entry.itemsize
        ends = ends.astype(np.int32 if len(entries) < 2**31 else np.int64)  # some steps take only the first
        parts = entries["value"].copy(), entries["column"].copy(), ends
        matrix = sparse.csr_array(parts, shape=(len(rows), self.width))
        matrix.check_format(full_check=True)  # the rows may come from a file
        return matrix


@dataclass(frozen=True)
class Frame(Form):
    """A column of integers takes the type that its current cells need, since a later one may be missing."""

    library: str
    names: list[Any]
    types: list[Any]

    def rows(self, X: Any) -> list[bytearray]:
        if not is_frame(X):
            cells = np.asarray(X, dtype=object)
            _check_shape(cells.shape[1:], [len(self.names)])
            columns = cells.T.tolist()
        else:
            frame = as_frame(aligned(X, tuple(plain_labels(self.names))))
            columns = [column.to_list() for column in frame.iter_columns()]
        for place, kind in enumerate(self.types):
            if kind in (None, "category"):
                columns[place] = list(map(_whole, columns[place]))
        return pack(zip(*columns, strict=True))

    def table(self, rows: list[bytearray]) -> Any:
        columns = {}
        cells_by_column = zip(*unpack(rows), strict=True)
        for name, kind, cells in zip(plain_labels(self.names), self.types, cells_by_column, strict=True):
            try:
                columns[name] = self._column(name, kind, list(cells))
            except (ValueError, TypeError, OverflowError):
                raise ValueError(f"column {name!r} has a value of another type than it had in fit") from None
        if self.library == "pandas":
            return pd.DataFrame(columns)
        return nw.from_dict(columns, backend=self._backend).to_native()  # type: ignore[arg-type]

    @property
    def _backend(self) -> Any:
        return nw.Implementation.POLARS if self.library == "polars" else nw.Implementation.PYARROW

    def _column(self, name: Any, kind: Any, cells: list[Any]) -> Any:
        if self.library != "pandas":
            dtype = None if kind is None else _NARWHALS_TYPES[kind[0]](*kind[1:])
            return nw.new_series(name, cells, dtype, backend=self._backend)
        if not isinstance(kind, list):
            return pd.Series(cells, dtype=kind)
        if not all(cell in kind or pd.isna(cell) for cell in set(cells)):
            raise ValueError("the value is not on the scale")
        return pd.Series(cells, dtype=pd.CategoricalDtype(kind, ordered=True))


@dataclass(frozen=True)
class Values(Form):
    """One Python value for each record, such as a text, a dict or a list."""

    container: str

    def rows(self, X: Any) -> list[bytearray]:
        if is_frame(X) or sparse.issparse(X):
            raise ValueError(f"X must be a {self.container}, as in fit")
        values = in_python(X) if isinstance(X, np.ndarray) else list(X)
        if not all(isinstance(key, str) for value in values if isinstance(value, dict) for key in value):
            raise ValueError("the keys of a record that is a dict must be strings")
        return pack(values)

    def table(self, rows: list[bytearray]) -> Any:
        values = unpack(rows)
        if self.container == "series":
            return pd.Series(values)
        return np.array(values, dtype=object) if self.container == "array" else values


_FORMS = {kind.__name__: kind for kind in (Dense, Sparse, Frame, Values)}


def form_of(X: Any) -> Form:
    if is_frame(X):
        frame = as_frame(X)
        names = list(column_names(frame) or ())
        if frame.implementation.is_pandas():
            return Frame("pandas", names, [_pandas_type(dtype) for dtype in frame.to_native().dtypes])
        library = "polars" if frame.implementation.is_polars() else "pyarrow"
        return Frame(library, names, [_narwhals_type(dtype) for dtype in frame.schema.dtypes()])
    if isinstance(X, list | tuple):
        return Values("list")
    if nw.dependencies.is_into_series(X):
        return Values("series")
    array = X if sparse.issparse(X) else np.asarray(X)
    if array.dtype.kind not in "biufc":
        return Values("array")
    dtype = "<f4" if array.dtype == np.float32 else "<f8"
    return Sparse(int(array.shape[-1]), dtype) if sparse.issparse(X) else Dense(list(array.shape[1:]), dtype)


def form_to_json(form: Any) -> list[Any]:
    return [type(form).__name__, asdict(form)]


def form_from_json(saved: list[Any]) -> Form:
    name, fields = saved
    return _FORMS[name](**fields)


def _whole(cell: Any) -> Any:
    """An int for a whole float. A blank turns its batch-mates into floats, which must not outlast it."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63 else cell


def _pandas_type(dtype: Any) -> Any:
    """Its name, or None to infer it. The categories of an ordered scale are declared, and so are part of its type."""
    if isinstance(dtype, pd.SparseDtype):  # whose name pandas cannot always read back
        dtype = dtype.subtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biu":
        return None
    if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        scale = dtype.categories.tolist()
        if not all(isinstance(level, str | int | float) for level in scale):
            raise ValueError("the categories of an ordered column must be numbers or text")
        return scale
    return str(dtype)


def _narwhals_type(dtype: Any) -> Any:
    """Its name and arguments, or None to infer it."""
    if isinstance(dtype, nw.Datetime):
        return ["Datetime", dtype.time_unit, dtype.time_zone]
    if isinstance(dtype, nw.Duration):
        return ["Duration", dtype.time_unit]
    if dtype in (nw.Categorical, nw.Enum):
        return ["String"]
    name = type(dtype).__name__
    return [name] if name in _NARWHALS_TYPES else None


def _check_shape(found: tuple[int, ...], fitted: list[int]) -> None:
    if list(found) != fitted:
        raise ValueError(f"each record must have the shape {tuple(fitted)}, as in fit, and not {found}")
