"""Newton's method in ball arithmetic, for columns so large and so collinear that float64 cannot hold a basis."""

from typing import Any

import numpy as np
from flint import arb_mat

from certified.estimators.proof import balls, losses
from certified.estimators.proof.prover import BALLS, Prover
from certified.lifecycle.inputs import Array

MOST_PARAMETERS = 512
_PARTS = 7  # floats, which hold 370 bits of a coordinate
_STEPS = 60


def moved(point: Array, step: Any) -> Array:
    """The sum of a point's parts and a step, in parts again."""
    with balls.precision():
        rest = balls.as_balls(point).sum(axis=0) + step
        parts = []
        for _ in range(_PARTS):
            parts.append(rest.astype(float))
            rest = rest - parts[-1]
    return np.array(parts)


def solve(prover: Prover) -> None:
    """Go on from the anchor until the prover has a result, or no progress is made."""
    assert prover.anchor is not None
    objective = prover.objective
    point = prover.anchor.point
    matrix = None
    reference = prover.anchor.scores
    for _ in range(_STEPS):
        anchor = prover.evaluate(point, BALLS)
        prover.try_anchor(objective.table.count)
        if prover.rounded is not None:
            return
        drift = losses.drift(objective.loss.kind, anchor.scores, reference, objective.table.rows.live)
        with balls.precision():
            if matrix is None or drift > 1e-4:
                matrix = _hessian(prover)
                reference = anchor.scores
            gradient = arb_mat([[each] for each in prover.exact.gradient.ravel()])
            step = matrix.solve(-gradient, nonstop=True, algorithm="approx")
        point = moved(point, np.array([each.mid() for each in step.entries()]).reshape(objective.shape))


def _hessian(prover: Prover) -> Any:
    """Exact in the rows, which is what keeps their collinearity. The records' curvatures are floats."""
    objective = prover.objective
    height, outputs = objective.shape
    assert prover.anchor is not None
    total = np.zeros((height, outputs, height, outputs), object)
    for slots, values, records, columns in balls.runs(objective):
        if not len(slots):
            continue
        rows = np.zeros((len(slots), height), object)
        rows[records, columns] = values
        rows[:, -1] = int(objective.intercept)
        transposed = arb_mat(rows.T.tolist())
        factors = np.empty((len(slots), outputs, outputs))
        for slot, factor in zip(slots, factors, strict=True):
            losses.factor(objective.loss.kind, prover.anchor.scores[slot], factor)
        curvatures = balls.as_balls(np.einsum("i,iak,ial->ikl", objective.rows.weights[slots], factors, factors))
        for one, other in zip(*np.triu_indices(outputs, outputs > 1), strict=True):
            product = transposed * arb_mat((rows * curvatures[:, one, other, None]).tolist())
            block = np.array(product.entries(), object).reshape(height, height)
            total[:, one, :, other] += block
            if outputs > 1:  # each row of a softmax's Hessian sums to 0
                total[:, other, :, one] += block
                total[:, one, :, one] -= block
                total[:, other, :, other] -= block
    for row in range(height):
        total[row, :, row] += balls.as_balls(objective.penalty[row] * np.eye(outputs)) + objective.stiffness[row]
    return arb_mat(total.reshape(height * outputs, -1).tolist()).mid()
