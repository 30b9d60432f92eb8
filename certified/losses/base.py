"""What every loss shares: declared bounds, the constants that follow, and their enforcement."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from certified.descent.constants import SLACK, Constants
from certified.errors import CertificationError, flag, real
from certified.lifecycle.inputs import Array, Matrix, bounded_rows, features

# Between these, squares and products of declared bounds stay far from overflow and underflow.
TINY = 1e-30
HUGE = 1e30


@dataclass(frozen=True, kw_only=True)
class Loss(ABC):
    """A convex loss of a linear model, which derives its constants from bounds that you declare.

    A record (x, y) has the loss f(θ) = value(x·θ, y) + (l2/2)‖θ‖², on the ball ‖θ‖ ≤ radius. Choose the bounds
    without looking at records that may be deleted.

    Parameters
    ----------
    l2 : float
        The penalty's strength, 0 or more. It is the strong convexity m.
    feature_bound : float
        A row longer than this is scaled down to this length, in training and in prediction alike.
    radius : float
        The largest length of θ.
    fit_intercept : bool, default=True
        Whether θ has an intercept. It is the last row of θ, and is penalised, bounded and noised like the rest.

    Notes
    -----
    To write your own loss, subclass `Regression`, `Binary` or `Classification`, and define `value`, `derivative`,
    `slope` and `curvature`. For settings of your own, make the class a ``@dataclass(frozen=True, kw_only=True)``.
    Scores have shape (records,), or (records, outputs) where there are several outputs.

    A certificate is as true as the constants. The slope is enforced on every record in every step. Convexity and
    curvature can only be probed on a grid of scores, so run `proofs_check.check_loss` in your tests.

    Examples
    --------
    >>> import numpy as np
    >>> from certified import losses
    >>> class LogCosh(losses.Regression):
    ...     slope = 1.0
    ...     curvature = 1.0
    ...
    ...     def value(self, scores, targets):
    ...         return np.logaddexp(scores - targets, targets - scores)
    ...
    ...     def derivative(self, scores, targets):
    ...         return np.tanh(scores - targets)
    >>> round(LogCosh(l2=0.1, feature_bound=1.0, radius=10.0).smoothness, 3)
    2.1
    """

    l2: float
    feature_bound: float
    radius: float
    fit_intercept: bool = True

    def __post_init__(self) -> None:
        self._set("l2", real("l2", self.l2, 0, HUGE, closed=True))
        self._set("feature_bound", real("feature_bound", self.feature_bound, TINY, HUGE))
        self._set("radius", real("radius", self.radius, TINY, HUGE))
        self._set("fit_intercept", flag("fit_intercept", self.fit_intercept))

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cached constants, whose class is not public."""
        return {name: value for name, value in vars(self).items() if name != "constants"}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self.__dict__.update(saved)
        self.__dict__.pop("constants", None)  # The pickles of version 0.2.0 have them.

    def _set(self, name: str, value: object) -> None:
        """Store a checked setting, although the dataclass is frozen."""
        object.__setattr__(self, name, value)

    @abstractmethod
    def value(self, scores: Array, targets: Array) -> Array:
        """Return each record's loss, with shape (records,). It must be convex in the record's scores."""

    @abstractmethod
    def derivative(self, scores: Array, targets: Array) -> Array:
        """Return the derivative of `value` in the scores, as float64 in the scores' shape.

        It must be accurate to a few units in the last place of `slope`.
        """

    @property
    @abstractmethod
    def slope(self) -> float:
        """A bound on the length of a record's derivative, for scores up to `score_bound`."""

    @property
    @abstractmethod
    def curvature(self) -> float:
        """A Lipschitz constant of a record's derivative, for scores up to `score_bound`."""

    @abstractmethod
    def encode(self, y: Any) -> Array:
        """Return the targets that `value` takes, one float a record. Labels outside the declared ones are refused."""

    @abstractmethod
    def decode(self, scores: Array) -> Any:
        """Return the predictions for these scores."""

    @abstractmethod
    def example_labels(self) -> list[Any]:
        """Return valid labels, the extreme ones among them, for checks that must not look at records."""

    @property
    def outputs(self) -> int:
        """The number of scores that a record has."""
        return 1

    @cached_property
    def built_in(self) -> bool:
        """Whether the loss is one of this library's, whose constants are proved."""
        return type(self).__module__ == "certified.losses"

    @property
    def row_bound(self) -> float:
        """R, the length of the longest row, with the intercept's 1."""
        return math.hypot(self.feature_bound, self.fit_intercept) * SLACK

    @property
    def score_bound(self) -> float:
        """R × radius, which bounds the length of a record's scores."""
        return self.row_bound * self.radius * SLACK

    @cached_property
    def constants(self) -> Constants:
        """The constants that certificates rest on. A loss that visibly contradicts them is refused."""
        slope = real("the loss's slope", self.slope, TINY, HUGE**3)
        curvature = real("the loss's curvature", self.curvature, 0, HUGE, closed=True)
        self._probe(slope, curvature)
        return Constants(
            data_lipschitz=slope * self.row_bound,
            data_smoothness=curvature * self.row_bound**2,
            strong_convexity=self.l2,
            radius=self.radius,
            outputs=self.outputs,
        )

    @property
    def lipschitz(self) -> float:
        """The Lipschitz constant of a record's loss, L = slope × R + l2 × radius."""
        return self.constants.lipschitz

    @property
    def smoothness(self) -> float:
        """The smoothness of a record's loss, M = curvature × R² + l2."""
        return self.constants.smoothness

    @property
    def strong_convexity(self) -> float:
        """The strong convexity of a record's loss, m = l2."""
        return self.l2

    def shape(self, columns: int) -> tuple[int, ...]:
        """Return the shape of θ for rows with that many columns, the intercept's included."""
        if self.outputs == 1:
            return (columns,)
        return (columns, self.outputs)

    def rows(self, X: Any, width: int | None = None) -> Matrix:
        """Return a copy of `X` that obeys `feature_bound`, with the intercept's column.

        If `width` is given, `X` must have that many columns.
        """
        return bounded_rows(features(X, width), self.feature_bound, self.fit_intercept)

    def checked_derivative(self, scores: Array, targets: Array) -> Array:
        """Return `derivative`, with the declared slope enforced on each record."""
        derivative = self.derivative(scores, targets)
        if derivative.ndim == 1:
            squared_lengths = derivative * derivative
        else:
            squared_lengths = np.einsum("ij,ij->i", derivative, derivative)
        if squared_lengths.max(initial=0) > self.slope**2 * (1 + 2.0**-30):
            raise CertificationError(f"{type(self).__name__} exceeds its declared slope on a record")
        return derivative

    def _probe(self, slope: float, curvature: float) -> None:
        """Refuse a loss whose derivative contradicts its constants, along one line of scores for each label."""
        name = type(self).__name__
        positions = _probe_positions(self.score_bound)
        direction = _probe_direction(self.outputs)
        scores = np.outer(positions, direction).reshape(self.shape(len(positions)))
        rounding = 2.0**-46 * self.outputs * (slope + curvature * self.score_bound)
        for target in self.encode(self.example_labels()[:100]):
            derivative = np.asarray(self.derivative(scores.copy(), np.full(len(positions), target)))
            if derivative.shape != scores.shape or derivative.dtype != np.float64:
                raise ValueError(f"{name}.derivative must return float64 in the scores' shape")
            derivative = derivative.reshape(len(positions), -1)
            change = np.diff(derivative, axis=0)
            # Each test is written so that a NaN fails it.
            if not np.all(np.linalg.norm(derivative, axis=1) <= slope + rounding):
                raise ValueError(f"{name} exceeds its declared slope")
            if not np.all(change @ direction >= -rounding):
                raise ValueError(f"{name} is not convex")
            if not np.all(np.linalg.norm(change, axis=1) <= curvature * np.diff(positions) + rounding):
                raise ValueError(f"{name} exceeds its declared curvature")


def _probe_positions(score_bound: float) -> Array:
    """Return rising positions within ± the bound: some evenly spaced, and some crowded around zero."""
    crowded = score_bound * np.geomspace(1e-6, 1, 256)
    even = np.linspace(-score_bound, score_bound, 257)
    return np.unique(np.concatenate([-crowded, crowded, even]))


def _probe_direction(outputs: int) -> Array:
    """Return a unit vector of scores. With several outputs it trades the first against the second."""
    if outputs == 1:
        return np.ones(1)
    return np.r_[1, -1, np.zeros(outputs - 2)] / math.sqrt(2)


def require_vector(y: Any) -> None:
    """Refuse an array of labels that does not have one axis."""
    if y.ndim != 1:
        raise ValueError(f"y must have shape (records,), not {y.shape}")
