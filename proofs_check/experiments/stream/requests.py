"""Seeded streams of single requests. All are fixed in advance, as `PartitionedDescent` needs."""

import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from certified.descent import solver
from certified.descent.objective import Objective
from certified.errors import choice, integer
from certified.losses import Loss
from proofs_check.datasets.request_log import Log
from proofs_check.datasets.sources import Dataset
from proofs_check.experiments.stream.options import PATTERNS


class Request(NamedTuple):
    id: int
    row: int | None = None  # the dataset's row to add, or None to delete


@dataclass(frozen=True)
class Stream:
    """Record i of the initial data is row `initial[i]`. Each iteration gives the same requests.

    With a `group` of g, a request is for g records at once, and row r stands for the data's rows gr to gr + g − 1.
    """

    pattern: str
    order: Any  # of the dataset's rows
    seed: int
    group: int = 1

    @classmethod
    def over(cls, data: Dataset, pattern: str, loss: Loss, seed: int, group: int = 1) -> Stream:
        choice("pattern", pattern, tuple(PATTERNS))
        count = len(data.y) // integer("group", group, 1, len(data.y) // 8)
        if pattern != "influence":
            return cls(pattern, np.random.default_rng(seed).permutation(count), seed, group)
        objective = Objective.of(loss, data.X, data.y)
        optimum, _ = solver.minimise(objective)
        pulls = [
            np.linalg.norm(loss.derivative(rows @ optimum, targets).reshape(len(targets), -1), axis=1)
            * np.sqrt((rows * rows).sum(axis=1))
            for rows, targets, _ in objective.blocks
        ]
        totals = np.concatenate(pulls)[: count * group].reshape(count, group).sum(axis=1)
        return cls(pattern, np.argsort(-totals, kind="stable"), seed, group)

    @property
    def initial(self) -> Any:
        share = {"mixed": 0.8, "window": 0.8, "add": 0.25}.get(self.pattern, 1)
        return self.order[: int(share * len(self.order))]

    @property
    def longest(self) -> float:
        """The most requests that it can make."""
        return len(self.order) - 1 if self.pattern in ("delete", "influence") else np.inf

    def largest(self, requests: int) -> int:
        """The most rows that are held at once."""
        return len(self.initial) + requests if self.pattern == "add" else len(self.order)

    def __iter__(self) -> Iterator[Request]:
        size = len(self.initial)
        rows = self.order.tolist()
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
        rng = np.random.default_rng([self.seed, 1])
        fresh = itertools.count(size)
        held = list(enumerate(rows[:size]))
        spare = deque(rows[size:])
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


@dataclass(frozen=True)
class Replay(Stream):
    """A user's log. A record's id is its position in `order`, which starts with the `size` initial records."""

    size: int = 0
    keys: Any = None
    adds: Any = None

    @classmethod
    def of(cls, log: Log, records: int) -> Replay:
        """Where the log itself adds nearly all the records, its opening additions make the first fit."""
        mentioned, first = np.unique(log.rows, return_index=True)
        later = mentioned[log.adds[first]]
        opening = 0 if records - len(later) >= 8 else int(np.argmin(np.r_[log.adds, False]))
        later = np.setdiff1d(later, log.rows[:opening])
        order = np.r_[np.setdiff1d(np.arange(records), later), later]
        size = records - len(later)
        keys = np.argsort(order)[log.rows[opening:]]
        adds = log.adds[opening:]
        if len(keys) == 0 or size == 0:
            raise ValueError("the log leaves no record to start from, or no request after its opening additions")
        # Cost is counted in passes over the data, so the stream ends before there is none.
        end = int(np.argmin(np.r_[size + np.where(adds, 1, -1).cumsum(), 0]))
        return cls("log", order, seed=0, size=size, keys=keys[:end], adds=adds[:end])

    @property
    def initial(self) -> Any:
        return self.order[: self.size]

    @property
    def longest(self) -> float:
        return len(self.keys)

    def __iter__(self) -> Iterator[Request]:
        for key, add in zip(self.keys, self.adds, strict=True):
            yield Request(int(key), int(self.order[key]) if add else None)
