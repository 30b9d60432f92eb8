"""The inequalities that locate the optimum θ*, numbered as in docs/theory/estimators.md.

A *basis* is a matrix T. The whitened gradient is Tᵀ∇F and the whitened Hessian is Tᵀ∇²F T. A distance is the length
of T⁻¹(θ − θ*), so it bounds coordinate j's error once it is multiplied by the length of T's row j. Each function
returns infinity or NaN if its premises fail, and neither decides a cell. A length over the records is
√(Σ weight × value²).
"""

import math

UNIT = 1.0625 * 2.0**-53  # float64's unit roundoff, and a margin for the second-order terms of up to 2^40 operations
PAIR_UNIT = 2.0**-101  # the same for an operation on pairs of floats
SLACK = 1 + 2.0**-18  # pays for the rounding of a bound itself
TINY = 1e-140  # pays for underflow


def score_error(unit: float, terms: int, size: float) -> float:
    """(1) The length of all the scores' rounding errors. A score has `terms` terms, and `size` is Σ |column j| |θ_j|."""
    return (terms + 3) * unit * size


def residual_error(unit: float, score_error: float, curvature: float, own_units: float, weight: float) -> float:
    """(2) The length of the residuals' errors: what the scores pass on, and `own_units` of rounding in each.

    The records' weights add up to `weight`.
    """
    return curvature * score_error + own_units * unit * math.sqrt(weight)


def sum_error(unit: float, chain: float, size: float) -> float:
    """(3) The error of a sum of products whose sizes add up to `size`, if no term meets more than `chain` additions."""
    return (chain + 3) * unit * size


def product_error(size: float, error: float) -> float:
    """(4) How far FᵀF can move when F, of norm `size`, moves by `error`."""
    return (2 * size + error) * error


def lowest_curvature(deviation: float, matrix_error: float, drift: float) -> float:
    """(5) The least eigenvalue of the whitened Hessian at the anchor.

    The stored matrix is within `deviation` of the identity, and within `matrix_error` of the whitened Hessian at the
    reference scores. No record's scores are further than `drift` from those.
    """
    return (1 - SLACK * (deviation + matrix_error)) * math.exp(-drift)


def distance(gradient_norm: float, lowest: float, leverage: float) -> float:
    """(6) The distance from the anchor to θ*, which is ν/(1 − νR) if νR < 1.

    ν is `gradient_norm/lowest`. R is `leverage`: a step of length t changes no record's curvature by more than e^(Rt).
    """
    margin = lowest - SLACK * leverage * gradient_norm
    return gradient_norm / margin if margin > 0 else math.inf


def hessian_change(drift: float, motion: float) -> float:
    """(7) The most by which the mean Hessian between the anchor and θ* differs from the reference one, relatively.

    `motion` is R times their distance.
    """
    exponent = drift + motion / 2 + motion * motion / 24
    return math.expm1(exponent) if exponent < 100 else math.inf


def distance_after_step(residual: float, step: float, hessian_error: float, lowest: float, motion: float) -> float:
    """(8) The distance to θ* after a step of length `step` from the anchor, with no pass over the records.

    `residual` bounds the gradient that the stored matrix predicts there, and the matrix is within `hessian_error` of
    the mean Hessian between the anchor and θ*.
    """
    return (residual + hessian_error * step) * math.exp(min(motion / 2, 700)) / lowest


def intercept_curvature(shared: float, weighted_squares: float, spent: float) -> float:
    """(9) A curvature in the intercept that holds whatever the coefficients do, if they give up the share `spent` of their penalty.

    `shared` is the least curvature in the intercept alone, and `weighted_squares` is Σ_ij curvature_i x_ij²/penalty_j.
    """
    return shared * spent / (weighted_squares + spent)


def residual_shift(gradient_norm: float, lowest: float) -> float:
    """(10) For least squares, how far the length of the residuals at θ* can be from that at the anchor."""
    return gradient_norm / math.sqrt(lowest)
