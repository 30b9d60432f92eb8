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
from typing import NamedTuple, TypeVar

from certified.descent.constants import Constants
from certified.errors import CertificationError
from certified.mechanism.calibration import Mechanism

MAX_STEPS = 10**7
LEARNING_SHARE = 2.0**-10  # learning is paid for once, so it runs until its own error is negligible


class Target(NamedTuple):
    sigma: float
    distance: float  # every noise-free iterate is within this of its optimum
    learning: float  # and one that was learned from scratch is within this


@dataclass(frozen=True, kw_only=True)
class Schedule(ABC):
    """One of `steps` and `sigma` is given, and `solve` finds the other."""

    declared: Constants
    initial_size: int  # n
    parameters: int  # d
    epsilon: float
    delta: float
    paper: bool
    xi: float
    steps: int  # I
    sigma: float | None = None

    @cached_property
    def constants(self) -> Constants:
        """Those of the objective that is descended."""
        return self.declared

    @cached_property
    def mechanism(self) -> Mechanism:
        return Mechanism.calibrate(self.epsilon, self.delta, self.parameters)

    @abstractmethod
    def rounding(self, size: int) -> float:
        """The rounding floor of a distance."""

    @abstractmethod
    def reachable(self, request: int, size: int, rounding: float) -> float:
        """The distance that the scheduled steps keep to on single requests; infinite if there is none."""

    @abstractmethod
    def printed_sigma(self) -> float:
        """Infinite where the theorem's conditions fail."""

    @abstractmethod
    def printed_learning_steps(self) -> float:
        """T."""

    @cached_property
    def learning_steps(self) -> int:
        return max(math.ceil(self.printed_learning_steps()), 0)

    def learning_error(self, rounding: float) -> float:
        """After the paper's T steps from the origin."""
        return self.constants.contraction(self.learning_steps) * self.constants.optimum_bound + rounding

    def least_sigma(self) -> float:
        return self._least(0, self.initial_size).sigma

    def target(self, request: int, size: int) -> Target:
        if self.sigma is None or self.paper:
            target = self._least(request, size)
        else:
            hidden = self.sigma * self.mechanism.shift
            learning = max(hidden * LEARNING_SHARE / (1 + LEARNING_SHARE), 2 * self.rounding(size))
            target = Target(self.sigma, hidden - learning, learning)
        if not target.learning <= target.distance < math.inf:
            raise CertificationError(f"at {size:,} records float64 rounding is too large for this sigma; raise it")
        return target

    def _least(self, request: int, size: int) -> Target:
        rounding, shift = self.rounding(size), self.mechanism.shift
        distance = self.reachable(request, size, rounding)
        if not self.paper:
            learning = max(distance * LEARNING_SHARE, 2 * rounding)
            return Target((distance + learning) / shift, distance, learning)
        # The printed σ may be raised to cover rounding, and for no other reason.
        sigma, learning = self.printed_sigma(), self.learning_error(rounding)
        ideal = max(self.reachable(request, size, 0.0), self.learning_error(0.0)) + self.learning_error(0.0)
        if ideal > max(sigma * shift, rounding):
            return Target(math.inf, math.inf, learning)
        distance = max(distance, learning, sigma * shift - learning)
        return Target((distance + learning) / shift, distance, learning)


S = TypeVar("S", bound=Schedule)


def solve(build: Callable[[int], S], steps: int | None, sigma: float | None) -> S:
    """`build(steps)`, or `build` of the fewest steps that need no more noise than `sigma`."""
    build(1).constants.require_solvable()  # more steps never improve the condition number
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
    high = 1
    while not enough(high):
        if high >= MAX_STEPS:
            return None
        high = min(2 * high, MAX_STEPS)
    return bisect_left(range(high), True, lo=high // 2 + 1, key=enough)
