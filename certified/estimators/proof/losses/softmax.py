"""The cross-entropy of three or more classes, whose targets are their positions."""

import math
from typing import Any

import numpy as np

from certified.estimators.compiled import inlined, kernel
from certified.estimators.proof.arithmetic import LOWEST_EXPONENT, exp
from certified.estimators.proof.losses.base import Arithmetic, Loss
from certified.lifecycle.inputs import Array

KIND = 2


@inlined
def _top(scores: Array, record: int) -> float:
    top = scores[record, 0]
    for output in range(1, scores.shape[1]):
        top = max(top, scores[record, output])
    return top


@kernel
def chances(scores: Array, out: Array) -> None:
    """Each record's probabilities."""
    count, outputs = scores.shape
    for record in range(count):
        top = _top(scores, record)
        for output in range(outputs):
            out[record, output] = scores[record, output] - top
    flat = out.reshape(-1)
    for place in range(count * outputs):
        flat[place] = exp(flat[place])
    for record in range(count):
        total = 0.0
        for output in range(outputs):
            total += out[record, output]
        scale = 1 / total
        for output in range(outputs):
            out[record, output] *= scale


@inlined
def _others(values: Array, record: int, left_out: int) -> float:
    """One less a probability, which a subtraction would not give precisely."""
    total = 0.0
    for output in range(values.shape[1]):
        total += values[record, output] if output != left_out else 0.0
    return total


@kernel
def residuals(scores: Array, targets: Array, out: Array) -> None:
    chances(scores, out)
    for record in range(len(targets)):
        label = int(targets[record])
        out[record, label] = -_others(out, record, label)


@kernel
def factor(scores: Array, out: Array) -> None:
    outputs = len(scores)
    found = np.empty((1, outputs))
    chances(scores.reshape(1, outputs), found)
    for row in range(outputs):
        root = math.sqrt(found[0, row])
        for column in range(outputs):
            out[row, column] = -root * found[0, column]
        out[row, row] = root * _others(found, 0, row)


@kernel
def drift(scores: Array, reference: Array, live: Array) -> float:
    largest = 0.0
    for record in range(len(live)):
        top = _top(scores, record)
        reference_top = _top(reference, record)
        least = np.inf
        most = -np.inf
        for output in range(scores.shape[1]):
            now = max(scores[record, output] - top, LOWEST_EXPONENT)
            change = now - max(reference[record, output] - reference_top, LOWEST_EXPONENT)
            least = min(least, change)
            most = max(most, change)
        largest = max(largest, (most - least) * live[record])
    return largest


def _precisely(arithmetic: Arithmetic, scores: Any, targets: Array) -> tuple[Any, Any]:
    # The second round separates large scores that are equal as floats.
    for _ in range(2):
        top = np.take_along_axis(scores, arithmetic.rounded(scores).argmax(axis=1, keepdims=True), axis=1)
        scores = arithmetic.add(scores, -top)
    odds = arithmetic.exp(scores)
    total = odds[:, :1]
    for output in range(1, odds.shape[1]):
        total = arithmetic.add(total, odds[:, output : output + 1])
    is_label = targets[:, None] == np.arange(odds.shape[1])
    return arithmetic.add(arithmetic.divide(odds, total), -is_label.astype(float)), scores


def loss(classes: int) -> Loss:
    return Loss(KIND, classes, curvature=0.5, curvature_rate=2.0, own_units=12.0 * classes + 24, precisely=_precisely)
