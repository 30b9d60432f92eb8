from dataclasses import dataclass

import numpy as np
from scipy.special import huber

from certified.errors import real
from certified.lifecycle.inputs import Array
from certified.losses.base import HUGE, TINY, Binary


@dataclass(frozen=True, kw_only=True)
class SmoothedHinge(Binary):
    """max(0, 1 − y·score), with the corner replaced by a parabola over margins from 1 − width to 1."""

    width: float = 1.0
    slope = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("width", real("width", self.width, TINY, HUGE))

    @property
    def curvature(self) -> float:
        return 1 / self.width

    def value(self, scores: Array, targets: Array) -> Array:
        return huber(self.width, np.maximum(1 - targets * scores, 0)) / self.width

    def derivative(self, scores: Array, targets: Array) -> Array:
        return targets * np.minimum(np.maximum((targets * scores - 1) / self.width, -1), 0)
