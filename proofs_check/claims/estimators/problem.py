"""A small problem that a claim can put to a prover step by step, as the search does."""

import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
from scipy import linalg

from certified.estimators.proof.hessian import Hessian
from certified.estimators.proof.losses import logit, poisson, softmax, squared
from certified.estimators.proof.prover import PLAIN, Prover, Settings
from certified.estimators.proof.table import Layout, Table
from certified.lifecycle.inputs import Array
from proofs_check.checking.claim import SEARCH, Claim, Comparison
from proofs_check.claims.estimators.precise import CLASSES, KINDS, MP, SOURCE, Precise, exact

type Random = np.random.Generator
type Check = Callable[[str, Random], Iterator[Comparison]]

_LOSSES = {"binary": logit.LOSS, "multinomial": softmax.loss(CLASSES), "ridge": squared.LOSS, "poisson": poisson.LOSS}
_CLASSES = {"binary": 2, "multinomial": CLASSES}
_ROOM = 500  # records that may be added


def sampled(name: str, statement: str, check: Check, rounds: int = 1, kinds: tuple[str, ...] = KINDS) -> Claim:
    """A claim that calls `check` this many times for each kind of loss, with separate random numbers."""

    def compare(seed: int, scale: float) -> Iterator[Comparison]:
        for number, kind in product(range(math.ceil(rounds * scale)), kinds):
            for found in check(kind, np.random.default_rng([seed, number, KINDS.index(kind)])):
                if found.bound != math.inf:  # which promises nothing
                    yield found._replace(case=f"{kind}, round {number}: {found.case}")

    return Claim(name, statement, SOURCE, SEARCH, compare)


def targets(kind: str, rng: Random, size: int) -> Array:
    """The first few have every class, and differ."""
    if kind == "ridge":
        return rng.normal(size=size)
    return (np.arange(size) % _CLASSES.get(kind, 4)).astype(float)


class Problem:
    """A prover, beside its own copy of the records. A last column that is all zero is stored as a spare."""

    def __init__(
        self,
        kind: str,
        rng: Random,
        X: Array,
        y: Array | None = None,
        weights: Array | None = None,
        alpha: float = 1.0,
        intercept: bool = True,
        noise: float = 0.01,
    ) -> None:
        self.kind = kind
        self.rng = rng
        self.X = X
        self.y = targets(kind, rng, len(X)) if y is None else y
        self.weights = np.ones(len(X)) if weights is None else weights
        self.live = np.ones(len(X), bool)
        width = X.shape[1]
        columns = np.arange(width)
        if not X[:, -1].any():
            columns[-1] = -1
        layout = Layout(dense=bool(rng.integers(2)), columns=columns, shift=np.zeros(width))
        self.table = Table(layout, width, len(X) + _ROOM, (len(X) + _ROOM) * width)
        self.table.append(X, self.y, self.weights)
        self.prover = Prover(self.table, _LOSSES[kind], _CLASSES.get(kind), Settings(alpha, intercept, noise, seed=0))
        self.shape = self.prover.objective.shape

    def add(self, row: Any, target: float, weight: float = 1.0) -> int:
        """Returns the new record's slot."""
        slot = len(self.X)
        self.X = np.vstack([self.X, row])
        self.y = np.append(self.y, target)
        self.weights = np.append(self.weights, weight)
        self.live = np.append(self.live, True)
        self.table.append(self.X[slot:], self.y[slot:], self.weights[slot:])
        self.prover.edit(np.array([slot]), 1)
        return slot

    def delete(self, slot: int) -> None:
        self.live[slot] = False
        self.table.rows.live[slot] = 0
        self.table.count -= 1
        self.prover.edit(np.array([slot]), -1)

    def precise(self) -> Precise:
        return Precise.of(self.kind, self.X[self.live], self.y[self.live], self.weights[self.live], self.prover)

    def evaluate(self, params: Any, tier: int = PLAIN) -> None:
        """Anchor the prover at the pair of floats that is nearest to `params`."""
        params = exact(np.broadcast_to(params, self.shape))
        leading = params.astype(float)
        self.prover.evaluate(np.array([leading, (params - leading).astype(float)]), tier)

    def anchor_point(self) -> Any:
        assert self.prover.anchor is not None
        return exact(self.prover.anchor.point).sum(axis=0)

    def whitening_basis(self) -> Array:
        """One in which the Hessian at the anchor is the identity."""
        precise = self.precise()
        matrix = MP.matrix(precise.hessian(precise.rows @ self.anchor_point()).tolist())
        return np.triu(np.array(MP.inverse(MP.cholesky(matrix).T).tolist(), float))

    def adopt(self, basis: Array, by_rows: bool = False) -> Hessian:
        self.prover.gram()
        hessian = self.prover.adopt(basis, by_rows)
        hessian.measure_leverage()
        return hessian

    def newton_step(self) -> Array:
        assert self.prover.hessian is not None
        return linalg.solve(self.prover.hessian.matrix, -self.prover.whitened().gradient, assume_a="symmetric")


def length(vector: Any) -> float:
    return float(np.linalg.norm(np.asarray(vector, float)))
