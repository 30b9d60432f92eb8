"""Numbers, dates, durations and times of day as floats, whatever their library, resolution or time zone."""

import datetime
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np

from certified.lifecycle.inputs import Array

type Kind = Literal["number", "date", "duration", "time", "category", "text"]

WORDY = ("category", "text")

_DAY = 86_400e6  # microseconds, below which every resolution is cut off
_HOUR = 3600e6
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_MICROSECOND = datetime.timedelta(microseconds=1)
_ARRAY_KINDS: dict[str, Kind] = {**dict.fromkeys("biuf", "number"), "M": "date", "m": "duration"}
_PARSERS = {
    "number": "pandas.to_numeric",
    "date": "pandas.to_datetime",
    "duration": "pandas.to_timedelta",
    "time": "datetime.time.fromisoformat",
}


def kind_of_array(values: Any) -> Kind | None:
    """None if it has to be read cell by cell."""
    return _ARRAY_KINDS.get(values.dtype.kind)


def kind_of_cell(cls: type) -> Kind | None:
    """What a cell of this type holds, or None if it is no quantity."""
    if issubclass(cls, datetime.date | np.datetime64) or hasattr(cls, "start_time"):  # which pandas' periods have
        return "date"
    if issubclass(cls, datetime.timedelta | np.timedelta64):
        return "duration"
    if issubclass(cls, datetime.time):
        return "time"
    return "number" if issubclass(cls, Real | Decimal | np.bool_) else None


def as_numbers(values: Any, kind: Kind, name: object) -> Array:
    """A column as floats, with NaN for a blank. An array of objects has None for one.

    Dates become days since 1970 in UTC, durations days, and times hours since midnight.
    """
    found = kind_of_array(values)
    if found == kind:
        return values.astype(float, copy=False) if kind == "number" else _days(values)
    if found is not None and np.isnan(values).all():  # a column of blanks can have any dtype
        return np.full(len(values), np.nan)
    cells = values.tolist()
    if found is not None or any(kind_of_cell(cls) != kind for cls in set(map(type, cells)) - {type(None)}):
        hint = f". Parse strings first, as {_PARSERS[kind]} does" if str in map(type, cells) else ""
        raise ValueError(f"column {name!r} must hold a {kind} or a blank in every cell{hint}")
    try:
        return np.array([np.nan if cell is None else _number(cell, kind) for cell in cells], float)
    except OverflowError:
        raise ValueError(f"column {name!r} has a value that is too large") from None


def _days(values: Any) -> Any:
    counts = values.astype(f"{values.dtype.kind}8[us]").view(np.int64)
    return np.where(np.isnat(values), np.nan, counts / _DAY)


def _number(cell: Any, kind: Kind) -> float:
    if kind == "number":
        return float(cell)
    if kind == "time":
        offset = cell.utcoffset() or datetime.timedelta()
        clock = datetime.datetime.combine(_EPOCH, cell, datetime.UTC) - offset - _EPOCH
        return clock // _MICROSECOND % _DAY / _HOUR
    cell = getattr(cell, "start_time", cell)
    cell = getattr(cell, "asm8", cell)  # pandas' own scalars, as NumPy's in UTC
    if isinstance(cell, np.generic):
        return float(_days(np.asarray(cell)))
    if kind == "date":
        if not isinstance(cell, datetime.datetime):
            cell = datetime.datetime.combine(cell, datetime.time())
        if cell.utcoffset() is None:
            cell = cell.replace(tzinfo=datetime.UTC)
        cell -= _EPOCH
    return cell // _MICROSECOND / _DAY
