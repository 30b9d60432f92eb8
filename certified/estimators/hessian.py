"""Computing a problem's Hessian, with a bound on its rounding."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import dsyrk

from certified.estimators.links import UNIT
from certified.estimators.problem import FEW, WIDE_UNIT, Problem
from certified.lifecycle.inputs import Array

CHUNK = 2048  # rows summed at once


class Hessian(NamedTuple):
    upper: Array
    mass: Array  # no entry's terms add up, in size, to more than the root of two of these multiplied
    share: float  # of that, the most that rounding can be
    scores: Array | None  # at which it was taken
    longest: float  # of the rows, each divided by the scale


def longest_row(rows: Array, scale: Array) -> float:
    return math.sqrt(np.einsum("ij,ij->i", *[rows if scale[scale.argmax()] == 1 else rows / scale] * 2).max())


def pieces(problem: Problem, params: Array, chosen: Any = None) -> Iterator[tuple[Array, Array]]:
    """Dense rows, or their `chosen` columns, and their scores, a chunk at a time."""
    table, height = problem.table(params), min(CHUNK, max(2**21 // problem.size, 256)) if chosen is None else CHUNK
    height = FEW if problem.wide and problem.size <= 64 else height
    places = None if chosen is None else np.flatnonzero(chosen)
    problem.gradients += len(problem.records)
    for block, targets, _ in problem.blocks():
        for start in range(0, len(targets), height):
            rows = problem.centred(block[start : start + height])
            some = rows if places is None else rows[:, places]
            yield some if problem.dense else some.toarray(), problem.times(rows, table)


def compute(
    problem: Problem, params: Array, chosen: Any = None, share: float = 1.0, scale: Array | None = None
) -> Hessian:
    """On the `chosen` columns, with the records' part multiplied by `share`."""
    outputs, kept = problem.link.outputs, slice(None) if chosen is None else chosen
    penalty = problem.penalty.reshape(outputs, -1)[:, kept].ravel()
    upper, mass = np.zeros((len(penalty),) * 2, np.longdouble if problem.wide else float, "F"), np.zeros(len(penalty))
    scores, longest, chain = [], 0.0, 0.0
    for rows, found in pieces(problem, params, chosen):
        some, part = gram(problem, rows, found)
        upper += some
        mass += part
        chain = max(chain, len(rows)) + (WIDE_UNIT / UNIT if problem.wide else 1)
        if problem.link.bend and scale is not None:
            scores.append(found)
            longest = max(longest, longest_row(rows, scale))
    upper = upper.astype(float, copy=False)
    upper *= share
    upper[np.diag_indices(len(penalty))] += penalty
    mass = share * mass + penalty
    if problem.stiffness is not None:
        upper += np.triu(np.kron(np.ones((outputs, outputs)), np.diag(problem.stiffness[kept])))
        mass += np.tile(problem.stiffness[kept], outputs)
    return Hessian(
        upper, mass, (chain + problem.link.weight_error) * UNIT, np.concatenate(scores) if scores else None, longest
    )


def gram(problem: Problem, rows: Array, scores: Array) -> tuple[Array, Array]:
    """The upper triangle of these rows' part of the Hessian, and a diagonal that bounds its terms' sizes."""
    outputs, roots = problem.link.outputs, np.sqrt(problem.link.weights(scores))
    if outputs == 1:
        found = dsyrk(problem.weight, (rows * roots[:, None] if problem.link.bend else rows).T)
        return found, found.diagonal()
    found, width = (
        dsyrk(-problem.weight, (np.square(roots)[:, :, None] * rows[:, None, :]).reshape(len(rows), -1).T),
        rows.shape[1],
    )
    mass = np.empty((outputs, width))
    for k in range(outputs):
        own = dsyrk(problem.weight, (rows * roots[:, k, None]).T)
        found[k * width : (k + 1) * width, k * width : (k + 1) * width] += own
        mass[k] = 2 * own.diagonal()
    return found, mass.ravel()


def factors(problem: Problem, row: Array, scores: Any) -> list[Array]:
    """Vectors whose outer products sum to one record's part of the Hessian."""
    if not problem.link.bend:
        return [math.sqrt(problem.weight) * row]
    weights = problem.link.weights(np.asarray(scores)[None])[0]
    if problem.link.outputs == 1:
        return [math.sqrt(problem.weight * weights) * row]
    return list(np.kron(np.sqrt(problem.weight * weights)[:, None] * (np.eye(len(weights)) - weights), row))
