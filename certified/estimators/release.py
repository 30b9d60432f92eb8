"""What an estimator publishes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from certified.estimators.schema import Schema
from certified.lifecycle.inputs import Array
from certified.release import Certificate, frozen


@dataclass(frozen=True, eq=False)
class LinearRelease:
    """An immutable linear model that holds no record and no secret, and takes the inputs that `fit` took."""

    values: Array  # a row for each output, and a column for each of `active`
    scales: Array  # the noise on a column is certificate.sigma/scale; infinite for an all-zero column, which gets 0
    active: Any  # the encoded columns that are not all zero, for wide sparse data; None stands for all
    schema: Schema
    certificate: Certificate

    def __post_init__(self) -> None:
        active = None if self.active is None else frozen(self.active)
        self.__dict__.update(values=frozen(self.values), scales=frozen(self.scales), active=active)

    def __reduce__(self) -> tuple[Any, ...]:
        return LinearRelease, (self.values, self.scales, self.active, self.schema, self.certificate)

    def arrays(self) -> dict[str, Array]:
        """What a saved file needs."""
        return {"params": self.values, "scales": self.scales} | ({} if self.active is None else {"active": self.active})

    def shaped(self, values: Array) -> Array:
        """Something in the shape of `values`, in the shape of `params`."""
        if self.active is not None:
            values, given = np.zeros((len(values), self.schema.columns + self.schema.intercept)), values
            values[:, self.active] = given
        return values[0] if len(values) == 1 else values.T

    @cached_property
    def params(self) -> Array:
        """A row for each encoded feature and then the intercept's; a column for each class, if there are over two."""
        return frozen(self.shaped(self.values))

    @property
    def noise_scale(self) -> Array:
        """The noise's standard deviation on each of `params`."""
        return self.shaped(np.broadcast_to(self.certificate.sigma / self.scales, self.values.shape))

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
