"""What every loss shares: declared bounds, the constants that follow, and their enforcement."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from certified.descent.constants import SLACK, Constants
from certified.errors import CertificationError, flag, real
from certified.lifecycle.inputs import Array, Matrix, bounded_rows, features, floats

# Squares and products of declared bounds stay far from overflow and underflow.
TINY, HUGE = 1e-30, 1e30


@dataclass(frozen=True, kw_only=True)
class Loss(ABC):
    """f_z(θ) = value(x·θ, y) + (l2/2)|θ|² on the ball |θ| ≤ radius.

    A row longer than `feature_bound` is scaled down to that length, in training and in prediction. The
    intercept is the last row of θ, and is penalised, bounded and noised like the rest. Scores have shape
    (records,), or (records, outputs) where there are several outputs.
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
        """Without the cached constants, whose class is not public."""
        return {name: value for name, value in vars(self).items() if name != "constants"}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        self.__dict__.update(saved)
        self.__dict__.pop("constants", None)  # the pickles of version 0.2.0 have them

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    @abstractmethod
    def value(self, scores: Array, targets: Array) -> Array:
        """Each record's loss, convex in its scores."""

    @abstractmethod
    def derivative(self, scores: Array, targets: Array) -> Array:
        """The derivative of `value` in the scores, in their shape."""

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
        """The targets that `value` takes, one float a record. Refuses labels outside the declared ones."""

    @abstractmethod
    def decode(self, scores: Array) -> Any:
        """Predictions from scores."""

    @abstractmethod
    def example_labels(self) -> list[Any]:
        """Valid labels, the extreme ones among them, for checks that must not look at records."""

    @property
    def outputs(self) -> int:
        return 1

    @cached_property
    def built_in(self) -> bool:
        return type(self).__module__ == "certified.losses"

    @property
    def row_bound(self) -> float:
        """The longest row, with the intercept's 1."""
        return math.hypot(self.feature_bound, self.fit_intercept) * SLACK

    @property
    def score_bound(self) -> float:
        return self.row_bound * self.radius * SLACK

    @cached_property
    def constants(self) -> Constants:
        slope = real("the loss's slope", self.slope, TINY, HUGE**3)
        curvature = real("the loss's curvature", self.curvature, 0, HUGE, closed=True)
        self._probe(slope, curvature)
        bound = self.row_bound
        return Constants(slope * bound, curvature * bound**2, self.l2, self.radius, self.outputs)

    @property
    def lipschitz(self) -> float:
        """L."""
        return self.constants.lipschitz

    @property
    def smoothness(self) -> float:
        """M."""
        return self.constants.smoothness

    @property
    def strong_convexity(self) -> float:
        """m."""
        return self.l2

    def shape(self, columns: int) -> tuple[int, ...]:
        """The shape of θ for rows with that many columns, the intercept's included."""
        return (columns,) if self.outputs == 1 else (columns, self.outputs)

    def rows(self, X: Any, width: int | None = None) -> Matrix:
        """A copy of `X` that obeys the declared bound, with the intercept's column."""
        return bounded_rows(features(X, width), self.feature_bound, self.fit_intercept)

    def checked_derivative(self, scores: Array, targets: Array) -> Array:
        """`derivative`, with the declared slope enforced on each record."""
        found = self.derivative(scores, targets)
        squares = found * found if found.ndim == 1 else np.einsum("ij,ij->i", found, found)
        if squares.max(initial=0) > self.slope**2 * (1 + 2.0**-30):
            raise CertificationError(f"{type(self).__name__} exceeds its declared slope on a record")
        return found

    def _probe(self, slope: float, curvature: float) -> None:
        """Refuse a loss whose derivative visibly contradicts its constants, along one line of scores a label."""
        reach = self.score_bound * np.geomspace(1e-6, 1, 256)
        line = np.unique(np.concatenate([-reach, reach, np.linspace(-reach[-1], reach[-1], 257)]))
        direction = np.ones(1) if self.outputs == 1 else np.r_[1, -1, np.zeros(self.outputs - 2)] / math.sqrt(2)
        scores = np.outer(line, direction).reshape(self.shape(len(line)))
        error = 2.0**-46 * self.outputs * (slope + curvature * self.score_bound)
        for target in self.encode(self.example_labels()[:100]):
            found = np.asarray(self.derivative(scores.copy(), np.full(len(line), target)))
            if found.shape != scores.shape or found.dtype != np.float64:
                raise ValueError(f"{type(self).__name__}.derivative must return float64 in the scores' shape")
            found = found.reshape(len(line), -1)
            change = np.diff(found, axis=0)
            for holds, problem in (
                (np.linalg.norm(found, axis=1) <= slope + error, "exceeds its declared slope"),
                (change @ direction >= -error, "is not convex"),
                (
                    np.linalg.norm(change, axis=1) <= curvature * np.diff(line) + error,
                    "exceeds its declared curvature",
                ),
            ):
                if not holds.all():
                    raise ValueError(f"{type(self).__name__} {problem}")


