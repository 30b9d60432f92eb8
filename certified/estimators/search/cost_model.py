"""Rough times of the search's operations, in nanoseconds, and the rule for when a new Hessian pays."""

import math
from typing import NamedTuple

from certified.estimators.proof.objective import Objective

MOST_PROVED = 2048  # parameters, for a Hessian that is part of the proof
MOST_INVERTED = 8192  # and for one that only steers
MOST_INVERTED_CLASSES = 32
SAMPLE_ROWS = 8  # for each column, in each pair of classes' part of a sampled Hessian


class Costs(NamedTuple):
    passes: tuple[float, float, float]  # by tier of precision
    proving: float  # a Hessian for the proof; infinite if it is too large
    editing: float  # one record of it
    inverting: float  # a sampled Hessian; infinite if it is too large
    applying: float  # either, to one vector

    @classmethod
    def of(cls, objective: Objective) -> "Costs":
        table = objective.table
        height, outputs = objective.shape
        size = height * outputs
        scores = table.used * outputs
        lanes = (1 if table.dense else 2) if outputs == 1 else 2.5 * math.ceil(outputs / 8)
        plain = 50_000 + 0.3 * table.entries * lanes + 3 * scores + 6 * size
        compensated = 300_000 + 3 * table.entries * outputs + 60 * scores
        proving = 400_000 + scores * size * (2 + 0.02 * size) + 0.05 * size**3
        sampled = min(table.used, SAMPLE_ROWS * height) * max(outputs * (outputs - 1) // 2, 1)
        inverting = 500_000 + sampled * height * (5 + 0.005 * height) + 0.006 * size**3 + 10 * size**2
        return cls(
            passes=(plain, compensated, 200 * compensated),
            proving=proving if size <= MOST_PROVED else math.inf,
            editing=0.15 * outputs * size**2,
            inverting=inverting if size <= MOST_INVERTED and outputs <= MOST_INVERTED_CLASSES else math.inf,
            applying=0.08 * size**2,
        )

    @property
    def proving_suits_requests(self) -> bool:
        """Whether a proved Hessian is cheap enough to make for a stream, and to keep up at each request."""
        return self.proving < 600 * self.passes[0] and self.applying < self.passes[0]

    @property
    def inverting_suits_requests(self) -> bool:
        return self.inverting < 2000 * self.passes[0] and self.applying < 2 * self.passes[0]


class Waste:
    """The time that a newer Hessian would have saved. Renewing it when that equals its price costs at most twice the best."""

    _SETTLING = 32  # requests, whose mean time is taken for what a new Hessian gives

    def __init__(self, fresh: bool) -> None:
        self.total = 0.0
        self._requests = 0 if fresh else self._SETTLING
        self._unavoidable = 0.0

    def record(self, spent: float) -> None:
        """Take note of a request's passes."""
        if self._requests < self._SETTLING:
            self._requests += 1
            self._unavoidable += spent / self._SETTLING
        else:
            self.total = max(self.total + spent - self._unavoidable, 0.0)
