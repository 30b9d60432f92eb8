"""Judge measurements by Definition 2.8. Method and limits: docs/guides/streams.md."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from certified.lifecycle.inputs import Array

LEAST_REQUESTS = 16
DRIFT = 3.0  # how many times worse the error may get and still count as independent of the stream's length
# From the first half of the fitted range to the second, a power of i keeps its exponent, and a power of
# log i keeps about 0.71 of it.
STEADY = 0.85
STEEPENING = 1.8


@dataclass(frozen=True)
class Estimate:
    """With a 95% interval."""

    value: float
    error: float

    @property
    def low(self) -> float:
        return self.value - self.error

    @property
    def high(self) -> float:
        return self.value + self.error


UNKNOWN = Estimate(math.nan, math.nan)  # every comparison with it is false


@dataclass(frozen=True)
class Judgement:
    verdict: str  # strong, weak, neither or undecided
    reason: str
    exponent: Estimate  # p in C_i/C_1 ∝ i^p, over requests √N to N
    logarithmic: float  # the p that log i has over the same requests
    log_drift: Estimate  # log of the error late in the stream over the error early in it


def usual_requests(refit: Any) -> Any:
    """A mask that leaves out the refits, unless they are how the method works."""
    return ~refit if 2 * refit.sum() < len(refit) else np.ones(len(refit), dtype=bool)


def judged_costs(passes: Array, used: Any) -> Array:
    """Each request counts as one pass at least, unless that would hide a clear growth among the `used` requests.

    Where most requests read a single record, one that reads them all would otherwise look like a thousandfold growth.
    """
    return passes if _outgrows_logarithm(passes, used) else np.maximum(passes, 1.0)


def judge(passes: Array, refit: Any, errors: Array) -> Judgement:
    """`passes` and `refit` have an entry for each request from the first. `errors` are samples, in order."""
    count = len(passes)
    used = usual_requests(refit)
    costs = judged_costs(passes, used)
    whole, limit = _fit(costs, used, 0.5, 1)
    first, _ = _fit(costs, used, 0.5, 0.75)
    second, second_limit = _fit(costs, used, 0.75, 1)
    drift = _drift(errors)
    bend = Estimate(second.value - STEADY * first.value, math.hypot(second.error, STEADY * first.error))
    faster = _outgrows_logarithm(costs, used)

    if count < LEAST_REQUESTS:
        verdict = "undecided", f"fewer than {LEAST_REQUESTS} requests were measured"
    elif drift.low > math.log(DRIFT):
        verdict = "neither", "the error grows along the stream"
    elif faster and bend.high < 0:
        verdict = "neither", "cost grows faster than log i, but slower than a power of i"
    elif not (drift.value <= math.log(DRIFT) and drift.high <= 2 * math.log(DRIFT)):
        verdict = "undecided", "the error may be growing along the stream"
    elif faster and second.value > STEEPENING * first.value:
        verdict = "undecided", "cost grows ever faster, and follows no single power of i"
    elif faster and bend.low > 0:
        verdict = "weak", "cost grows like a power of i, and the error does not grow"
    elif whole.value <= 1.1 * limit and whole.high <= 1.5 * limit and not second.low > 1.1 * second_limit:
        verdict = "strong", "cost grows no faster than log i, and the error does not grow"
    else:
        verdict = "undecided", "cost follows neither a logarithm nor a power of i clearly"
    return Judgement(*verdict, exponent=whole, logarithmic=limit, log_drift=drift)


def binned(numbers: Any, values: Array, bins: int) -> tuple[Array, Array]:
    """The geometric mean of `numbers` and the mean of `values`, in bins of equal width in log(numbers)."""
    logs = np.log(numbers)
    starts = np.unique(np.searchsorted(logs, np.linspace(logs[0], logs[-1], bins + 1)[:-1]))
    sizes = np.diff([*starts, len(logs)])
    return np.exp(np.add.reduceat(logs, starts) / sizes), np.add.reduceat(values, starts) / sizes


def _fit(costs: Array, used: Any, start: float, end: float) -> tuple[Estimate, float]:
    """The cost's exponent over the requests from N^start to N^end, and the exponent that log i has there."""
    count = len(costs)
    numbers = np.arange(1, count + 1)
    chosen = used & (numbers >= count**start) & (numbers <= count**end)
    return _exponent(numbers[chosen], costs[chosen]), _exponent(numbers[chosen], np.log1p(numbers[chosen])).value


def _outgrows_logarithm(costs: Array, used: Any) -> bool:
    """Whether both halves of the fitted range are clearly steeper than log i."""
    halves = _fit(costs, used, 0.5, 0.75), _fit(costs, used, 0.75, 1)
    return all(exponent.low > limit for exponent, limit in halves)


def _exponent(numbers: Any, costs: Array) -> Estimate:
    # Means of bins, because single costs can be zero and neighbours are correlated.
    if len(numbers) < 3:
        return UNKNOWN
    if not costs.any():
        return Estimate(0.0, 0.0)
    x, y = binned(numbers, costs, 12)
    if len(x) < 3 or not (y > 0).all():
        return UNKNOWN
    if np.ptp(y) <= 1e-12 * y[0]:
        return Estimate(0.0, 0.0)
    line = stats.linregress(np.log(x), np.log(y))
    return Estimate(float(line.slope), float(line.stderr * stats.t.ppf(0.975, len(x) - 2)))


def _drift(errors: Array) -> Estimate:
    third = len(errors) // 3
    if third < 3:
        return UNKNOWN
    early = np.log(errors[:third])
    late = np.log(errors[-third:])
    spread = math.sqrt((early.var(ddof=1) + late.var(ddof=1)) / third)
    return Estimate(float(late.mean() - early.mean()), float(spread * stats.t.ppf(0.975, 2 * third - 2)))
