"""Losses, each given by its slope: the derivative of a record's loss in the logits, which lie on the last axis."""

from collections.abc import Callable

import torch
from torch import Tensor

Slope = Callable[[Tensor, Tensor], Tensor]


def _one_hot(logits: Tensor, labels: Tensor) -> Tensor:
    return torch.zeros_like(logits).scatter(-1, labels[..., None], 1.0)


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return logits.softmax(-1) - _one_hot(logits, labels)


def squared(logits: Tensor, labels: Tensor) -> Tensor:
    """Of |logits − one-hot label|²/2, which is quadratic for a linear network."""
    return logits - _one_hot(logits, labels)


def with_deviation(slope: Slope, strength: float) -> Slope:
    """The SD loss: adds `strength` (γ) times the logits' standard deviation, taken with divisor c for c classes."""

    def total(logits: Tensor, labels: Tensor) -> Tensor:
        centred = logits - logits.mean(-1, keepdim=True)
        deviation = (centred.square().mean(-1, keepdim=True) + 1e-12).sqrt()
        return slope(logits, labels) + centred / deviation * (strength / logits.shape[-1])

    return total if strength else slope


def doubt(logits: Tensor, labels: Tensor) -> Tensor:
    """Of log(1 − p), for the label's probability p: the cross-entropy's slope, times p/(1 − p)."""
    own = _one_hot(logits, labels)
    return (logits.softmax(-1) * own).sum(-1, keepdim=True) * (
        logits.masked_fill(own > 0, -torch.inf).softmax(-1) - own
    )


def distillation(temperature: float) -> Slope:
    """Of T² × the cross-entropy between the teacher's and the student's logits, both divided by T."""
    return lambda logits, teacher: (
        ((logits / temperature).softmax(-1) - (teacher / temperature).softmax(-1)) * temperature
    )


SLOPES = {"cross-entropy": cross_entropy, "squared": squared}
