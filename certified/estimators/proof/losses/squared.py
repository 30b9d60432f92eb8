"""Half the squared error."""

import math
from typing import Any

from certified.estimators.compiled import kernel
from certified.estimators.proof.losses.base import Arithmetic, Loss, Scale
from certified.lifecycle.inputs import Array

KIND = 0


@kernel
def residuals(scores: Array, targets: Array, out: Array) -> None:
    for record in range(len(targets)):
        out[record, 0] = scores[record, 0] - targets[record]


@kernel
def factor(scores: Array, out: Array) -> None:
    out[0, 0] = 1.0


@kernel
def drift(scores: Array, reference: Array, live: Array) -> float:
    return 0.0


def _precisely(arithmetic: Arithmetic, scores: Any, targets: Array) -> tuple[Any, Any]:
    return arithmetic.add(scores, -targets[:, None]), scores


def _scale(mean: float, variance: float, mean_square: float, intercept: bool) -> Scale:
    spread = variance if intercept else mean_square
    return Scale(math.sqrt(spread), 1.0, None if spread else mean * intercept)


LOSS = Loss(KIND, outputs=1, curvature=1.0, curvature_rate=0.0, own_units=0.0, precisely=_precisely, scale=_scale)
