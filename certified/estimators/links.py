"""The loss of one prediction, as the estimators' solver needs it. Targets are class positions, or real numbers."""

import math
from abc import ABC, abstractmethod

import numpy as np
from scipy.linalg.blas import idamax

from certified.lifecycle.inputs import Array

UNIT = 2.0**-52  # twice float64's unit roundoff, which pays for the second-order terms of every bound here


class Link(ABC):
    outputs = 1
    weight_error = 12  # in UNITs: the relative rounding of a record's part of the Hessian
    curvature: float  # c: the most that a record's Hessian in its scores can be
    # If a record's scores move by a vector of length t, that Hessian changes by a factor within exp(±bend × t).
    bend: float

    @abstractmethod
    def total(self, scores: Array, targets: Array) -> float:
        """The sum of the losses. Only line searches use it."""

    @abstractmethod
    def residuals(self, scores: Array, targets: Array) -> Array:
        """The derivative in the scores."""

    @abstractmethod
    def weights(self, scores: Array) -> Array:
        """The second derivatives; for softmax, the probabilities."""

    def residual_error(self, length: float, count: int, unit: float = UNIT) -> float:
        """The length of the rounding error in `count` records' residuals, whose own length is `length`."""
        return 4 * unit * length + 1e-300 * count

    def drift(self, change: Array) -> float:
        """τ for these changes to the records' scores."""
        return abs(float(change[idamax(change)]))


class Identity(Link):
    curvature, bend = 1.0, 0.0

    def total(self, scores: Array, targets: Array) -> float:
        return float(np.square(scores - targets).sum()) / 2

    def residuals(self, scores: Array, targets: Array) -> Array:
        return scores - targets

    def weights(self, scores: Array) -> Array:
        return np.ones(len(scores))


class Logit(Link):
    curvature, bend = 0.25, 1.0

    def total(self, scores: Array, targets: Array) -> float:
        margins = (1 - 2 * targets) * scores
        return float((np.maximum(margins, 0) + np.log1p(np.exp(-np.abs(margins)))).sum())

    def residuals(self, scores: Array, targets: Array) -> Array:
        # Accurate relative to its own size, which is what lets separable data be certified.
        against = targets * -2.0
        against += 1
        found = against * scores
        np.exp(np.negative(np.maximum(found, -700, out=found), out=found), out=found)
        found += 1
        return np.divide(against, found, out=found)

    def weights(self, scores: Array) -> Array:
        odds = np.exp(-np.abs(scores))
        return odds / (1 + odds) ** 2


class Softmax(Link):
    curvature, bend = 0.5, math.sqrt(2)

    def __init__(self, classes: int) -> None:
        # The argument of exp is rounded, and may be as large as 745.
        self.outputs, self.weight_error = classes, 4 * classes + 800

    def total(self, scores: Array, targets: Array) -> float:
        scores = np.asfortranarray(scores)
        scores = scores - scores.max(axis=1, keepdims=True)
        return float(
            (np.log(np.exp(scores).sum(axis=1)) - scores[np.arange(len(scores)), targets.astype(np.intp)]).sum()
        )

    def residuals(self, scores: Array, targets: Array) -> Array:
        found = self.weights(scores)
        found[np.arange(len(found)), targets.astype(np.intp)] -= 1
        return found

    def weights(self, scores: Array) -> Array:
        scores = np.asfortranarray(scores)  # reductions over a few classes are quick only in this order
        found = np.exp(scores - scores.max(axis=1, keepdims=True))
        found /= found.sum(axis=1, keepdims=True)
        return found

    def residual_error(self, length: float, count: int, unit: float = UNIT) -> float:
        return (2 * self.outputs + 4) * unit * math.sqrt(count)

    def drift(self, change: Array) -> float:
        return float(np.ptp(np.asfortranarray(change), axis=1).max(initial=0))
