import numpy as np
from scipy.special import expit

from certified.lifecycle.inputs import Array
from certified.losses.base import Binary


class Logistic(Binary):
    """log(1 + exp(−y·score))."""

    slope = 1.0
    curvature = 0.25

    def value(self, scores: Array, targets: Array) -> Array:
        return np.logaddexp(0, -targets * scores)

    def derivative(self, scores: Array, targets: Array) -> Array:
        return expit(scores) - (targets > 0)
