"""The estimators' objective in mpmath, written apart from their code, and the release that its optimum must give."""

import math
from dataclasses import dataclass
from typing import Any

import mpmath
import numpy as np

from certified import LogisticRegression, PoissonRegressor, Ridge
from certified.estimators.proof import rounding
from certified.estimators.proof.grid import MAX_HALVINGS, Grid
from certified.estimators.proof.prover import Prover
from certified.lifecycle.inputs import Array
from proofs_check.checking.claim import Inconclusive

SOURCE = "docs/theory/estimators.md"
ESTIMATORS: dict[str, Any] = {
    "binary": LogisticRegression,
    "multinomial": LogisticRegression,
    "ridge": Ridge,
    "poisson": PoissonRegressor,
}
KINDS = tuple(ESTIMATORS)
CLASSES = 3  # of the multinomial kind

MP = mpmath.MPContext()  # of its own, so that no other claim's precision changes
MP.dps = 80
exact = np.frompyfunc(MP.mpf, 1, 1)
_exp = np.frompyfunc(MP.exp, 1, 1)
_log = np.frompyfunc(MP.log, 1, 1)


@dataclass(frozen=True)
class Precise:
    """Parameters have a row for each column and a last for the intercept. Arrays that it returns hold mpmath's numbers."""

    kind: str
    rows: Any  # their last column is 1 with an intercept, and otherwise 0
    targets: Array
    weights: Any
    penalty: Any
    stiffness: Any

    @classmethod
    def of(cls, kind: str, X: Array, y: Array, weights: Array, prover: Prover) -> Precise:
        """With the prover's penalties. `X` has the columns that it stores."""
        objective = prover.objective
        rows = np.column_stack([X, np.full(len(X), float(objective.intercept))])
        return cls(kind, exact(rows), y, exact(weights), exact(objective.penalty), exact(objective.stiffness))

    def _means(self, scores: Any) -> Any:
        if self.kind == "ridge":
            return scores
        odds = _exp(scores)
        if self.kind == "poisson":
            return odds
        return odds / (odds.sum(axis=1, keepdims=True) + (self.kind == "binary"))

    @property
    def _observed(self) -> Array:
        return np.eye(CLASSES)[self.targets.astype(int)] if self.kind == "multinomial" else self.targets[:, None]

    def _value(self, params: Any) -> Any:
        """Of a classifier or a Poisson regression."""
        scores = self.rows @ params
        totals = _exp(scores).sum(axis=1) + (self.kind == "binary")
        losses = (totals if self.kind == "poisson" else _log(totals)) - (self._observed * scores).sum(axis=1)
        penalties = self.penalty @ (params**2).sum(axis=1) + self.stiffness @ params.sum(axis=1) ** 2
        return self.weights @ losses + penalties / 2

    def residuals(self, params: Any) -> Any:
        return self._means(self.rows @ params) - self._observed

    def residual_square(self, params: Any) -> Any:
        return (self.weights[:, None] * self.residuals(params) ** 2).sum()

    def gradient(self, params: Any) -> Any:
        penalties = self.penalty[:, None] * params + (self.stiffness * params.sum(axis=1))[:, None]
        return self.rows.T @ (self.weights[:, None] * self.residuals(params)) + penalties

    def hessian(self, scores: Any) -> Any:
        """Where the records have these scores. It follows the flattened parameters."""
        means = self._means(scores)
        outputs = scores.shape[1]
        height = self.rows.shape[1]
        matrix = np.zeros((height, outputs, height, outputs), object)
        for one, other in zip(*np.triu_indices(outputs), strict=True):
            same = int(one == other)
            if self.kind == "ridge":
                weights = self.weights
            elif self.kind == "poisson":
                weights = self.weights * means[:, 0]
            else:
                weights = self.weights * means[:, one] * (same - means[:, other])
            block = (self.rows.T * weights) @ self.rows + np.diag(self.stiffness + same * self.penalty)
            matrix[:, one, :, other] = matrix[:, other, :, one] = block
        return matrix.reshape(height * outputs, -1)

    def optimum(self, start: Any = None) -> Any:
        """To 50 digits, by Newton's method. A long step is halved until it leads down."""
        outputs = CLASSES if self.kind == "multinomial" else 1
        params = exact(np.zeros((self.rows.shape[1], outputs))) if start is None else start
        drift = math.inf  # of the scores, since the Hessian was inverted
        for _ in range(300):
            if drift > 1e-5:
                inverse = np.array(MP.inverse(self.hessian(self.rows @ params).tolist()).tolist())
                drift = 0.0
            step = (inverse @ self.gradient(params).ravel()).reshape(params.shape)
            change = 0.0 if self.kind == "ridge" else 2 * float(np.abs(self.rows @ step).max())
            while change > 0.1 and self._value(params - step) > self._value(params):
                step = step / 2
                change /= 2
            params = params - step
            drift += change
            if np.abs(step).max() < 1e-50:
                return params
        raise Inconclusive("Newton's method did not find the optimum to 50 digits")


def positions(grid: Grid, params: Any) -> Any:
    """Where parameters of the unshifted columns lie on the grid, in its finest cells. Boundaries are whole numbers."""
    centred = params.copy()
    centred[-1] += grid.centres[:-1] @ params[:-1]
    offsets = np.array([[grid.offset(row, output) for output in range(params.shape[1])] for row in range(len(params))])
    return (centred * grid.spreads[:, None] / grid.step + offsets) * 2**MAX_HALVINGS + MP.pi / 2**80


def due_release(prover: Prover, params: Any, halvings: int = 0) -> bytes:
    """The rounded parameters if these are the optimum. mpmath finds their cells, and the shipped code only masks them."""
    grid = prover.grid
    found = positions(grid, params)
    middles = np.zeros(params.shape, complex)
    for (row, output), position in np.ndenumerate(found):
        if grid.spreads[row]:
            in_steps = (MP.floor(position) + 0.5) / 2**MAX_HALVINGS - grid.offset(row, output)
            middle = in_steps * grid.step / grid.spreads[row]
            middles[row, output] = complex(float(middle), float(middle - float(middle)))
    rounded = rounding.rounded(grid, middles, np.zeros(params.shape), halvings, prover._key)
    if rounded is None:
        raise Inconclusive("the middle of a cell could not be rounded")
    return rounded.params.tobytes()


def is_due(prover: Prover, precise: Precise, optimum: Any) -> bool:
    """Whether the prover's result is the one that the optimum must give."""
    assert prover.rounded is not None
    halvings = 0
    if precise.kind == "ridge":  # whose steps are halved as often as the residuals' length is
        length = MP.sqrt(precise.residual_square(optimum))
        halvings = sum(length < prover.grid.target_norm / 2**number for number in range(1, MAX_HALVINGS + 1))
    return prover.rounded.params.tobytes() == due_release(prover, optimum, halvings)
