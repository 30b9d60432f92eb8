"""Σx and Σx² of each column and of the targets, in integers, so that a deleted record leaves no trace in them.

A value is cut off below 2^−208, and a sum is kept in limbs of 26 bits.
"""

from typing import Any

import numpy as np

from certified.estimators.compiled import inlined, kernel
from certified.estimators.proof.arithmetic import add
from certified.estimators.proof.rows import Rows, column_of
from certified.estimators.proof.table import Table
from certified.estimators.threads import shares
from certified.lifecycle.inputs import Array

_BITS = 26
_MASK = 2**_BITS - 1
_FRACTION_LIMBS = 8
_SUM_LIMBS = 14  # enough for 2^40 values of up to 2^101
_LIMBS = 40  # the sum's, and then those of the sum of squares
_CARRY_EVERY = 512  # values, each of which adds less than 3 × 2^52 to a limb
_WEIGHTS = 2.0 ** (_BITS * (np.arange(_LIMBS) - 2 * _FRACTION_LIMBS))


class Tally:
    """The last column stands for the targets."""

    def __init__(self, table: Table, classes: int) -> None:
        """`classes` is 0 in regression."""
        self._table = table
        self._limbs = np.zeros((table.width + 1, _LIMBS), np.int64)
        self._pending = np.zeros(table.width + 1, np.int64)  # values since the last carry, or since `sums` was read
        self.sums = np.zeros((table.width + 1, 2), complex)  # Σx and Σx², as pairs
        self.class_counts = np.zeros(classes, np.int64)
        self.update(np.flatnonzero(table.rows.live), 1)

    def update(self, slots: Any, sign: int) -> bool:
        """Count records in or out. Returns whether that left a column or a class empty."""
        table = self._table
        if len(slots) > 16 * _LIMBS * (table.width + 1) // max(table.longest, 1):
            parts = shares(
                lambda first, end: self._part(slots[first:end], sign), len(slots), len(slots) * table.longest
            )
            for limbs, class_counts in parts:
                self._limbs += limbs
                self.class_counts += class_counts
            self._pending[:] = 1
            slots = slots[:0]
        arguments = table.rows, table.layout.shift, slots, sign, self._limbs, self._pending, self.class_counts
        return _update(*arguments, self.sums)

    def _part(self, slots: Any, sign: int) -> tuple[Any, Any]:
        limbs = np.zeros_like(self._limbs)
        class_counts = np.zeros_like(self.class_counts)
        arguments = self._table.rows, self._table.layout.shift, slots, sign, limbs, np.zeros_like(self._pending)
        _update(*arguments, class_counts, np.empty_like(self.sums))
        return limbs, class_counts


@kernel
def _carry(limbs: Any, column: int) -> None:
    """Bring every limb into [−2^25, 2^25), which writes each sum in one way only."""
    for first, end in ((0, _SUM_LIMBS), (_SUM_LIMBS, _LIMBS)):
        carry = 0
        for place in range(first, end):
            total = limbs[column, place] + carry
            carry = (total + 2 ** (_BITS - 1)) >> _BITS
            limbs[column, place] = total - (carry << _BITS)


@inlined
def _count(flat: Any, column: int, value: float, sign: int) -> None:
    bits = np.float64(value).view(np.int64)
    mantissa = (bits & (2**52 - 1)) | 2**52
    position = ((bits >> 52) & 2047) - 1075 + _BITS * _FRACTION_LIMBS  # of the mantissa's last bit
    if position < 0:
        mantissa >>= min(-position, 63)
        position = 0
    limb = np.intp(np.uint32(position) // np.uint32(_BITS))
    offset = position - _BITS * limb
    low = (mantissa << offset) & _MASK
    middle = (mantissa >> (_BITS - offset)) & _MASK
    high = mantissa >> (2 * _BITS - offset)
    direction = sign * ((bits >> 63) | 1)
    place = column * _LIMBS + limb
    flat[np.uintp(place)] += direction * low
    flat[np.uintp(place + 1)] += direction * middle
    flat[np.uintp(place + 2)] += direction * high
    place += _SUM_LIMBS + limb
    flat[np.uintp(place)] += sign * low * low
    flat[np.uintp(place + 1)] += 2 * sign * low * middle
    flat[np.uintp(place + 2)] += sign * (middle * middle + 2 * low * high)
    flat[np.uintp(place + 3)] += 2 * sign * middle * high
    flat[np.uintp(place + 4)] += sign * high * high


@inlined
def _leading(limbs: Any, column: int, first: int, end: int, lowest_weight: int) -> complex:
    """A sum as a pair, from its six leading limbs."""
    top = end - 1
    while top > first + 5 and limbs[column, top] == 0:
        top -= 1
    total = 0j
    for place in range(top - 5, top, 2):
        two = (limbs[column, place + 1] << _BITS) + limbs[column, place]
        total = add(total, complex(two * _WEIGHTS[place - first + lowest_weight], 0.0))
    return total


@kernel
def _update(
    rows: Rows, shift: Array, slots: Any, sign: int, limbs: Any, pending: Any, class_counts: Any, sums: Any
) -> bool:
    values, indices, starts, targets, _, width, dense = rows
    flat = limbs.reshape(-1)
    for slot in slots:
        start = starts[slot]
        for entry in range(start, starts[slot + 1]):
            column = column_of(indices, dense, start, entry)
            _count(flat, column, values[np.uintp(entry)] + shift[np.uintp(column)], sign)
            pending[np.uintp(column)] += 1
            if pending[np.uintp(column)] % _CARRY_EVERY == 0:
                _carry(limbs, column)
        _count(flat, width, targets[slot], sign)
        pending[width] += 1
        if pending[width] % _CARRY_EVERY == 0:
            _carry(limbs, width)
        if len(class_counts):
            class_counts[int(targets[slot])] += sign
    emptied = False
    for column in range(width + 1):
        if pending[column]:
            pending[column] = 0
            _carry(limbs, column)
            sums[column, 0] = _leading(limbs, column, 0, _SUM_LIMBS, _FRACTION_LIMBS)
            sums[column, 1] = _leading(limbs, column, _SUM_LIMBS, _LIMBS, 0)
            emptied |= column < width and sums[column, 1] == 0
    for count in class_counts:
        emptied |= count == 0
    return emptied
