"""The formulas of Descent-to-Delete as printed, to compare with the paper line by line.

The names are the paper's: n is the initial size, d the number of parameters, I the step budget, and i the
request's number. `c` holds L, M, m, D and γ. Theorems have the numbers of the PMLR version, and
docs/theory/errata.md says which of them are wrong as printed.
"""

import math
from math import log, sqrt

from certified.descent.constants import Constants


def root_gap(base: float, epsilon: float) -> float:
    """Return √(base + ε) − √base, without cancellation."""
    return epsilon / (sqrt(base + epsilon) + sqrt(base))


def geometric(c: Constants, steps: float) -> float:
    """Return γ^I/(1 − γ^I), the sum of the powers of γ^I."""
    return c.contraction(steps) / -math.expm1(-c.rate * steps)


def sensitivity(c: Constants, n: int) -> float:
    """Lemma 8: one request moves the optimum by at most this."""
    return 2 * c.lipschitz / (c.strong_convexity * n)


def convex_gap(M: float, distance: float, T: int) -> float:
    """Theorem 21: the excess risk after T steps on a loss that is convex and M-smooth."""
    return M * distance**2 / (2 * T)


def changed_slots(B: int, n: int, delta: float) -> float:
    """Lemma 13: but for a chance δ, a request changes at most this many of the sample's B slots."""
    return 10 * B / n * log(1 / delta)


def gaussian_sigma(shift: float, epsilon: float, delta: float) -> float:
    """Lemma 24, solved for σ: this noise hides the shift."""
    return shift / (sqrt(2) * root_gap(-log(delta), epsilon))


def learning_steps(c: Constants, L: float, n: int, I: int) -> float:
    """Theorems 9, 10, 28 and 30: learning takes T steps."""
    return I + log(c.diameter * c.strong_convexity * n / (2 * L)) / c.rate


def secret_sigma(c: Constants, L: float, n: int, I: float, epsilon: float, delta: float) -> float:
    """Theorem 9: the noise σ.

    Theorem 10 has L + mD in place of L. Theorem 14 has I × `partitioned_speedup` in place of I, and δ/2 in place of δ.
    """
    return 4 * sqrt(2) * L * geometric(c, I) / (c.strong_convexity * n * root_gap(-log(delta), epsilon))


def perfect_least_steps(c: Constants, d: int, epsilon: float, delta: float) -> float:
    """Theorem 28: I must be at least this."""
    return log(sqrt(2 * d) / (-math.expm1(-c.rate) * root_gap(2 * log(2 / delta), epsilon))) / c.rate


def perfect_steps(c: Constants, d: int, I: int, i: int, delta: float) -> float:
    """Theorem 28: request i takes T_i steps."""
    return I + log(log(4 * d * i) - log(delta)) / c.rate


def perfect_sigma(c: Constants, n: int, I: int, epsilon: float, delta: float) -> float:
    """Theorem 28: the noise σ."""
    gap = root_gap(2 * log(2 / delta) + 2 * epsilon, epsilon)
    return 8 * c.lipschitz * geometric(c, I) / (c.strong_convexity * n * gap)


def regularized_penalty(c: Constants, n: int, d: int, I: int, epsilon: float, delta: float) -> float:
    """Theorem 10: the penalty m, from the constants before regularization."""
    return (c.lipschitz * c.smoothness**1.5 * sqrt(-d * log(delta)) / (c.diameter * epsilon * n * I)) ** 0.4


def weak_penalty(c: Constants, n: int, d: int, I: int, xi: float, epsilon: float, delta: float) -> float:
    """Remark 31, and Theorem 30 at ξ = 1: the penalty m, from the constants before regularization."""
    root = c.lipschitz * sqrt(c.smoothness ** (1 + 1 / xi) * -d * log(delta) / I ** (1 / xi))
    return (root / (c.diameter * epsilon * n)) ** (2 * xi / (3 * xi + 1))


def weak_steps(I: int, i: int, xi: float) -> float:
    """Remark 31: request i takes T_i steps."""
    return i ** (2 * xi) * I


def weak_sigma(c: Constants, m: float, n: int, I: int, xi: float, epsilon: float, delta: float) -> float:
    """Remark 31: the noise σ, from the constants before regularization."""
    shrink = (c.smoothness / (m * I)) ** (1 / (2 * xi))
    return 2 * sqrt(2) * shrink * (c.lipschitz + m * c.diameter) / (m * n * root_gap(-log(delta), epsilon))


def partitioned_speedup(n: int, xi: float) -> float:
    """Theorem 14: one pass over the data buys n^((4−3ξ)/2) steps on the changed parts."""
    return n ** ((4 - 3 * xi) / 2)


def partitioned_learning_steps(c: Constants, n: int, I: int, xi: float, delta: float) -> float:
    """Theorem 14: learning takes T steps on each part."""
    start = c.diameter * c.strong_convexity * n**xi * (1 + 10 * log(2 / delta)) / c.lipschitz
    return I * partitioned_speedup(n, xi) + log(start) / c.rate


def partitioned_passes(c: Constants, n: int, I: int, i: int, xi: float, delta: float) -> float:
    """Theorem 14: request i has a budget of T_i passes over the data."""
    changed = 10 * (log(2 * i) - log(delta))
    return changed * (I + log(1 + i * changed) / (partitioned_speedup(n, xi) * c.rate))
