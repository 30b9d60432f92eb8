"""Projected gradient descent, and an accelerated solver that certifies its own result."""

import math
from typing import NamedTuple

import numpy as np

from certified.descent.anderson import Anderson
from certified.descent.objective import Objective
from certified.errors import CertificationError
from certified.lifecycle.inputs import Array

_BROKEN = "descent did not converge as the loss's constants promise; check its slope, curvature and convexity"


class Iterate(NamedTuple):
    """Noise-free parameters, and a proved bound on their distance to the optimum."""

    params: Array
    bound: float


def step(objective: Objective, params: Array, step_size: float | None = None) -> Array:
    """Take one projected gradient step, of size η = 2/(M+m) unless another is given."""
    step_size = step_size or objective.constants.step_size
    return objective.project(params - step_size * objective.gradient(params))


def descend(objective: Objective, params: Array, steps: int, distance: float = math.inf) -> Array:
    """Run the loop of the paper's Algorithms 1 and 2, from a point in the ball within `distance` of the optimum."""
    if steps == 0:
        return params
    for _ in range(steps):
        previous = params
        params = step(objective, previous)
    # Two points near the optimum are near each other. A NaN or a false constant fails this.
    previous_bound = objective.constants.after(steps - 1, min(distance, 1e300), objective.rounding)
    if not np.linalg.norm(params - previous) <= 2 * (previous_bound + objective.rounding):
        raise CertificationError(_BROKEN)
    return params


def minimise(objective: Objective, tolerance: float = 0.0, start: Array | None = None) -> Iterate:
    """Find a point that is provably within max(tolerance, 2 × the rounding floor) of the optimum.

    Anderson acceleration proposes points, and one plain step P certifies each:
    ‖P(θ) − θ*‖ ≤ γ/(1−γ) ‖θ − P(θ)‖. A proposal that does worse than descent is followed by a plain step,
    so this never takes much more than twice as long as descent.
    """
    constants = objective.constants
    rounding = objective.rounding
    constants.require_solvable()
    tolerance = max(tolerance, 2 * rounding)
    gain = 1 / math.expm1(constants.rate)  # γ/(1−γ)
    descent_steps = constants.steps_between(constants.diameter * (1 + gain), tolerance, rounding)

    point = np.zeros(objective.shape) if start is None else objective.project(start)
    best = point
    shortest_move = math.inf
    proposed = False
    anderson = Anderson(point.size)
    for _ in range(2 * descent_steps + 8):
        image = step(objective, point)
        move = image - point
        length = math.sqrt(np.vdot(move, move))
        bound = gain * length + rounding
        if bound <= tolerance:
            return Iterate(params=image, bound=bound)
        if not math.isfinite(length):
            break
        anderson.record(image.ravel(), move.ravel())
        proposal_failed = proposed and length > constants.contraction() * shortest_move
        if length < shortest_move:
            best = image
            shortest_move = length
        proposed = not proposal_failed
        point = objective.project(anderson.propose().reshape(objective.shape)) if proposed else best
    raise CertificationError(_BROKEN)
