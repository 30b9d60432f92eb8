"""Seeded streams of single requests. All are fixed in advance, as `PartitionedDescent` needs."""

import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from certified import solver
from certified.errors import choice
from certified.losses import Loss
from certified.objective import Objective
from proofs_check.stream.data import Dataset
from proofs_check.stream.options import PATTERNS


class Request(NamedTuple):
    id: int
    row: int | None = None  # the dataset's row to add, or None to delete


@dataclass(frozen=True)
class Stream:
    """Record i of the initial data is row `initial[i]`. Each iteration gives the same requests."""

    pattern: str
    order: Any  # of the dataset's rows
    seed: int

    @classmethod
    def over(cls, data: Dataset, pattern: str, loss: Loss, seed: int) -> "Stream":
        choice("pattern", pattern, tuple(PATTERNS))
        if pattern != "influence":
            return cls(pattern, np.random.default_rng(seed).permutation(len(data.y)), seed)
        objective = Objective.of(loss, data.X, data.y)
        optimum, _ = solver.minimise(objective)
        pulls = [
            np.linalg.norm(loss.derivative(rows @ optimum, targets).reshape(len(rows), -1), axis=1)
            * np.linalg.norm(rows, axis=1)
            for rows, targets, _ in objective.blocks
        ]
        return cls(pattern, np.argsort(-np.concatenate(pulls), kind="stable"), seed)

    @property
    def initial(self) -> Any:
        share = {"mixed": 0.8, "window": 0.8, "add": 0.25}.get(self.pattern, 1)
        return self.order[: int(share * len(self.order))]

    @property
    def longest(self) -> float:
        return len(self.order) - 1 if self.pattern in ("delete", "influence") else np.inf

    def __iter__(self) -> Iterator[Request]:
        size, rows = len(self.initial), self.order.tolist()
        if self.pattern == "mixed":
            yield from self._mixed(size, rows)
        elif self.pattern in ("delete", "influence"):
            yield from map(Request, range(size))
        else:
            for key in itertools.count(size):
                yield Request(key, rows[key % len(rows)])
                if self.pattern == "window":
                    yield Request(key - size)

    def _mixed(self, size: int, rows: list[int]) -> Iterator[Request]:
        """Deleted rows come back later under new ids, and the size is drawn back to where it began."""
        rng, fresh = np.random.default_rng([self.seed, 1]), itertools.count(size)
        held, spare = list(enumerate(rows[:size])), deque(rows[size:])
        while True:
            supply = len(spare) / (len(rows) - size)
            if rng.random() * (supply + (len(held) - 1) / size) < supply:
                held.append((next(fresh), spare.popleft()))
                yield Request(*held[-1])
            else:
                place = int(rng.integers(len(held)))
                held[place], held[-1] = held[-1], held[place]
                key, row = held.pop()
                spare.append(row)
                yield Request(key)
