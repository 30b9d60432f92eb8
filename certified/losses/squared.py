from dataclasses import dataclass, field

from certified.lifecycle.inputs import Array
from certified.losses.base import Regression


@dataclass(frozen=True, kw_only=True)
class Squared(Regression):
    """(score − y)²/2. Its slope grows with the targets, so `target_bounds` is required."""

    target_bounds: tuple[float, float] = field()
    curvature = 1.0

    @property
    def slope(self) -> float:
        return self.score_bound + max(map(abs, self.target_bounds))

    def value(self, scores: Array, targets: Array) -> Array:
        return (scores - targets) ** 2 / 2

    def derivative(self, scores: Array, targets: Array) -> Array:
        return scores - targets
