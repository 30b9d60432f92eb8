"""The loss of logistic regression."""

import numpy as np
from scipy.special import expit

from certified.lifecycle.inputs import Array
from certified.losses.classification import Binary


class Logistic(Binary):
    """The logistic loss, log(1 + exp(−y × score)), for two classes.

    Its slope is 1 and its curvature 1/4.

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

    Examples
    --------
    >>> from certified import losses
    >>> loss = losses.Logistic(l2=0.01, feature_bound=1.0, radius=10.0, classes=("no", "yes"))
    >>> round(loss.smoothness, 3)
    0.51
    """

    slope = 1.0
    curvature = 0.25

    def value(self, scores: Array, targets: Array) -> Array:
        return np.logaddexp(0, -targets * scores)

    def derivative(self, scores: Array, targets: Array) -> Array:
        return expit(scores) - (targets > 0)
