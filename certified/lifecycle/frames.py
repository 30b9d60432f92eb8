"""Tables with named columns, from pandas, polars, Arrow or any other library that narwhals reads."""

from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import narwhals as nw

type Label = int | str | tuple[Label, ...]  # a column's name, or a row's in a pandas index
type Names = tuple[Label, ...]
type Frame = nw.DataFrame[Any]
type Column = nw.Series[Any]


def is_frame(X: Any) -> bool:
    return hasattr(type(X), "columns")


def as_frame(X: Any) -> Frame:
    """Wrap a table for which `is_frame` holds, without copying it."""
    import narwhals as nw  # only those who have frames wait for the import

    if isinstance(X, nw.DataFrame):
        return X
    try:
        frame = nw.from_native(X, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise ValueError("X has two columns of the same name") from None
    if not isinstance(frame, nw.DataFrame):
        raise ValueError(
            f"X is a {type(X).__name__}, whose columns cannot be read; collect it into a DataFrame or an Arrow Table"
        )
    return frame


def plain_label(value: Any) -> Label:
    """A form that JSON can hold. Whole numbers become ints, tuples stay tuples, and anything else becomes its text."""
    if type(value) in (int, str):
        return value
    if isinstance(value, tuple | list):
        return tuple(map(plain_label, value))
    if isinstance(value, np.datetime64) and (rounded := value.astype("datetime64[us]")) == value:
        return str(rounded.item())  # as pandas and Python write it
    if isinstance(value, Number) and not isinstance(value, bool | np.timedelta64):
        try:
            if value == (whole := int(value)):  # type: ignore[call-overload]
                return whole
        except (ValueError, OverflowError, TypeError):  # NaN, infinite or complex
            pass
    return str(value)


def plain_labels(values: Any) -> list[Label]:
    """`plain_label` of each value, quickly where they are all plain already."""
    if set(map(type, values)) <= {int, str}:
        return list(values)
    return [plain_label(value) for value in values]


def saved_names(saved: Any) -> Names | None:
    """Names as they were before JSON turned their tuples into lists."""
    return None if saved is None else tuple(plain_labels(saved))


def column_names(X: Any) -> Names | None:
    """The names of a frame's columns, or None for anything else."""
    if not is_frame(X):
        return None
    names = tuple(plain_labels(as_frame(X).columns))
    if len(set(names)) < len(names):
        raise ValueError("X has two columns of the same name")
    return names


def aligned(X: Any, names: Names | None) -> Any:
    """A frame with its columns in the fitted order. Anything else is taken as it comes."""
    if names is None or not is_frame(X):
        return X
    frame = as_frame(X)
    given = tuple(plain_labels(frame.columns))
    if given == names:
        return frame
    if len(given) != len(names) or set(given) != set(names):
        raise ValueError(f"X must have the columns that the model was fitted with, but {_difference(given, names)}")
    places = {name: place for place, name in enumerate(given)}
    return frame[:, [places[name] for name in names]]


def _difference(given: Names, names: Names) -> str:
    """The first few missing and extra columns, in words."""
    parts = []
    for verb, these, those in (("lacks", names, set(given)), ("also has", given, set(names))):
        odd = [name for name in these if name not in those]
        if odd:
            parts.append(f"{verb} {odd[:10]}" + (f" and {len(odd) - 10} more" if len(odd) > 10 else ""))
    return "it " + (" and ".join(parts) or "has two of the same name")


def is_pandas_index(value: Any) -> bool:
    return hasattr(type(value), "get_indexer")


def pandas_index(table: Any) -> Any:
    """The index of a pandas frame or series, or None for anything else."""
    if not (hasattr(type(table), "iloc") or is_frame(table)):
        return None
    import narwhals as nw

    return nw.maybe_get_index(nw.from_native(table, allow_series=True, pass_through=True))
