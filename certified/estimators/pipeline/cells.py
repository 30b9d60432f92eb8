"""Python values as JSON bytes, which can be overwritten in memory and saved without a pickle."""

import json
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

_READERS: dict[str, Callable[[Any], Any]] = {
    "$datetime": datetime.fromisoformat,
    "$date": date.fromisoformat,
    "$time": time.fromisoformat,
    "$duration": lambda parts: timedelta(*parts),
    "$decimal": Decimal,
}


def _tagged(value: Any) -> Any:
    """Stand in for a value that JSON has no type for."""
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, np.ndarray | np.generic):
        return in_python(value)
    for kind in (datetime, date, time):
        if isinstance(value, kind):
            return {f"${kind.__name__}": value.isoformat()}
    if isinstance(value, timedelta):
        return {"$duration": [value.days, value.seconds, value.microseconds]}
    if isinstance(value, Decimal):
        return {"$decimal": str(value)}
    raise ValueError(
        f"a pipeline cannot keep a value of the type {type(value).__name__}; use numbers, text, dates or durations"
    )


def _untagged(found: dict[str, Any]) -> Any:
    if len(found) == 1:
        ((tag, value),) = found.items()
        if tag in _READERS:
            return _READERS[tag](value)
    return found


_ENCODER = json.JSONEncoder(default=_tagged, separators=(",", ":"))


def in_python(array: Any) -> Any:
    """`tolist`, except that fine-grained times do not turn into plain ints."""
    if array.dtype.kind in "mM":
        array = array.astype(f"{array.dtype.kind}8[us]")
    return array.tolist()


def pack(values: Iterable[Any]) -> list[bytearray]:
    return [bytearray(_ENCODER.encode(value), "ascii") for value in values]


def unpack(packed: Iterable[bytearray]) -> list[Any]:
    return json.loads(b"[" + b",".join(packed) + b"]", object_hook=_untagged)
