"""The grid that θ* is rounded to: a coarse function of the tallies, and so of the current records alone.

Only operations that IEEE 754 defines to the bit are used, in a fixed order.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from certified.estimators.compiled import inlined, kernel
from certified.estimators.proof.arithmetic import bits_of, divide, from_bits
from certified.estimators.proof.bounds import UNIT
from certified.estimators.proof.tally import moments
from certified.lifecycle.inputs import Array

MAX_HALVINGS = 24
# Thresholds are untidy, since data are often scaled to sit on a tidy one, and the grid would then keep changing.
_SPREAD_THRESHOLD = 1.37
_NOISE_THRESHOLD = 1.0618
_RESIDUAL_THRESHOLD = 1.45
_INTERCEPT_SHARE = 0.1  # of the variance that the noise gives a score


class Grid(NamedTuple):
    """Row j's cells are `step/spreads[j]` wide before any halving. The arrays' last entries are the intercept's."""

    spreads: Array  # powers of two; 0 for a column that tells no records apart, whose coefficient is released as 0
    centres: Array  # it is b + centres·w that is rounded, and not b
    variances: Array
    step: float
    sigma: float  # the rounding and the mask together move a coefficient by this over its spread
    columns: Any  # of the design, which key the offsets
    order: Any  # of the rows in the design. Every sum follows it
    salt: int
    unit: float  # see `Scale`
    weight: float  # of all the records

    @property
    def target_norm(self) -> float:
        """What the length of a regression's residuals is compared with."""
        return _RESIDUAL_THRESHOLD * self.unit * math.sqrt(self.weight)

    def offset(self, row: int, output: int) -> float:
        return offset(self.salt, self.columns, row, output)

    def halvings(self, square: float, square_error: float, shift: float) -> int:
        """How many times the steps are halved because a regression's residuals are small, or −1 if that is undecided.

        Σr² at the anchor is within `square_error` of `square`, and at θ* its root is within `shift` of the anchor's.
        """
        least = (math.sqrt(max(square - square_error, 0)) * (1 - 4 * UNIT) - shift) * (1 - 4 * UNIT)
        most = (math.sqrt(abs(square) + square_error) + shift) * (1 + 8 * UNIT)
        number = 0
        limit = self.target_norm / 2
        while number < MAX_HALVINGS and most < limit:
            number += 1
            limit /= 2
        if number == MAX_HALVINGS or least > limit:
            return number
        return -1


@inlined
def offset(salt: int, columns: Any, row: int, output: int) -> float:
    """A fixed number in [0, 1) for each coefficient, so that copies of a column do not all round the same way."""
    column = columns[row] if row < len(columns) else -1
    # SplitMix64's output function.
    mixed = np.uint64(salt) + np.uint64(column * 2**20 + output) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@inlined
def _truncated(value: float, bits: int) -> float:
    """A positive value with this many bits after its first."""
    return from_bits(bits_of(value) & -(1 << (52 - bits)))


@kernel
def measure(
    sums: Any, order: Any, penalty: Array, curvature: float, noise: float, intercept: bool
) -> tuple[Array, Array, Array, float, float]:
    """The spreads, centres, variances, step and sigma of a grid that gives a score about this much noise."""
    width = len(sums) - 2
    spreads = np.zeros(width + 1)
    centres = np.zeros(width + 1)
    variances = np.zeros(width + 1)
    share = divide(1 + 0j, sums[-1, 0])
    floor = share.real / curvature
    for row in range(width):
        mean, variance, mean_square = moments(sums, row, share)
        mean = mean if intercept else 0.0
        variance = variance if intercept else mean_square
        # The penalty holds a rare column's coefficient near 0, so its steps must not grow without limit.
        spread = _truncated(math.sqrt(_SPREAD_THRESHOLD * (variance + floor * penalty[row])), 0)
        spreads[row] = spread if variance > 0 else 0.0
        centres[row] = np.rint(16 * mean / spread) * spread / 16 if variance > 0 else mean
        variances[row] = variance
    dimension = 0.0  # the variance that noise of 1/spread on each coefficient gives a score
    for row in order[:-1]:
        if spreads[row]:
            dimension += variances[row] / (spreads[row] * spreads[row])
    dimension = max(dimension, 1.0) / (1 - _INTERCEPT_SHARE * intercept)
    sigma = _truncated(_NOISE_THRESHOLD * noise / math.sqrt(dimension), 3)
    if intercept:
        spreads[width] = _truncated(_SPREAD_THRESHOLD / math.sqrt(_INTERCEPT_SHARE * dimension), 0)
    return spreads, centres, variances, _truncated(2.5 * sigma, 0), sigma
