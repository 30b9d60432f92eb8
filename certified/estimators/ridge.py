"""Ridge regression with certified deletion."""

from certified.errors import real
from certified.estimators.base import CertifiedEstimator
from certified.estimators.links import Identity, Link
from certified.estimators.scales import Tally
from certified.estimators.schema import Schema
from certified.estimators.scikit_learn import RegressorMixin


class Ridge(RegressorMixin, CertifiedEstimator):
    """Minimises |y − Xw − b|² + alpha |w|² for one target, with certified `add` and `delete`.

    `noise` is the typical change that it makes to a prediction, relative to the targets' standard deviation. The
    other settings are those of `LogisticRegression`.
    """

    _classification = False
    _setting_names = "alpha", "fit_intercept", "epsilon", "delta", "noise", "window", "random_state"

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        epsilon: float = 1.0,
        delta: float = 1e-6,
        noise: float = 0.003,
        window: int = 1024,
        random_state: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.epsilon = epsilon
        self.delta = delta
        self.noise = noise
        self.window = window
        self.random_state = random_state

    def _weight(self) -> float:
        return 1 / real("alpha", self.alpha, 1e-30, 1e30)

    def _link(self, schema: Schema) -> Link:
        return Identity()

    def _spread(self, tally: Tally, schema: Schema) -> tuple[float, float]:
        mean, deviation = tally.moments()
        spread = deviation or (0.0 if schema.intercept else abs(mean))
        return mean if schema.intercept else 0.0, spread and max(spread, 1e-60)  # its square must not underflow
