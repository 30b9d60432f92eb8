"""The loss of a support vector machine, made smooth."""

from dataclasses import dataclass

import numpy as np
from scipy.special import huber

from certified.errors import real
from certified.lifecycle.inputs import Array
from certified.losses.base import HUGE, TINY
from certified.losses.classification import Binary


@dataclass(frozen=True, kw_only=True)
class SmoothedHinge(Binary):
    """The hinge loss, max(0, 1 − y × score), with its corner replaced by a parabola.

    Its slope is 1 and its curvature 1/width.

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
    classes : tuple, default=(0, 1)
        The two labels, both strings or both numbers. The first is y = −1 and the second y = +1.
    width : float, default=1.0
        The parabola spans the margins y × score from 1 − width to 1.

    Examples
    --------
    >>> from certified import losses
    >>> losses.SmoothedHinge(l2=0.01, feature_bound=1.0, radius=10.0, width=0.5).curvature
    2.0
    """

    width: float = 1.0
    slope = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("width", real("width", self.width, TINY, HUGE))

    @property
    def curvature(self) -> float:
        return 1 / self.width

    def value(self, scores: Array, targets: Array) -> Array:
        shortfall = np.maximum(1 - targets * scores, 0)
        return huber(self.width, shortfall) / self.width

    def derivative(self, scores: Array, targets: Array) -> Array:
        excess = (targets * scores - 1) / self.width
        return targets * np.minimum(np.maximum(excess, -1), 0)
