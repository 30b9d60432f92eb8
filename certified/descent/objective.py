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
    """f_D(θ) = mean of loss.value(x·θ, y) + (m/2)‖θ‖² on the ball. With no records it is the penalty alone.

    Parameters
    ----------
    loss : Loss
        The loss of one record.
    blocks : collection of Block
        The records' rows and targets.
    size, columns : int
        The numbers of records and of columns, the intercept's included.
    constants : Constants, optional
        By default the loss's own. Others may have a larger penalty m.

    Attributes
    ----------
    shape : tuple of int
        The shape of θ.
    gradients : int
        The number of per-record gradients evaluated so far.
    """

    def __init__(
        self, loss: Loss, blocks: Collection[Block], size: int, columns: int, constants: Constants | None = None
    ) -> None:
        self.loss = loss
        self.blocks = blocks
        self.constants = constants or loss.constants
        self.shape = loss.shape(columns)
        self.size = size
        self.gradients = 0
        self._derivative = loss.derivative if loss.built_in else loss.checked_derivative

    @classmethod
    def over(cls, loss: Loss, records: Records, constants: Constants | None = None) -> "Objective":
        """Return the objective over an unlearner's stored records, which are not copied."""
        return cls(loss, records.blocks(), len(records), records.columns, constants)

    @classmethod
    def of(cls, loss: Loss, X: Any, y: Any) -> "Objective":
        """Return the objective that an unlearner fitted on `X` and `y` minimises."""
        rows = loss.rows(X)
        return cls.over(loss, Records(rows, loss.encode(y), list(range(rows.shape[0]))))

    @property
    def rounding(self) -> float:
        """The rounding floor F of a distance to this objective's optimum."""
        return self.constants.rounding(self.size, math.prod(self.shape))

    def value(self, params: Array) -> float:
        """Return f_D(θ)."""
        total = sum(self.loss.value(block.rows @ params, block.targets).sum() for block in self.blocks)
        penalty = self.constants.strong_convexity / 2 * np.vdot(params, params)
        return float(total / max(self.size, 1) + penalty)

    def gradient(self, params: Array) -> Array:
        """Return ∇f_D(θ), in the shape of θ."""
        self.gradients += self.size
        total = np.zeros(self.shape)
        for block in self.blocks:
            total += block.transposed @ self._derivative(block.rows @ params, block.targets)
        total /= max(self.size, 1)
        total += self.constants.strong_convexity * params
        return total

    def project(self, params: Array) -> Array:
        """Return the nearest point of the ball."""
        length = math.sqrt(np.vdot(params, params))
        if length <= self.constants.radius:
            return params
        return params * (self.constants.radius / length)
