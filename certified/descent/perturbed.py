"""Perturbed gradient descent: the paper's Algorithms 1 to 3, in four variants."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from certified.descent import paper_formulas, solver
from certified.descent.base import Centre
from certified.descent.calibrated import COVERS, Grounds, NoisyDescent, learn_from_scratch
from certified.descent.constants import Constants
from certified.descent.objective import Objective
from certified.descent.schedule import LEARNING_SHARE, Schedule, Target
from certified.descent.solver import Iterate
from certified.errors import choice, real
from certified.lifecycle.base import Outcome
from certified.lifecycle.records import Edit
from certified.lifecycle.state import State
from certified.mechanism.calibration import Mechanism
from certified.mechanism.sampler import GRID

_COVERS = COVERS.format("any requests, adaptive ones too")

# The perfect variant keeps this in place of a secret. It shows that the last release was not loaded from a file.
_MADE_HERE = "none needed"

_THEOREMS = {
    "secret": "Theorem 3.1 (PMLR 9)",
    "perfect": "Theorem 3.2 (PMLR 28)",
    "regularized": "Theorem 3.4 (PMLR 10)",
    "weak": "Theorem 3.5 (PMLR 30)",
}


@dataclass(frozen=True, kw_only=True)
class PerturbedSchedule(Schedule):
    """The schedules of PMLR Theorems 9, 10, 28 and 30, as printed and as docs/theory/descent-to-delete.md sharpens them."""

    variant: str

    @cached_property
    def penalty(self) -> float:
        """The strong convexity that the variant adds to the loss."""
        if self.variant == "regularized":
            return paper_formulas.regularized_penalty(
                self.declared, self.initial_size, self.parameters, self.steps, self.epsilon, self.delta
            )
        if self.variant == "weak":
            return paper_formulas.weak_penalty(
                self.declared, self.initial_size, self.parameters, self.steps, self.xi, self.epsilon, self.delta
            )
        return 0.0

    @cached_property
    def constants(self) -> Constants:
        return self.declared.regularized(self.penalty)

    @cached_property
    def mechanism(self) -> Mechanism:
        return Mechanism.calibrate(self.epsilon, self.delta, self.parameters, bounded=self.variant == "perfect")

    @cached_property
    def restart_noise(self) -> float:
        """How far from the last iterate a request may start, in units of σ. Only the perfect variant starts in noise."""
        if self.variant == "perfect":
            return self.mechanism.noise_limit * (1 + GRID)
        return 0.0

    @cached_property
    def _feedback(self) -> float:
        """t/μ, the restart's noise for each unit of the distance that the noise hides."""
        return self.restart_noise / self.mechanism.shift

    def steps_at(self, request: int) -> int:
        """Return T_i, the steps that request i takes at least."""
        request = max(request, 1)
        if self.variant == "weak":
            return math.ceil(paper_formulas.weak_steps(self.steps, request, self.xi))
        if self.variant == "perfect" and self.paper:
            steps = paper_formulas.perfect_steps(self.constants, self.parameters, self.steps, request, self.delta)
            return math.ceil(steps)
        return self.steps

    def rounding(self, size: int) -> float:
        return self.constants.rounding(size, self.parameters)

    def steady_distance(self, request: int, size: int, rounding: float) -> float:
        if not self.paper:
            return self._distance_at_size(request, size, rounding)
        if self.variant == "weak":
            return self._printed_weak_distance(rounding)
        return self._printed_distance(rounding)

    def _distance_at_size(self, request: int, size: int, rounding: float) -> float:
        """Solve e = γ^I (e + restart_noise × σ + sensitivity), in which σ is itself proportional to e."""
        constants = self.constants
        carried_over = constants.contraction(self.steps) * (1 + self._feedback * (1 + LEARNING_SHARE))
        if carried_over >= 1:
            return math.inf
        # Earlier requests may have met fewer records, and the bound remembers about this many of them.
        remembered = 2 * carried_over / (1 - carried_over)
        smallest_size = max(size - remembered, size / 2)
        added = constants.sensitivity(smallest_size) + rounding * (3 + 2 * self._feedback)
        return constants.contraction(self.steps_at(request)) * added / (1 - carried_over) + 2 * rounding

    def _printed_distance(self, rounding: float) -> float:
        """Solve the same equation for the printed steps, at every size down to half the initial one."""
        contraction = self.constants.contraction(self.steps_at(1))
        carried_over = contraction * (1 + self._feedback)
        if carried_over >= 1:
            return math.inf
        sensitivity = self.constants.sensitivity(self.initial_size / 2)
        added = sensitivity + self._feedback * self.learning_error(rounding) + rounding * (3 + 2 * self._feedback)
        return contraction * added / (1 - carried_over) + 2 * rounding

    def _printed_weak_distance(self, rounding: float) -> float:
        """Bound e_i ≤ γ^T_i (e_0 + i × sensitivity) over every request i, through the peak of i × γ^T_i."""
        constants = self.constants
        steps = self.steps_at(1)
        worst_request = max((2 * self.xi * constants.rate * steps) ** (-0.5 / self.xi), 1)
        peak = worst_request * constants.contraction(steps * worst_request ** (2 * self.xi))
        sensitivity = constants.sensitivity(self.initial_size / 2)
        return constants.contraction(steps) * self.learning_error(rounding) + peak * sensitivity + 2 * rounding

    def printed_learning_steps(self) -> float:
        return paper_formulas.learning_steps(self.constants, self.declared.lipschitz, self.initial_size, self.steps)

    def printed_sigma(self) -> float:
        constants = self.constants
        n = self.initial_size
        if self.variant == "weak":
            return paper_formulas.weak_sigma(
                self.declared, self.penalty, n, self.steps, self.xi, self.epsilon, self.delta
            )
        if self.variant == "perfect":
            if self.steps < paper_formulas.perfect_least_steps(constants, self.parameters, self.epsilon, self.delta):
                return math.inf
            return paper_formulas.perfect_sigma(constants, n, self.steps, self.epsilon, self.delta)
        lipschitz = self.declared.lipschitz + self.penalty * constants.diameter
        return paper_formulas.secret_sigma(constants, lipschitz, n, self.steps, self.epsilon, self.delta)


