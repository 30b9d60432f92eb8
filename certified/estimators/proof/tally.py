"""The weighted Σx and Σx² of each column and of the targets, in integers, so that a deleted record leaves no trace in them.

A value is cut off below 2^−208, and a sum is kept in limbs of 26 bits.
"""

from typing import Any

import numpy as np

from certified.estimators.compiled import inlined, kernel
from certified.estimators.proof import bulk
from certified.estimators.proof.arithmetic import add, bits_of, divide, exact_product, multiply
from certified.estimators.proof.rows import Rows, column_of
from certified.estimators.proof.table import Table
from certified.estimators.threads import shares
from certified.lifecycle.inputs import Array

_BITS = 26
_MASK = 2**_BITS - 1
_FRACTION_LIMBS = 8
_SUM_LIMBS = 16  # enough for 2^40 values of up to 2^101, with weights of up to 2^50
_LIMBS = 44  # the sum's, and then those of the sum of squares
_CARRY_EVERY = 512  # values, each of which adds less than 3 × 2^52 to a limb
_CONSTANT = 2.0**-98  # a variance below this share of the mean square is the rounding of the sums to pairs
_WEIGHTS = np.ldexp(1.0, _BITS * (np.arange(_LIMBS) - 2 * _FRACTION_LIMBS))


