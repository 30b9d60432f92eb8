"""What an unlearner publishes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from certified.inputs import Array
from certified.losses import Loss

SEEDED = "Nothing: whoever knows random_state can subtract the noise."


def frozen(array: Array) -> Array:
    """A copy over bytes, which cannot be made writable again."""
    return np.ndarray(array.shape, np.float64, array.tobytes())


@dataclass(frozen=True)
class Certificate:
    """The release and that of `model.retrained()` are (epsilon, delta)-indistinguishable.

    Every field is a function of the settings, the request count and the sizes, which are public.
    """

    epsilon: float
    delta: float
    sigma: float  # the noise's standard deviation on each parameter
    distance: float  # before noise, the parameters were at most this far from their optimum
    sensitivity: float  # and at most this far from the retrained model's
    request: int  # 0 after `fit`
    size: int
    initial_size: int | None  # at the last fit or refit for a change of size; estimators keep none
    covers: str
    theorem: str


@dataclass(frozen=True, eq=False)
class Release:
    """An immutable linear model that holds no record and no secret. The intercept is the last row of `params`."""

    params: Array
    loss: Loss
    certificate: Certificate

    def __post_init__(self) -> None:
        object.__setattr__(self, "params", frozen(self.params))

    def __reduce__(self) -> tuple[Any, ...]:
        return Release, (self.params, self.loss, self.certificate)

    def decision_function(self, X: Any) -> Array:
        return self.loss.rows(X, len(self.params) - self.loss.fit_intercept) @ self.params

    def predict(self, X: Any) -> Any:
        return self.loss.decode(self.decision_function(X))
