"""The noise's shape, as an exact function of the current records.

Everything is summed in integers, so that deleting a record leaves no trace of it in the rounding.
"""

import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from certified.lifecycle.inputs import Array, Matrix

# A square is rounded up to a whole number of units, below 2^30. The unit is 2^−20 in band 0, and 2^20 times
# larger in each next band. Sums then fit int64 for 2^33 records.
_BAND = 20
_SHIFT = 300  # targets are rounded to multiples of 2^−_SHIFT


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
        self.classes: Counter[int] | None = Counter() if classification else None
        self.total = self.total_square = 0
        self._ones = np.ones(columns)

    def update(self, rows: Matrix, targets: Array, sign: int) -> None:
        self.size += sign * len(targets)
        if not isinstance(rows, np.ndarray):
            self._scatter(np.maximum(np.square(rows.data) * 2.0**_BAND, 1), rows.indices, sign)
        else:
            height = 2**16 // rows.shape[1] + 1  # what stays in the cache
            for start in range(0, len(rows), height):
                self._add_dense(rows[start : start + height], sign)
        if self.classes is None:
            total, square = _exact_sums(targets)
            self.total, self.total_square = self.total + sign * total, self.total_square + sign * square
        elif len(targets) == 1:
            self.classes[int(targets[0])] += sign
        else:
            self.classes.update(dict(enumerate((sign * np.bincount(targets.astype(np.intp))).tolist())))

    def _add_dense(self, rows: Array, sign: int) -> None:
        units = np.square(rows)
        units *= 2.0**_BAND
        if units.item(units.argmax()) >= 2.0**30:
            large = np.flatnonzero(units.max(axis=0) >= 2.0**30)
            self._scatter(units[:, large], large, sign)
            units[:, large] = 0
        np.ceil(units, out=units)
        sums, first = (units[0] if len(units) == 1 else np.einsum("ij->j", units)).astype(np.int64), self.bands[0]
        (np.add if sign > 0 else np.subtract)(first, sums, first)

    def _scatter(self, units: Array, columns: Any, sign: int) -> None:
        band = np.maximum(np.frexp(units)[1].astype(np.int64) - 11, 0) // _BAND
        if (missing := band.max(initial=0) + 1 - len(self.bands)) > 0:
            self.bands = np.pad(self.bands, ((0, missing), (0, 0)))
        whole = np.ceil(np.ldexp(units, -_BAND * band)).astype(np.int64)
        np.add.at(self.bands.reshape(-1), (band * self.bands.shape[1] + columns).ravel(), sign * whole.ravel())

    def scales(self, compact: bool) -> Scales:
        """With `compact`, all-zero columns are left out."""
        active = np.flatnonzero((self.bands != 0).any(axis=0)) if compact else None
        bands = self.bands[:, active] if compact else self.bands
        squares = bands[0] * 2.0**-_BAND
        for band in range(1, len(bands)):  # a band that is empty again adds exactly 0
            squares += bands[band] * 2.0 ** (_BAND * (band - 1))
        size = max(self.size, 1)
        if not len(squares) or squares[squares.argmax()] < 2 * size:
            columns, scaled = self._ones[: len(squares)] if compact else self._ones, squares
        else:
            columns = np.ldexp(1.0, np.maximum(np.frexp(squares / size)[1], 0) // 2)
            scaled = squares / (columns * columns)
        return Scales(active, columns, squares, math.sqrt(np.add.reduce(scaled) / size))

    def moments(self) -> tuple[float, float]:
        """The targets' mean and standard deviation."""
        size = max(self.size, 1)
        variance = (size * self.total_square - self.total * self.total) / (size * size << 2 * _SHIFT)
        return self.total / (size << _SHIFT), math.sqrt(variance)


def _exact_sums(values: Array) -> tuple[int, int]:
    """Σv and Σv², in units of 2^−_SHIFT and its square."""
    if len(values) < 100:
        whole = [int(value * 2.0**_SHIFT) for value in values.tolist()]
        return sum(whole), sum([each * each for each in whole])
    # The same, in limbs of 18 bits whose products can be summed in int64. Each step of the split is exact.
    rest, limbs, shifts = np.trunc(values * 2.0**_SHIFT), [], []
    while largest := np.abs(rest).max():
        shifts.append(max(math.frexp(largest)[1] - 18, 0))
        limbs.append(np.trunc(rest * 2.0 ** -shifts[-1]))
        rest -= limbs[-1] * 2.0 ** shifts[-1]
    pieces = np.array(limbs, dtype=np.int64).reshape(len(limbs), len(values))
    total = sum(part << shift for part, shift in zip(pieces.sum(axis=1).tolist(), shifts, strict=True))
    return total, sum(int(part) << shifts[i] + shifts[j] for (i, j), part in np.ndenumerate(pieces @ pieces.T))
