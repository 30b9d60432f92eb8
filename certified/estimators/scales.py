"""The noise's shape, as an exact function of the current records.

Everything is summed in integers, so that deleting a record leaves no trace of it in the rounding.
"""

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from certified.inputs import Array, Matrix

# A square is rounded up to a whole number of units, below 2^30. The unit is 2^−20 in band 0, and 2^20 times
# larger in each next band. Sums then fit int64 for 2^33 records.
_BAND = 20
_SHIFT = 1130  # every float is an integer times 2^−_SHIFT


class Scales(NamedTuple):
    """Of the columns in `active`, or of all if that is None."""

    active: Any
    columns: Array  # S: powers of two near the root mean squares, and at least 1
    squares: Array  # upper bounds on the columns' sums of squares, up to rounding; 0 for an all-zero column
    row_length: float  # the root mean square length of a row, once divided by `columns`


class Tally:
    """Sums of squares by column, and either the count of each class or the targets' moments."""

    def __init__(self, columns: int, classification: bool) -> None:
        self.size, self.bands = 0, np.zeros((1, columns), np.int64)
        self.classes: Counter[float] | None = Counter() if classification else None
        self.total = self.total_square = 0
        self._ones = np.ones(columns)

    def update(self, rows: Matrix, targets: Array, sign: int) -> None:
        """For at most 2^23 rows at once."""
        self.size += sign * len(targets)
        dense, combine = isinstance(rows, np.ndarray), np.add if sign > 0 else np.subtract
        units = np.square(rows if dense else rows.data)
        units *= 2.0**_BAND
        places: Any = None if dense else rows.indices
        if units.size and units.max() >= 2.0**30:
            band = np.maximum(np.frexp(units)[1] - 11, 0) // _BAND
            units = np.ldexp(units, -_BAND * band)
            if (missing := band.max() + 1 - len(self.bands)) > 0:
                self.bands = np.pad(self.bands, ((0, missing), (0, 0)))
            places = band * self.bands.shape[1] + (np.arange(rows.shape[1]) if dense else places)
        np.ceil(units, out=units)
        if places is None:
            sums = units[0] if len(units) == 1 else np.einsum("ij->j", units)
            combine(self.bands[0], sums.astype(np.int64), out=self.bands[0])
        else:
            combine.at(self.bands.reshape(-1), places.ravel(), units.astype(np.int64).ravel())
        if self.classes is not None:
            for target in targets.tolist() if len(targets) < 8 else ():
                self.classes[target] += sign
            for target, count in zip(*np.unique(targets, return_counts=True), strict=True) if len(targets) >= 8 else ():
                self.classes[float(target)] += sign * int(count)
        else:
            total, square = _exact_sums(targets)
            self.total, self.total_square = self.total + sign * total, self.total_square + sign * square

    def scales(self, compact: bool) -> Scales:
        """With `compact`, all-zero columns are left out."""
        active = np.flatnonzero(self.bands.any(axis=0)) if compact else None
        bands = self.bands[:, active] if compact else self.bands
        squares = bands[0] * 2.0**-_BAND
        for band in range(1, len(bands)):  # a band that is empty again adds exactly 0
            squares += bands[band] * 2.0 ** (_BAND * (band - 1))
        size = max(self.size, 1)
        if not len(squares) or squares.max() < 2 * size:
            columns, scaled = self._ones[: len(squares)] if compact else self._ones, squares
        else:
            columns = np.ldexp(1.0, np.maximum(np.frexp(squares / size)[1], 0) // 2)
            scaled = squares / (columns * columns)
        return Scales(active, columns, squares, math.sqrt(np.add.reduce(scaled) / size))

    def moments(self) -> tuple[float, float]:
        """The targets' mean and standard deviation."""
        size = max(self.size, 1)
        deviation = math.isqrt(size * self.total_square - self.total * self.total)
        return self.total / (size << _SHIFT), deviation / (size << _SHIFT)


def _exact_sums(values: Array) -> tuple[int, int]:
    """Σv and Σv², in units of 2^−_SHIFT and its square."""
    total = square = 0
    if len(values) < 100:
        for value in values.tolist():
            numerator, denominator = value.as_integer_ratio()
            shift = _SHIFT + 1 - denominator.bit_length()
            total, square = total + (numerator << shift), square + (numerator * numerator << 2 * shift)
        return total, square
    fractions, exponents = np.frexp(values)
    whole = np.ldexp(fractions, 53).astype(np.int64)
    for exponent in np.unique(exponents).tolist():
        some, shift = whole[exponents == exponent], _SHIFT + exponent - 53
        # Three 18-bit pieces, whose products can be summed in int64.
        pieces = np.stack([some & 2**18 - 1, some >> 18 & 2**18 - 1, some >> 36])
        total += sum(part << 18 * i for i, part in enumerate(pieces.sum(axis=1).tolist())) << shift
        square += sum(int(part) << 18 * (i + j) for (i, j), part in np.ndenumerate(pieces @ pieces.T)) << 2 * shift
    return total, square
