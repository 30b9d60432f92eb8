"""The logistic loss of two classes, whose targets are 0 and 1."""

import math
from typing import Any

import numpy as np

from certified.estimators.compiled import kernel
from certified.estimators.proof.arithmetic import LOWEST_EXPONENT, bits_of, exp, from_bits
from certified.estimators.proof.losses.base import Arithmetic, Loss
from certified.lifecycle.inputs import Array

KIND = 1


@kernel
def residuals(scores: Array, targets: Array, out: Array) -> None:
    # Flat views let the loop vectorise.
    flat_scores = scores.reshape(-1)
    flat_out = out.reshape(-1)
    for record in range(len(targets)):
        sign = 1 - 2 * targets[record]
        wrongness = sign * flat_scores[record]
        odds = exp(-abs(wrongness))
        flat_out[record] = sign * (1.0 if wrongness > 0 else odds) / (1 + odds)


@kernel
def factor(scores: Array, out: Array) -> None:
    odds = exp(-abs(scores[0]))
    out[0, 0] = math.sqrt(odds) / (1 + odds)


@kernel
def drift(scores: Array, reference: Array, live: Array) -> float:
    # The curvature depends on a score's size alone.
    flat_scores = scores.reshape(-1)
    flat_reference = reference.reshape(-1)
    largest = 0
    for record in range(len(live)):
        change = max(-abs(flat_scores[record]), LOWEST_EXPONENT) - max(-abs(flat_reference[record]), LOWEST_EXPONENT)
        largest = max(largest, bits_of(abs(change) * live[record]))
    return from_bits(largest)


def _precisely(arithmetic: Arithmetic, scores: Any, targets: Array) -> tuple[Any, Any]:
    positive = arithmetic.rounded(scores) > 0
    odds = arithmetic.exp(np.where(positive, -scores, scores))
    chances = arithmetic.divide(np.where(positive, 1.0, odds), arithmetic.add(odds, 1.0))
    return arithmetic.add(chances, -targets[:, None]), scores


LOSS = Loss(KIND, outputs=1, curvature=0.25, curvature_rate=1.0, own_units=24.0, precisely=_precisely)
