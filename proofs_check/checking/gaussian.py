"""The privacy of Gaussian noise, computed to many digits and without the library's calibration."""

from functools import cache
from typing import Any

import mpmath
from scipy.optimize import brentq


def true_delta(shift: float, epsilon: float) -> Any:
    """The exact δ between two Gaussians that are `shift` standard deviations apart."""
    with mpmath.workdps(60):
        mu = mpmath.mpf(shift)
        if not mu:
            return mu
        offset = mpmath.mpf(epsilon) / mu
        return mpmath.ncdf(mu / 2 - offset) - mpmath.exp(epsilon) * mpmath.ncdf(-mu / 2 - offset)


@cache
def hidden_shift(epsilon: float, delta: float) -> float:
    """μ: the largest shift, in standard deviations, that (ε, δ) allows."""

    def excess(shift: float) -> float:
        return float(true_delta(shift, epsilon) / delta) - 1

    return float(brentq(excess, 1e-4, 1e3, rtol=1e-14, xtol=1e-16))
