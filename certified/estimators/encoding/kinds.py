"""What each of a frame's columns holds. `fit` decides that once, and from then on it is a setting."""

import re

import narwhals as nw

from certified.estimators.encoding.cells import column_values
from certified.estimators.encoding.quantities import WORDY, Kind, kind_of_array, kind_of_cell
from certified.lifecycle.frames import Column, Frame, Names

MANY_VALUES = 20
_MOSTLY = 0.8  # of the distinct values
_NUMBER = r"[-+]?[$€£]?(\d[\d,]*\.?\d*|\.\d+)([eE][-+]?\d+)?%?"
_DATE = r"\d{1,4}[-/.](\d{1,2}|[A-Za-z]{3})[-/.]\d{1,4}([ T]\d[\d:.]*( ?[AP]M|Z|[-+][\d:]+)?)?"
_QUANTITY = re.compile(f"{_DATE}|{_NUMBER}")


def column_kinds(frame: Frame, names: Names, text: Names) -> tuple[Kind, ...]:
    """By each column's dtype, or by its cells if they are Python objects. Those named in `text` may hold any strings."""
    return tuple(_kind(column, name in text) for name, column in zip(names, frame.iter_columns(), strict=True))


def string_columns(frame: Frame, kinds: tuple[Kind, ...]) -> tuple[int, ...]:
    """The columns whose categories are all strings, and not numbers, dates or intervals."""
    return tuple(number for number, kind in enumerate(kinds) if kind in WORDY and _has_strings(frame[:, number]))


def _has_strings(column: Column) -> bool:
    if column.dtype not in (nw.String, nw.Categorical, nw.Enum, nw.Object):
        return False
    native = column.to_native()
    if column.implementation.is_pandas() and native.dtype == object:
        cells = native.dropna().tolist()
    elif column.implementation.is_pandas() and native.dtype == "category":
        cells = native.cat.categories
    else:
        cells = column.drop_nulls().head(1).to_list()  # all have one type
    return all(issubclass(cls, str) for cls in set(map(type, cells)))


def has_sparse_columns(frame: Frame) -> bool:
    if not frame.implementation.is_pandas():
        return False
    sparse_dtype = nw.get_native_namespace(frame).SparseDtype
    return any(isinstance(dtype, sparse_dtype) for dtype in frame.to_native().dtypes)


def _kind(column: Column, is_text: bool) -> Kind:
    dtype = column.dtype
    if dtype in (nw.Categorical, nw.Enum, nw.Binary):
        return "category"
    if dtype.is_numeric() or dtype.is_boolean():
        return "number"
    if dtype.is_temporal():
        return "time" if dtype == nw.Time else "duration" if dtype == nw.Duration else "date"
    if dtype == nw.String and getattr(column.to_native(), "dtype", None) != "object":
        strings = column.drop_nulls().unique().to_list()
    else:
        values = column_values(column)
        if (kind := kind_of_array(values) or _kind_of_objects(values.tolist(), column)) != "category":
            return kind
        strings = [cell for cell in set(values.tolist()) if isinstance(cell, str)]
    if not is_text:
        _refuse_spoilt_quantities(strings, column.name)
    return "category"


def _kind_of_objects(cells: list[object], column: Column) -> Kind:
    types = set(map(type, cells)) - {type(None)}
    if all(issubclass(cls, str | bool) for cls in types):
        return "category"
    kinds = set(map(kind_of_cell, types))
    if kinds == {None} and column.dtype == nw.Unknown:  # such as pandas' intervals
        return "category"
    kind = kinds.pop()
    if kind is None or kinds:
        raise ValueError(
            f"column {column.name!r} has objects that are not text, and are not all numbers or all dates. "
            "Give it a numeric, date, string or category dtype, with blanks for the cells that do not fit"
        )
    return kind


def _refuse_spoilt_quantities(strings: list[str], name: object) -> None:
    """One stray word makes a reader of CSV files leave a column of numbers as strings.

    Strings that are all numbers, such as postcodes, were made strings on purpose, and are categories.
    """
    if len(strings) <= MANY_VALUES or all(map(_QUANTITY.fullmatch, strings)):
        return
    if sum(_QUANTITY.fullmatch(string.strip()) is not None for string in strings) >= _MOSTLY * len(strings):
        raise ValueError(
            f"column {name!r} is text, but its many values are mostly numbers or dates, with a stray word or space. "
            "If its values are codes, such as postcodes, give it a category dtype. If they are amounts or dates, "
            "convert it, as pandas.to_numeric or pandas.to_datetime do with errors='coerce', which leaves blanks. "
            "If it is free text, name it in `text`"
        )
