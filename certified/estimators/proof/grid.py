"""The grid that θ* is rounded to: a coarse function of the tallies, and so of the current records alone.

Only operations that IEEE 754 defines to the bit are used, in a fixed order.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from certified.estimators.compiled import inlined, kernel
from certified.estimators.proof.arithmetic import add, divide, multiply
from certified.estimators.proof.bounds import UNIT
from certified.lifecycle.inputs import Array

MAX_HALVINGS = 24
# Thresholds are untidy, since data are often scaled to sit on a tidy one, and the grid would then keep changing.
_SPREAD_THRESHOLD = 1.37
_NOISE_THRESHOLD = 1.0618
_RESIDUAL_THRESHOLD = 1.45
_INTERCEPT_SHARE = 0.1  # of the variance that the noise gives a score
_CONSTANT = 2.0**-98  # a variance below this share of the mean square is the tallies' rounding


class Grid(NamedTuple):
    """Row j's cells are `step/spreads[j]` wide before any halving. The arrays' last entries are the intercept's."""

    spreads: Array  # powers of two; 0 for a column that tells no records apart, whose coefficient is released as 0
    centres: Array  # it is b + centres·w that is rounded, and not b
    variances: Array
    columns: Any  # of the design, which key the offsets
    salt: int
    step: float
    sigma: float  # the rounding and the mask together move a coefficient by this over its spread
    unit: float  # the size of a typical score: 1, or the targets' standard deviation. 0 if they are constant
    target_mean: float
    target_norm: float  # what the length of the residuals is compared with

    def offset(self, row: int, output: int) -> float:
        return offset(self.salt, self.columns, row, output)

    def halvings(self, square: float, square_error: float, shift: float) -> int:
        """How many times the steps are halved because a regression's residuals are small, or −1 if that is undecided.

        Σr² at the anchor is within `square_error` of `square`, and at θ* its root is within `shift` of the anchor's.
        """
        least = (math.sqrt(max(square - square_error, 0)) * (1 - 4 * UNIT) - shift) * (1 - 4 * UNIT)
        most = (math.sqrt(abs(square) + square_error) + shift) * (1 + 8 * UNIT)
        number = 0
        while number < MAX_HALVINGS and most < self.target_norm * 2.0 ** -(number + 1):
            number += 1
        if number == MAX_HALVINGS or least > self.target_norm * 2.0 ** -(number + 1):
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
    return np.int64(np.float64(value).view(np.int64) & -(1 << (52 - bits))).view(np.float64)


@inlined
def _moments(sums: Any, row: int, share: complex, centred: bool) -> tuple[float, float]:
    """The mean and the variance, or 0 and the mean square."""
    square = multiply(sums[row, 1], share)
    if not centred:
        return 0.0, square.real
    mean = multiply(sums[row, 0], share)
    variance = add(square, -multiply(mean, mean)).real
    return mean.real, variance if variance > _CONSTANT * square.real else 0.0


@kernel
def measure(
    sums: Any, count: int, floor: float, noise: float, intercept: bool, regression: bool
) -> tuple[Array, Array, Array, float, float, float, float, float]:
    """The fields of a `Grid` that depend on the records. A column whose Σ(x − mean)² is below `floor` counts as that."""
    width = len(sums) - 1
    spreads = np.zeros(width + 1)
    centres = np.zeros(width + 1)
    variances = np.zeros(width + 1)
    share = divide(1 + 0j, complex(count, 0.0))
    dimension = 0.0  # the variance that noise of 1/spread on each coefficient gives a score
    for row in range(width):
        mean, variance = _moments(sums, row, share, intercept)
        centres[row] = mean
        if variance > 0:
            spread = _truncated(math.sqrt(_SPREAD_THRESHOLD * (variance + floor * share.real)), 0)
            spreads[row] = spread
            centres[row] = np.rint(16 * mean / spread) * spread / 16
            variances[row] = variance
            dimension += variance / (spread * spread)
    target_mean, target_variance = _moments(sums, width, share, intercept)
    unit = math.sqrt(target_variance) if regression else 1.0
    dimension = max(dimension, 1.0) / (1 - _INTERCEPT_SHARE * intercept)
    sigma = _truncated(_NOISE_THRESHOLD * noise * unit / math.sqrt(dimension), 3)
    if intercept:
        spreads[width] = _truncated(_SPREAD_THRESHOLD / math.sqrt(_INTERCEPT_SHARE * dimension), 0)
    step = _truncated(2.5 * sigma, 0)
    return spreads, centres, variances, step, sigma, unit, target_mean, _RESIDUAL_THRESHOLD * unit * math.sqrt(count)
