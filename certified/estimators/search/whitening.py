"""Find a basis in which the Hessian is the identity, and Newton steps in it."""

import numpy as np
from scipy.linalg import lapack
from scipy.linalg.blas import dtrmm

from certified.estimators.compiled import summing
from certified.estimators.proof import triangular
from certified.estimators.proof.prover import Prover
from certified.lifecycle.inputs import Array

_ROUNDS = 4  # of whitening the rows. Each takes up to 1e7 from the condition


def prove_hessian(prover: Prover) -> Array:
    """Give the prover a Hessian at its anchor, or leave it none if the columns are too collinear. Returns a basis."""
    first, shifted = _whitener(prover.gram())
    basis = first
    found = None if shifted else prover.adopt(basis, by_rows=False)
    if found is None or not found.error < 1e-4:
        for _ in range(_ROUNDS):
            found = prover.adopt(basis, by_rows=True)
            if found.deviation < max(found.error, 0.01) or not found.error < 0.25:
                break
            basis = dtrmm(1.0, basis, _whitener(found.matrix)[0])
    assert found is not None
    if not found.deviation + found.error < 0.5:
        prover.drop_hessian()
        return np.ascontiguousarray(first)
    found.measure_leverage()
    return found.basis


def _whitener(matrix: Array) -> tuple[Array, bool]:
    """The inverse of a Cholesky factor, and whether the diagonal had to be raised to get it."""
    roots = np.sqrt(np.diag(matrix)) + 1e-140
    scaled = matrix / roots / roots[:, None]
    for shift in (0.0, *(1e-14 * len(matrix) * 100.0 ** np.arange(7))):
        np.fill_diagonal(scaled, 1 + shift)
        factor, failed = lapack.dpotrf(scaled)
        if not failed and (shift or np.diag(factor).min() > 1e-7):
            return lapack.dtrtri(factor, overwrite_c=1)[0] / roots[:, None], shift > 0
    return np.diag(1 / roots), True


@summing
def newton_step(matrix: Array, gradient: Array, tolerance: float) -> Array:
    """Solve A δ = −g by conjugate gradients, to this relative residual. A is near the identity."""
    size = len(gradient)
    step = np.zeros(size)
    residual = np.empty(size)
    direction = np.empty(size)
    product = np.empty(size)
    square = 0.0
    for place in range(size):
        residual[place] = direction[place] = -gradient[place]
        square += gradient[place] ** 2
    enough = tolerance * tolerance * square
    for _ in range(30):
        if not square > enough:
            break
        for place in range(size):
            product[place] = 0
        triangular.add_symmetric_times(product, matrix, direction, 0, size)
        curvature = 0.0
        for place in range(size):
            curvature += direction[place] * product[place]
        if not curvature > 0:
            break
        rate = square / curvature
        old_square = square
        square = 0.0
        for place in range(size):
            step[place] += rate * direction[place]
            residual[place] -= rate * product[place]
            square += residual[place] ** 2
        for place in range(size):
            direction[place] = residual[place] + square / old_square * direction[place]
    # What is left is itself a good step, since A is near the identity.
    for place in range(size):
        step[place] += residual[place]
    return step
