"""Ridge regression with exact deletion."""

from collections.abc import Hashable, Sequence

from certified.errors import real
from certified.estimators.base import SHARED_SETTINGS, CertifiedEstimator
from certified.estimators.encoding.schema import Schema
from certified.estimators.proof.losses import squared
from certified.estimators.proof.losses.base import Loss
from certified.estimators.scikit_learn import RegressorMixin


class Ridge(RegressorMixin, CertifiedEstimator):
    """Ridge regression of one target or several, whose deletions equal retraining to the bit.

    It minimises scikit-learn's objective, ‖y − Xw − b‖² + alpha ‖w‖², and releases the optimum rounded to a grid. After
    any additions and deletions the parameters are those of a fresh `fit` on the current records.

    Parameters
    ----------
    alpha : float, default=1.0
        The penalty's strength, from 1e-30 to 1e30.
    fit_intercept : bool, default=True
        Whether to fit the intercept b, which is not penalised.
    noise : float, default=0.003
        The typical change that the rounding makes to a prediction, relative to the residuals' standard deviation.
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
    >>> from certified import Ridge
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [9.0, 1.1, 1.9, 3.2]
    >>> release = Ridge().fit(X, y).delete(0)
    >>> release.params.tobytes() == Ridge().fit(X[1:], y[1:]).release_.params.tobytes()
    True
    """

    _task = "amounts"
    _several_targets = True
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
        return squared.LOSS
