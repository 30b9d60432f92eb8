"""What the proof needs to know of a loss."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Arithmetic(NamedTuple):
    """Operations on arrays of numbers that are more precise than float64. They also take floats."""

    add: Any
    multiply: Any
    divide: Any
    exp: Any
    rounded: Callable[[Any], Any]  # to float64


class Loss(NamedTuple):
    """A record's loss, as a function of its `outputs` scores. The *residuals* are its derivatives in them.

    A loss's file also has three kernels, which `losses.__init__` finds by `kind`:

    - `residuals(scores, targets, out)`, for a block of records;
    - `factor(scores, out)`, a matrix B for one record such that BᵀB is its Hessian in the scores, each entry to within
      `own_units` of itself;
    - `drift(scores, reference, live)`, a τ such that no live record's Hessians at the two differ by more than e^τ.
    """

    kind: int
    outputs: int
    curvature: float  # the most that a record's Hessian in its scores can be
    curvature_rate: float  # if no score moves by more than t, that Hessian changes by at most e^(rate × t)
    own_units: float  # the rounding error of a record's residuals, beyond one unit of their own size
    # (arithmetic, scores, targets) → the residuals, and scores with the same Hessian that lose nothing as float64
    precisely: Callable[[Arithmetic, Any, Any], tuple[Any, Any]]
    # The targets' mean, variance and mean square, and whether there is an intercept → see `Scale`
    scale: Callable[[float, float, float, bool], "Scale"] = lambda *_: Scale(1.0, 0.25)
    # The highest score → a factor on `curvature` and `own_units`, for a loss whose curvature has no limit
    growth: Callable[[float], float] | None = None
    averaged: bool = False  # the penalty is multiplied by the weights' sum


class Scale(NamedTuple):
    """What the grid needs to know of the targets. It must be the same to the bit on every machine."""

    unit: float  # `noise` is relative to this size of a score
    curvature: float  # of a typical record
    constant: float | None = None  # if there is nothing to fit, the score that the release gives every record
