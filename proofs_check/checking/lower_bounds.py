"""Lower bounds on ε, from two samples of a statistic. Each bound is wrong with probability at most `risk`."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.optimize import brentq

from certified.lifecycle.inputs import Array
from certified.mechanism.calibration import gaussian_log_delta

LARGEST_SHIFT = 30  # standard deviations; beyond it nothing changes for a user, and the t law would overflow


class Interval(NamedTuple):
    low: Any
    high: Any


def proportion_bounds(count: Any, total: int, risk: float) -> Interval:
    """Clopper and Pearson's interval. Each end fails with probability at most `risk`."""
    low = stats.beta.ppf(risk, np.maximum(count, 1), total - count + 1)
    high = stats.beta.isf(risk, count + 1, np.maximum(total - count, 1))
    return Interval(np.where(count > 0, low, 0.0), np.where(count < total, high, 1.0))


def by_counting(one: Array, other: Array, thresholds: list[float], delta: float, risk: float) -> float:
    """From P(S) ≤ e^ε Q(S) + δ, for S on either side of each threshold and either sample as P."""

    def chance_above(sample: Array) -> Interval:
        counts = (sample[:, None] > thresholds).sum(axis=0)
        return proportion_bounds(counts, len(sample), risk / (4 * len(thresholds)))

    p = chance_above(one)
    q = chance_above(other)
    likely = np.array([p.low, q.low, 1 - p.high, 1 - q.high])
    rare = np.array([q.high, p.high, 1 - q.low, 1 - p.low])
    return math.log(max(((likely - delta) / rare).max(), 1.0))


def if_gaussian(one: Array, other: Array, delta: float, risk: float) -> float:
    """The ε of two Gaussians whose distance is at the low end of its noncentral t interval."""
    gap = abs(one.mean() - other.mean())
    if gap == 0:
        return 0.0
    spread = math.sqrt((one.var(ddof=1) + other.var(ddof=1)) / 2)
    freedom = 2 * len(one) - 2
    precision = math.sqrt(len(one) / 2)
    t_score = gap / max(spread, gap / LARGEST_SHIFT) * precision

    def surprise(shift: float) -> float:
        # The sign of the gap was not fixed in advance, hence half the risk.
        return float(np.nan_to_num(stats.nct.sf(t_score, freedom, shift * precision))) - risk / 2

    if surprise(0) >= 0:
        return 0.0
    shift = brentq(surprise, 0, t_score / precision + 1)
    if delta == 0:
        return math.inf
    if gaussian_log_delta(shift, 0.0) <= math.log(delta):
        return 0.0
    return float(brentq(lambda epsilon: gaussian_log_delta(shift, epsilon) - math.log(delta), 0, 1e4))
