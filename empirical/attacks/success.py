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
    """With its 95% limits."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Success:
    auc: Interval  # below 0.5 is a leak too: the attacker need only reverse the scores
    true_positive_rate: Interval
    false_positive_rate: float


def success(scores: Any, member: Any, false_positive_rate: float = 0.01) -> Success:
    """For scores that are meant to be higher where `member` is true."""
    scores, member, rate = (
        floats("scores", scores),
        np.asarray(member),
        real("false_positive_rate", false_positive_rate, 0, 1),
    )
    if scores.ndim != 1 or member.shape != scores.shape or member.dtype != bool or np.isnan(scores).any():
        raise ValueError("there must be a score, and true or false in member, for each record")
    if member.all() or not member.any():
        raise ValueError("there must be both members and other records")
    inside, outside = scores[member], scores[~member]
    return Success(_auc(inside, outside), _true_positives(inside, outside, rate), rate)


def _auc(inside: Any, outside: Any) -> Interval:
    """With a score interval on Hanley and McNeil's variance, which keeps a width when the sides do not overlap."""
    m, n = len(inside), len(outside)
    found = float((stats.rankdata(np.r_[inside, outside])[:m].sum() - m * (m + 1) / 2) / (m * n))

    def excess(auc: float) -> float:
        pairs = ((m + n) / 2 - 1) * ((1 - auc) / (2 - auc) + auc / (1 + auc))
        return abs(found - auc) - 1.96 * math.sqrt(auc * (1 - auc) * (1 + pairs) / (m * n))

    middle = min(max(found, 1e-12), 1 - 1e-12)
    low, high = (end if found == end else brentq(excess, middle, end) for end in (0.0, 1.0))
    return Interval(found, low, high)


def _true_positives(inside: Any, outside: Any, rate: float) -> Interval:
    """The limits allow both for the members' sampling and for the threshold's, and assume no distribution."""
    falling = np.r_[np.inf, np.sort(outside)[::-1], -np.inf]
    fewest, most = map(int, stats.binom.interval(0.975, len(outside), rate))
    found, low, high = (
        int((inside > falling[rank]).sum()) for rank in (int(rate * len(outside)) + 1, fewest, most + 1)
    )
    limits = [stats.binomtest(count, len(inside)).proportion_ci(0.975) for count in (low, high)]
    return Interval(found / len(inside), float(limits[0].low), float(limits[1].high))
