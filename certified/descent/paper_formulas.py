"""The formulas of Descent-to-Delete as printed, to compare with the paper line by line.

Names are the paper's: n is the initial size, d the number of parameters, I the step budget, i the
request's number. `c` holds L, M, m, D and γ. Numbers are those of the PMLR version.
"""

import math
from math import log, sqrt

from certified.descent.constants import Constants


def root_gap(base: float, epsilon: float) -> float:
    """√(base + ε) − √base, without cancellation."""
    return epsilon / (sqrt(base + epsilon) + sqrt(base))


def geometric(c: Constants, steps: float) -> float:
    """γ^I/(1 − γ^I)."""
    return c.contraction(steps) / -math.expm1(-c.rate * steps)


def sensitivity(c: Constants, n: int) -> float:
    """Lemma 8."""
    return 2 * c.lipschitz / (c.strong_convexity * n)


def convex_gap(M: float, distance: float, T: int) -> float:
    """Theorem 21."""
    return M * distance**2 / (2 * T)


def changed_slots(B: int, n: int, delta: float) -> float:
    """Lemma 13."""
    return 10 * B / n * log(1 / delta)


def gaussian_sigma(shift: float, epsilon: float, delta: float) -> float:
    """Lemma 24, solved for σ."""
    return shift / (sqrt(2) * root_gap(-log(delta), epsilon))


def learning_steps(c: Constants, L: float, n: int, I: int) -> float:
    """T in Theorems 9, 10, 28 and 30."""
    return I + log(c.diameter * c.strong_convexity * n / (2 * L)) / c.rate


def secret_sigma(c: Constants, L: float, n: int, I: float, epsilon: float, delta: float) -> float:
    """Theorem 9; Theorem 10 with L + mD for L; Theorem 14 with Ip for I and δ/2 for δ."""
    return 4 * sqrt(2) * L * geometric(c, I) / (c.strong_convexity * n * root_gap(-log(delta), epsilon))


def perfect_least_steps(c: Constants, d: int, epsilon: float, delta: float) -> float:
    """Theorem 28's condition on I."""
    return log(sqrt(2 * d) / (-math.expm1(-c.rate) * root_gap(2 * log(2 / delta), epsilon))) / c.rate


def perfect_steps(c: Constants, d: int, I: int, i: int, delta: float) -> float:
    """T_i in Theorem 28."""
    return I + log(log(4 * d * i) - log(delta)) / c.rate


def perfect_sigma(c: Constants, n: int, I: int, epsilon: float, delta: float) -> float:
    """Theorem 28."""
    gap = root_gap(2 * log(2 / delta) + 2 * epsilon, epsilon)
    return 8 * c.lipschitz * geometric(c, I) / (c.strong_convexity * n * gap)


def regularized_penalty(c: Constants, n: int, d: int, I: int, epsilon: float, delta: float) -> float:
    """m in Theorem 10, from the constants before regularization."""
    return (c.lipschitz * c.smoothness**1.5 * sqrt(-d * log(delta)) / (c.diameter * epsilon * n * I)) ** 0.4


def weak_penalty(c: Constants, n: int, d: int, I: int, xi: float, epsilon: float, delta: float) -> float:
    """m in Remark 31, and in Theorem 30 at ξ = 1, from the constants before regularization."""
    root = c.lipschitz * sqrt(c.smoothness ** (1 + 1 / xi) * -d * log(delta) / I ** (1 / xi))
    return (root / (c.diameter * epsilon * n)) ** (2 * xi / (3 * xi + 1))


def weak_steps(I: int, i: int, xi: float) -> float:
    """T_i in Remark 31."""
    return i ** (2 * xi) * I


def weak_sigma(c: Constants, m: float, n: int, I: int, xi: float, epsilon: float, delta: float) -> float:
    """Remark 31, from the constants before regularization."""
    shrink = (c.smoothness / (m * I)) ** (1 / (2 * xi))
    return 2 * sqrt(2) * shrink * (c.lipschitz + m * c.diameter) / (m * n * root_gap(-log(delta), epsilon))


def partitioned_speedup(n: int, xi: float) -> float:
    """n^((4−3ξ)/2) in Theorem 14: the steps that one pass over the data buys on the changed parts."""
    return n ** ((4 - 3 * xi) / 2)


def partitioned_learning_steps(c: Constants, n: int, I: int, xi: float, delta: float) -> float:
    """T in Theorem 14."""
    start = c.diameter * c.strong_convexity * n**xi * (1 + 10 * log(2 / delta)) / c.lipschitz
    return I * partitioned_speedup(n, xi) + log(start) / c.rate


def partitioned_passes(c: Constants, n: int, I: int, i: int, xi: float, delta: float) -> float:
    """T_i in Theorem 14."""
    changed = 10 * (log(2 * i) - log(delta))
    return changed * (I + log(1 + i * changed) / (partitioned_speedup(n, xi) * c.rate))
