from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from certified.errors import real
from certified.estimators.base import CertifiedEstimator
from certified.estimators.links import Link, Logit, Softmax
from certified.estimators.scales import Tally
from certified.estimators.schema import Schema
from certified.lifecycle.inputs import Array


class LogisticRegression(ClassifierMixin, CertifiedEstimator):  # type: ignore[misc]
    """Minimises C Σ log-loss + |θ|²/2, binary or multinomial, with certified `add` and `delete`.

    The intercept is penalised, as in liblinear. (`epsilon`, `delta`) covers all releases from a record's deletion
    onward together. `noise` is the typical change that it makes to a record's score. The model is refitted at every
    `window`-th request. `random_state` is for tests: it makes the certificate promise nothing.
    """

    _classification = True
    _settings = "C", "fit_intercept", "epsilon", "delta", "noise", "window", "random_state"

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
        self.C, self.fit_intercept, self.epsilon, self.delta = C, fit_intercept, epsilon, delta
        self.noise, self.window, self.random_state = noise, window, random_state

    def _weight(self) -> float:
        return real("C", self.C, 1e-30, 1e30)

    def _link(self, schema: Schema) -> Link:
        classes = len(schema.classes or ())
        return Softmax(classes) if classes > 2 else Logit()

    def _spread(self, tally: Tally, schema: Schema) -> tuple[float, float]:
        return 0.0, float(len(schema.classes or ()) > 1)

    @property
    def classes_(self) -> Any:
        return self.release_.classes

    def decision_function(self, X: Any) -> Array:
        return self.release_.decision_function(X)

    def predict_proba(self, X: Any) -> Array:
        return self.release_.predict_proba(X)

    def predict_log_proba(self, X: Any) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))
