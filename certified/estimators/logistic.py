"""Logistic regression with exact deletion."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from certified.errors import real
from certified.estimators.base import SHARED_SETTINGS, CertifiedEstimator
from certified.estimators.encoding.schema import Schema
from certified.estimators.proof.losses import logit, softmax
from certified.estimators.proof.losses.base import Loss
from certified.estimators.scikit_learn import ClassifierMixin
from certified.estimators.weights import ClassWeight
from certified.lifecycle.inputs import Array


class LogisticRegression(ClassifierMixin, CertifiedEstimator):
    """Logistic regression, binary or multinomial, whose deletions equal retraining to the bit.

    It minimises scikit-learn's objective, Σ log-loss + alpha ‖w‖²/2, and releases the optimum rounded to a grid. After
    any additions and deletions the parameters are those of a fresh `fit` on the current records.

    Parameters
    ----------
    C : float, default=1.0
        The inverse of the penalty's strength, from 1e-30 to 1e30.
    alpha : float, optional
        The penalty's strength, 1/C. Give one of the two.
    fit_intercept : bool, default=True
        Whether to fit the intercept b, which is not penalised.
    noise : float, default=0.01
        The typical change that the rounding makes to a record's score. It is less where the scores vary little.
    class_weight : dict or "balanced", optional
        A factor on the weight of each class's records. "balanced" gives every class the same total weight among the
        current records, to within 0.4%.
    standardize : bool, default=False
        Whether to fit each column of numbers as if it were divided by its standard deviation in the current records.
        `coef_` is still in the columns' own units.
    text : list of column names, default=()
        The columns of a frame that hold free text, which is encoded by TF-IDF over its words.
    min_frequency : int, default=5
        A category or word gets a coefficient, and so appears in a release, only while this many subjects have it.
    random_state : int, optional
        Salts the rounding. Models with equal records and settings are equal, whatever it is. Whoever knows it, the other
        records and an earlier release can test a guess at a deleted record, so it is in no release; to keep it secret,
        pass `secrets.randbits(64)`.

    Examples
    --------
    >>> from certified import LogisticRegression
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [0, 1, 0, 1]
    >>> release = LogisticRegression().fit(X, y).delete(0)
    >>> release.params.tobytes() == LogisticRegression().fit(X[1:], y[1:]).release_.params.tobytes()
    True
    """

    _task = "classes"
    _setting_names = "C", "alpha", "class_weight", *SHARED_SETTINGS

    def __init__(
        self,
        C: float = 1.0,
        *,
        alpha: float | None = None,
        fit_intercept: bool = True,
        noise: float = 0.01,
        class_weight: ClassWeight = None,
        standardize: bool = False,
        text: Sequence[Hashable] = (),
        min_frequency: int = 5,
        random_state: int | None = None,
    ) -> None:
        self.C = C
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.noise = noise
        self.class_weight = class_weight
        self.standardize = standardize
        self.text = text
        self.min_frequency = min_frequency
        self.random_state = random_state

    def _alpha(self) -> float:
        if self.alpha is None:
            return 1 / real("C", self.C, 1e-30, 1e30, closed=True)
        if self.C != 1:
            raise ValueError("give C or alpha, not both: alpha is 1/C")
        return real("alpha", self.alpha, 1e-30, 1e30, closed=True)

    def _displaced_by(self, settings: dict[str, Any]) -> dict[str, Any]:
        if settings.get("alpha") is not None:
            return {"C": 1.0}
        return {"alpha": None} if "C" in settings else {}

    def _loss(self, schema: Schema) -> Loss:
        classes = len(schema.classes or ())
        return softmax.loss(classes) if classes > 2 else logit.LOSS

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
