"""Perturbed gradient descent: the paper's Algorithms 1 to 3, in four variants."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from certified.descent import paper_formulas as printed
from certified.descent import solver
from certified.descent.base import Centre
from certified.descent.calibrated import COVERS, NoisyDescent, optimise
from certified.descent.constants import Constants
from certified.descent.objective import Objective
from certified.descent.schedule import LEARNING_SHARE, Schedule, Target
from certified.errors import choice, real
from certified.lifecycle.base import Outcome
from certified.lifecycle.inputs import Array
from certified.lifecycle.records import Edit
from certified.lifecycle.state import State
from certified.mechanism.calibration import Mechanism
from certified.mechanism.sampler import GRID

_COVERS = COVERS.format("any requests, adaptive ones too")
_THEOREMS = {
    variant: f"Descent-to-Delete, Theorem {arxiv} (PMLR {pmlr}), with the bounds of docs/theory.md"
    for variant, arxiv, pmlr in [
        ("secret", 3.1, 9),
        ("perfect", 3.2, 28),
        ("regularized", 3.4, 10),
        ("weak", 3.5, 30),
    ]
}


@dataclass(frozen=True, kw_only=True)
class PerturbedSchedule(Schedule):
    """Theorems 9, 10, 28 and 30."""

    variant: str

    @cached_property
    def penalty(self) -> float:
        """The strong convexity that the variant adds to the loss."""
        known = self.declared, self.initial_size, self.parameters, self.steps
        if self.variant == "regularized":
            return printed.regularized_penalty(*known, self.epsilon, self.delta)
        return printed.weak_penalty(*known, self.xi, self.epsilon, self.delta) if self.variant == "weak" else 0.0

    @cached_property
    def constants(self) -> Constants:
        return self.declared.regularized(self.penalty)

    @cached_property
    def mechanism(self) -> Mechanism:
        return Mechanism.calibrate(self.epsilon, self.delta, self.parameters, bounded=self.variant == "perfect")

    @cached_property
    def restart(self) -> float:
        """How far from the last iterate a request may start, in units of σ."""
        return self.mechanism.reach * (1 + GRID) if self.variant == "perfect" else 0.0

    def steps_at(self, request: int) -> int:
        """T_i."""
        request = max(request, 1)
        if self.variant == "weak":
            return math.ceil(printed.weak_steps(self.steps, request, self.xi))
        if self.variant == "perfect" and self.paper:
            return math.ceil(printed.perfect_steps(self.constants, self.parameters, self.steps, request, self.delta))
        return self.steps

    def rounding(self, size: int) -> float:
        return self.constants.rounding(size, self.parameters)

    def reachable(self, request: int, size: int, rounding: float) -> float:
        if self.paper:
            return self._reachable_above_half(rounding)
        c, noise = self.constants, self.restart / self.mechanism.shift
        # The fixed point of e = γ^I (e + restart·σ + sensitivity), where σ is itself proportional to e.
        kept = c.contraction(self.steps) * (1 + noise * (1 + LEARNING_SHARE))
        if kept >= 1:
            return math.inf
        # Earlier requests may have met fewer records, and the bound remembers about this many of them.
        smallest = max(size - 2 * kept / (1 - kept), size / 2)
        start = c.sensitivity(smallest) + rounding * (3 + 2 * noise)
        return c.contraction(self.steps_at(request)) * start / (1 - kept) + 2 * rounding

    def _reachable_above_half(self, rounding: float) -> float:
        c, steps, learning = self.constants, self.steps_at(1), self.learning_error(rounding)
        moved = c.sensitivity(self.initial_size / 2)
        if self.variant == "weak":
            # e_i ≤ γ^T_i (e_0 + i·sensitivity), and i·γ^T_i peaks here.
            peak = max((2 * self.xi * c.rate * steps) ** (-0.5 / self.xi), 1)
            peak *= c.contraction(steps * peak ** (2 * self.xi))
            return c.contraction(steps) * learning + peak * moved + 2 * rounding
        noise = self.restart / self.mechanism.shift
        kept = c.contraction(steps) * (1 + noise)
        start = moved + noise * learning + rounding * (3 + 2 * noise)
        return c.contraction(steps) * start / (1 - kept) + 2 * rounding if kept < 1 else math.inf

    def printed_learning_steps(self) -> float:
        return printed.learning_steps(self.constants, self.declared.lipschitz, self.initial_size, self.steps)

    def printed_sigma(self) -> float:
        c, n, steps, budget = self.constants, self.initial_size, self.steps, (self.epsilon, self.delta)
        if self.variant == "weak":
            return printed.weak_sigma(self.declared, self.penalty, n, steps, self.xi, *budget)
        if self.variant != "perfect":
            return printed.secret_sigma(c, self.declared.lipschitz + self.penalty * c.diameter, n, steps, *budget)
        if steps < printed.perfect_least_steps(c, self.parameters, *budget):
            return math.inf
        return printed.perfect_sigma(c, n, steps, *budget)


class Iterate(NamedTuple):
    params: Array
    bound: float  # on its distance to the optimum


@dataclass(eq=False, kw_only=True)
class PerturbedDescent(NoisyDescent[PerturbedSchedule]):
    """Descend from the last model after each request, and publish with Gaussian noise.

    variant
        "secret" continues from the noise-free iterate, which it keeps in memory. "perfect" keeps no secret
        and continues from the last release. "regularized" and "weak" add a penalty of their own, so they take
        losses with l2=0. "weak" takes i^(2·xi) × steps steps on request i.
    calibration
        "exact" is the tightest that is proved here. "paper" is the printed schedule and σ.
    random_state
        For tests: makes the noise repeatable, and the certificate promise nothing.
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

    def _grounds(self) -> tuple[str, str]:
        return _COVERS, _THEOREMS[self.variant]

    def _learn(self, state: State, purpose: str) -> Outcome:
        schedule, objective, target = self._problem(state)
        iterate = Iterate(*optimise(objective, schedule, target.learning))
        return self._outcome(state, objective, target, iterate, purpose, refit=True)

    def _unlearn(self, state: State, edit: Edit) -> Outcome:
        schedule, objective, target = self._problem(state)
        constants, rounding = schedule.constants, objective.rounding
        # A user's loss may have been edited since a saved release was made, and nothing could tell.
        unchanged = state.secret is not None or self.loss.built_in
        if self.variant == "perfect" and state.release is not None and unchanged:
            last = state.release.certificate
            start = objective.project(state.release.params)
            bound = last.distance + schedule.restart * last.sigma + rounding
        elif state.secret is not None:
            start, bound = state.secret
        else:
            return self._learn(state, "request")
        bound += constants.sensitivity(max(edit.patch.old_size, edit.patch.size), len(edit.added) + len(edit.removed))
        steps = max(schedule.steps_at(state.request), constants.steps_between(bound, target.distance, rounding))
        iterate = Iterate(solver.descend(objective, start, steps, bound), constants.after(steps, bound, rounding))
        return self._outcome(state, objective, target, iterate, "request", refit=False)

    def _problem(self, state: State) -> tuple[PerturbedSchedule, Objective, Target]:
        schedule = self._schedule(state)
        objective = Objective.over(self.loss, state.records, schedule.constants)
        return schedule, objective, schedule.target(state.request, objective.size)

    def _outcome(
        self,
        state: State,
        objective: Objective,
        target: Target,
        iterate: Iterate,
        purpose: str,
        *,
        refit: bool,
    ) -> Outcome:
        release = self._publish(iterate.params, state, self._schedule(state), target, purpose)
        secret = "none needed" if self.variant == "perfect" else iterate
        return Outcome(release, Centre(*iterate, lambda: [objective]), secret, objective.gradients, refit)
