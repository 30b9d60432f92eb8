"""What the losses with real targets share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from certified.errors import real
from certified.lifecycle.inputs import Array, floats
from certified.losses.base import HUGE, Loss, require_vector


@dataclass(frozen=True, kw_only=True)
class Regression(Loss):
    """The base of losses with real targets. It has the settings of `Loss`, where there is an example, and one more.

    Parameters
    ----------
    target_bounds : tuple of two floats, default=(-1e30, 1e30)
        A target outside (low, high) is refused.
    """

    target_bounds: tuple[float, float] = (-HUGE, HUGE)

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.shape(self.target_bounds) != (2,):
            raise ValueError(f"target_bounds must be a pair (low, high), not {self.target_bounds!r}")
        low = real("target_bounds[0]", self.target_bounds[0], -HUGE, HUGE, closed=True)
        high = real("target_bounds[1]", self.target_bounds[1], low, HUGE, closed=True)
        self._set("target_bounds", (low, high))

    @property
    def _residual_bound(self) -> float:
        """The largest that |score − y| can be."""
        low, high = self.target_bounds
        return self.score_bound + max(abs(low), abs(high))

    def encode(self, y: Any) -> Array:
        targets = floats("y", y)
        require_vector(targets)
        low, high = self.target_bounds
        inside = (low <= targets) & (targets <= high)
        if not inside.all():
            raise ValueError(f"y[{inside.argmin()}] is NaN or outside target_bounds={self.target_bounds}")
        return targets.copy()

    def decode(self, scores: Array) -> Array:
        return scores

    def example_labels(self) -> list[Any]:
        low, high = self.target_bounds
        middling = np.clip([0, -self.score_bound / 2, self.score_bound / 2], low, high)
        return [low, high, *middling.tolist()]
