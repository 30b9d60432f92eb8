"""Losses, each given by its slope: the derivative of a record's loss in the logits, which lie on the last axis."""

from collections.abc import Callable

import torch
from torch import Tensor

# A slope takes logits and targets, and has the logits' shape.
Slope = Callable[[Tensor, Tensor], Tensor]


def _one_hot(logits: Tensor, labels: Tensor) -> Tensor:
    return torch.zeros_like(logits).scatter(-1, labels[..., None], 1.0)


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the slope of −log p, where p is the label's probability."""
    return logits.softmax(-1) - _one_hot(logits, labels)


def squared(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the slope of ‖logits − one-hot label‖²/2, which is quadratic for a linear network."""
    return logits - _one_hot(logits, labels)


def with_deviation(slope: Slope, strength: float) -> Slope:
    """Make the SD loss, which adds `strength` (γ) times the logits' standard deviation, with divisor c for c classes."""
    if strength == 0:
        return slope

    def total(logits: Tensor, labels: Tensor) -> Tensor:
        centred = logits - logits.mean(-1, keepdim=True)
        deviation = (centred.square().mean(-1, keepdim=True) + 1e-12).sqrt()
        return slope(logits, labels) + centred / deviation * (strength / logits.shape[-1])

    return total


def doubt(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the slope of log(1 − p), for the label's probability p. It is the cross-entropy's, times p/(1 − p)."""
    one_hot = _one_hot(logits, labels)
    probability = (logits.softmax(-1) * one_hot).sum(-1, keepdim=True)
    among_others = logits.masked_fill(one_hot > 0, -torch.inf).softmax(-1)
    return probability * (among_others - one_hot)


def distillation(temperature: float) -> Slope:
    """Make the slope of T² × the cross-entropy between the teacher's and the student's logits, both divided by T."""

    def slope(logits: Tensor, teacher_logits: Tensor) -> Tensor:
        student = (logits / temperature).softmax(-1)
        teacher = (teacher_logits / temperature).softmax(-1)
        return (student - teacher) * temperature

    return slope


SLOPES = {"cross-entropy": cross_entropy, "squared": squared}
