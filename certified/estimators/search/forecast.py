"""With no Hessian a proof takes about as long as a small pass, so it is asked for only when it is likely."""

import math

import numpy as np

from certified.estimators.compiled import summing
from certified.estimators.proof.prover import Prover
from certified.lifecycle.inputs import Array

_SAMPLE = 128  # records for each output, from which the intercept's curvature is proved
_WORTH_TRYING = 1.0  # undecided cells that are expected
_STALE_AFTER = 25  # passes


def cells_per_radius(prover: Prover, lengths: Array) -> float:
    """How many cells an enclosure of radius 1 can be expected to leave undecided, before any halving."""
    grid = prover.grid
    return 2 * float(np.einsum("j,jk->", grid.spreads, lengths)) / grid.step


def avoidable(undecided: float, motion: float, drift: float, deviation: float) -> float:
    """The chance that a step which failed would have succeeded with a new Hessian."""
    if not 0 < undecided < 1e6:
        return float(drift + deviation > 1)
    gain = (motion + 0.002) / (motion + 0.002 + drift) * max(1 - deviation, 0) / (1 + deviation)
    return 1 - math.expm1(-undecided * gain) / math.expm1(-undecided)


class Forecast:
    """Remembers the last attempt's basis and rounding error, which change little."""

    def __init__(self, prover: Prover) -> None:
        self._prover = prover
        self._lengths: Array | None = None
        self._error = 0.0
        self._undecided = 0.0  # cells, for each unit of the whitened gradient's length
        self._halvings = 1.0  # the factor by which the last release's steps were finer than the grid's
        self._age = 0
        self._proved = False

    def attempt(self) -> tuple[float, float]:
        """Ask for a proof, unless it is hopeless. Returns the whitened gradient's length and its rounding error."""
        prover = self._prover
        assert prover.anchor is not None
        self._age += 1
        if self._lengths is not None and self._age < _STALE_AFTER:
            norm = _weighted_length(prover.anchor.gradient, self._lengths)
            if norm * self._undecided > _WORTH_TRYING and norm > self._error:
                return norm, self._error
        objective = prover.objective
        enclosure, whitened = prover.try_anchor(_SAMPLE * objective.loss.outputs)
        # A sample of nearly separable data may miss the few records that have any curvature.
        if prover.rounded is None and not enclosure.lengths[-1, 0] < 30 * self._row_length(enclosure.lengths):
            enclosure, whitened = prover.try_anchor(objective.table.count)
        grid = prover.grid
        if prover.rounded is not None:
            self._proved = True
            self._halvings = grid.sigma / prover.rounded.sigma
        if not whitened.norm < math.inf:  # the intercept has no proved curvature yet
            return _weighted_length(prover.anchor.gradient, np.ones(objective.shape)), 0.0
        self._age = 0
        self._lengths = enclosure.lengths
        self._error = whitened.error
        self._undecided = cells_per_radius(prover, enclosure.lengths) * self._halvings
        return whitened.norm, whitened.error

    def tolerance(self) -> float | None:
        """By how much a Newton step should shorten the gradient, or None before the first proof."""
        assert self._prover.anchor is not None
        if self._lengths is None or not self._proved:
            return None
        norm = _weighted_length(self._prover.anchor.gradient, self._lengths) + 1e-300
        # Beyond a point the step's own nonlinearity, which grows with its length, is all that is left.
        return min(max(0.15 / (self._undecided * norm), min(0.03 * norm, 0.01)), 0.05)

    def _row_length(self, lengths: Array) -> float:
        """Of a typical whitened row."""
        norms = self._prover.objective.table.norms
        return math.sqrt(np.square(norms[:-1] * lengths[:-1, 0]).sum() + 1) / norms[-1]


@summing
def _weighted_length(gradient: Array, lengths: Array) -> float:
    flat_gradient = gradient.reshape(-1)
    flat_lengths = lengths.reshape(-1)
    square = 0.0
    for place in range(len(flat_gradient)):
        square += (flat_gradient[place] * flat_lengths[place]) ** 2
    return np.sqrt(square)
