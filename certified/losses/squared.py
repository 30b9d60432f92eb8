"""The loss of ridge regression."""

from dataclasses import dataclass, field

from certified.lifecycle.inputs import Array
from certified.losses.regression import Regression


@dataclass(frozen=True, kw_only=True)
class Squared(Regression):
    """The squared loss, (score − y)²/2.

    Its slope is the largest score plus the largest target, and its curvature is 1.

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
    target_bounds : tuple of two floats
        A target outside (low, high) is refused. The bounds are required, since the slope grows with them.

    Examples
    --------
    >>> from certified import losses
    >>> loss = losses.Squared(l2=0.01, feature_bound=1.0, radius=10.0, target_bounds=(0, 5))
    >>> round(loss.slope, 2)
    19.14
    """

    target_bounds: tuple[float, float] = field()  # This removes the inherited default.
    curvature = 1.0

    @property
    def slope(self) -> float:
        return self._residual_bound

    def value(self, scores: Array, targets: Array) -> Array:
        return (scores - targets) ** 2 / 2

    def derivative(self, scores: Array, targets: Array) -> Array:
        return scores - targets
