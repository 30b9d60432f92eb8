"""What the paper's two families share: their settings, learning, and publishing with a certificate."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from certified.descent import solver
from certified.descent.base import ConvexUnlearner
from certified.descent.objective import Objective
from certified.descent.release import DescentRelease
from certified.descent.schedule import MAX_STEPS, Schedule, Target, solve
from certified.errors import choice, integer, real
from certified.lifecycle.inputs import Array
from certified.lifecycle.state import State
from certified.mechanism import sampler as noise
from certified.release import Certificate

S = TypeVar("S", bound=Schedule)

DEFAULT_SCORE_NOISE = 0.01
COVERS = (
    "This release alone, against that of retrained(), for {}. The settings, the number of requests and the sizes "
    "of the data are public, and retrained() shares them. Earlier releases are not covered."
)


@dataclass(eq=False, kw_only=True)
class NoisyDescent(ConvexUnlearner, Generic[S]):
    """Give `steps` and get σ, or give `sigma` and get the steps.

    With neither, σ is such that noise typically moves the score of the longest row by 0.01.
    """

    epsilon: float = 1.0
    delta: float = 1e-6
    steps: int | None = None
    sigma: float | None = None
    calibration: str = "exact"
    xi: float = 1.0

    def _check_settings(self) -> None:
        self.epsilon = real("epsilon", self.epsilon, 0, 1e100)
        self.delta = real("delta", self.delta, 0, 1)
        choice("calibration", self.calibration, ("exact", "paper"))
        if self.steps is not None and self.sigma is not None:
            raise ValueError("give steps or sigma, not both: each decides the other")
        if self.steps is not None:
            self.steps = integer("steps", self.steps, 1, MAX_STEPS)
        if self.sigma is not None:
            self.sigma = real("sigma", self.sigma, 0, 1e100)

    @property
    def schedule_(self) -> S:
        """The calibration in force. It changes only when a change of size causes a refit."""
        return self._schedule(self._current())

    @property
    def steps_(self) -> int:
        """The paper's I: `steps`, or the fewest that reach `sigma`."""
        return self.schedule_.steps

    @abstractmethod
    def _build_schedule(self, **shared: Any) -> S: ...

    @abstractmethod
    def _grounds(self) -> tuple[str, str]:
        """What a certificate covers, and the theorem behind it."""

    def _schedule(self, state: State) -> S:
        key = state.initial_size, state.records.columns
        cached = self.__dict__.get("_cached_schedule")
        if cached is None or cached[0] != key:
            cached = self._cached_schedule = (
                key,
                self.plan(state.initial_size, state.records.columns - self.loss.fit_intercept),
            )
        return cached[1]

    def plan(self, size: int, features: int) -> S:
        """The schedule that `fit` would use on data of this shape: see its `steps` and `least_sigma()`."""
        sigma = self.sigma
        if self.steps is None and sigma is None:
            sigma = DEFAULT_SCORE_NOISE / math.hypot(self.loss.feature_bound, self.loss.fit_intercept)

        def build(steps: int) -> S:
            return self._build_schedule(
                declared=self.loss.constants,
                initial_size=max(size, 1),
                parameters=(features + self.loss.fit_intercept) * self.loss.outputs,
                epsilon=self.epsilon,
                delta=self.delta,
                paper=self.calibration == "paper",
                xi=self.xi,
                steps=steps,
                sigma=sigma,
            )

        return solve(build, self.steps, sigma)

    def _outgrown(self, size: int, initial_size: int) -> bool:
        # The penalty and the sample's size are tuned to the initial size, which growth makes stale too.
        return super()._outgrown(size, initial_size) or (self.calibration == "exact" and size > 2 * initial_size)

    def _publish(self, centre: Array, state: State, schedule: S, target: Target, purpose: str) -> DescentRelease:
        source = noise.entropy(self.random_state, "noise", purpose, state.request)
        params = noise.perturb(centre, target.sigma, source, schedule.mechanism.reach)
        covers, theorem = self._grounds()
        certificate = Certificate(
            self.epsilon,
            self.delta,
            sigma=target.sigma,
            distance=target.distance,
            sensitivity=target.distance + target.learning,
            request=state.request,
            size=len(state.records),
            initial_size=state.initial_size,
            covers=covers,
            theorem=theorem,
        )
        return DescentRelease(params, self.loss, certificate.under(self.random_state), state.schema)


def optimise(objective: Objective, schedule: Schedule, tolerance: float) -> tuple[Array, float]:
    """Algorithm 1: a point learned from scratch, and its distance bound, which is within `tolerance`."""
    if not schedule.paper:
        return solver.minimise(objective, tolerance)
    start = schedule.constants.optimum_bound
    params = solver.descend(objective, np.zeros(objective.shape), schedule.learning_steps, start)
    return params, schedule.learning_error(objective.rounding)