class Tally:
    """After the columns come the targets, and then a column of ones, whose sum is that of the weights."""

    def __init__(self, table: Table, target: int, classes: int) -> None:
        """`classes` is 0 in regression."""
        self._table = table
        self._rows = table.rows._replace(targets=table.targets[target], weights=table.sample_weights)
        self._limbs = np.zeros((table.width + 2, _LIMBS), np.int64)
        self._pending = np.zeros(table.width + 2, np.int64)  # values since the last carry, or since `sums` was read
        self.sums = np.zeros((table.width + 2, 2), complex)  # Σx and Σx², as pairs
        self.class_counts = np.zeros(classes, np.int64)
        self.update(np.flatnonzero(table.rows.live), 1)

    @property
    def weight(self) -> float:
        """Of all the current records."""
        return float(self.sums[-1, 0].real)

    def moments(self) -> tuple[Array, Array]:
        """Each stored column's mean and variance, and last the targets'. The records' order and history do not show."""
        return _all_moments(self.sums)

    def update(self, slots: Any, sign: int) -> bool:
        """Count records in or out. Returns whether that left a column or a class empty."""
        table = self._table
        if len(slots) > 16 * _LIMBS * (table.width + 2) // max(table.longest, 1):
            parts = shares(
                lambda first, end: self._part(slots[first:end], sign), len(slots), len(slots) * table.longest
            )
            for limbs, class_counts in parts:
                self._limbs += limbs
                self.class_counts += class_counts
            self._pending[:] = 1
            slots = slots[:0]
        arguments = self._rows, table.shift, slots, sign, self._limbs, self._pending, self.class_counts
        return _update(*arguments, self.sums)

    def _part(self, slots: Any, sign: int) -> tuple[Any, Any]:
        rows = self._rows
        shift = self._table.shift
        limbs = np.zeros_like(self._limbs)
        class_counts = np.zeros_like(self.class_counts)
        unbroken = len(slots) > 0 and np.array_equal(slots, np.arange(slots[0], slots[0] + len(slots)))
        if rows.dense and sign > 0 and unbroken and (rows.weights[slots[0] : slots[-1] + 1] == 1).all():
            block = rows.values[rows.starts[slots[0]] : rows.starts[slots[-1] + 1]]
            _count_dense(block.reshape(len(slots), rows.width), shift, limbs)
            rows = rows._replace(starts=np.zeros_like(rows.starts))  # which leaves the targets to count
        _update(rows, shift, slots, sign, limbs, np.zeros_like(self._pending), class_counts, np.empty_like(self.sums))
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
def _split(value: float, fraction_limbs: int) -> tuple[int, int, int, int, int]:
    """A value's first limb, its size in three limbs from there, and its sign."""
    bits = bits_of(value)
    mantissa = (bits & (2**52 - 1)) | 2**52
    position = ((bits >> 52) & 2047) - 1075 + _BITS * fraction_limbs  # of the mantissa's last bit
    if position < 0:
        mantissa >>= min(-position, 63)
        position = 0
    limb = int(np.int64(np.uint32(position) // np.uint32(_BITS)))
    offset = position - _BITS * limb
    low = (mantissa << offset) & _MASK
    middle = (mantissa >> (_BITS - offset)) & _MASK
    return limb, low, middle, mantissa >> (2 * _BITS - offset), (bits >> 63) | 1


@inlined
def _deposit(flat: Any, column: int, term: float, is_square: bool) -> None:
    """Add a float to a column's Σx or Σx²."""
    limb, low, middle, high, direction = _split(term, _FRACTION_LIMBS * (1 + is_square))
    place = column * _LIMBS + _SUM_LIMBS * is_square + limb
    flat[place] += direction * low
    flat[place + 1] += direction * middle
    flat[place + 2] += direction * high


@kernel
def _count_weighted(flat: Any, column: int, value: float, weight: float) -> None:
    """A weight of 2 gives the sums of two copies. A negative weight counts the value out."""
    product = exact_product(weight, value)
    upper = exact_product(product.real, value)
    lower = exact_product(product.imag, value)
    for number, term in enumerate((product.real, product.imag, upper.real, upper.imag, lower.real, lower.imag)):
        _deposit(flat, column, term, number > 1)


@inlined
def _count(flat: Any, column: int, value: float, sign: int) -> None:
    """The same for a weight of ±1, several times faster."""
    limb, low, middle, high, direction = _split(value, _FRACTION_LIMBS)
    direction *= sign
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


@kernel
def _count_dense(matrix: Array, shift: Array, limbs: Any) -> None:
    """`_count` for every value."""
    flat = limbs.reshape(-1)
    terms = np.empty((7, matrix.shape[1]))
    for start in range(0, len(matrix), bulk.ROWS):
        block = matrix[start : start + bulk.ROWS]
        bulk.sums(block, shift, terms)
        for column in range(matrix.shape[1]):
            if terms[6, column]:
                for row in range(len(block)):
                    _count(flat, column, block[row, column] + shift[column], 1)
                _carry(limbs, column)
            else:
                for number in range(6):
                    _deposit(flat, column, terms[number, column], number > 1)
    for column in range(matrix.shape[1]):
        _carry(limbs, column)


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
    values, indices, starts, targets, _, weights, width, dense = rows
    flat = limbs.reshape(-1)
    for slot in slots:
        start = starts[slot]
        end = starts[slot + 1]
        weight = weights[slot]
        for entry in range(start, end + 2):
            if entry < end:
                column = column_of(indices, dense, start, entry)
                value = values[np.uintp(entry)] + shift[np.uintp(column)]
            else:
                column = width + entry - end
                value = targets[slot] if entry == end else 1.0
            if weight == 1:
                _count(flat, column, value, sign)
            else:
                _count_weighted(flat, column, value, sign * weight)
            pending[np.uintp(column)] += 1
            if pending[np.uintp(column)] % _CARRY_EVERY == 0:
                _carry(limbs, column)
        if len(class_counts):
            class_counts[int(targets[slot])] += sign
    emptied = False
    for column in range(width + 2):
        if pending[column]:
            pending[column] = 0
            _carry(limbs, column)
            sums[column, 0] = _leading(limbs, column, 0, _SUM_LIMBS, _FRACTION_LIMBS)
            sums[column, 1] = _leading(limbs, column, _SUM_LIMBS, _LIMBS, 0)
            emptied |= column < width and sums[column, 1] == 0
    for count in class_counts:
        emptied |= count == 0
    return emptied


@inlined
def moments(sums: Any, row: int, share: complex) -> tuple[float, float, float]:
    """A column's mean, variance and mean square. `share` is 1 over the weights' sum."""
    square = multiply(sums[row, 1], share)
    mean = multiply(sums[row, 0], share)
    variance = add(square, -multiply(mean, mean)).real
    return mean.real, variance if variance > _CONSTANT * square.real else 0.0, square.real


@kernel
def target_moments(sums: Any) -> tuple[float, float, float]:
    return moments(sums, len(sums) - 2, divide(1 + 0j, sums[-1, 0]))


@kernel
def _all_moments(sums: Any) -> tuple[Array, Array]:
    means = np.zeros(len(sums) - 1)
    variances = np.zeros(len(sums) - 1)
    share = divide(1 + 0j, sums[-1, 0])
    for row in range(len(means) if sums[-1, 0] != 0 else 0):
        means[row], variances[row], _ = moments(sums, row, share)
    return means, variances
