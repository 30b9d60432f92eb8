"""What an unlearner publishes."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from certified.lifecycle.inputs import Array
from certified.lifecycle.naming import export


def frozen(array: Array) -> Array:
    """A copy over bytes, which cannot be made writable again."""
    return np.ndarray(array.shape, array.dtype, array.tobytes())


@export
@dataclass(frozen=True)
class Certificate:
    """The promise that a release and that of `model.retrained()` are (epsilon, delta)-indistinguishable.

    Every field is a function of the settings, the request count and the sizes, which are public.

    Attributes
    ----------
    epsilon, delta : float
        The guarantee, for all the parameters together.
    sigma : float
        The noise's standard deviation on each parameter.
    distance : float
        Before noise, the parameters were at most this far from their optimum.
    sensitivity : float
        Before noise, the parameters were at most this far from the retrained model's.
    request : int
        The number of requests served since `fit`.
    size : int
        The number of current records.
    initial_size : int or None
        The size at the last fit, or at the last refit for a change of size. The estimators keep none.
    covers : str
        What the guarantee covers and what it takes to be public, in words.
    theorem : str
        The result that it rests on.
    """

    epsilon: float
    delta: float
    sigma: float
    distance: float
    sensitivity: float
    request: int
    size: int
    initial_size: int | None
    covers: str
    theorem: str

    def under(self, seed: int | None) -> "Certificate":
        """What is left of the promise if the noise came from this seed."""
        if seed is None:
            return self
        void = "Nothing: whoever knows random_state can subtract the noise."
        return replace(self, epsilon=math.inf, delta=1.0, covers=void)


@export
class Release(ABC):
    """An immutable model that holds no record, id or secret: the thing to ship.

    Every unlearner returns one from each request, and keeps the latest as `release_`. The kinds are
    `DescentRelease`, `LinearRelease`, `PipelineRelease` and `empirical.Release`.

    Attributes
    ----------
    params : numpy.ndarray
        The parameters, read-only.
    certificate : Certificate or None
        What is promised about deleted records. An empirical method promises nothing, and has None.
    """

    if TYPE_CHECKING:

        @property
        def params(self) -> Array: ...

        @property
        def certificate(self) -> Certificate | None: ...

    def __init_subclass__(cls) -> None:
        export(cls)

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is Release:  # a pickle of version 0.2.0 calls this class to build what is now a DescentRelease
            from certified.descent.release import DescentRelease

            return object.__new__(DescentRelease)
        return object.__new__(cls)

    @abstractmethod
    def decision_function(self, X: Any) -> Array:
        """The scores of the rows of `X`. A frame's columns are matched by name."""

    @abstractmethod
    def predict(self, X: Any) -> Any:
        """The predicted class or value of each row of `X`."""
