"""L-BFGS with line searches that need no pass over the records."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from certified.estimators.compiled import kernel, summing
from certified.estimators.proof import losses
from certified.estimators.proof.arithmetic import add, bits_of, from_bits
from certified.estimators.proof.objective import Anchor
from certified.estimators.proof.prover import BALLS, Prover
from certified.estimators.search.preconditioners import Preconditioner
from certified.lifecycle.inputs import Array

_MEMORY = 40  # pairs of a step and its change to the gradient
_SHORT_MEMORY = 2  # is as good while the objective is quadratic, and rounding has not built up
_LONG_AFTER = 12  # steps
_QUADRATIC = 0.25  # the largest change to a score over which the objective counts as quadratic


class _Pair(NamedTuple):
    step: Array
    change: Array  # of the gradient
    curvature: float  # their product


class Descent:
    """Stands at a point whose gradient and scores are interpolated between passes.

    On a quadratic that makes every pass a step of conjugate gradients.
    """

    def __init__(self, prover: Prover, tier: int) -> None:
        self._prover = prover
        self._tier = tier
        self._pairs: deque[_Pair] = deque(maxlen=_MEMORY)
        self._taken = 0
        self.passes = 0
        self.score_change = math.inf  # in the last step
        assert prover.anchor is not None
        self._stand_at(prover.anchor)

    def _stand_at(self, anchor: Anchor) -> None:
        self._point = anchor.point
        self._gradient = anchor.gradient.ravel()
        self._scores = anchor.scores
        self._onward: tuple[Anchor, Array, float] | None = None

    def _catch_up(self) -> None:
        """Go to the best point of the last step. That waits until it is needed, since most last steps end the search."""
        if self._onward is not None:
            trial, direction, length = self._onward
            self._onward = None
            self._point = _moved(self._point, direction, length, self._tier)
            self._gradient = self._gradient + length * (trial.gradient.ravel() - self._gradient)
            self._scores = _between(self._scores, trial.scores, length)

    def direction(self, precondition: Preconditioner, rescale: bool) -> Array:
        """With `rescale`, the preconditioner is right only up to a factor."""
        self._catch_up()
        pairs = list(self._pairs)[-(_MEMORY if self._taken > _LONG_AFTER else _SHORT_MEMORY) :]
        vector = -self._gradient
        weights = [_project(vector, *pair) for pair in reversed(pairs)]
        vector = precondition(vector)
        if rescale and pairs:
            last = pairs[-1]
            vector *= last.curvature / max(_dot(last.change, precondition(last.change)), 1e-300)
        for pair, weight in zip(pairs, reversed(weights), strict=True):
            _restore(vector, *pair, weight)
        return vector

    def advance(self, direction: Array) -> bool:
        """Take a pass at the end of `direction`, and go to about the best point along it. Returns whether it led down."""
        slope = _dot(self._gradient, direction)
        if not -1e200 < slope < 0:
            return False
        trial = self._evaluate(direction, 1.0)
        end_slope = _dot(trial.gradient.ravel(), direction)
        objective = self._prover.objective
        self.score_change = _largest_change(self._scores, trial.scores, objective.table.rows.live)
        length = slope / (slope - end_slope) if end_slope > slope else 1.0
        curved = objective.loss.curvature_rate and self.score_change * max(length, 1) > _QUADRATIC
        if curved and not 0.25 * slope <= end_slope <= 0:
            length = self._line_search(direction, trial.scores, slope, end_slope)
            self.score_change *= length
            if not 0.7 < length < 1.5:
                direction = length * direction
                trial = self._evaluate(direction, 1.0)
        self._remember(direction, trial.gradient.ravel() - self._gradient)
        if curved or not 0 < length < 1e30:
            self._stand_at(trial)
        else:
            self._onward = trial, direction, length
        return True

    def _evaluate(self, direction: Array, length: float) -> Anchor:
        self.passes += 1
        return self._prover.evaluate(_moved(self._point, direction, length, self._tier), self._tier)

    def _remember(self, step: Array, change: Array) -> None:
        self._taken += 1
        curvature = _dot(step, change)
        if curvature > 1e-300:
            self._pairs.append(_Pair(step, change, curvature))

    def _line_search(self, direction: Array, end_scores: Array, slope: float, end_slope: float) -> float:
        """A length at which the slope is about 0. Scores are linear in the length, so the rows are not read."""
        objective = self._prover.objective
        rows = objective.rows
        weights = rows.live * rows.weights
        penalised = direction.reshape(objective.shape) * objective.penalty[:, None]
        penalised += direction.reshape(objective.shape).sum(axis=1, keepdims=True) * objective.stiffness[:, None]
        linear = _dot(penalised.ravel(), self._point[0].ravel())
        quadratic = _dot(penalised.ravel(), direction)
        low, low_slope = 0.0, slope
        high, high_slope = math.inf, math.inf
        length, found = 1.0, end_slope
        for attempt in range(80):
            if found > 0:
                high, high_slope = length, found
            else:
                low, low_slope = length, found
            # A slope that has merely flattened may stay negative for long, as on separable data.
            if low > 0.8 * high or (high < math.inf and 0.02 * slope < found <= 0):
                break
            if high == math.inf:
                length *= 2
            elif attempt % 2 == 0:
                length = low + (high - low) * min(max(low_slope / (low_slope - high_slope) - 0.01, 0.05), 0.95)
            else:
                length = (low + high) / 2 if low else high / 8
            found = linear + length * quadratic
            found += _loss_slope(objective.loss.kind, self._scores, end_scores, length, rows.targets, weights)
        return low or length


def _moved(point: Array, direction: Array, length: float, tier: int) -> Array:
    if tier == BALLS:
        from certified.estimators.search import last_resort

        return last_resort.moved(point, length * direction.reshape(point.shape[1:]))
    return _moved_pairs(point.reshape(len(point), -1), direction, length).reshape(2, *point.shape[1:])


@kernel
def _moved_pairs(point: Array, direction: Array, length: float) -> Array:
    found = np.empty((2, len(direction)))
    for place in range(len(direction)):
        pair = add(complex(point[0, place], point[1, place]), complex(length * direction[place], 0.0))
        found[0, place] = pair.real
        found[1, place] = pair.imag
    return found


@summing
def _dot(one: Array, other: Array) -> float:
    total = 0.0
    for place in range(len(one)):
        total += one[place] * other[place]
    return total


@summing
def _project(vector: Array, step: Array, change: Array, curvature: float) -> float:
    weight = _dot(step, vector) / curvature
    for place in range(len(vector)):
        vector[place] -= weight * change[place]
    return weight


@summing
def _restore(vector: Array, step: Array, change: Array, curvature: float, weight: float) -> None:
    weight -= _dot(change, vector) / curvature
    for place in range(len(vector)):
        vector[place] += weight * step[place]


@summing
def _between(start: Array, end: Array, length: float) -> Array:
    found = np.empty(start.shape)
    flat, flat_start, flat_end = found.reshape(-1), start.reshape(-1), end.reshape(-1)
    for place in range(len(flat)):
        flat[place] = flat_start[place] + length * (flat_end[place] - flat_start[place])
    return found


@kernel
def _largest_change(start: Array, end: Array, live: Array) -> float:
    outputs = start.shape[1]
    flat_start = start.reshape(-1)
    flat_end = end.reshape(-1)
    largest = 0
    if outputs == 1:
        for slot in range(len(live)):
            largest = max(largest, bits_of(abs(flat_end[slot] - flat_start[slot]) * live[slot]))
    else:
        for slot in range(len(live)):
            for output in range(outputs):
                change = abs(end[slot, output] - start[slot, output]) * live[slot]
                largest = max(largest, bits_of(change))
    return from_bits(largest)


@summing
def _loss_slope(kind: int, start: Array, end: Array, length: float, targets: Array, weights: Array) -> float:
    total = 0.0
    for first in range(0, len(weights), 1024):
        last = min(first + 1024, len(weights))
        scores = _between(start[first:last], end[first:last], length)
        residuals = np.empty(scores.shape)
        losses.residuals(kind, scores, targets[first:last], residuals)
        for output in range(scores.shape[1]):
            for record in range(last - first):
                change = end[first + record, output] - start[first + record, output]
                total += residuals[record, output] * change * weights[first + record]
    return total
