"""Each inequality of `certified.estimators.proof.bounds` against mpmath, on instances that nearly attain it."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from certified.estimators.proof import bounds
from proofs_check.checking.claim import SEARCH, Claim, Comparison, must
from proofs_check.claims.estimators.precise import MP, SOURCE, exact
from proofs_check.claims.estimators.problem import Random


def _within(measured: Any, bound: Any, **case: float) -> Comparison:
    """The formulas are themselves rounded, which `bounds.SLACK` pays for."""
    return Comparison(float(measured), float(bound), 1e-13 * abs(float(measured)), case)


def _sizes(rng: Random, count: int, low: float = -3, high: float = 1) -> list[float]:
    return (10 ** rng.uniform(low, high, count)).tolist()


def _lossy_sum(bound: Callable[[float, int, float], float], rng: Random) -> Comparison:
    """Every product but the first is just too small to change the running sum, so each addition loses a whole unit."""
    count = int(rng.choice([1, 2, 10, 200]))
    scale = 2.0 ** int(rng.integers(-30, 30))
    factors = np.array([rng.uniform(1, 1.01), *[0.999 * 2.0**-53] * (count - 1)]) * scale
    other = rng.uniform(1, 1.01) if count < 10 else 1.0
    *_, computed = accumulate((factors * other).tolist())
    true = (exact(factors) * other).sum()
    return _within(abs(computed - true), bound(bounds.UNIT, count if count > 1 else 0, float(true)), terms=count)


def score_error(rng: Random) -> Comparison:
    return _lossy_sum(bounds.score_error, rng)


def sum_error(rng: Random) -> Comparison:
    return _lossy_sum(bounds.sum_error, rng)


def residual_error(rng: Random) -> Comparison:
    """Logistic residuals at the score 0, where they are steepest. All their errors have one sign."""
    error, unit = _sizes(rng, 2, -6, -2)
    (weight,) = _sizes(rng, 1, -3, 6)
    own_units = 24.0
    each = 1 / (1 + MP.exp(-error)) + own_units * unit - 0.5
    bound = bounds.residual_error(unit, math.sqrt(weight) * error, 0.25, own_units, weight)
    return _within(MP.sqrt(weight) * each, bound, error=error, unit=unit, weight=weight)


def product_error(rng: Random) -> Comparison:
    """F is a number, and its error lengthens it."""
    size, error = _sizes(rng, 2)
    change = (MP.mpf(size) + error) ** 2 - MP.mpf(size) ** 2
    return _within(change, bounds.product_error(size, error), size=size, error=error)


def lowest_curvature(rng: Random) -> Comparison:
    """One Poisson record, whose curvature is e^score. The stored number, the true one and the score each err downward."""
    deviation, error, drift = _sizes(rng, 3, -3, -0.4)
    reference_score = MP.log(MP.mpf(1) - deviation - error)
    claimed = bounds.lowest_curvature(deviation, error, drift)
    return _within(claimed, MP.exp(reference_score - drift), deviation=deviation, error=error, drift=drift)


def distance(rng: Random) -> Comparison:
    """The curvature falls as fast as it may, so the slope at t is lowest (1 − e^(−Rt))/R − gradient."""
    gradient, lowest, leverage = _sizes(rng, 3, -2, 0)
    bound = bounds.distance(gradient, lowest, leverage)
    share = MP.mpf(gradient) * leverage / lowest
    if share >= 1:
        return must(bound == math.inf, f"no distance is claimed where νR is {float(share):.3g} and no optimum exists")
    return _within(-MP.log(1 - share) / leverage, bound, gradient=gradient, lowest=lowest, leverage=leverage)


def hessian_change(rng: Random) -> Comparison:
    """The curvature is e^drift times the reference one at the anchor, and grows as fast as it may."""
    drift, motion = _sizes(rng, 2, -3, 0.5)
    mean = MP.exp(drift) * MP.expm1(motion) / motion
    return _within(mean - 1, bounds.hessian_change(drift, motion), drift=drift, motion=motion)


def distance_after_step(rng: Random) -> Comparison:
    """The curvature falls as fast as it may, the stored one is too high, and the step stops short even of that."""
    residual, step, error, lowest, motion = _sizes(rng, 5, -3, 0)
    mean = -lowest * MP.expm1(-motion) / motion
    gradient = -(mean + error) * step - residual
    bound = bounds.distance_after_step(residual, step, error, lowest, motion)
    return _within(-gradient / mean - step, bound, residual=residual, step=step, error=error, motion=motion)


def intercept_curvature(rng: Random) -> Comparison:
    """One record. The intercept moves by 1, and the coefficient by whatever leaves the least curvature."""
    curvature, value, penalty, spent = _sizes(rng, 4, -2, 0)
    coefficient = -MP.mpf(curvature) * value / (MP.mpf(curvature) * value**2 + spent * penalty)
    least = curvature * (value * coefficient + 1) ** 2 + spent * penalty * coefficient**2
    claimed = bounds.intercept_curvature(curvature, curvature * value**2 / penalty, spent)
    return _within(claimed, least, curvature=curvature, value=value, penalty=penalty, spent=spent)


def residual_shift(rng: Random) -> Comparison:
    """One record that the optimum fits exactly, with no penalty."""
    value, coefficient = _sizes(rng, 2)
    residual = MP.mpf(value) * coefficient
    return _within(residual, bounds.residual_shift(float(value * residual), value**2), value=value)


def _instances(instance: Callable[[Random], Comparison], seed: int, scale: float) -> Iterator[Comparison]:
    rng = np.random.default_rng(seed)
    for _ in range(math.ceil(100 * scale)):
        yield instance(rng)


_STATEMENTS = {
    score_error: "(1) A score's rounding error is within a unit for each of its terms.",
    residual_error: "(2) The residuals' errors are within those that the scores pass on, and their own.",
    sum_error: "(3) A sum of products is within a unit for each addition in its longest chain.",
    product_error: "(4) If F moves by e, FᵀF moves by at most (2|F| + e)e.",
    lowest_curvature: "(5) The Hessian is at least the stored one, less its error and the scores' drift.",
    distance: "(6) If νR < 1, the optimum is within ν/(1 − νR).",
    hessian_change: "(7) The mean Hessian up to the optimum is near the reference one.",
    distance_after_step: "(8) After a step, the optimum is within the residual and the Hessian's error.",
    intercept_curvature: "(9) A share of the penalty buys a curvature in the free intercept.",
    residual_shift: "(10) The residuals' length at the optimum is near that at the anchor.",
}
CLAIMS = [
    Claim(
        f"estimator-inequality/{each.__name__.replace('_', '-')}", statement, SOURCE, SEARCH, partial(_instances, each)
    )
    for each, statement in _STATEMENTS.items()
]
