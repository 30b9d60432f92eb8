"""Exact sums of many dense rows, in a form that vectorises.

Adding and then subtracting a large constant splits a value into a whole multiple of some unit, and an exact rest.
Multiples of one unit add up without rounding. Two such *bins* take in all but the smallest values of a column.
"""

import numpy as np

from certified.estimators.compiled import inlined, kernel
from certified.estimators.proof.arithmetic import bits_of, from_bits
from certified.estimators.proof.instructions import fma
from certified.lifecycle.inputs import Array

ROWS = 128  # at most, in a block
_BIN = 2.0**-45  # the ratio of one bin's unit to the last's, which leaves room for a sum of that many
_LEAST = 2.0**-100  # a column's largest value. Below it the tally's cut-off could fall within the bins


@inlined
def _take(value: float, splitter: float) -> tuple[float, float, float]:
    first = (value + splitter) - splitter
    value -= first
    second = (value + splitter * _BIN) - splitter * _BIN
    return first, second, abs(value - second)


@kernel
def sums(block: Array, shift: Array, out: Array) -> None:
    """For each column of `block + shift`, `out[:2]` adds up to Σx and `out[2:6]` to Σx², unless `out[6]` is not 0."""
    count, width = block.shape
    largest = np.zeros(width, np.int64)
    for row in range(count):
        for column in range(width):
            largest[column] = max(largest[column], bits_of(abs(block[row, column] + shift[column])))
    ceilings = np.empty(width)  # powers of two
    splitters = np.empty(width)
    square_splitters = np.empty(width)
    for column in range(width):
        ceilings[column] = 2 * from_bits(largest[column] & -(1 << 52))
        splitters[column] = ceilings[column] * (1.5 * 2.0**52 * _BIN)
    first = np.zeros(width)
    second = np.zeros(width)
    missed = np.zeros(width)
    for row in range(count):
        for column in range(width):
            high, low, rest = _take(block[row, column] + shift[column], splitters[column])
            first[column] += high
            second[column] += low
            missed[column] += rest
    for column in range(width):
        out[0, column] = first[column]
        out[1, column] = second[column]
    for part in range(2):  # x² is a rounded square and its error
        first = np.zeros(width)
        second = np.zeros(width)
        for column in range(width):
            square_splitters[column] = splitters[column] * ceilings[column] * (2.0**-53 if part else 1.0)
        for row in range(count):
            for column in range(width):
                value = block[row, column] + shift[column]
                square = value * value
                high, low, rest = _take(fma(value, value, -square) if part else square, square_splitters[column])
                first[column] += high
                second[column] += low
                missed[column] += rest
        for column in range(width):
            out[2 + 2 * part, column] = first[column]
            out[3 + 2 * part, column] = second[column]
    for column in range(width):
        out[6, column] = missed[column] + (0 < ceilings[column] < _LEAST)
