"""Drive a `Prover` to a result: step, renew the Hessian, and raise the precision, each when it pays."""

import contextlib
import math
from collections.abc import Iterator

import numpy as np

from certified.estimators.proof.prover import BALLS, COMPENSATED, PLAIN, BadProposalError, Enclosure, Prover
from certified.estimators.search import newton_cg, preconditioners, whitening
from certified.estimators.search.cost_model import Costs, Waste
from certified.estimators.search.descent import Descent
from certified.estimators.search.forecast import Forecast, avoidable, cells_per_radius
from certified.estimators.threads import one_blas_thread
from certified.lifecycle.inputs import Array

_MOST_PASSES = 20_000, 5000, 200  # by tier
_NEAR = 0.002  # a step that changes no score by more is near enough to the optimum for a lasting Hessian


class Solver:
    """The secret state: all that is kept from one request to the next to make it quick."""

    def __init__(self, prover: Prover, start: Array | None = None) -> None:
        self.prover = prover
        self._point = np.zeros((2, *prover.objective.shape))
        if start is not None:
            self._point[0] = start
        self._costs = Costs.of(prover.objective)
        self._guess: preconditioners.Preconditioner | None = None  # from a Hessian, proved or not
        self._scaling: preconditioners.Scaling | None = None  # for when there is none
        self._scaling_age = 0  # in passes
        self._well_conditioned = True  # as far as conjugate gradients have shown
        self._collinear = False  # the last Hessian could not be proved
        self._waste = Waste(fresh=False)
        self._forecast = Forecast(prover)
        self._wanted = False  # a Hessian is to be made near the optimum
        self._spent = 0.0  # on passes in this solve, since the last new Hessian
        self.cold = start is None  # until the first solve

    def keeps_hessian(self, edited: int) -> bool:
        """Whether it is quicker to bring the Hessian up to date with this many records than to make another."""
        if edited < 8 or self.prover.hessian is None or edited * self._costs.editing < self._costs.proving / 2:
            return True
        self._waste = Waste(fresh=False)
        return False

    def solve(self) -> None:
        """Return once the prover has a result, or when the search gives up.

        A cold solve also makes the Hessian that a stream of requests will want, so that no request waits for it.
        """
        prepare = self.cold
        self.cold = False
        prover = self.prover
        if prover.outdated:
            prover.restart()
        if prover.settle_constant():
            return
        if prepare and prover.objective.loss.growth is not None and prover.objective.intercept:
            self._point[0, -1] = math.log(prover.tally.moments()[0][-1])
        step = None if prover.hessian is None else self._try_step()
        if prover.rounded is None:
            with np.errstate(all="ignore"), contextlib.suppress(BadProposalError):
                spent = self._search(step, prepare)
                if prover.hessian is None:
                    self._waste.record(spent)

    def _try_step(self) -> Enclosure:
        prover = self.prover
        hessian = prover.hessian
        assert hessian is not None
        whitened = prover.whitened()
        drift = hessian.drift
        motion = hessian.leverage * whitened.norm / 2
        # Solving more precisely than the Hessian is known would gain nothing.
        tolerance = 0.3 * min(drift + motion, 0.5) + 1e-7
        step = prover.try_step(whitening.newton_step(hessian.matrix, whitened.gradient, tolerance))
        if prover.rounded is None:
            undecided = step.radius * cells_per_radius(prover, step.lengths)
            self._waste.total += self._costs.passes[PLAIN] * avoidable(undecided, motion, drift, hessian.deviation)
        return step

    def _search(self, step: Enclosure | None, prepare: bool) -> float:
        """Take passes, in rising precision. Returns the time of those since the last new Hessian."""
        prover = self.prover
        self._costs = Costs.of(prover.objective)
        self._wanted = prepare and self._suited_price() < math.inf
        self._spent = 0.0
        if prover.anchor is None:
            prover.evaluate(self._point, PLAIN)
        assert prover.anchor is not None
        if not prover.anchor.spill < math.inf:  # a new record's expected count overflows here, so start cold
            return 0.0
        for stage in self._stages():
            self._descend(stage, step)
            step = None
            if prover.rounded is not None:
                break
        assert prover.anchor is not None
        self._point = prover.anchor.point[:2]
        if self._wanted and prover.rounded is not None:
            self._renew(hard=False)
        if prepare:
            self._scaling = None
        return self._spent

    def _stages(self) -> Iterator[int]:
        """Yield a tier to descend in. Each time that rounding stops the descent, try the next cheapest remedy."""
        prover = self.prover
        yield PLAIN
        objective = prover.objective
        table = objective.table
        heaviest = 1.0 if table.class_weights is None else table.class_weights.max()
        if (
            table.norms**2
            > 1e4 * (heaviest * prover.tally.sums[:, 1].real[np.r_[: table.width, -1]] + objective.penalty)
        ).any():
            point = self._anchor_point()
            table.remeasure()  # an outlier was deleted
            prover.restart()
            prover.evaluate(point, PLAIN)
            self._guess = self._scaling = None
            self._forecast = Forecast(prover)
            self._waste = Waste(fresh=False)
            yield PLAIN
        if not self._collinear:
            prover.evaluate(self._anchor_point(), COMPENSATED)
            yield COMPENSATED
        stale = prover.hessian is None or prover.hessian.lowest() < 0.3
        if stale and self._costs.proving < math.inf:
            prover.evaluate(self._anchor_point(), COMPENSATED)
            self._renew(hard=True)
            if prover.hessian is not None:
                yield COMPENSATED
        from certified.estimators.search import last_resort  # FLINT is seldom needed

        small = math.prod(objective.shape) <= last_resort.MOST_PARAMETERS
        if not (small and self._collinear):
            prover.evaluate(self._anchor_point(), BALLS)
            yield BALLS
        if small:
            last_resort.solve(prover)

    def _anchor_point(self) -> Array:
        assert self.prover.anchor is not None
        return self.prover.anchor.point

    def _descend(self, tier: int, step: Enclosure | None) -> None:
        """Until the prover has a result, rounding hides the gradient, or progress stops."""
        prover = self.prover
        costs = self._costs
        if tier > PLAIN:
            step, _, _ = self._attempt()
        descent = Descent(prover, tier)
        progress = _Progress()
        for _ in range(_MOST_PASSES[tier]):
            if prover.rounded is None and self._should_renew(descent):
                # Collinear columns defeat float32. They show in a need for precision, or in a sampled Hessian that failed.
                self._renew(hard=tier > PLAIN or (self._guess is not None and descent.passes > 60))
                self._wanted &= descent.score_change > _NEAR and bool(prover.objective.loss.curvature_rate)
                descent = Descent(prover, tier)
                progress.rescale()
                step = None if prover.hessian is None else self._try_step()
            if prover.rounded is not None:
                return
            newton = self._newton_direction(tier, step, descent, progress)
            if newton is not None:
                descent = Descent(prover, tier)
                direction = newton
            elif self._guess is not None:
                direction = descent.direction(self._guess, rescale=False)
            else:
                far = descent.passes > 0 and descent.score_change > 0.25
                direction = descent.direction(self._current_scaling(descent).apply, rescale=far)
            before = descent.passes
            if not descent.advance(direction):
                return
            self._spent += (descent.passes - before) * (costs.passes[tier] + costs.applying * (self._guess is not None))
            step, norm, error = self._attempt()
            progress.record(norm)
            if norm <= error or progress.stalled(self._patience(descent)):
                return

    def _newton_direction(
        self, tier: int, step: Enclosure | None, descent: Descent, progress: "_Progress"
    ) -> Array | None:
        """A Newton step from the anchor, for as long as those converge fast. L-BFGS takes over when they do not."""
        if descent.passes > 0 and not progress.fast:
            return None
        if step is not None:
            return step.move.ravel()
        if tier > PLAIN or self._guess is not None or not self._well_conditioned:
            return None
        tolerance = self._forecast.tolerance()
        if tolerance is None or not newton_cg.suits(self.prover.objective):
            return None
        direction, products = newton_cg.step(self.prover, self._current_scaling(descent), tolerance)
        self._well_conditioned = products < newton_cg.MOST_PRODUCTS
        self._spent += products * self._costs.passes[PLAIN] / 4
        return direction

    def _current_scaling(self, descent: Descent) -> preconditioners.Scaling:
        """It is made again now and then, since the records' curvatures change."""
        self._scaling_age += 1
        far = 0 < descent.passes < 8 and descent.score_change > 1
        if self._scaling is None or far or (descent.passes == 0 and self._scaling_age > 500):
            self._scaling = preconditioners.scaling(self.prover)
            self._scaling_age = 0
        return self._scaling

    def _attempt(self) -> tuple[Enclosure | None, float, float]:
        """Ask for a proof at the anchor. Returns any Newton step, and the whitened gradient's length and error."""
        if self.prover.hessian is None:
            return None, *self._forecast.attempt()
        step = self._try_step()
        whitened = self.prover.whitened()
        return step, whitened.norm, whitened.error

    def _suited_price(self) -> float:
        """Of the Hessian that a stream of requests would want, or infinity if it would want none."""
        if self._costs.proving_suits_requests:
            return self._costs.proving
        if self._well_conditioned and newton_cg.suits(self.prover.objective):
            return math.inf
        return self._costs.inverting if self._costs.inverting_suits_requests else math.inf

    def _should_renew(self, descent: Descent) -> bool:
        hessian = self.prover.hessian
        if self._wanted and (descent.score_change < _NEAR or not self.prover.objective.loss.curvature_rate):
            return True
        if hessian is not None and hessian.deviation > 0.6:
            return True
        suited = self._suited_price()
        if suited == math.inf:
            return self._spent > min(self._costs.proving, self._costs.inverting)
        # A Hessian from far away would soon be stale.
        return self._spent > suited or (descent.score_change < 0.1 and self._waste.total > suited)

    def _renew(self, hard: bool) -> None:
        """Make a Hessian at the anchor: a proved one if that suits, or if the problem is `hard`."""
        prover = self.prover
        costs = self._costs
        self._guess = None
        prover.drop_hessian()
        if costs.proving_suits_requests or costs.proving < costs.inverting or (hard and costs.proving < math.inf):
            with one_blas_thread():
                self._guess = preconditioners.from_basis(whitening.prove_hessian(prover))
            self._collinear = prover.hessian is None
        else:
            self._guess = preconditioners.sampled_inverse(prover)
        self._spent = 0.0
        self._waste = Waste(fresh=True)

    def _patience(self, descent: Descent) -> int:
        """How many passes may go by without halving the gradient."""
        if descent.score_change > 1e-4:
            return 2000
        if self._collinear:
            return 4
        return 2000 if self.prover.hessian is None else 20


class _Progress:
    """How the gradient's length has fallen."""

    def __init__(self) -> None:
        self._best = math.inf
        self._since_best = 0
        self.rescale()

    def rescale(self) -> None:
        """The length is about to be measured in a new basis."""
        self.fast = True  # the last step alone took nine tenths off it
        self._last = math.inf

    def record(self, norm: float) -> None:
        self.fast = norm < self._last / 10
        self._last = norm
        self._since_best += 1
        if norm < self._best / 2:
            self._best = norm
            self._since_best = 0

    def stalled(self, patience: int) -> bool:
        return self._since_best > patience
