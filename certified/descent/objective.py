"""The empirical risk of a loss over records."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from certified.descent.constants import Constants
from certified.lifecycle.inputs import Array
from certified.lifecycle.records import Block, Records
from certified.losses import Loss


class Objective:
    """f_D(θ) = mean of loss.value(x·θ, y) + (m/2)|θ|² on the ball. With no records it is the penalty alone.

    `gradients` counts the per-record gradients evaluated so far.
    """

    def __init__(
        self, loss: Loss, blocks: Collection[Block], size: int, columns: int, constants: Constants | None = None
    ) -> None:
        self.loss, self.blocks = loss, blocks
        self.constants = constants or loss.constants
        self.shape = loss.shape(columns)
        self.size = size
        self.gradients = 0
        self._derivative = loss.derivative if loss.built_in else loss.checked_derivative

    @classmethod
    def over(cls, loss: Loss, records: Records, constants: Constants | None = None) -> "Objective":
        return cls(loss, records.blocks(), len(records), records.columns, constants)

    @classmethod
    def of(cls, loss: Loss, X: Any, y: Any) -> "Objective":
        """The objective that an unlearner fitted on `X` and `y` minimises."""
        rows = loss.rows(X)
        return cls.over(loss, Records(rows, loss.encode(y), list(range(rows.shape[0]))))

    @property
    def rounding(self) -> float:
        return self.constants.rounding(self.size, math.prod(self.shape))

    def value(self, params: Array) -> float:
        total = sum(self.loss.value(rows @ params, targets).sum() for rows, targets, _ in self.blocks)
        return float(total / max(self.size, 1) + self.constants.strong_convexity / 2 * np.vdot(params, params))

    def gradient(self, params: Array) -> Array:
        self.gradients += self.size
        total = np.zeros(self.shape)
        for rows, targets, transposed in self.blocks:
            total += transposed @ self._derivative(rows @ params, targets)
        total /= max(self.size, 1)
        total += self.constants.strong_convexity * params
        return total

    def project(self, params: Array) -> Array:
        length = math.sqrt(np.vdot(params, params))
        return params if length <= self.constants.radius else params * (self.constants.radius / length)
