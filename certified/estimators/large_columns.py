"""A distance bound for problems that are too wide for a Hessian and have a few columns of large values.

The penalty's curvature says almost nothing about such a column's coefficient, once that is multiplied by its scale.
"""

import math
from typing import Any

import numpy as np

from certified.estimators import hessian
from certified.estimators.bounds import Singular, invert, local_distance
from certified.estimators.problem import Point, Problem, length
from certified.estimators.scales import Scales
from certified.lifecycle.inputs import Array

LARGE = 8  # the least scale of a large column
MOST = 512  # parameters


def choose(problem: Problem, scales: Scales) -> Any:
    """Which columns are large, as a mask. A free intercept counts, since it has no penalty."""
    order = np.argsort(-scales.columns, kind="stable")[: MOST // problem.link.outputs]
    large = np.zeros(problem.columns, dtype=bool)
    large[order] = scales.columns[order] >= LARGE
    large[-1] |= problem.free
    return large


def distance(problem: Problem, point: Point, scales: Scales) -> tuple[float, float]:
    """A bound on |S(θ − θ*)| at a point just evaluated, and the part of it that is rounding.

    H is at least I/2 on the other columns, and on the large ones the penalty plus a small share of their own part.
    """
    assert point.norms is not None
    link, large = problem.link, choose(problem, scales)
    if not large.any():
        return math.inf, math.inf
    mask, scale = np.tile(large, link.outputs), np.tile(scales.columns, link.outputs)
    others = problem.weight * link.curvature * float(np.square(point.norms[: problem.columns][~large]).sum())
    matrix, mass, slop, _, _ = hessian.compute(problem, point.params, large, 1 / (2.01 * others + 1))
    root = np.sqrt(np.maximum(matrix.diagonal(), problem.penalty[mask]))
    total = float(np.sum(mass / root**2))
    try:
        _, jacobi, reach = invert(matrix, root, scale[mask], total, slop * total)
    except Singular:
        return math.inf, math.inf
    reach = max(reach, 2 * float(scale[~mask].max(initial=0)) ** 2)
    turn = link.bend * length(point.norms[: problem.columns] / scales.columns)
    drift = min(4 * link.bend * problem.blur(point.params, scales), 100)

    def bound(gradient: Array) -> float:
        slope = math.sqrt(jacobi * np.square(gradient[mask] / root).sum() + 2 * np.square(gradient[~mask]).sum())
        slope += math.sqrt(problem.weight * link.curvature * math.exp(drift)) * point.blur
        return problem.stretch(scales) * local_distance(slope, drift, reach, turn) if drift < 100 else math.inf

    return bound(np.abs(point.gradient) + point.error), bound(point.error)