@dataclass(eq=False, kw_only=True)
class PerturbedDescent(NoisyDescent[PerturbedSchedule]):
    """Descend from the last model after each request, and publish with Gaussian noise.

    These are Algorithms 1 to 3 of Descent-to-Delete (Neel, Roth and Sharifi-Malvajerdi 2021). They minimise the
    loss's mean over the current records by projected gradient descent, at one pass over the records a step. Each
    release is (ε, δ)-indistinguishable from that of `retrained`, even if requests depend on earlier releases.

    Parameters
    ----------
    loss : certified.losses.Loss
        The loss and its declared bounds.
    variant : {"secret", "perfect", "regularized", "weak"}, default="secret"
        "secret" continues from the noise-free iterate, which it keeps in memory (Theorem 3.1). "perfect" keeps no
        secret and continues from the last release, so it needs some least number of steps (Theorem 3.2). These two
        need a loss with ``l2 > 0``. "regularized" (Theorem 3.4) and "weak" (Theorem 3.5) add a penalty of their own.
        "weak" takes i^(2ξ) × `steps` steps on request i, so it cannot finish a long stream.
    epsilon : float, default=1.0
        The guarantee's ε. A value above 1000 gets the noise of 1000.
    delta : float, default=1e-6
        The guarantee's δ, at least 1e-300.
    steps : int, optional
        I, the steps of a request, up to 10⁷. The noise follows from them and from the current size.
    sigma : float, optional
        The noise on each parameter, from which the steps follow. Give this or `steps`, not both. With neither, noise
        typically moves the score of the longest row by 0.01.
    calibration : {"exact", "paper"}, default="exact"
        "exact" is the tightest calibration that is proved here. "paper" is the printed schedule and σ, and is
        refused where that is unsound. With `sigma`, it takes the fewest steps whose printed σ is no larger.
    xi : float, default=1.0
        ξ, from 1 to 10, by which the weak variant trades steps for accuracy. The other variants do not take it.
    random_state : int, optional
        For tests. It makes runs repeat, and the certificate promise nothing.

    Notes
    -----
    The settings are fixed when the model is made. A batch of k records takes up to about log k/log(1/γ) extra steps,
    where γ = (M−m)/(M+m). The model is refitted when the data fall below half their initial size and, with the exact
    calibration, when they double. A condition number M/m above 10⁶ is refused, and so are more than 2²⁶ parameters.

    Examples
    --------
    >>> import numpy as np
    >>> import certified
    >>> X = np.random.default_rng(0).normal(size=(500, 5)) / 4
    >>> loss = certified.losses.Logistic(l2=0.1, feature_bound=1.0, radius=10.0)
    >>> model = certified.PerturbedDescent(loss, sigma=0.01).fit(X, X[:, 0] > 0)
    >>> certificate = model.delete([17, 42]).certificate
    >>> certificate.epsilon, certificate.sigma, certificate.size
    (1.0, 0.01, 498)
    """

    variant: str = "secret"

    def _check_settings(self) -> None:
        super()._check_settings()
        choice("variant", self.variant, tuple(_THEOREMS))
        self.xi = real("xi", self.xi, 1, 10, closed=True)
        if self.xi != 1 and self.variant != "weak":
            raise ValueError("xi applies to variant='weak' only")
        if self.loss.l2 == 0 and self.variant in ("secret", "perfect"):
            raise ValueError(f"variant={self.variant!r} needs a loss with l2 > 0; or use variant='regularized'")

    def _build_schedule(self, **shared: Any) -> PerturbedSchedule:
        return PerturbedSchedule(variant=self.variant, **shared)

    def _grounds(self) -> Grounds:
        theorem = f"Descent-to-Delete, {_THEOREMS[self.variant]}, with the bounds of docs/theory/descent-to-delete.md"
        return Grounds(covers=_COVERS, theorem=theorem)

    def _learn(self, state: State, purpose: str) -> Outcome:
        """Algorithm 1."""
        schedule = self._schedule(state)
        objective = Objective.over(self.loss, state.records, schedule.constants)
        target = schedule.target(state.request, objective.size)
        iterate = learn_from_scratch(objective, schedule, target.learning)
        return self._outcome(state, objective, target, iterate, purpose, refit=True)

    def _unlearn(self, state: State, edit: Edit) -> Outcome:
        """Algorithm 2, which descends further wherever the scheduled steps would miss the target."""
        schedule = self._schedule(state)
        constants = schedule.constants
        objective = Objective.over(self.loss, state.records, constants)
        target = schedule.target(state.request, objective.size)
        start = self._starting_point(state, objective)
        if start is None:
            return self._learn(state, "request")
        larger_size = max(edit.patch.old_size, edit.patch.size)
        changed = len(edit.added) + len(edit.removed)
        bound = start.bound + constants.sensitivity(larger_size, changed)
        needed = constants.steps_between(bound, target.distance, objective.rounding)
        steps = max(schedule.steps_at(state.request), needed)
        iterate = Iterate(
            params=solver.descend(objective, start.params, steps, bound),
            bound=constants.after(steps, bound, objective.rounding),
        )
        return self._outcome(state, objective, target, iterate, "request", refit=False)

    def _starting_point(self, state: State, objective: Objective) -> Iterate | None:
        """Return where a request starts, with its distance to the old optimum, or None if it must learn again."""
        if self.variant != "perfect":
            return state.secret
        # A user's loss may have been edited since a saved release was made, and nothing could tell.
        same_loss = state.secret is not None or self.loss.built_in
        if state.release is None or not same_loss:
            return None
        last = state.release.certificate
        bound = last.distance + self._schedule(state).restart_noise * last.sigma + objective.rounding
        return Iterate(params=objective.project(state.release.params), bound=bound)

    def _outcome(
        self, state: State, objective: Objective, target: Target, iterate: Iterate, purpose: str, *, refit: bool
    ) -> Outcome:
        return Outcome(
            release=self._publish(iterate.params, state, self._schedule(state), target, purpose),
            centre=Centre(params=iterate.params, bound=iterate.bound, objectives=lambda: [objective]),
            secret=_MADE_HERE if self.variant == "perfect" else iterate,
            gradients=objective.gradients,
            refit=refit,
        )
