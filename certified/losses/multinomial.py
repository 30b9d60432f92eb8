"""The loss of logistic regression with any number of classes."""

import math

import numpy as np
from scipy.special import logsumexp, softmax

from certified.lifecycle.inputs import Array
from certified.losses.classification import Classification


class Multinomial(Classification):
    """Softmax cross-entropy, for two classes or more.

    θ has one column for each class, and its length is its Frobenius norm. The slope is √2 and the curvature 1/2.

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
    classes : tuple
        Every label that a record may have, all strings or all numbers.

    Examples
    --------
    >>> from certified import losses
    >>> loss = losses.Multinomial(l2=0.01, feature_bound=1.0, radius=10.0, classes=("a", "b", "c"))
    >>> loss.shape(columns=5)
    (5, 3)
    """

    slope = math.sqrt(2)  # This is the distance between two corners of the simplex.
    curvature = 0.5  # Gershgorin's bound on diag(p) − ppᵀ is 2p(1−p) ≤ 1/2.

    @property
    def outputs(self) -> int:
        """The number of scores that a record has, which is one for each class."""
        return len(self.classes)

    def value(self, scores: Array, targets: Array) -> Array:
        return logsumexp(scores, axis=1) - scores[np.arange(len(scores)), targets.astype(np.intp)]

    def derivative(self, scores: Array, targets: Array) -> Array:
        probabilities = softmax(scores, axis=1)
        probabilities[np.arange(len(scores)), targets.astype(np.intp)] -= 1
        return probabilities
