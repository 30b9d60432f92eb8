"""Projected gradient descent, and an accelerated solver that certifies its own result."""

import math

import numpy as np

from certified.descent.objective import Objective
from certified.errors import CertificationError
from certified.lifecycle.inputs import Array

_MEMORY = 10
_BROKEN = "descent did not converge as the loss's constants promise; check its slope, curvature and convexity"


def step(objective: Objective, params: Array, step_size: float | None = None) -> Array:
    """One projected step, of size 2/(M+m) unless another is given."""
    return objective.project(params - (step_size or objective.constants.step_size) * objective.gradient(params))


def descend(objective: Objective, params: Array, steps: int, distance: float = math.inf) -> Array:
    """The loop of the paper's Algorithms 1 and 2, from a point in the ball within `distance` of the optimum."""
    if steps == 0:
        return params
    for _ in range(steps):
        previous, params = params, step(objective, params)
    # Two points near the optimum are near each other. A NaN or a false constant fails this.
    nearness = objective.constants.after(steps - 1, min(distance, 1e300), objective.rounding)
    if not np.linalg.norm(params - previous) <= 2 * (nearness + objective.rounding):
        raise CertificationError(_BROKEN)
    return params


def minimise(objective: Objective, tolerance: float = 0.0, start: Array | None = None) -> tuple[Array, float]:
    """A point and a proved bound on its distance to the optimum, at most max(tolerance, 2 × rounding).

    Anderson acceleration proposes points, and one plain step P certifies each:
    |P(θ) − θ*| ≤ γ/(1−γ) |θ − P(θ)|. A proposal that does worse than descent is followed by a plain step,
    so this never takes much more than twice as long as descent.
    """
    constants, rounding = objective.constants, objective.rounding
    constants.require_solvable()
    tolerance, gain = max(tolerance, 2 * rounding), 1 / math.expm1(constants.rate)
    point = np.zeros(objective.shape) if start is None else objective.project(start)
    best, least, plain = point, math.inf, True
    history = _History(point.size)
    for _ in range(2 * constants.steps_between(constants.diameter * (1 + gain), tolerance, rounding) + 8):
        image = step(objective, point)
        move = image - point
        length = math.sqrt(np.vdot(move, move))
        if gain * length + rounding <= tolerance:
            return image, gain * length + rounding
        if not math.isfinite(length):
            break
        history.append(image.ravel(), move.ravel())
        plain = not plain and length > constants.contraction() * least
        if length < least:
            best, least = image, length
        point = best if plain else objective.project(history.extrapolate().reshape(objective.shape))
    raise CertificationError(_BROKEN)


class _History:
    """The last few differences between steps, for Anderson acceleration."""

    def __init__(self, size: int) -> None:
        self.images, self.moves = np.empty((2, _MEMORY, size))
        self.gram = np.zeros((_MEMORY, _MEMORY))
        self.last: tuple[Array, Array] = (np.empty(0), np.empty(0))
        self.count = -1

    def append(self, image: Array, move: Array) -> None:
        if self.count >= 0:
            row, used = self.count % _MEMORY, min(self.count + 1, _MEMORY)
            change = move - self.last[1]
            scale = math.sqrt(change @ change) or 1.0
            self.images[row], self.moves[row] = (image - self.last[0]) / scale, change / scale
            self.gram[row, :used] = self.gram[:used, row] = self.moves[:used] @ self.moves[row]
            self.gram[row, row] += 1e-10  # keeps the system solvable when differences are dependent
        self.last, self.count = (image, move), self.count + 1

    def extrapolate(self) -> Array:
        (image, move), used = self.last, min(self.count, _MEMORY)
        return image - np.linalg.solve(self.gram[:used, :used], self.moves[:used] @ move) @ self.images[:used]
