"""A pass at half the memory traffic, for two classes on large dense data.

The Hessian model gives nearly all of the gradient's change from the last full pass. What it misses is so small that
float32 rows can compute it, with an error that is still bounded.
"""

import math

import numpy as np
from scipy.linalg.blas import ddot, sgemv

from certified.estimators.curvature import HessianModel
from certified.estimators.links import UNIT
from certified.estimators.problem import Point, Problem, length
from certified.estimators.scales import Scales
from certified.lifecycle.inputs import Array
from certified.lifecycle.records import Edit
from certified.lifecycle.rows import DenseRows, locate

SINGLE = 1.01 * 2.0**-24  # float32's unit roundoff, with room for second-order terms in sums of up to 2^17


def pays(problem: Problem, scales: Scales) -> bool:
    """Not on few columns, where the exponentials cost more than the products, nor on data that fit in the cache.

    Columns of large values leave float32 too little room.
    """
    large = problem.dense and problem.columns >= 100 and len(problem.records) * problem.columns >= 10**6
    return large and problem.link.outputs == 1 and problem.link.bend > 0 and scales.columns.max() <= 4


class Shortcut:
    """A float32 copy of the rows, and by position each record's score and residual at the anchor and its weight."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.height = problem, problem.records.height
        self.rows = DenseRows((problem.columns,), self.height, np.float32)
        for number, (rows, _, _) in enumerate(problem.blocks()):
            self.rows.write([(number, slice(0, len(rows)), slice(None))], rows)
        self.notes = np.empty((3, 0))
        self.missed = np.zeros(problem.size)  # by the model, at the last point
        self.made_for: tuple[Point, HessianModel] | None = None

    def __del__(self) -> None:
        # Once dropped, this copy is beyond the reach of later deletions.
        self.rows.wipe()

    def anchor(self, point: Point, model: HessianModel) -> None:
        """At a full pass, whose scores it takes over."""
        scores, point.scores, self.made_for = np.concatenate(point.scores or []), None, (point, model)
        link, targets = self.problem.link, np.concatenate([block.targets for block in self.problem.blocks()])
        assert model.scores is not None
        self.notes = np.stack([scores, link.residuals(scores, targets), link.weights(model.scores[: len(scores)])])
        self.missed = np.zeros(self.problem.size)

    def follow(self, edit: Edit, scores: Array) -> None:
        """`scores` are those of added rows at the anchor, which the model has stored too."""
        patch, link = edit.patch, self.problem.link
        self.rows.write(locate(patch.positions, self.height), patch.rows)
        if edit.removed:
            self.rows.truncate(locate(range(patch.size, patch.old_size), self.height))
            self.notes[:, patch.positions] = self.notes.take(edit.movers, axis=1)
            self.notes[:, patch.size : patch.old_size] = 0
            return
        if patch.size > self.notes.shape[1]:
            self.notes = np.pad(self.notes, ((0, 0), (0, patch.size // 8 + len(scores))))
        self.notes[:, patch.old_size : patch.size] = scores, link.residuals(scores, edit.targets), link.weights(scores)

    def evaluate(self, anchor: Point, model: HessianModel, params: Array, scales: Scales) -> Point | None:
        """The point at `params`, good for `model.distances` until the next edit. None if it is too far."""
        problem, link, size = self.problem, self.problem.link, len(self.problem.records)
        move = params - anchor.params
        reach = model.longest * length(move * model.scale)  # no score moves farther
        if not (reach < 10 and model.longest * model.scale.max() < 1e12):  # the second keeps underflow negligible
            return None
        assert model.scores is not None
        short, missed = move.astype(np.float32), np.zeros(problem.size)
        square = spread = drift = largest = 0.0
        for number, (_, targets, _) in enumerate(problem.blocks()):
            rows, some = self.rows.block(number, size).T, slice(start := number * self.height, start + len(targets))
            before, residuals, weights = self.notes[:, some]
            change = sgemv(1.0, rows, short, trans=1).astype(float)
            scores = before + change
            rest = link.residuals(scores, targets) - residuals - weights * change
            missed += sgemv(1.0, rows, rest.astype(np.float32))
            gap = scores - model.scores[some]
            square, spread = square + ddot(rest, rest), spread + ddot(weights * gap, gap)
            drift, largest = max(drift, link.drift(gap)), max(largest, link.drift(scores))
        problem.gradients += size
        self.missed = problem.weight * missed
        off = (problem.columns + 3) * SINGLE * reach + UNIT * largest + 1e-20  # in any one score's change
        drift += 2 * off + 2 * anchor.blur
        if not drift < 10:
            return None
        modelled, slop = model.gradient(anchor.gradient, move)
        spill = (self.height + 3) * SINGLE * math.sqrt(square) + (60 + largest) * UNIT * math.sqrt(size)
        gradient = modelled + self.missed
        error = (
            anchor.error + slop + problem.weight * (spill * np.sqrt(scales.squares) + 1e-15) + UNIT * np.abs(gradient)
        )
        # A wrong change of score matters only as far as the model's weight is wrong too.
        blur = math.exp(drift) * off * (math.sqrt(spread) + off * math.sqrt(size)) / math.sqrt(link.curvature)
        return Point(params, gradient, error, anchor.blur + blur, drift, None, None)
