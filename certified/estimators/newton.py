"""Reach a certified distance from the optimum with as few passes over the data as possible.

Any route will do, since each ends on a proved bound. Choices rest on counts and never on a clock, so a solve from
zero is a function of the records alone.
"""

import contextlib
import math
import operator
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import daxpy, ddot

from certified.errors import CertificationError
from certified.estimators import large_columns, shortcut
from certified.estimators.bounds import Singular
from certified.estimators.curvature import HessianModel
from certified.estimators.links import UNIT
from certified.estimators.problem import Point, Problem, length
from certified.estimators.scales import Scales
from certified.estimators.subspace import SUBSPACE, Subspace
from certified.lifecycle.inputs import Array, Matrix
from certified.lifecycle.records import Edit

MAX_PASSES = 10_000
PATIENCE = 500  # passes without progress
MEMORY = 20
CLOSE = 1e-6  # a step that promises less than this share of F is in the quadratic region
STALE = 0.25  # a drift at which a Hessian model costs every request extra passes


def fits_hessian(size: int, columns: int, outputs: int) -> bool:
    """Whether to keep the whole Hessian: it should be small, or no larger than `size` dense rows."""
    parameters = columns * outputs
    return parameters <= (1024 if size else 512) or (
        parameters <= (4096 if outputs == 1 else 2048) and parameters**2 <= 4 * size * columns
    )


class _Look(NamedTuple):
    """What the bounds say of a point."""

    certified: tuple[Array, float] | None  # parameters and their bound, if that meets the tolerance
    step: Array | None = None  # the Hessian model's
    slope: float = 0.0
    if_new: float = math.inf  # the step's bound, were the Hessian model new
    stalled: bool = False  # rounding makes up half of the bound


