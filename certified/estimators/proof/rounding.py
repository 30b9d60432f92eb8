"""From an interval around each coordinate of θ* to its cell, and from the cells to the released parameters."""

import hashlib
import math
from typing import Any, NamedTuple

import numpy as np

from certified.estimators.compiled import kernel
from certified.estimators.proof.arithmetic import add, exact_sum, multiply
from certified.estimators.proof.bounds import PAIR_UNIT, SLACK, UNIT
from certified.estimators.proof.grid import MAX_HALVINGS, Grid, offset
from certified.lifecycle.inputs import Array

_SIGNAL = 0.5  # steps are halved until the coefficients give a score a deviation of this many units, in first steps
_BYTES_DEVIATION = math.sqrt(4 * (256**2 - 1) / 12)  # of the sum of four random bytes


class Rounded(NamedTuple):
    """All that a release is built from. There is a row for each stored column, and a last for the intercept."""

    params: Array
    scales: Array  # a row's noise is sigma/scale. Infinite for a row that is released as 0
    sigma: float


def constant(shape: tuple[int, int], intercept: float) -> Rounded:
    params = np.zeros(shape)
    params[-1] = intercept + 0.0
    return Rounded(params, np.full(shape[0], np.inf), 0.0)


def rounded(grid: Grid, params: Any, errors: Array, halvings: int, key: bytes) -> Rounded | None:
    """θ* is within `errors` of the pairs `params`, in the grid's coordinates. Returns None if a cell is undecided."""
    arguments = grid.spreads, grid.columns, grid.order, grid.salt, grid.step
    halvings, cells, summary = _cells(*arguments, grid.variances, _SIGNAL * grid.unit, params, errors, halvings)
    if halvings < 0:
        return None
    mask = np.frombuffer(hashlib.shake_128(key + summary.tobytes()).digest(2 * len(summary)), np.uint8)
    released, scales = _masked(*arguments, grid.centres, grid.sigma, cells, halvings, mask)
    return Rounded(released, scales, grid.sigma * 2.0**-halvings)


@kernel
def recentre(
    point: Array, move: Array, lengths: Array, radius: float, centres: Array, shift: Array
) -> tuple[Any, Array]:
    """θ* is within `radius × lengths` of `point + move`. Returns pairs and errors, with b + centres·w in the last row."""
    height, outputs = move.shape
    params = np.empty((height, outputs), np.complex128)
    errors = np.empty((height, outputs))
    for output in range(outputs):
        total = 0j
        total_error = 0.0
        for row in range(height):
            value = add(exact_sum(point[0, row, output], point[1, row, output]), complex(move[row, output], 0.0))
            size = abs(point[0, row, output]) + abs(move[row, output])
            error = SLACK * radius * lengths[row, output] + 4 * PAIR_UNIT * size
            for part in range(2, len(point)):  # of an anchor in balls that has outlived its pass
                error += SLACK * abs(point[part, row, output])
            params[row, output] = value
            errors[row, output] = error
            # The stored column is already less its shift.
            factor = exact_sum(centres[row], -shift[row]) if row < height - 1 else 1 + 0j
            total = add(total, multiply(factor, value))
            total_error += abs(factor.real) * (error + 2 * PAIR_UNIT * size) + PAIR_UNIT * abs(total.real)
        params[height - 1, output] = total
        errors[height - 1, output] = SLACK * total_error
    return params, errors


@kernel
def _cells(
    spreads: Array,
    columns: Any,
    order: Any,
    salt: int,
    step: float,
    variances: Array,
    signal: float,
    params: Any,
    errors: Array,
    first_halvings: int,
) -> tuple[int, Any, Any]:
    """The number of halvings or −1, the cells' numbers as pairs, and their last 16 bits."""
    height, outputs = params.shape
    cells = np.zeros((height, outputs), np.complex128)
    summary = np.empty(2 * height * outputs, np.uint8)
    for halvings in range(first_halvings, MAX_HALVINGS + 1):
        finer = float(1 << halvings)
        scale = finer / step
        power = 0.0
        count = 0
        for row in order:
            if spreads[row] == 0:
                continue
            density = scale * spreads[row]  # a power of two, so these products are exact
            for output in range(outputs):
                high = params[row, output].real * density
                low = params[row, output].imag * density
                start = offset(salt, columns, row, output) * finer
                start -= np.floor(start)
                whole = np.floor(high)
                rest = (high - whole) + start + low
                margin = errors[row, output] * density + 8 * UNIT * (1 + abs(low))
                last = np.floor(rest + margin)
                if np.floor(rest - margin) != last or not margin < 1:
                    return -1, cells, summary
                cell = exact_sum(whole, last)
                cells[row, output] = cell
                power += variances[row] * ((cell.real + 0.5 - start) / spreads[row]) ** 2
                bits = int(cell.real - 65536 * np.floor(cell.real / 65536)) + int(cell.imag)
                summary[count] = bits & 255
                summary[count + 1] = (bits >> 8) & 255
                count += 2
        if math.sqrt(power / outputs) * step >= signal or halvings == MAX_HALVINGS:
            return halvings, cells, summary[:count]
    return -1, cells, summary


@kernel
def _masked(
    spreads: Array,
    columns: Any,
    order: Any,
    salt: int,
    step: float,
    centres: Array,
    sigma: float,
    cells: Any,
    halvings: int,
    mask: Any,
) -> tuple[Array, Array]:
    height, outputs = cells.shape
    finer = float(1 << halvings)
    # In steps. The rounding has a variance of 1/12, and the mask makes up the rest.
    strength = math.sqrt((sigma / step) ** 2 - 1 / 12) / _BYTES_DEVIATION
    params = np.zeros((height, outputs))
    scales = np.full(height, np.inf)
    intercepts = np.zeros(outputs, np.complex128)
    intercept_variance = 0.0
    used = 0
    for row in order:
        if spreads[row] == 0:
            continue
        width = step / (finer * spreads[row])
        factor = -centres[row] if row < height - 1 else 1.0
        scales[row] = spreads[row]
        intercept_variance += (factor / spreads[row]) ** 2
        for output in range(outputs):
            start = offset(salt, columns, row, output) * finer
            draw = np.int64(mask[used]) + np.int64(mask[used + 1]) + np.int64(mask[used + 2]) + np.int64(mask[used + 3])
            used += 4
            # Finer bits would show the offset, which is made from `random_state`.
            within = np.rint((0.5 - (start - np.floor(start)) + strength * (draw - 510)) * 256) / 256
            value = multiply(add(cells[row, output], complex(within, 0.0)), complex(width, 0.0))
            params[row, output] = value.real + 0.0
            intercepts[output] = add(intercepts[output], multiply(value, complex(factor, 0.0)))
    if spreads[height - 1]:
        scales[height - 1] = 1 / math.sqrt(intercept_variance)
        for output in range(outputs):
            params[height - 1, output] = intercepts[output].real + 0.0
    return params, scales
