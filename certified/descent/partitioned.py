"""Perturbed distributed descent: the paper's Algorithms 4 to 7, with two repairs (docs/theory.md)."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from certified.descent import paper_formulas as printed
from certified.descent import solver
from certified.descent import workers as executing
from certified.descent.base import Centre
from certified.descent.calibrated import COVERS, NoisyDescent, optimise
from certified.descent.objective import Objective
from certified.descent.reservoir import Draws, Reservoir
from certified.descent.schedule import Schedule, Target
from certified.errors import integer, real
from certified.lifecycle.base import Outcome
from certified.lifecycle.inputs import Array
from certified.lifecycle.records import Block, Edit
from certified.lifecycle.state import State
from certified.mechanism import sampler as noise

Job = Callable[[Objective], tuple[Array, float]]  # gives a part's parameters and their bound

_COVERS = COVERS.format("requests that do not depend on any release, cost or observed centre")
_THEOREM = "Descent-to-Delete, PMLR Theorem 14, with the repairs and bounds of docs/theory.md"


@dataclass(frozen=True, kw_only=True)
class PartitionedSchedule(Schedule):
    """Theorem 14, with B = n^ξ rounded up to a square."""

    copies: int

    @cached_property
    def parts(self) -> int:
        """K, which is also the size of a part."""
        return math.ceil(self.initial_size ** (self.xi / 2))

    @cached_property
    def steps_per_part(self) -> float:
        """What `steps` passes over the data buy on a typical request's changed parts."""
        return self.steps * printed.partitioned_speedup(self.initial_size, self.xi)

    def steps_at(self, request: int, changed_parts: int) -> int:
        """The least that each changed part of a copy takes: Algorithm 6's share of the budget, if any."""
        if not self.paper:
            return 0
        passes = printed.partitioned_passes(self.constants, self.initial_size, self.steps, request, self.xi, self.delta)
        return math.ceil(self.initial_size * passes / (self.parts * changed_parts))

    def rounding(self, size: int) -> float:
        return self.constants.rounding(self.parts, self.parameters) + self.averaging_error

    @cached_property
    def averaging_error(self) -> float:
        return 2.0**-52 * self.copies * self.parts * self.constants.radius

    def reachable(self, request: int, size: int, rounding: float) -> float:
        if self.paper:
            return 2 * rounding  # any distance: a part that the printed steps leave short descends further
        moved = self.constants.replacement_sensitivity(self.parts)
        return printed.geometric(self.constants, self.steps_per_part) * moved + 2 * rounding

    def printed_learning_steps(self) -> float:
        return printed.partitioned_learning_steps(self.constants, self.initial_size, self.steps, self.xi, self.delta)

    def printed_sigma(self) -> float:
        c = self.constants
        return printed.secret_sigma(
            c, c.lipschitz, self.initial_size, self.steps_per_part, self.epsilon, self.delta / 2
        )


class Parts(NamedTuple):
    """The secret state. The copies' samples lie end to end, and part j is the j-th run of K slots."""

    sample: Reservoir
    params: Array  # one row for each part
    bounds: Array  # on each one's distance to its own optimum


