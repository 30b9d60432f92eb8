"""What an estimator publishes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from certified.estimators.schema import Schema
from certified.inputs import Array
from certified.release import Certificate, frozen


@dataclass(frozen=True, eq=False)
class LinearRelease:
    """An immutable linear model that holds no record and no secret, and takes the inputs that `fit` took.

    `params` has a row for each encoded feature and then the intercept's, and a column for each class if there are
    more than two. The noise on row j has the standard deviation certificate.sigma / scales[j].
    """

    params: Array
    scales: Array  # infinite for an all-zero column, whose coefficient is exactly 0
    schema: Schema
    certificate: Certificate

    def __post_init__(self) -> None:
        self.__dict__.update(params=frozen(self.params), scales=frozen(self.scales))

    def __reduce__(self) -> tuple[Any, ...]:
        return LinearRelease, (self.params, self.scales, self.schema, self.certificate)

    @property
    def noise_scale(self) -> Array:
        """The noise's standard deviation on each of `params`."""
        return np.broadcast_to((self.certificate.sigma / self.scales), self.params.T.shape).T

    @property
    def classes(self) -> Any:
        if self.schema.classes is None:
            raise AttributeError("a regression has no classes")
        return np.array(self.schema.classes)

    @property
    def coef(self) -> Array:
        """In scikit-learn's shape."""
        found = self.params[: self.schema.columns].T
        return found if self.schema.classes is None else np.atleast_2d(found)

    @property
    def intercept(self) -> Any:
        found = self.params[-1] if self.schema.intercept else np.zeros(self.params.shape[1:])
        return float(found) if self.schema.classes is None else np.atleast_1d(found)

    def decision_function(self, X: Any) -> Array:
        scores = self.schema.matrix(self.schema.read(X)) @ self.params[: self.schema.columns]
        return scores + self.params[-1] if self.schema.intercept else scores

    def predict_proba(self, X: Any) -> Array:
        scores, count = self.decision_function(X), len(self.classes)
        if count < 2:
            return np.ones((len(scores), count))
        return softmax(scores if count > 2 else np.outer(scores, [0, 1]), axis=1)

    def predict(self, X: Any) -> Any:
        """With no class left, every prediction is None."""
        scores, classes = self.decision_function(X), self.schema.classes
        if classes is None:
            return scores
        return np.array(classes or [None])[scores.argmax(axis=1) if len(classes) > 2 else (scores > 0).astype(np.intp)]
