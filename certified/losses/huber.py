from dataclasses import dataclass

import numpy as np
from scipy.special import huber

from certified.errors import real
from certified.lifecycle.inputs import Array
from certified.losses.base import HUGE, TINY, Regression


@dataclass(frozen=True, kw_only=True)
class Huber(Regression):
    """(score − y)²/2 for residuals up to `threshold`, and linear beyond."""

    threshold: float = 1.0
    curvature = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("threshold", real("threshold", self.threshold, TINY, HUGE))

    @property
    def slope(self) -> float:
        return min(self.threshold, self.score_bound + max(map(abs, self.target_bounds)))

    def value(self, scores: Array, targets: Array) -> Array:
        return huber(self.threshold, scores - targets)

    def derivative(self, scores: Array, targets: Array) -> Array:
        return np.minimum(np.maximum(scores - targets, -self.threshold), self.threshold)
