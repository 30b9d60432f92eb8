"""The Poisson loss e^s − y s, for counts y whose mean is e^s."""

import math
from typing import Any

from certified.estimators.compiled import kernel
from certified.estimators.proof.arithmetic import LOWEST_EXPONENT, exp
from certified.estimators.proof.losses.base import Arithmetic, Loss, Scale
from certified.lifecycle.inputs import Array

KIND = 3
_HIGHEST = 150.0  # score. A higher one is lowered to this, and nothing is proved at such a point
_NO_COUNT = -750.0  # a score whose exponential is 0 in float64


@kernel
def residuals(scores: Array, targets: Array, out: Array) -> None:
    flat_scores = scores.reshape(-1)
    flat_out = out.reshape(-1)
    for record in range(len(targets)):
        flat_out[record] = exp(min(flat_scores[record], _HIGHEST)) - targets[record]


@kernel
def factor(scores: Array, out: Array) -> None:
    out[0, 0] = math.sqrt(exp(min(scores[0], _HIGHEST)))


@kernel
def drift(scores: Array, reference: Array, live: Array) -> float:
    largest = 0.0
    for record in range(len(live)):
        then = min(max(reference[record, 0], LOWEST_EXPONENT), _HIGHEST)
        largest = max(largest, abs(max(scores[record, 0], LOWEST_EXPONENT) - then) * live[record])
    return largest


def _precisely(arithmetic: Arithmetic, scores: Any, targets: Array) -> tuple[Any, Any]:
    return arithmetic.add(arithmetic.exp(scores), -targets[:, None]), scores


def _scale(mean: float, variance: float, mean_square: float, intercept: bool) -> Scale:
    # Large counts fix their logarithm more finely. With none at all, the best intercept is −∞.
    constant = _NO_COUNT if intercept and mean == 0 else None
    return Scale(1 / math.sqrt(max(mean, 1.0)), mean or 1.0, constant)


def _growth(highest: float) -> float:
    return math.exp(max(highest, -100.0)) if highest < _HIGHEST else math.inf


LOSS = Loss(
    KIND,
    outputs=1,
    curvature=1.0,
    curvature_rate=1.0,
    own_units=170.0,
    precisely=_precisely,
    scale=_scale,
    growth=_growth,
    averaged=True,
)
