"""What an estimator publishes."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from certified.estimators.encoding.schema import Schema
from certified.lifecycle.files import Snapshot
from certified.lifecycle.inputs import Array
from certified.lifecycle.shipping import ShippableRelease
from certified.release import Certificate, frozen


@dataclass(frozen=True, eq=False)
class LinearRelease(ShippableRelease):
    """The release of an estimator: a linear model that takes the inputs that `fit` took.

    Attributes
    ----------
    certificate : Certificate
        What is promised about deleted records.
    """

    values: Array  # a row for each output, and a column for each of `active`
    # The noise on a column is certificate.sigma/scale. It is infinite for a constant column, whose coefficient is 0.
    # Several targets have a row each.
    scales: Array
    active: Any  # the encoded columns that are not all zero, for wide sparse data; None stands for all
    schema: Schema
    certificate: Certificate
    centres: Array | None = None  # coarse means, for blanks in columns that had none. Version 0.2.0 had no centres

    def __post_init__(self) -> None:
        active = None if self.active is None else frozen(self.active)
        centres = None if self.centres is None else frozen(self.centres)
        self.__dict__.update(values=frozen(self.values), scales=frozen(self.scales), active=active, centres=centres)

    def __getstate__(self) -> tuple[Any, ...]:
        # The schema goes as one string, since a pickle also records which of its objects are the same object.
        schema = json.dumps(self.schema.to_json())
        return self.values, self.scales, self.active, schema, self.certificate, self.centres

    def __setstate__(self, saved: tuple[Any, ...]) -> None:
        values, scales, active, text, certificate, *centres = saved
        schema = Schema.from_json(json.loads(text))
        self.__dict__.update(vars(LinearRelease(values, scales, active, schema, certificate, *centres)))

    def arrays(self) -> dict[str, Array]:
        """What a saved file needs."""
        arrays = {"params": self.values, "scales": self.scales, "active": self.active, "centres": self.centres}
        return {name: array for name, array in arrays.items() if array is not None}

    @classmethod
    def of_arrays(cls, arrays: Any, schema: Schema, certificate: Certificate) -> Self:
        """The release that has these `arrays`."""
        return cls(arrays["params"], arrays["scales"], arrays.get("active"), schema, certificate, arrays.get("centres"))

    def _header(self) -> dict[str, Any]:
        return {"schema": self.schema.to_json()}

    @classmethod
    def _opened(cls, snapshot: Snapshot, certificate: Certificate) -> Self:  # type: ignore[override]
        return cls.of_arrays(snapshot.arrays, Schema.from_json(snapshot.header["schema"]), certificate)

    def shaped(self, values: Array) -> Array:
        """Something in the shape of `values`, in the shape of `params`."""
        if self.active is not None:
            values, given = np.zeros((len(values), self.schema.columns + self.schema.intercept)), values
            values[:, self.active] = given
        return values[0] if len(values) == 1 else values.T

    @cached_property
    def params(self) -> Array:
        """A row for each encoded feature and then the intercept's; a column for each class if there are over two, or for each target."""
        return frozen(self.shaped(self.values))

    @property
    def noise_scale(self) -> Array:
        """The noise's standard deviation on each of `params`."""
        return self.shaped(np.broadcast_to(self.certificate.sigma / self.scales, self.values.shape))

    @property
    def classes(self) -> Any:
        """A classifier's classes, in sorted order."""
        if self.schema.classes is None:
            raise AttributeError("a regression has no classes")
        return np.array(self.schema.classes)

    @property
    def coef(self) -> Array:
        """The coefficients, in scikit-learn's shape."""
        found = self.params[: self.schema.columns].T
        return found if self.schema.classes is None else np.atleast_2d(found)

    @property
    def intercept(self) -> Any:
        """The intercept, in scikit-learn's shape."""
        found = self.params[-1] if self.schema.intercept else np.zeros(self.params.shape[1:])
        return float(found) if self.schema.classes is None and found.ndim == 0 else np.atleast_1d(found)

    def decision_function(self, X: Any) -> Array:
        """The scores of the rows of `X`. A frame's columns are matched by name."""
        numbers, marks = self.schema.read(X)
        terms = None if marks is None else self.schema.terms_of(marks)
        centres = self.centres
        if marks is not None and centres is not None:
            centres = self.shaped(centres[None])
        scores = self.schema.matrix(numbers, terms, centres) @ self.params[: self.schema.columns]
        return scores + self.params[-1] if self.schema.intercept else scores

    def predict_proba(self, X: Any) -> Array:
        """A classifier's probabilities, with a column for each of `classes`."""
        scores = self.decision_function(X)
        count = len(self.classes)
        if count < 2:
            return np.ones((len(scores), count))
        return softmax(scores if count > 2 else np.outer(scores, [0, 1]), axis=1)

    def predict(self, X: Any) -> Any:
        """The predicted class or value of each row of `X`. With no class left, every prediction is None."""
        scores = self.decision_function(X)
        classes = self.schema.classes
        if classes is None:
            return np.exp(scores) if self.schema.log_link else scores
        chosen = scores.argmax(axis=1) if len(classes) > 2 else (scores > 0).astype(np.intp)
        return np.array(classes or [None])[chosen]