@dataclass(eq=False, kw_only=True)
class PartitionedDescent(NoisyDescent[PartitionedSchedule]):
    """Average models of the parts of bootstrap samples, so that a request optimises only a few small parts.

    Each of `copies` samples has n^xi records in n^(xi/2) parts. `steps` is a request's budget for each copy,
    in passes over the data. The certificate needs requests that do not depend on the releases. The other
    settings are those of `PerturbedDescent`.

    With an `executor`, its workers optimise the parts, and are trusted with their records while they do. It can be
    set at any time, and is not saved or copied.
    """

    copies: int = 4
    executor: Executor | None = field(default=None, repr=False, metadata={"setting": False})

    def __setattr__(self, name: str, value: object) -> None:
        if name == "executor":
            executing.check(value)
        super().__setattr__(name, value)

    def _check_settings(self) -> None:
        super()._check_settings()
        self.xi = real("xi", self.xi, 1, 4 / 3, closed=True)
        self.copies = integer("copies", self.copies, 1, 1000)
        if self.loss.l2 == 0:
            raise ValueError("PartitionedDescent needs a loss with l2 > 0")

    def _build_schedule(self, **shared: Any) -> PartitionedSchedule:
        return PartitionedSchedule(copies=self.copies, **shared)

    def _blank(self) -> Self:
        return type(self)(**self._settings(), executor=self.executor)

    def _grounds(self) -> tuple[str, str]:
        return _COVERS, _THEOREM

    def _learn(self, state: State, purpose: str) -> Outcome:
        schedule, ids = self._schedule(state), state.records.by_position
        target, count = schedule.target(state.request, len(ids)), self.copies * schedule.parts
        sample = Reservoir(count * schedule.parts if ids else 0, ids, self._draws(state, purpose))
        parts = Parts(sample, np.empty((count, *self.loss.shape(state.records.columns))), np.empty(count))
        learn = partial(optimise, schedule=schedule, tolerance=target.learning - 2 * schedule.averaging_error)
        gradients = self._solve(state, parts, dict.fromkeys(range(count), learn))
        return self._outcome(state, parts, target, purpose, gradients, refit=True)

    def _unlearn(self, state: State, edit: Edit) -> Outcome:
        parts: Parts | None = state.secret
        if parts is None:
            return self._learn(state, "request")
        schedule, ids, draws = self._schedule(state), state.records.by_position, self._draws(state, "request")
        constants, target = schedule.constants, schedule.target(state.request, len(ids))
        slots = (
            parts.sample.add(edit.added, len(ids), draws)
            if edit.added
            else parts.sample.delete(edit.removed, ids, draws)
        )
        replaced = Counter(slot // schedule.parts for slot in slots)
        changed_in_copy = Counter(part // schedule.parts for part in replaced)
        rounding, jobs = constants.rounding(schedule.parts, schedule.parameters), {}
        for part, records in replaced.items():
            # Each part meets the target itself, so the parts that a request leaves alone still do.
            bound = parts.bounds[part] + constants.replacement_sensitivity(schedule.parts, records)
            steps = max(
                schedule.steps_at(state.request, changed_in_copy[part // schedule.parts]),
                constants.steps_between(bound, target.distance - schedule.averaging_error, rounding),
            )
            jobs[part] = partial(_descend_part, parts.params[part].copy(), steps, bound)
        gradients = self._solve(state, parts, jobs)
        return self._outcome(state, parts, target, "request", gradients, refit=False)

    def _solve(self, state: State, parts: Parts, jobs: Mapping[int, Job]) -> int:
        """Run each part's job, and count the gradients. Parts are gathered only as workers can take them."""
        tasks = (partial(_run, job, self._objective(state, parts.sample, part)) for part, job in jobs.items())
        gradients = 0
        for part, (params, bound, count) in zip(jobs, executing.in_order(self.executor, tasks), strict=True):
            parts.params[part], parts.bounds[part], gradients = params, bound, gradients + count
        return gradients

    def _draws(self, state: State, purpose: str) -> Draws:
        return Draws(noise.generator(self.random_state, "sample", purpose, state.request))

    def _objective(self, state: State, sample: Reservoir, part: int) -> Objective:
        size = self._schedule(state).parts
        block = Block.of(*state.records.take(sample.slots[part * size : (part + 1) * size]))
        return Objective(self.loss, [block], len(block.targets), state.records.columns)

    def _outcome(
        self, state: State, parts: Parts, target: Target, purpose: str, gradients: int, *, refit: bool
    ) -> Outcome:
        schedule = self._schedule(state)
        # All copies are averaged: picking the best would let two runs publish different copies.
        centre = Centre(
            parts.params.mean(axis=0),
            float(parts.bounds.mean()) + schedule.averaging_error,
            lambda: (self._objective(state, parts.sample, part) for part in range(len(parts.bounds))),
        )
        return Outcome(self._publish(centre.params, state, schedule, target, purpose), centre, parts, gradients, refit)


def _descend_part(start: Array, steps: int, bound: float, objective: Objective) -> tuple[Array, float]:
    return solver.descend(objective, start, steps, bound), objective.constants.after(steps, bound, objective.rounding)


def _run(job: Job, objective: Objective) -> tuple[Array, float, int]:
    return *job(objective), objective.gradients