@dataclass(frozen=True, kw_only=True)
class Regression(Loss):
    """Real targets. One outside `target_bounds` is refused."""

    target_bounds: tuple[float, float] = (-HUGE, HUGE)

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.shape(self.target_bounds) != (2,):
            raise ValueError(f"target_bounds must be a pair (low, high), not {self.target_bounds!r}")
        low = real("target_bounds[0]", self.target_bounds[0], -HUGE, HUGE, closed=True)
        high = real("target_bounds[1]", self.target_bounds[1], low, HUGE, closed=True)
        self._set("target_bounds", (low, high))

    def encode(self, y: Any) -> Array:
        targets = _vector(floats("y", y))
        low, high = self.target_bounds
        inside = (low <= targets) & (targets <= high)
        if not inside.all():
            raise ValueError(f"y[{inside.argmin()}] is NaN or outside target_bounds={self.target_bounds}")
        return targets.copy()

    def decode(self, scores: Array) -> Array:
        return scores

    def example_labels(self) -> list[Any]:
        low, high = self.target_bounds
        return [low, high, *np.clip([0, -self.score_bound / 2, self.score_bound / 2], low, high).tolist()]


@dataclass(frozen=True, kw_only=True)
class Classification(Loss):
    """Labels from `classes`, which are declared so that the model's shape never depends on a record.

    A target is its class's position.
    """

    classes: tuple[Any, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        given = np.asarray(self.classes, dtype=object)
        labels = tuple(c.item() if isinstance(c, np.generic) else c for c in given.flat)
        text = all(isinstance(c, str) for c in labels)
        numbers = all(isinstance(c, int | float) and math.isfinite(c) for c in labels)
        if given.ndim != 1 or not (text or numbers) or len(set(labels)) < max(len(labels), 2):
            raise ValueError("classes must list two or more distinct labels, all strings or all numbers")
        self._set("classes", labels)

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {label: position for position, label in enumerate(self.classes)}

    def encode(self, y: Any) -> Array:
        labels = _vector(np.asarray(y, dtype=object)).tolist()
        positions = [self._positions.get(label, -1) if label.__hash__ else -1 for label in labels]
        if -1 in positions:
            raise ValueError(
                f"y[{positions.index(-1)}] is not one of the declared classes {self.classes}; "
                "give the loss every label in classes=..."
            )
        return np.array(positions, dtype=np.float64)

    def decode(self, scores: Array) -> Any:
        return np.array(self.classes)[scores.argmax(axis=1)]

    def example_labels(self) -> list[Any]:
        return list(self.classes)


@dataclass(frozen=True, kw_only=True)
class Binary(Classification):
    """Two classes and one score. The targets are −1 for the first class and +1 for the second."""

    classes: tuple[Any, ...] = (0, 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.classes) != 2:
            raise ValueError(f"{type(self).__name__} takes two classes; use Multinomial for more")

    def encode(self, y: Any) -> Array:
        return 2 * super().encode(y) - 1

    def decode(self, scores: Array) -> Any:
        return np.array(self.classes)[(scores > 0).astype(np.intp)]


def _vector(y: Any) -> Any:
    if y.ndim != 1:
        raise ValueError(f"y must have shape (records,), not {y.shape}")
    return y
