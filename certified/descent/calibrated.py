"""What the paper's two families share: their settings, learning, and publishing with a certificate."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from certified.descent import solver
from certified.descent.base import ConvexUnlearner
from certified.descent.objective import Objective
from certified.descent.release import DescentRelease
from certified.descent.schedule import MAX_STEPS, Schedule, Target, solve
from certified.errors import choice, integer, real
from certified.lifecycle.inputs import Array
from certified.lifecycle.state import State
from certified.mechanism import sampler
from certified.release import Certificate

# Unless `steps` or `sigma` is given, noise typically moves the score of the longest row by this much.
DEFAULT_SCORE_NOISE = 0.01

COVERS = (
    "This release alone, against that of retrained(), for {}. The settings, the number of requests and the sizes "
    "of the data are public, and retrained() shares them. Earlier releases are not covered."
)


class Grounds(NamedTuple):
    """What a certificate covers, and the theorem behind it."""

    covers: str
    theorem: str


@dataclass(eq=False, kw_only=True)
class NoisyDescent[S: Schedule](ConvexUnlearner):
    """The base of `PerturbedDescent` and `PartitionedDescent`, which describe these settings."""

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
        """The paper's I, which is `steps`, or the fewest steps that `sigma` allows."""
        return self.schedule_.steps

    @abstractmethod
    def _build_schedule(self, **shared: Any) -> S: ...

    @abstractmethod
    def _grounds(self) -> Grounds: ...

    def _schedule(self, state: State) -> S:
        """Return the schedule for the state's initial size. The last one is kept, as planning takes a search."""
        shape = (state.initial_size, state.records.columns - self.loss.fit_intercept)
        planned: dict[tuple[int, int], S] = self.__dict__.get("_planned", {})
        if shape not in planned:
            planned = {shape: self.plan(*shape)}
            self._planned = planned
        return planned[shape]

    def plan(self, size: int, features: int) -> S:
        """Return the schedule that `fit` would use, without any data.

        Parameters
        ----------
        size : int
            The number of records.
        features : int
            The number of columns, without the intercept's.

        Returns
        -------
        Schedule
            Its ``steps`` are those of a request, and its ``least_sigma()`` is the least noise that they allow.

        Examples
        --------
        >>> import certified
        >>> loss = certified.losses.Logistic(l2=0.1, feature_bound=1.0, radius=10.0)
        >>> certified.PerturbedDescent(loss, sigma=0.01).plan(size=1000, features=20).steps
        8
        """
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
        doubled = self.calibration == "exact" and size > 2 * initial_size
        return doubled or super()._outgrown(size, initial_size)

    def _publish(self, centre: Array, state: State, schedule: S, target: Target, purpose: str) -> DescentRelease:
        """Algorithm 3: add the target's noise to the centre, and certify the result."""
        source = sampler.entropy(self.random_state, "noise", purpose, state.request)
        params = sampler.perturb(centre, target.sigma, source, schedule.mechanism.noise_limit)
        grounds = self._grounds()
        certificate = Certificate(
            epsilon=self.epsilon,
            delta=self.delta,
            sigma=target.sigma,
            distance=target.distance,
            sensitivity=target.distance + target.learning,
            request=state.request,
            size=len(state.records),
            initial_size=state.initial_size,
            covers=grounds.covers,
            theorem=grounds.theorem,
        )
        return DescentRelease(params, self.loss, certificate.under(self.random_state), state.schema)


def learn_from_scratch(objective: Objective, schedule: Schedule, tolerance: float) -> solver.Iterate:
    """Algorithm 1: return an iterate within `tolerance` of the optimum, which owes nothing to earlier ones."""
    if not schedule.paper:
        return solver.minimise(objective, tolerance)
    origin = np.zeros(objective.shape)
    params = solver.descend(objective, origin, schedule.learning_steps, schedule.constants.optimum_bound)
    return solver.Iterate(params=params, bound=schedule.learning_error(objective.rounding))
