"""A caller's table as cells, which is how records are kept. No message quotes a record."""

import math
from collections.abc import Container, Sequence
from itertools import chain
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse

from certified.estimators.encoding.quantities import WORDY, Kind, as_numbers, kind_of_array
from certified.estimators.encoding.reading import LARGEST, is_moderate
from certified.estimators.encoding.terms import Marks, grouped, term_for
from certified.lifecycle.frames import Column, Frame
from certified.lifecycle.inputs import Matrix

_FEW_ROWS = 16  # are read as Python objects all at once, since taking a column out of a frame is slow
_PLAIN = frozenset({str, type(None)})


class Cells(NamedTuple):
    """Records as they were given, before anything is learnt from them."""

    numbers: Matrix  # a column for each of the caller's, with 0 wherever a cell is no number
    marks: Sequence[Marks] | None  # the other cells of each record, or None if all are numbers


def read_matrix(matrix: Matrix, names: Sequence[object] | None = None) -> Cells:
    """A matrix of floats, in which NaN is a blank. It is copied only if it has one."""
    dense = isinstance(matrix, np.ndarray)
    if is_moderate(matrix if dense else matrix.data):
        return Cells(matrix, None)
    matrix = matrix.copy()
    values = matrix if dense else matrix.data
    _, too_large = _positions(matrix, np.abs(values) > LARGEST)
    if len(too_large):
        where = "X" if names is None else f"column {names[too_large[0]]!r}"
        raise ValueError(f"{where} has an infinity or a value beyond ±{LARGEST:g}")
    blank = np.isnan(values)
    rows, columns = _positions(matrix, blank)
    values[blank] = 0
    if not dense:
        matrix.eliminate_zeros()
    terms = {column: term_for(column, None) for column in set(columns.tolist())}
    starts = rows.searchsorted(np.arange(matrix.shape[0] + 1))
    return Cells(matrix, grouped(map(terms.__getitem__, columns.tolist()), starts))


def _positions(matrix: Matrix, chosen: Any) -> tuple[Any, Any]:
    """The rows and columns of the stored values that are `chosen`."""
    if isinstance(matrix, np.ndarray):
        return chosen.nonzero()
    entries = np.flatnonzero(chosen)
    return matrix.indptr.searchsorted(entries, "right") - 1, matrix.indices[entries]


def read_frame(frame: Frame, kinds: Sequence[Kind], strings: Container[int], keep_sparse: bool) -> Cells:
    """A frame whose columns are of these kinds, in this order. Those in `strings` may hold only strings and blanks."""
    names = frame.columns
    # Python's own dates and durations have a shorter range, and round another way.
    if not (len(frame) > _FEW_ROWS or frame.implementation.is_pandas() or "date" in kinds or "duration" in kinds):
        objects = np.fromiter(chain.from_iterable(frame.rows()), object).reshape(-1, len(kinds))
        if (cells := _by_cell(objects, kinds, names)) is not None:
            return cells
    return _joined(*_by_column(frame, kinds, strings, keep_sparse), names)


def is_short_pandas_frame(X: Any, names: Sequence[object]) -> bool:
    """With these columns, in this order."""
    pandas = nw.dependencies.get_pandas()  # None unless it has been imported
    is_pandas = pandas is not None and isinstance(X, pandas.DataFrame)
    return is_pandas and len(X) <= _FEW_ROWS and tuple(X.columns.tolist()) == names


def read_short_pandas_frame(X: Any, kinds: Sequence[Kind], names: Sequence[object]) -> Cells | None:
    """As `_by_cell`, for the usual request. Merely to wrap the frame in narwhals would take as long."""
    objects = X.to_numpy(object)
    objects = np.where(nw.dependencies.get_pandas().isna(objects), None, objects)
    return _by_cell(objects, kinds, names)


def _joined(numbers: Matrix, wordy: list[list[str]], names: Sequence[object]) -> Cells:
    """`wordy` has the terms of each column of strings."""
    cells = read_matrix(numbers, names)
    if not wordy:
        return cells
    marks: list[Marks] = list(zip(*wordy, strict=True))
    if cells.marks is not None:
        marks = list(map(tuple.__add__, marks, cells.marks))
    return Cells(cells.numbers, marks)


