"""How many steps a request takes and how much noise its release gets. Nothing here sees data.

A schedule names a target distance for each release, and σ hides that distance. The unlearner then descends
until its running bound meets the target. So a slip in a schedule costs steps or noise, never the guarantee.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from certified.descent.constants import Constants
from certified.errors import CertificationError
from certified.mechanism.calibration import Mechanism

MAX_STEPS = 10**7

# Learning is paid for once, so it runs until its own error is this negligible share of a request's.
LEARNING_SHARE = 2.0**-10


class Target(NamedTuple):
    """What one release must achieve.

    Attributes
    ----------
    sigma : float
        σ, the noise that hides a shift of r + r₀.
    distance : float
        r. Every noise-free iterate is within this of its optimum.
    learning : float
        r₀. An iterate that was learned from scratch is within this of its optimum.
    """

    sigma: float
    distance: float
    learning: float


@dataclass(frozen=True, kw_only=True)
class Schedule(ABC):
    """The steps and the noise of an algorithm, as a function of public values.

    Attributes
    ----------
    declared : Constants
        The loss's constants, before any penalty that the algorithm adds.
    initial_size : int
        n, the number of records at the last fit or refit.
    parameters : int
        d, the number of parameters.
    epsilon, delta : float
        The guarantee.
    paper : bool
        Whether to follow the formulas as printed.
    xi : float
        The paper's ξ.
    steps : int
        I, the budget of a request. If the user gave σ, `solve` finds it.
    sigma : float or None
        The noise that the user asked for, or None if it follows from the steps.
    """

    declared: Constants
    initial_size: int
    parameters: int
    epsilon: float
    delta: float
    paper: bool
    xi: float
    steps: int
    sigma: float | None = None

    @cached_property
    def constants(self) -> Constants:
        """The constants of the objective that is descended."""
        return self.declared

    @cached_property
    def mechanism(self) -> Mechanism:
        """The calibrated Gaussian mechanism."""
        return Mechanism.calibrate(self.epsilon, self.delta, self.parameters)

    @abstractmethod
    def rounding(self, size: int) -> float:
        """Return the rounding floor F of a distance, with this many records."""

    @abstractmethod
    def steady_distance(self, request: int, size: int, rounding: float) -> float:
        """Return the distance that the scheduled steps keep to on single requests, or infinity if there is none."""

    @abstractmethod
    def printed_sigma(self) -> float:
        """Return the theorem's σ, or infinity where its conditions fail."""

    @abstractmethod
    def printed_learning_steps(self) -> float:
        """Return the theorem's T."""

    @cached_property
    def learning_steps(self) -> int:
        """The theorem's T, rounded up."""
        return max(math.ceil(self.printed_learning_steps()), 0)

    def learning_error(self, rounding: float) -> float:
        """Bound the distance to the optimum after the paper's T steps from the origin."""
        return self.constants.contraction(self.learning_steps) * self.constants.optimum_bound + rounding

    def least_sigma(self) -> float:
        """Return the least σ that these steps allow at the initial size."""
        return self._least_target(0, self.initial_size).sigma

    def target(self, request: int, size: int) -> Target:
        """Return what the release of this request must achieve, when it leaves `size` records."""
        if self.sigma is None or self.paper:
            target = self._least_target(request, size)
        else:
            hidden = self.sigma * self.mechanism.shift
            learning = max(hidden * LEARNING_SHARE / (1 + LEARNING_SHARE), 2 * self.rounding(size))
            target = Target(sigma=self.sigma, distance=hidden - learning, learning=learning)
        if not target.learning <= target.distance < math.inf:
            raise CertificationError(f"at {size:,} records float64 rounding is too large for this sigma; raise it")
        return target

    def _least_target(self, request: int, size: int) -> Target:
        if self.paper:
            return self._printed_target(request, size)
        rounding = self.rounding(size)
        distance = self.steady_distance(request, size, rounding)
        learning = max(distance * LEARNING_SHARE, 2 * rounding)
        return self._hiding(distance, learning)

    def _printed_target(self, request: int, size: int) -> Target:
        """The printed σ may be raised to cover rounding, and for no other reason. If it is unsound, σ is infinite."""
        rounding = self.rounding(size)
        hidden = self.mechanism.shift * self.printed_sigma()
        learning = self.learning_error(rounding)
        exact_learning = self.learning_error(0.0)
        exact_distance = max(self.steady_distance(request, size, 0.0), exact_learning)
        if exact_distance + exact_learning > max(hidden, rounding):
            return self._hiding(math.inf, learning)
        distance = max(self.steady_distance(request, size, rounding), learning, hidden - learning)
        return self._hiding(distance, learning)

    def _hiding(self, distance: float, learning: float) -> Target:
        return Target(sigma=(distance + learning) / self.mechanism.shift, distance=distance, learning=learning)


def solve[S: Schedule](build: Callable[[int], S], steps: int | None, sigma: float | None) -> S:
    """Build the schedule with these steps or, given none, with the fewest that need no more noise than `sigma`."""
    # More steps never improve the condition number.
    build(1).constants.require_solvable()
    if steps is None:
        assert sigma is not None
        steps = fewest_steps(lambda steps: build(steps).least_sigma() <= sigma)
        if steps is None:
            raise CertificationError(
                f"sigma={sigma:.3g} needs over {MAX_STEPS:,} steps a request, or is below float64 rounding; "
                "give a larger sigma, or give steps"
            )
    schedule = build(steps)
    schedule.constants.require_solvable()
    if math.isinf(schedule.least_sigma()):
        enough = fewest_steps(lambda steps: build(steps).least_sigma() < math.inf)
        remedy = f"use at least {enough} steps" if enough else "use calibration='exact'"
        raise CertificationError(f"with steps={steps} this calibration cannot be proved sound; {remedy}")
    return schedule


def fewest_steps(enough: Callable[[int], bool]) -> int | None:
    """Return the least number of steps that is enough, or None if even MAX_STEPS is not."""
    high = 1
    while not enough(high):
        if high >= MAX_STEPS:
            return None
        high = min(2 * high, MAX_STEPS)
    return bisect_left(range(high), True, lo=high // 2 + 1, key=enough)
