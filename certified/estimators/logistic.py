"""Logistic regression with certified deletion."""

from typing import Any

import numpy as np

from certified.errors import real
from certified.estimators.base import CertifiedEstimator
from certified.estimators.links import Link, Logit, Softmax
from certified.estimators.scales import Tally
from certified.estimators.schema import Schema
from certified.estimators.scikit_learn import ClassifierMixin
from certified.lifecycle.inputs import Array


class LogisticRegression(ClassifierMixin, CertifiedEstimator):
    """Minimises C Σ log-loss + |θ|²/2, binary or multinomial, with certified `add` and `delete`.

    The intercept is penalised, as in liblinear. (`epsilon`, `delta`) covers all releases from a record's deletion
    onward together. `noise` is the typical change that it makes to a record's score. The model is refitted at every
    `window`-th request. `random_state` is for tests: it makes the certificate promise nothing.
    """

    _classification = True
    _setting_names = "C", "fit_intercept", "epsilon", "delta", "noise", "window", "random_state"

    def __init__(
        self,
        C: float = 1.0,
        *,
        fit_intercept: bool = True,
        epsilon: float = 1.0,
        delta: float = 1e-6,
        noise: float = 0.01,
        window: int = 1024,
        random_state: int | None = None,
    ) -> None:
        self.C = C
        self.fit_intercept = fit_intercept
        self.epsilon = epsilon
        self.delta = delta
        self.noise = noise
        self.window = window
        self.random_state = random_state

    def _weight(self) -> float:
        return real("C", self.C, 1e-30, 1e30)

    def _link(self, schema: Schema) -> Link:
        classes = len(schema.classes or ())
        return Softmax(classes) if classes > 2 else Logit()

    def _spread(self, tally: Tally, schema: Schema) -> tuple[float, float]:
        return 0.0, float(len(schema.classes or ()) > 1)

    @property
    def classes_(self) -> Any:
        """The classes that the current records have, in sorted order."""
        return np.array(self._current().schema.classes)

    def decision_function(self, X: Any) -> Array:
        """The latest release's scores: one for each row, or one for each class if there are over two."""
        return self.release_.decision_function(X)

    def predict_proba(self, X: Any) -> Array:
        """The latest release's probabilities, with a column for each of `classes_`."""
        return self.release_.predict_proba(X)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))
