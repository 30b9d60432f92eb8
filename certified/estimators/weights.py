"""Records' and classes' weights."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from certified.errors import real
from certified.lifecycle.inputs import Array, floats

LEAST, MOST = 1e-15, 1e15  # weight, other than 0
_BITS = 7  # of a balanced weight, so that most requests leave it as it is
_UNTIDY = 1 + 2.0**-_BITS / 7  # keeps the ratios of small counts off the thresholds

type ClassWeight = Mapping[Any, float] | str | None


def read_weights(sample_weight: Any, count: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = floats("sample_weight", sample_weight)
    if weights.ndim == 0:
        weights = np.full(count, weights)
    if weights.shape != (count,):
        raise ValueError(
            f"sample_weight must have one weight for each of the {count} records, not shape {weights.shape}"
        )
    if not ((weights == 0) | ((weights >= LEAST) & (weights <= MOST))).all():
        raise ValueError(f"sample_weight must be 0 or from {LEAST:g} to {MOST:g}, with no negative value or NaN")
    return weights


def checked_class_weight(given: Any) -> ClassWeight:
    if given is None or (isinstance(given, str) and given == "balanced"):
        return given
    if not isinstance(given, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict from classes to weights, not {given!r}")
    checked = {}
    for label, weight in given.items():
        plain = label.item() if isinstance(label, np.generic) else label
        if not isinstance(plain, str | int | float):
            raise ValueError("the keys of class_weight must be labels: strings or whole numbers")
        checked[plain] = 0.0 if weight == 0 else real("class_weight", weight, LEAST, MOST, closed=True)
    return checked


class Balance:
    """Each class's total weight, exactly."""

    def __init__(self, classes: int) -> None:
        self._totals = [Fraction(0)] * classes

    def update(self, targets: Array, weights: Array, sign: int) -> None:
        # One number stands for a pair of a class and a weight, so that equal pairs are counted at once.
        pairs, counts = np.unique(targets + 1j * weights, return_counts=True)
        for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
            self._totals[int(pair.real)] += sign * count * Fraction(pair.imag)

    def weights(self) -> Array:
        """As scikit-learn's "balanced", to within 0.4%: each class then weighs the same in all."""
        mean = sum(self._totals) / max(len(self._totals), 1)
        return np.array([_coarse(float(mean / total)) if total else 1.0 for total in self._totals])


def _coarse(weight: float) -> float:
    mantissa, exponent = math.frexp(weight * _UNTIDY)
    return math.ldexp(round(mantissa * 2 ** (_BITS + 1)), exponent - _BITS - 1)
