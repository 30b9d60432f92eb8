import math

import numpy as np
from scipy.special import logsumexp, softmax

from certified.lifecycle.inputs import Array
from certified.losses.base import Classification


class Multinomial(Classification):
    """Softmax cross-entropy, with one column of θ for each class. Norms of θ are Frobenius norms."""

    slope = math.sqrt(2)  # the distance between two corners of the simplex
    curvature = 0.5  # Gershgorin on diag(p) − ppᵀ: 2p(1−p) ≤ 1/2

    @property
    def outputs(self) -> int:
        return len(self.classes)

    def value(self, scores: Array, targets: Array) -> Array:
        return logsumexp(scores, axis=1) - scores[np.arange(len(scores)), targets.astype(np.intp)]

    def derivative(self, scores: Array, targets: Array) -> Array:
        probabilities = softmax(scores, axis=1)
        probabilities[np.arange(len(scores)), targets.astype(np.intp)] -= 1
        return probabilities
