"""The library's own errors, and checks of numeric settings."""

import math
from numbers import Integral, Real


class CertificationError(ValueError):
    """The guarantee that was asked for cannot be proved, so nothing is released."""


class NotFittedError(ValueError, AttributeError):
    """`fit` has not been called."""


class ChangedFileError(ValueError):
    """A save was refused, because the file has changed since the model read or wrote it.

    Saving over it could bring back a record that someone else has deleted. Load the file, repeat your requests on
    the loaded model, and save that.
    """


class FeatureBoundWarning(UserWarning):
    """Most rows given to `fit` are longer than the loss's `feature_bound`, and are scaled down to it."""


def real(name: str, value: object, low: float = 0.0, high: float = math.inf, *, closed: bool = False) -> float:
    """Return `value` as a float if it is finite and between `low` and `high`."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if low < number < high or (closed and number in (low, high) and math.isfinite(number)):
            return number
    interval = f"[{low:g}, {high:g}]" if closed else f"({low:g}, {high:g})"
    raise ValueError(f"{name} must be a finite number in {interval}, not {value!r}")


def integer(name: str, value: object, low: int, high: int) -> int:
    """Return `value` as an int if it is a whole number from `low` to `high`."""
    if isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high:
        return int(value)
    raise ValueError(f"{name} must be an integer from {low:,} to {high:,}, not {value!r}")


def flag(name: str, value: object) -> bool:
    """Return `value` as a bool if it is true or false."""
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def optional_seed(value: object) -> int | None:
    """Return a checked `random_state`."""
    return None if value is None else integer("random_state", value, 0, 2**64)


def choice(name: str, value: object, options: tuple[str, ...]) -> None:
    """Refuse a `value` that is not among `options`."""
    if value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
