"""The constants of a strongly convex problem on a ball, and the bounds that follow from them alone.

The proofs are in docs/theory/descent-to-delete.md.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from certified.errors import CertificationError

# Rows and iterates can exceed their bounds by rounding; this covers it up to MAX_PARAMETERS.
SLACK = 1 + 2.0**-26
MAX_PARAMETERS = 2**26
MAX_CONDITION = 1e6


@dataclass(frozen=True)
class Constants:
    """The constants of a record's loss f_z(θ) = (a convex data term) + (m/2)‖θ‖², on a ball.

    Attributes
    ----------
    data_lipschitz : float
        G, the Lipschitz constant of the data term.
    data_smoothness : float
        M − m, the smoothness of the data term.
    strong_convexity : float
        m, the strength of the penalty.
    radius : float
        ρ, the radius of the ball.
    outputs : int, default=1
        K, the number of scores that a record has.
    """

    data_lipschitz: float
    data_smoothness: float
    strong_convexity: float
    radius: float
    outputs: int = 1

    @property
    def lipschitz(self) -> float:
        """The Lipschitz constant L of the whole loss."""
        return self.data_lipschitz + self.strong_convexity * self.radius

    @property
    def smoothness(self) -> float:
        """The smoothness M of the whole loss."""
        return self.data_smoothness + self.strong_convexity

    @property
    def diameter(self) -> float:
        """The diameter D of the ball."""
        return 2 * self.radius

    @cached_property
    def step_size(self) -> float:
        """The step size η = 2/(M+m)."""
        return 2 / (self.smoothness + self.strong_convexity)

    @cached_property
    def rate(self) -> float:
        """The rate of convergence log(1/γ), kept finite when M = m and rounded down."""
        m = self.strong_convexity
        return math.log1p(2 * m / max(self.data_smoothness, m * 2.0**-52)) * (1 - 2.0**-40)

    @cached_property
    def optimum_bound(self) -> float:
        """ρ*, a length that no optimum exceeds, whatever the records."""
        return min(self.radius, self.data_lipschitz / self.strong_convexity)

    def contraction(self, steps: float = 1) -> float:
        """Return γ^steps, by which descent shrinks a distance, where γ = (M−m)/(M+m) (Theorem 2.13)."""
        return math.exp(-self.rate * steps)

    def sensitivity(self, size: float, changed: int = 1) -> float:
        """Bound how far adding, or deleting, `changed` records moves the optimum.

        `size` is the larger of the two sizes. The bound is at most half of Lemma 2.12's.
        """
        return changed * (self.data_lipschitz / self.strong_convexity + self.optimum_bound) / max(size, 1)

    def replacement_sensitivity(self, size: int, changed: int = 1) -> float:
        """Bound how far replacing `changed` of `size` records moves the optimum. The penalty cancels."""
        return 2 * changed * self.data_lipschitz / (self.strong_convexity * size)

    def rounding(self, size: int, parameters: int) -> float:
        """Return the rounding floor F, the most that float64 adds to a distance over any number of steps."""
        operations = size + 3 * parameters + 64 * self.outputs + 16
        one_step = 2.0**-52 * operations * (self.radius + self.step_size * self.data_lipschitz)
        return one_step / -math.expm1(-self.rate)

    def after(self, steps: int, distance: float, rounding: float) -> float:
        """Bound the distance to the optimum, `steps` computed steps after it was at most `distance`."""
        return self.contraction(steps) * distance - math.expm1(-self.rate * steps) * rounding

    def steps_between(self, distance: float, target: float, rounding: float) -> int:
        """Return the fewest steps for which `after` is at most `target`, which must exceed `rounding`."""
        if distance <= target:
            return 0
        steps = math.floor(math.log((distance - rounding) / (target - rounding)) / self.rate)
        while self.after(steps, distance, rounding) > target:
            steps += 1
        return steps

    def regularized(self, extra: float) -> "Constants":
        """Return the constants after adding the penalty (extra/2)‖θ‖²."""
        return replace(self, strong_convexity=self.strong_convexity + extra)

    def require_solvable(self) -> None:
        """Refuse a problem on which gradient descent would be hopelessly slow."""
        if self.smoothness > MAX_CONDITION * self.strong_convexity:
            raise CertificationError(
                f"the condition number M/m = {self.smoothness:.3g}/{self.strong_convexity:.3g} is above "
                f"{MAX_CONDITION:g}, too slow for gradient descent; raise l2 or lower feature_bound"
            )
