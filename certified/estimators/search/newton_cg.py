"""Newton steps by conjugate gradients, for small sparse problems of one output that are too wide for a matrix.

There a pass is mostly overhead, and a product with the Hessian in one compiled loop takes a quarter of the time.
"""

import numpy as np

from certified.estimators.compiled import summing
from certified.estimators.proof import rows as products
from certified.estimators.proof.diagonal import curvatures_of
from certified.estimators.proof.objective import Objective
from certified.estimators.proof.prover import Prover
from certified.estimators.proof.rows import Rows
from certified.estimators.search.preconditioners import Scaling, scale_one
from certified.lifecycle.inputs import Array

MOST_PRODUCTS = 30
_MOST_ENTRIES = 300_000  # with more, a pass gains from threads


def suits(objective: Objective) -> bool:
    table = objective.table
    return objective.loss.outputs == 1 and not table.dense and table.entries < _MOST_ENTRIES


def step(prover: Prover, scaling: Scaling, tolerance: float) -> tuple[Array, int]:
    """From the anchor, to this relative residual. Also returns the number of products."""
    objective = prover.objective
    rows = objective.rows
    used = objective.table.used
    assert prover.anchor is not None
    curvatures = curvatures_of(objective.loss.kind, prover.anchor.scores[:used]) * (rows.live * rows.weights)[:used]
    gradient = prover.anchor.gradient.ravel()
    arguments = rows, curvatures, objective.penalty, objective.intercept, scaling.means, scaling.scales
    found, count = _solve(*arguments, gradient, tolerance)
    prover.gradients += count * objective.table.count
    return found, count


@summing
def _solve(
    rows: Rows,
    curvatures: Array,
    penalty: Array,
    intercept: bool,
    means: Array,
    scales: Array,
    gradient: Array,
    tolerance: float,
) -> tuple[Array, int]:
    size = len(gradient)
    found = np.zeros(size)
    residual = np.empty(size)
    direction = np.zeros(size)
    product = np.empty(size)
    scores = np.empty(len(curvatures))
    square = 0.0
    for place in range(size):
        residual[place] = -gradient[place]
        square += gradient[place] ** 2
    enough = tolerance * tolerance * square
    old_agreement = np.inf
    for count in range(1, MOST_PRODUCTS + 1):
        scaled = scale_one(residual, means, scales)
        agreement = 0.0
        for place in range(size):
            agreement += residual[place] * scaled[place]
        kept = agreement / old_agreement
        old_agreement = agreement
        for place in range(size):
            direction[place] = scaled[place] + kept * direction[place]
            product[place] = penalty[place] * direction[place]
        products.sparse_scores(rows.values, rows.indices, rows.starts, direction, direction[-1] * intercept, scores)
        total = 0.0
        for record in range(len(scores)):
            scores[record] *= curvatures[record]
            total += scores[record]
        product[-1] += total * intercept
        products.sparse_pull(rows.values, rows.indices, rows.starts, scores, product)
        curvature = 0.0
        for place in range(size):
            curvature += direction[place] * product[place]
        rate = agreement / curvature
        square = 0.0
        for place in range(size):
            found[place] += rate * direction[place]
            residual[place] -= rate * product[place]
            square += residual[place] ** 2
        if not square > enough:
            return found, count
    return found, MOST_PRODUCTS
