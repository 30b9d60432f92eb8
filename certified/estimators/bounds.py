"""The two steps that turn a computed Hessian into a proved distance."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import ddot, dgemm, dsymv
from scipy.linalg.lapack import dpotrf, dpotri

from certified.estimators.links import UNIT
from certified.estimators.problem import length
from certified.lifecycle.inputs import Array


class Singular(Exception):
    """The computed Hessian cannot be inverted."""


class Inverse(NamedTuple):
    matrix: Array  # about H⁻¹
    jacobi: float  # at least |T H⁻¹ T|; infinite if rounding leaves that open
    reach: float  # at least |S H⁻¹ S|


def invert(upper: Array, root: Array, scale: Array, mass: float, slop: float, tilt: Array | None = None) -> Inverse:
    """For a positive semidefinite H, with T = `root`, S = `scale` and |T⁻¹(upper − H)T⁻¹| ≤ `slop`.

    `mass` bounds the Frobenius norm of T⁻¹ upper T⁻¹. A `tilt` is one more row of S.
    """
    scaled = _symmetric(upper / root / root[:, None])
    factor, failed = dpotrf(scaled)
    inverse, failed = (factor, failed) if failed else dpotri(factor, overwrite_c=True)
    if failed:
        raise Singular
    inverse = _symmetric(inverse)
    # The residual proves the inverse, whatever LAPACK did.
    residual = dgemm(-1.0, scaled, inverse, 1.0, np.eye(len(root), order="F"), overwrite_c=True)
    kept = 1 - length(residual.ravel("K")) - (len(root) + 4) * UNIT * mass * length(inverse.ravel("K"))
    sizes, ratio = np.abs(inverse, out=residual), scale / root
    jacobi, reach = float(sizes.sum(axis=0).max()), float((ratio * dsymv(1.0, sizes, ratio)).max())
    if tilt is not None:
        tilt = tilt / root
        reach += ddot(tilt, dsymv(1.0, inverse, tilt)) + 2 * len(root) * UNIT * jacobi * ddot(tilt, tilt)
    kept -= (slop + 2 * UNIT * mass) * jacobi
    inverse /= root
    inverse /= root[:, None]
    return Inverse(inverse, jacobi / kept, reach / kept) if kept > 0.1 else Inverse(inverse, math.inf, math.inf)


def local_distance(slope: float, drift: float, reach: float, turn: float) -> float:
    """|S(θ − θ*)|, from `slope` ≥ |∇F(θ)| in the norm of H⁻¹, where the Hessian at θ is at least exp(−drift) H.

    `turn` is how fast the Hessian's logarithm can change for each unit of |Sθ|. Local curvature must hold all the
    way to the optimum, and this is infinite where that is not sure.
    """
    plain = math.exp(drift) * slope * math.sqrt(reach)
    bend = plain * turn
    if not bend < 0.9:
        return math.inf
    return -math.log1p(-bend) / turn if bend > 1e-100 else plain


def _symmetric(upper: Array) -> Array:
    """From a matrix whose lower triangle is zero."""
    full = np.add(upper, upper.T, order="F")
    np.fill_diagonal(full, upper.diagonal())
    return full
