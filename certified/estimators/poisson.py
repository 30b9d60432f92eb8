"""Poisson regression with exact deletion."""

from collections.abc import Hashable, Sequence
from typing import Any

from sklearn.metrics import d2_tweedie_score

from certified.errors import real
from certified.estimators.base import SHARED_SETTINGS, CertifiedEstimator
from certified.estimators.encoding.schema import Schema
from certified.estimators.proof.losses import poisson
from certified.estimators.proof.losses.base import Loss
from certified.estimators.scikit_learn import RegressorMixin


class PoissonRegressor(RegressorMixin, CertifiedEstimator):
    """Regression of counts or rates with a log link, whose deletions equal retraining to the bit.

    It minimises scikit-learn's objective, half the weighted mean Poisson deviance + alpha ‖w‖²/2, and releases the
    optimum rounded to a grid. For counts over unequal exposures, fit `counts / exposure` with `sample_weight=exposure`.

    Parameters
    ----------
    alpha : float, default=1.0
        The penalty's strength, from 1e-30 to 1e30.
    fit_intercept : bool, default=True
        Whether to fit the intercept b, which is not penalised.
    noise : float, default=0.003
        The typical relative change that the rounding makes to a prediction. It is less for large counts.
    standardize : bool, default=False
        Whether to fit each column of numbers as if it were divided by its standard deviation in the current records.
        `coef_` is still in the columns' own units.
    text : list of column names, default=()
        The columns of a frame that hold free text, which is encoded by TF-IDF over its words.
    min_frequency : int, default=5
        A category or word gets a coefficient, and so appears in a release, only while this many subjects have it.
    random_state : int, optional
        Salts the rounding, as in `LogisticRegression`.

    Examples
    --------
    >>> from certified import PoissonRegressor
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [9, 1, 2, 5]
    >>> release = PoissonRegressor().fit(X, y).delete(0)
    >>> release.params.tobytes() == PoissonRegressor().fit(X[1:], y[1:]).release_.params.tobytes()
    True
    """

    _task = "counts"
    _setting_names = "alpha", *SHARED_SETTINGS

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        noise: float = 0.003,
        standardize: bool = False,
        text: Sequence[Hashable] = (),
        min_frequency: int = 5,
        random_state: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.noise = noise
        self.standardize = standardize
        self.text = text
        self.min_frequency = min_frequency
        self.random_state = random_state

    def _alpha(self) -> float:
        return real("alpha", self.alpha, 1e-30, 1e30, closed=True)

    def _loss(self, schema: Schema) -> Loss:
        return poisson.LOSS

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """D², the share of the Poisson deviance that the latest release explains."""
        return float(d2_tweedie_score(y, self.predict(X), sample_weight=sample_weight, power=1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
