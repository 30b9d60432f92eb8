"""Records' ids: reading them from a caller, numbering records that have none, and saving them.

No message quotes an id.
"""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID

import numpy as np

from certified.lifecycle.frames import is_frame
from certified.lifecycle.inputs import Id, Ids

_PLAIN = {int, str, UUID}


def listed(given: Any, name: str = "ids") -> list[Any]:
    """One value or several, as a list. What could be iterated in a way that the caller did not mean is refused."""
    if type(given) is list:
        return given.copy()
    if is_frame(given):
        raise ValueError(f"{name} cannot be a table; pass one of its columns, or its index")
    if isinstance(given, Mapping):
        raise ValueError(f"{name} cannot be a mapping; pass its keys or its values")
    if hasattr(given, "to_pylist"):  # NumPy would turn Arrow's UUIDs into bytes
        return list(given.to_pylist())
    if hasattr(getattr(given, "dtype", None), "pyarrow_dtype"):  # the same, in pandas
        return list(given.tolist())
    if hasattr(given, "__array__"):
        array = np.asanyarray(given)
        if array.dtype.kind not in "mM":  # `tolist` would turn fine-grained times into plain ints
            return array.tolist() if array.ndim else [array.item()]
    if isinstance(given, str | bytes | bytearray) or not hasattr(given, "__iter__"):
        return [given]
    return list(given)


def plain_ids(given: Any, name: str = "ids") -> list[Id]:
    """One id or several, as a list of plain ints, strings and UUIDs."""
    keys = listed(given, name)
    if set(map(type, keys)) <= _PLAIN:
        return keys
    for place, key in enumerate(keys):
        if isinstance(key, UUID):  # a database driver's own kind
            key = UUID(int=key.int)
        elif isinstance(key, np.generic) and key.dtype.kind not in "mM":
            key = key.item()
        if type(key) not in _PLAIN:
            hint = "; a mask does not name records, so pass the ids that it selects" if type(key) is bool else ""
            raise ValueError(
                f"{name} must be ints, strings or UUIDs, but {name}[{place}] is a {type(key).__name__}{hint}"
            )
        keys[place] = key
    return keys


def distinct_ids(given: Ids) -> list[Id]:
    """`plain_ids`, with no repeats."""
    if type(given) in _PLAIN:
        return [given]  # type: ignore[list-item]
    keys = plain_ids(given)
    if len(set(keys)) < len(keys):
        first_places: dict[Id, int] = {}
        for place, key in enumerate(keys):
            if first_places.setdefault(key, place) != place:
                raise ValueError(f"ids[{place}] repeats ids[{first_places[key]}]")
    return keys


def counter_past(counter: int, ids: Sequence[Id]) -> int:
    """The number for the next record that comes without an id, such that none of `ids` is ever handed out again.

    The counter is saved and outlives the records. So it jumps to a power of two, which tells only how many bits the
    largest id had, and not to the next number, which would tell the id.
    """
    largest = max([key for key in ids if type(key) is int], default=-1)
    return counter if largest < counter else 1 << largest.bit_length()


def ids_to_json(ids: list[Id]) -> list[Any]:
    """A UUID becomes {"uuid": its text}, so that it stays apart from the string."""
    return [{"uuid": str(key)} if type(key) is UUID else key for key in ids]


def ids_from_json(saved: list[Any]) -> list[Id]:
    return [UUID(key["uuid"]) if type(key) is dict else key for key in saved]