def _by_cell(objects: Any, kinds: Sequence[Kind], names: Sequence[object]) -> Cells | None:
    """None if a category is no string, since the conversion to objects may then have changed it.

    Beside a blank, for example, integers become floats, and so do the ends of intervals.
    """
    numbers = np.zeros(objects.shape)
    wordy = []
    for number, (kind, cells) in enumerate(zip(kinds, objects.T.tolist(), strict=True)):
        if kind in WORDY:
            if not _PLAIN.issuperset(map(type, cells)):
                return None
            wordy.append([term_for(number, cell) for cell in cells])
        elif kind == "number" and all(type(cell) in (int, float) and abs(cell) <= LARGEST for cell in cells):
            numbers[:, number] = cells
        else:
            numbers[:, number] = as_numbers(objects[:, number], kind, names[number])
    return _joined(numbers, wordy, names)


def _by_column(
    frame: Frame, kinds: Sequence[Kind], strings: Container[int], keep_sparse: bool
) -> tuple[Matrix, list[list[str]]]:
    dense = np.zeros((0 if keep_sparse else len(frame), len(kinds)), order="F")
    rows = [np.arange(0)] * len(kinds)
    values = [np.zeros(0)] * len(kinds)
    wordy = []
    for number, (kind, column) in enumerate(zip(kinds, frame.iter_columns(), strict=True)):
        if kind in WORDY:
            wordy.append(_terms(number, column, number in strings))
            continue
        found = as_numbers(column_values(column), kind, column.name)
        if keep_sparse:
            rows[number] = np.flatnonzero(found)
            values[number] = found[rows[number]]
        else:
            dense[:, number] = found
    if not keep_sparse:
        return np.ascontiguousarray(dense), wordy
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csc_array((np.concatenate(values), np.concatenate(rows), starts), shape=frame.shape).tocsr(), wordy


def column_values(column: Column) -> Any:
    """An array of numbers, dates or durations if the column makes one, and else of objects with None for a blank."""
    dtype = column.dtype
    if not (dtype.is_nested() or dtype in (nw.Decimal, nw.Time, nw.Categorical, nw.Enum)):
        values = column.to_numpy()
        if kind_of_array(values) is not None:
            return values
    return _as_objects(column.to_list(), column.is_null().to_numpy())


def _as_objects(cells: list[Any], blank: Any) -> Any:
    objects = np.fromiter(cells, object, len(cells))
    objects[blank] = None
    return objects


def _terms(number: int, column: Column, only_strings: bool) -> list[str]:
    """Each cell's term. Equal terms are one object."""
    native = column.to_native()
    # narwhals has no `factorize`. Among objects, pandas' would take 1 and True for one value.
    if column.implementation.is_pandas() and native.dtype != object and not column.dtype.is_nested():
        positions, distinct = native.array.factorize()
        cells = [*np.asarray(distinct, dtype=object).tolist(), None]  # a blank has position −1
        found = [term_for(number, _category_name(cell, column.name, only_strings)) for cell in cells]
        return np.array(found, object)[positions].tolist()
    cells = column.to_list()
    if column.implementation.is_pandas():
        cells = _as_objects(cells, np.asarray(native.isna())).tolist()
    if not _PLAIN.issuperset(map(type, cells)):
        cells = [_category_name(cell, column.name, only_strings) for cell in cells]
    terms = {cell: term_for(number, cell) for cell in set(cells)}
    return list(map(terms.__getitem__, cells))


def _category_name(cell: object, name: object, only_strings: bool) -> str | None:
    if isinstance(cell, str):
        return str(cell)
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return None
    if isinstance(cell, list | dict | set | np.ndarray):
        raise ValueError(f"column {name!r} has lists or other objects that are not text")
    if only_strings:
        raise ValueError(
            f"column {name!r} must hold a string or a blank in every cell, as it did in fit. A CSV reader turns codes "
            "into numbers or dates unless it is told to keep them, as by dtype=str in pandas.read_csv"
        )
    # 3 and 3.0 are one category: pandas turns a column of ints into floats when a cell is missing.
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
