"""A loss for regression that gives outliers less weight."""

from dataclasses import dataclass

import numpy as np
from scipy.special import huber

from certified.errors import real
from certified.lifecycle.inputs import Array
from certified.losses.base import HUGE, TINY
from certified.losses.regression import Regression


@dataclass(frozen=True, kw_only=True)
class Huber(Regression):
    """Huber's loss, which is (score − y)²/2 for small residuals and linear beyond them.

    Its slope is at most `threshold`, and its curvature is 1.

    Parameters
    ----------
    l2 : float
        The strength of the penalty (l2/2)‖θ‖², 0 or more.
    feature_bound : float
        A row longer than this is scaled down to this length, in training and in prediction alike.
    radius : float
        The largest length of θ.
    fit_intercept : bool, default=True
        Whether θ has an intercept, which is penalised, bounded and noised like the rest.
    target_bounds : tuple of two floats, default=(-1e30, 1e30)
        A target outside (low, high) is refused. Narrow bounds can lower the slope.
    threshold : float, default=1.0
        The residual at which the loss turns linear.

    Examples
    --------
    >>> from certified import losses
    >>> losses.Huber(l2=0.01, feature_bound=1.0, radius=10.0, threshold=0.5).slope
    0.5
    """

    threshold: float = 1.0
    curvature = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("threshold", real("threshold", self.threshold, TINY, HUGE))

    @property
    def slope(self) -> float:
        return min(self.threshold, self._residual_bound)

    def value(self, scores: Array, targets: Array) -> Array:
        return huber(self.threshold, scores - targets)

    def derivative(self, scores: Array, targets: Array) -> Array:
        return np.minimum(np.maximum(scores - targets, -self.threshold), self.threshold)
