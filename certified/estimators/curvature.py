"""A Hessian that follows the requests, so that a Newton step can be certified without a pass over the data."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg.blas import ddot, dsymv, dsyr

from certified.estimators import hessian
from certified.estimators.bounds import Singular, invert, local_distance
from certified.estimators.links import UNIT
from certified.estimators.problem import Point, Problem, length
from certified.estimators.scales import Scales
from certified.lifecycle.inputs import Array
from certified.lifecycle.records import Edit


class HessianModel:
    """H is the exact Hessian of the current records at the stored `scores`, and `matrix` is its computed value.

    `inverse` only proposes steps. What is proved rests on three numbers, where T = diag(H)^½ when it was made:
    `slop` ≥ |T⁻¹(matrix − H)T⁻¹|, `jacobi` ≥ |T H⁻¹ T| and `reach` ≥ |S H⁻¹ S|.
    """

    def __init__(self, problem: Problem, params: Array, scales: Scales) -> None:
        self.problem, self.columns = problem, scales.columns
        self.matrix, mass, share, self.scores, self.longest = hessian.compute(problem, params, scale=scales.columns)
        self.scale = np.tile(scales.columns, problem.link.outputs)
        self.root = np.sqrt(np.maximum(self.matrix.diagonal(), problem.penalty))
        self.mass = ddot(mass, self.root**-2)
        self.slop = share * self.mass
        # What the penalty alone proves.
        self.caps = (math.inf,) * 2 if problem.free else (float(self.root.max()) ** 2, float(self.scale.max()) ** 2)
        # With centred rows the intercept is this combination of θ, which S then gets as one more row.
        self.tilt = None if problem.offset is None else np.append(-problem.offset[:-1], 1.0)
        self._invert()

    def _invert(self) -> None:
        self.inverse, *bounds = invert(self.matrix, self.root, self.scale, self.mass, self.slop, self.tilt)
        self.jacobi, self.reach = self.fresh = tuple(map(min, bounds, self.caps))

    def apply(self, vector: Array) -> Array:
        """About H⁻¹ × vector."""
        return dsymv(1.0, self.inverse, vector)

    def step(self, gradient: Array) -> Array:
        """Newton's, refined where the problem has shown that it needs every digit."""
        step = dsymv(-1.0, self.inverse, gradient)
        for _ in range(2 * self.problem.wide):
            step -= self.apply(dsymv(1.0, self.matrix, step, 1.0, gradient))
        return step

    def update(self, edit: Edit, rows: Array, scores: Array, sign: int) -> None:
        """Follow an edit of these centred rows, whose `scores` are those at the solver's point."""
        problem, outputs = self.problem, self.problem.link.outputs
        if self.scores is not None and sign < 0:
            scores = self.scores.take(edit.positions, axis=0)
            self.scores[edit.patch.positions] = self.scores.take(edit.movers, axis=0)
            self.scores[edit.patch.size : edit.patch.old_size] = 0
        elif self.scores is not None:
            if edit.patch.size > len(self.scores):
                spare = np.empty((edit.patch.size // 8 + len(rows), *scores.shape[1:]))
                self.scores = np.concatenate([self.scores, spare])
            self.scores[edit.patch.old_size : edit.patch.size] = scores
            self.longest = max(self.longest, hessian.longest_row(rows, self.columns))
        scaled = (rows / (self.root if outputs == 1 else self.root.reshape(outputs, 1, -1))).ravel()
        mass = 2 * problem.weight * ddot(scaled, scaled)
        self.mass += mass
        self.slop += UNIT * ((len(rows) + problem.link.weight_error) * mass + len(rows) * outputs * self.mass)
        if len(rows) * outputs > problem.size // 8 + 1:  # then inverting again is the cheaper way
            for start in range(0, len(rows), hessian.CHUNK):
                self.matrix += (
                    sign
                    * hessian.gram(problem, rows[start : start + hessian.CHUNK], scores[start : start + hessian.CHUNK])[
                        0
                    ]
                )
            self._invert()
            return
        for i in range(len(rows)):
            vectors = hessian.factors(problem, rows[i], scores[i])
            for vector in vectors:
                self._follow(vector, sign)
                dsyr(sign, vector, a=self.matrix, overwrite_a=True)

    def _follow(self, vector: Array, sign: int) -> None:
        """Sherman–Morrison, for the inverse and for the bounds on it."""
        solved = self.apply(vector)
        leverage = ddot(vector, solved)
        if not -0.5 < sign * leverage + 0.499 < 1e12:
            raise Singular
        if sign < 0:
            size = length(solved * self.root)
            residual = self._residual(dsymv(1.0, self.matrix, solved, -1.0, vector), size)
            missed = math.sqrt(self.jacobi) * residual  # bounds |solved − H⁻¹ vector| in the norm of H
            room = 1 - (math.sqrt(max(leverage, 0) + 2 * size * residual) + missed) ** 2
            if room > 1e-3:
                jacobi = self.jacobi + (size + math.sqrt(self.jacobi) * missed) ** 2 / room
                moved = math.hypot(length(solved * self.scale), 0 if self.tilt is None else ddot(self.tilt, solved))
                reach = self.reach + (moved + math.sqrt(self.reach) * missed) ** 2 / room
                self.jacobi, self.reach = min(jacobi, self.caps[0]), min(reach, self.caps[1])
            else:
                self.jacobi, self.reach = self.caps
        dsyr(-sign / (1 + sign * leverage), solved, a=self.inverse, overwrite_a=True)

    def _residual(self, computed: Array, size: float) -> float:
        """A bound on |T⁻¹(H step + vector)|, from its value with `matrix` for H and from `size` = |T step|."""
        rounding = (self.problem.size + 2) * UNIT
        return (1 + 2 * rounding) * length(computed / self.root) + (self.slop + 1.01 * rounding * self.mass) * size

    def gradient(self, start: Array, move: Array) -> tuple[Array, Array]:
        """start + H move, and a bound on each entry's error."""
        found, rounding = dsymv(1.0, self.matrix, move, 1.0, start), (self.problem.size + 4) * UNIT
        return found, (self.slop + rounding * self.mass) * length(move * self.root) * self.root + rounding * np.abs(
            start
        )

    def distances(self, point: Point, step: Array, scales: Scales) -> Iterator[float]:
        """A bound on |S(θ + step − θ*)|; roughly what it would be with a new model; and the rounding part of that."""
        link, size = self.problem.link, length(step * self.root)
        residual = self._residual(dsymv(1.0, self.matrix, step, 1.0, point.gradient), size)
        error, turn = length(point.error / self.root), link.bend * self.longest
        plain = math.inf if self.problem.free else length(point.error)  # the penalty makes H at least I
        moved = turn and turn * length(step * self.scale)
        # The step's length in the norm of H.
        energy = turn and math.sqrt(max(-ddot(step, point.gradient), 0) + 2 * size * residual)
        blur = math.sqrt(self.problem.weight * link.curvature) * point.blur
        stretch = 1.0 if scales.columns is self.columns else float((scales.columns / self.columns).max())

        def bound(jacobi: float, reach: float, drift: float, moved: float, residual: float, energy: float) -> float:
            if not drift + moved < 20:
                return math.inf
            missed = math.expm1(drift + moved / 2 + moved * moved / 24) * energy
            slope = (
                math.sqrt(jacobi) * residual
                + min(math.sqrt(jacobi) * error, plain)
                + missed
                + math.exp(drift / 2) * blur
            )
            return stretch * local_distance(slope, drift + moved, reach, turn)

        drift, (jacobi, reach) = turn and point.drift, self.fresh
        yield bound(self.jacobi, self.reach, drift, moved, residual, energy)
        yield bound(jacobi, reach, drift / 2, moved, residual, energy)  # a new model soon drifts too
        yield bound(jacobi, reach, 0.0, 0.0, 0.0, 0.0)