class Solver:
    """The secret state: a point with its gradient, and what is known of the Hessian."""

    def __init__(self, problem: Problem, scales: Scales, old: "Solver | None" = None) -> None:
        self.problem = problem
        self.model: HessianModel | None = None
        self.guess: HessianModel | Subspace | None = None  # the preconditioner
        self.served = False
        self.shortcut: shortcut.Shortcut | None = None
        link, size, columns = problem.link, len(problem.records), problem.columns
        self.whole = problem.active is None and fits_hessian(size, columns, link.outputs)
        if link.outputs > 1:
            problem.stiffen(scales.columns * (1 if self.whole else large_columns.choose(problem, scales)))
        many = problem.dense and 1 < link.outputs <= 100 and columns <= 2048
        width = problem.size if self.whole else SUBSPACE * many
        # Rough nanoseconds. A Hessian is made once the passes that it could have saved have cost as much.
        entry = (0.5 if problem.dense else 2) * (1 + link.outputs / 5)
        one_pass = problem.entries() * entry + 15 * size * link.outputs + 60_000
        self.price = (size * width * (width / 50 + 3) + width**3 / 10 + 250_000) / one_pass if width else math.inf
        self.wasted = math.inf if self.whole and not link.bend else 0.0
        self.point = self._evaluate(np.zeros(problem.size) if old is None else self._inherit(old), scales)

    def follow(self, edit: Edit, scales: Scales) -> None:
        """Take in an edit, which is already applied to the records."""
        problem, count, sign = self.problem, len(edit.targets), 1 if edit.added else -1
        if count == 0:
            return
        if count > max(len(problem.records) // 4, 4) or count * problem.columns > 2**24:
            self.model, self.wasted = None, self.wasted if problem.link.bend else math.inf
            self.point, self.shortcut = self._evaluate(self.point.params, scales), None
            return
        rows: Matrix = problem.records.matrix(edit.rows)
        rows = problem.centred(rows) if problem.dense else rows.toarray()
        scores = problem.shift(self.point, rows, edit.targets, sign)
        if self.shortcut is not None:
            self.shortcut.follow(edit, scores)
        if self.model is not None:
            self.wasted = math.inf if self.point.drift > STALE else self.wasted
            try:
                self.model.update(edit, rows, scores, sign)
            except Singular:
                self.model, self.guess, self.wasted = None, None, math.inf

    def _inherit(self, old: "Solver") -> Array:
        """The old solver's point, on the columns that are active now."""
        full = np.zeros((self.problem.link.outputs, self.problem.records.columns))
        full[:, old.problem.active] = old.point.params.reshape(len(full), -1)
        return full[:, self.problem.active].ravel() + (old.problem.mean - self.problem.mean) * (
            1 - self.problem.penalty
        )

    def certified(self, scales: Scales, distance: float) -> tuple[Array, float, int]:
        """Parameters with a row for each output, their bound of at most `distance`, and the gradients that it took."""
        problem = self.problem
        try:
            tolerance = distance * 15 / 16  # the rest is for their own rounding
            params, bound = self._try_shortcut(scales, tolerance) or self._solve(scales, tolerance)
            self._anchor_shortcut(scales)
        finally:
            problem.close()
        own = UNIT * problem.stretch(scales) * length((params.reshape(-1, problem.columns) * scales.columns).ravel())
        params, error = problem.uncentre(params)
        bound = 1.001 * (bound + own + error)
        if not bound <= distance:
            raise CertificationError(
                "float64 cannot hold the coefficients as precisely as this noise needs; raise noise"
            )
        gradients, problem.gradients = problem.gradients, 0
        return params.reshape(-1, problem.columns), bound, gradients

    def _anchor_shortcut(self, scales: Scales) -> None:
        """After a request's full pass. A fit leaves that to the first request, as there may never be one."""
        point, model, served = self.point, self.model, self.served
        self.served = True
        if model is None or self.problem.wide or not shortcut.pays(self.problem, scales):
            self.shortcut = None
        elif point.scores is not None and served:
            self.shortcut = self.shortcut or shortcut.Shortcut(self.problem)
            self.shortcut.anchor(point, model)
        elif self.shortcut and not all(map(operator.is_, self.shortcut.made_for or (None,), (point, model))):
            self.shortcut = None

    def _try_shortcut(self, scales: Scales, tolerance: float) -> tuple[Array, float] | None:
        anchor, model = self.point, self.model
        if self.shortcut is None or model is None or self.wasted >= self.price:
            return None
        if not self.shortcut.missed.any():  # then a plain step may do, with no pass at all
            step = model.step(anchor.gradient)
            if (bound := next(model.distances(anchor, step, scales))) <= tolerance:
                return anchor.params + step, bound
        params = anchor.params + model.step(anchor.gradient + self.shortcut.missed)
        for _ in range(2):
            if (point := self.shortcut.evaluate(anchor, model, params, scales)) is None:
                return None
            step = model.step(point.gradient)
            params, (bound, _, floor) = params + step, model.distances(point, step, scales)
            if bound <= tolerance:
                return params, bound
            if floor > tolerance / 2:  # float32 has run out, and a full pass will move the anchor
                break
            self.wasted += 0.5
        self.point = self._evaluate(params, scales, valued=False)
        return None

    def _solve(self, scales: Scales, tolerance: float) -> tuple[Array, float]:
        """θ, and a bound of at most `tolerance` on |S(θ − θ*)|."""
        pairs, least, waited, just_made, made = _Pairs(), math.inf, 0, False, False
        self.next_look, diagonal = tolerance, None
        for passes in range(MAX_PASSES):
            point, look = self.point, self._look(scales, tolerance)
            if look.certified:
                return look.certified
            least, waited = (look.slope, 0) if look.slope < 0.9 * least else (least, waited + 1)
            if self._needs_hessian(look, tolerance, made):
                self.wasted = math.inf
            elif look.stalled or waited > (100 if self.model else PATIENCE):
                if self.problem.wide:
                    break
                self.problem.wide, least, waited, made = True, math.inf, 0, False
                self.point, self.next_look = self._evaluate(point.params, scales), tolerance
                continue
            # A pass after a request is needed anyway, unless a new Hessian would have certified the step.
            self.wasted += passes > 0 or self.guess is None or look.if_new <= tolerance
            if just_made := not just_made and self._hessian_pays(passes):
                self._remake(scales)
                pairs.clear()
                made = True
                continue
            if (step := look.step) is None or pairs:
                diagonal = diagonal or self._diagonal(scales)
                step = pairs.direction(point.gradient, self.guess.apply if self.guess else diagonal, not self.guess)
                step *= self._safe_size(step, scales) if self.guess is None and not pairs else 1.0
            self.point = self._search(step, scales)
            pairs.learn(self.point.params - point.params, self.point.gradient - point.gradient)
        raise CertificationError(
            "the optimum cannot be located as precisely as this noise needs: columns of large values are nearly "
            "collinear, or the penalty is too weak for them. Drop or rescale those columns, strengthen the penalty, "
            "or raise noise"
        )

    def _look(self, scales: Scales, tolerance: float) -> _Look:
        point, step, local, if_new, floor = self.point, None, math.inf, math.inf, math.inf
        if self.model is not None:
            step = self.model.step(point.gradient)
            distances = self.model.distances(point, step, scales)
            if (local := next(distances)) <= tolerance:
                return _Look((point.params + step, local))
            if_new, floor = distances
        slope = length((point.gradient.reshape(-1, len(scales.columns)) / scales.columns).ravel())
        plain, plain_floor = self._plain_distance(slope, scales, tolerance)
        if plain <= tolerance:
            return _Look((point.params, plain))
        if floor < math.inf:
            plain_may_do = plain_floor < tolerance / 2 < plain < math.inf
            stalled = point.norms is not None and local < 2 * floor and not plain_may_do
        else:
            stalled = plain < 2 * plain_floor
        return _Look(None, step, slope, if_new, stalled)

    def _needs_hessian(self, look: _Look, tolerance: float, made: bool) -> bool:
        """Once the gradient is far below the tolerance, or rounding rules, only a Hessian taken here can tell."""
        stale = not made if self.model is None else self.point.drift > STALE
        flat = look.slope < tolerance / (1000 if self.model else 1)
        return self.whole and ((look.stalled and (stale or not made)) or (stale and flat))

    def _hessian_pays(self, passes: int) -> bool:
        earned = self.price < math.inf and self.wasted >= self.price
        return earned and (self.whole or self.guess is None or passes > self.price)

    def _plain_distance(self, slope: float, scales: Scales, tolerance: float) -> tuple[float, float]:
        """The bound without a Hessian model, and its rounding part. It is not worth a look at a steep `slope`."""
        if slope > tolerance or self.point.norms is None:
            return math.inf, 0.0
        found = self.problem.distance(self.point, scales)
        if self.whole or found[0] <= tolerance or scales.columns.max() < large_columns.LARGE:
            return found
        if slope > self.next_look:  # the closer look costs a pass or two
            return math.inf, 0.0
        found = min(found, large_columns.distance(self.problem, self.point, scales))
        self.next_look = slope * max(0.7 * tolerance / found[0], 1e-3)
        return found

    def _evaluate(self, params: Array, scales: Scales, valued: bool = True) -> Point:
        return self.problem.evaluate(params, scales, None if self.model is None else self.model.scores, valued)

    def _remake(self, scales: Scales) -> None:
        self.model, self.guess, self.wasted = None, None, 0.0
        with contextlib.suppress(Singular):
            if self.whole:
                self.model = self.guess = HessianModel(self.problem, self.point.params, scales)
                self.point.drift = 4 * max(self.point.blur, self.problem.blur(self.point.params, scales))
            else:
                self.guess = Subspace(self.problem, self.point.params)

    def _diagonal(self, scales: Scales) -> Callable[[Array], Array]:
        # A tenth of the Hessian's diagonal: all of it would scatter the eigenvalues that the penalty holds at 1.
        link = self.problem.link
        diagonal = scales.columns**2 + 0.1 * self.problem.weight * link.curvature * scales.squares
        return np.reciprocal(np.tile(diagonal, link.outputs)).__mul__

    def _safe_size(self, direction: Array, scales: Scales) -> float:
        """A step length that cannot overshoot, for when nothing is known of the curvature."""
        link = self.problem.link
        reach = ddot(np.abs(direction), np.tile(np.sqrt(scales.squares), link.outputs))
        return -ddot(self.point.gradient, direction) / (
            self.problem.weight * link.curvature * reach**2 + ddot(direction, direction)
        )

    def _search(self, direction: Array, scales: Scales) -> Point:
        """Shorten the step until it descends. Values cost time and drown in rounding, so slopes decide where they can."""
        start, size = self.point, 1.0
        slope = ddot(start.gradient, direction)
        for _ in range(40):
            valued = start.value is not None and -size * slope > CLOSE * start.value
            found = self._evaluate(start.params + size * direction, scales, valued)
            rise = ddot(found.gradient, direction)
            if rise <= -0.1 * slope and not valued:
                break
            if start.value is None:
                start = self._evaluate(start.params, scales)
            elif valued:
                excess = found.value - start.value - size * slope  # type: ignore[operator]
                if excess <= -0.99 * size * slope:
                    break
                size *= min(max(-size * slope / (2 * excess), 0.1), 0.5)
            elif rise <= -0.9 * slope or not slope < 0:
                break
            else:
                size *= max(slope / (slope - rise), 0.1)
        if found.value is None and start.value is not None and -slope <= CLOSE * start.value:
            found.value = start.value  # unchanged, to the precision that matters here
        return found


class _Pairs(deque[tuple[Array, Array, float]]):
    """L-BFGS's memory."""

    def __init__(self) -> None:
        super().__init__(maxlen=MEMORY)

    def learn(self, move: Array, change: Array) -> None:
        if (curvature := ddot(move, change)) > 0:
            self.append((move, change, curvature))

    def direction(self, gradient: Array, precondition: Callable[[Array], Array], rescale: bool) -> Array:
        found, shares = -gradient, []
        for move, change, curvature in reversed(self):
            shares.append(ddot(move, found) / curvature)
            found = daxpy(change, found, a=-shares[-1])
        found = precondition(found)
        if self and rescale:
            _, change, curvature = self[-1]
            found *= curvature / ddot(change, precondition(change))
        for move, change, curvature in self:
            found = daxpy(move, found, a=shares.pop() - ddot(change, found) / curvature)
        return found
