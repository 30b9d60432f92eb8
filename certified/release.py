"""What an unlearner publishes."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from certified.lifecycle.inputs import Array, aligned
from certified.losses import Loss


def frozen(array: Array) -> Array:
    """A copy over bytes, which cannot be made writable again."""
    return np.ndarray(array.shape, array.dtype, array.tobytes())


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

    def under(self, seed: int | None) -> "Certificate":
        """What is left of it if the noise came from this seed."""
        void = "Nothing: whoever knows random_state can subtract the noise."
        return self if seed is None else replace(self, epsilon=math.inf, delta=1.0, covers=void)


@dataclass(frozen=True, eq=False)
class Release:
    """An immutable linear model that holds no record and no secret. The intercept is the last row of `params`."""

    params: Array
    loss: Loss
    certificate: Certificate
    names: tuple[str, ...] | None = None  # of the columns, if the model was fitted on a DataFrame

    def __post_init__(self) -> None:
        object.__setattr__(self, "params", frozen(self.params))

    def __reduce__(self) -> tuple[Any, ...]:
        return Release, (self.params, self.loss, self.certificate, self.names)

    def arrays(self) -> dict[str, Array]:
        """What a saved file needs."""
        return {"params": self.params}

    def decision_function(self, X: Any) -> Array:
        return self.loss.rows(aligned(X, self.names), len(self.params) - self.loss.fit_intercept) @ self.params

    def predict(self, X: Any) -> Any:
        return self.loss.decode(self.decision_function(X))
