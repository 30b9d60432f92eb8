"""How well scores tell members from other records."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.optimize import brentq

from certified.errors import real
from certified.lifecycle.inputs import floats


class Interval(NamedTuple):
    """An estimate with its 95% confidence interval.

    Attributes
    ----------
    value : float
        The estimate.
    low, high : float
        The interval's limits.
    """

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Success:
    """How well an attack did.

    Attributes
    ----------
    auc : Interval
        The area under the ROC curve. A value clearly below 0.5 is a leak too, since the attacker need only reverse
        the scores.
    true_positive_rate : Interval
        The share of the members that is found at `false_positive_rate`.
    false_positive_rate : float
        The rate that was asked for.
    """

    auc: Interval
    true_positive_rate: Interval
    false_positive_rate: float


def success(scores: Any, member: Any, false_positive_rate: float = 0.01) -> Success:
    """Measure how well an attack's scores tell members from other records.

    Parameters
    ----------
    scores : array of shape (records,)
        The scores, which are meant to be higher for members.
    member : array of shape (records,)
        True for each member. There must be both members and other records.
    false_positive_rate : float, default=0.01
        The share of the other records that may be taken for members.

    Returns
    -------
    Success

    Notes
    -----
    The intervals treat records as independent, and leave out the spread between training runs. The rate's interval
    allows for the threshold's error, so its lower limit is 0 with fewer than 4.4/`false_positive_rate` non-members.

    Examples
    --------
    >>> from empirical import attacks
    >>> attacks.success([0.1, 0.4, 0.3, 0.9], member=[False, False, True, True]).auc.value
    0.75
    """
    scores = floats("scores", scores)
    member = np.asarray(member)
    false_positive_rate = real("false_positive_rate", false_positive_rate, 0, 1)
    if scores.ndim != 1 or member.shape != scores.shape or member.dtype != bool or np.isnan(scores).any():
        raise ValueError("there must be a score, and true or false in member, for each record")
    if member.all() or not member.any():
        raise ValueError("there must be both members and other records")
    members = scores[member]
    others = scores[~member]
    return Success(
        auc=_auc(members, others),
        true_positive_rate=_true_positive_rate(members, others, false_positive_rate),
        false_positive_rate=false_positive_rate,
    )


def _auc(members: Any, others: Any) -> Interval:
    """Use a score interval on Hanley and McNeil's variance, which keeps a width when the sides do not overlap."""
    m = len(members)
    n = len(others)
    rank_sum = stats.rankdata(np.r_[members, others])[:m].sum()
    observed = float((rank_sum - m * (m + 1) / 2) / (m * n))

    def excess(auc: float) -> float:
        correlation = ((m + n) / 2 - 1) * ((1 - auc) / (2 - auc) + auc / (1 + auc))
        variance = auc * (1 - auc) * (1 + correlation) / (m * n)
        return abs(observed - auc) - 1.96 * math.sqrt(variance)

    def limit_toward(end: float) -> float:
        if observed == end:
            return end
        inside = min(max(observed, 1e-12), 1 - 1e-12)
        return brentq(excess, inside, end)

    return Interval(value=observed, low=limit_toward(0.0), high=limit_toward(1.0))


def _true_positive_rate(members: Any, others: Any, false_positive_rate: float) -> Interval:
    """Use limits that allow both for the members' sampling and for the threshold's, and assume no distribution."""
    thresholds = np.r_[np.inf, np.sort(others)[::-1], -np.inf]

    def found(rank: int) -> int:
        """Count the members that score above the other record of this rank."""
        return int((members > thresholds[rank]).sum())

    # Each of the two errors takes half of the 5%.
    fewest, most = map(int, stats.binom.interval(0.975, len(others), false_positive_rate))
    strict = stats.binomtest(found(fewest), len(members)).proportion_ci(0.975)
    lenient = stats.binomtest(found(most + 1), len(members)).proportion_ci(0.975)
    value = found(int(false_positive_rate * len(others)) + 1) / len(members)
    return Interval(value=value, low=float(strict.low), high=float(lenient.high))
