"""Perturbed distributed descent: the paper's Algorithms 4 to 7, with two repairs (docs/theory/errata.md)."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from certified.descent import paper_formulas, solver, workers
from certified.descent.base import Centre
from certified.descent.calibrated import COVERS, Grounds, NoisyDescent, learn_from_scratch
from certified.descent.objective import Objective
from certified.descent.reservoir import Draws, Reservoir
from certified.descent.schedule import Schedule, Target
from certified.descent.solver import Iterate
from certified.errors import integer, real
from certified.lifecycle.base import Outcome
from certified.lifecycle.inputs import Array
from certified.lifecycle.records import Block, Edit
from certified.lifecycle.state import State
from certified.mechanism import sampler

# A job optimises one part.
Job = Callable[[Objective], Iterate]

_GROUNDS = Grounds(
    covers=COVERS.format("requests that do not depend on any release, cost or observed centre"),
    theorem="Descent-to-Delete, PMLR Theorem 14, with the repairs and bounds of docs/theory/descent-to-delete.md",
)


@dataclass(frozen=True, kw_only=True)
class PartitionedSchedule(Schedule):
    """The schedule of PMLR Theorem 14, for C `copies` of a sample whose size B = n^ξ is rounded up to a square."""

    copies: int

    @cached_property
    def parts(self) -> int:
        """K, the number of parts in a copy."""
        return math.ceil(self.initial_size ** (self.xi / 2))

    @property
    def part_size(self) -> int:
        """B/K, the number of records in a part, which is K too."""
        return self.parts

    @cached_property
    def steps_per_part(self) -> float:
        """The steps that I passes over the data buy on a typical request's changed parts."""
        return self.steps * paper_formulas.partitioned_speedup(self.initial_size, self.xi)

    def steps_at(self, request: int, changed_parts: int) -> int:
        """Return the steps that each changed part of a copy takes at least: Algorithm 6's share of the budget, if any."""
        if not self.paper:
            return 0
        passes = paper_formulas.partitioned_passes(
            self.constants, self.initial_size, self.steps, request, self.xi, self.delta
        )
        return math.ceil(self.initial_size * passes / (self.part_size * changed_parts))

    def rounding(self, size: int) -> float:
        return self.part_rounding + self.averaging_error

    @cached_property
    def part_rounding(self) -> float:
        """The rounding floor of one part's distance."""
        return self.constants.rounding(self.part_size, self.parameters)

    @cached_property
    def averaging_error(self) -> float:
        """A bound on the rounding in the mean of all the parts."""
        return 2.0**-52 * self.copies * self.parts * self.constants.radius

    def steady_distance(self, request: int, size: int, rounding: float) -> float:
        if self.paper:
            # Any distance will do, since a part that the printed steps leave short descends further.
            return 2 * rounding
        sensitivity = self.constants.replacement_sensitivity(self.part_size)
        return paper_formulas.geometric(self.constants, self.steps_per_part) * sensitivity + 2 * rounding

    def printed_learning_steps(self) -> float:
        return paper_formulas.partitioned_learning_steps(
            self.constants, self.initial_size, self.steps, self.xi, self.delta
        )

    def printed_sigma(self) -> float:
        constants = self.constants
        return paper_formulas.secret_sigma(
            constants, constants.lipschitz, self.initial_size, self.steps_per_part, self.epsilon, self.delta / 2
        )


class Parts(NamedTuple):
    """The secret state.

    Attributes
    ----------
    sample : Reservoir
        The copies' samples, end to end. Part j is the j-th run of K slots.
    params : ndarray
        One model for each part, along the first axis.
    bounds : ndarray
        A bound on each model's distance to its own part's optimum.
    """

    sample: Reservoir
    params: Array
    bounds: Array


@dataclass(eq=False, kw_only=True)
class PartitionedDescent(NoisyDescent[PartitionedSchedule]):
    """Average models of the parts of bootstrap samples, so that a request optimises only a few small parts.

    These are Algorithms 4 to 7 of Descent-to-Delete (Neel, Roth and Sharifi-Malvajerdi 2021). Choose them when the
    number of records n is large and a bootstrap's accuracy is enough. The certificate needs requests that do not
    depend on the releases.

    Parameters
    ----------
    loss : certified.losses.Loss
        The loss and its declared bounds. It needs ``l2 > 0``.
    copies : int, default=4
        C, the number of bootstrap samples, up to 1000.
    xi : float, default=1.0
        ξ, from 1 to 4/3. Each sample has n^ξ records, in n^(ξ/2) parts.
    epsilon : float, default=1.0
        The guarantee's ε. A value above 1000 gets the noise of 1000.
    delta : float, default=1e-6
        The guarantee's δ, at least 1e-300.
    steps : int, optional
        I, a request's budget for each copy, in passes over the data. The noise follows from it.
    sigma : float, optional
        The noise on each parameter, from which the steps follow. Give this or `steps`, not both. With neither, noise
        typically moves the score of the longest row by 0.01.
    calibration : {"exact", "paper"}, default="exact"
        "exact" is the tightest calibration that is proved here. "paper" is the printed schedule and σ, and is
        refused where that is unsound. With `sigma`, it takes the fewest steps whose printed σ is no larger.
    executor : concurrent.futures.Executor, optional
        Its workers optimise the parts, and are trusted with their records while they do. It can be set at any time,
        and is not saved or copied. A pool of forked processes is refused, since they would keep deleted records.
    random_state : int, optional
        For tests. It makes runs repeat, and the certificate promise nothing.

    Notes
    -----
    Two things differ from the paper, to repair errors in it. Each part keeps a bound of its own and
    descends until that meets the target, and the release averages all the copies in place of picking the best.
    The limits and the refits are those of `PerturbedDescent`.

    Examples
    --------
    >>> import numpy as np
    >>> import certified
    >>> X = np.random.default_rng(0).normal(size=(500, 5)) / 4
    >>> loss = certified.losses.Logistic(l2=0.1, feature_bound=1.0, radius=10.0)
    >>> model = certified.PartitionedDescent(loss, sigma=0.01).fit(X, X[:, 0] > 0)
    >>> certificate = model.delete([17, 42]).certificate
    >>> certificate.epsilon, certificate.sigma, certificate.size
    (1.0, 0.01, 498)
    """

    copies: int = 4
    executor: Executor | None = field(default=None, repr=False, metadata={"setting": False})

    def __setattr__(self, name: str, value: object) -> None:
        if name == "executor":
            workers.check(value)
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

    def _grounds(self) -> Grounds:
        return _GROUNDS

    def _learn(self, state: State, purpose: str) -> Outcome:
        """Algorithm 4: draw the samples, and learn every part from scratch."""
        schedule = self._schedule(state)
        ids = state.records.by_position
        target = schedule.target(state.request, len(ids))
        count = self.copies * schedule.parts
        slots = count * schedule.part_size if ids else 0
        parts = Parts(
            sample=Reservoir(slots, ids, self._draws(state, purpose)),
            params=np.empty((count, *self.loss.shape(state.records.columns))),
            bounds=np.empty(count),
        )
        tolerance = target.learning - 2 * schedule.averaging_error
        learn = partial(learn_from_scratch, schedule=schedule, tolerance=tolerance)
        gradients = self._solve(state, parts, dict.fromkeys(range(count), learn))
        return self._outcome(state, parts, target, purpose, gradients, refit=True)

    def _unlearn(self, state: State, edit: Edit) -> Outcome:
        """Algorithm 6: update the samples, and descend on the parts that changed."""
        parts: Parts | None = state.secret
        if parts is None:
            return self._learn(state, "request")
        schedule = self._schedule(state)
        constants = schedule.constants
        ids = state.records.by_position
        target = schedule.target(state.request, len(ids))
        draws = self._draws(state, "request")
        if edit.added:
            changed_slots = parts.sample.add(edit.added, len(ids), draws)
        else:
            changed_slots = parts.sample.delete(edit.removed, ids, draws)
        replaced_in_part = Counter(slot // schedule.part_size for slot in changed_slots)
        changed_in_copy = Counter(part // schedule.parts for part in replaced_in_part)
        # Each part meets the target itself, so the parts that a request leaves alone still do.
        part_target = target.distance - schedule.averaging_error
        jobs = {}
        for part, replaced in replaced_in_part.items():
            bound = parts.bounds[part] + constants.replacement_sensitivity(schedule.part_size, replaced)
            scheduled = schedule.steps_at(state.request, changed_in_copy[part // schedule.parts])
            needed = constants.steps_between(bound, part_target, schedule.part_rounding)
            start = Iterate(params=parts.params[part].copy(), bound=bound)
            jobs[part] = partial(_descend_part, start, max(scheduled, needed))
        gradients = self._solve(state, parts, jobs)
        return self._outcome(state, parts, target, "request", gradients, refit=False)

    def _solve(self, state: State, parts: Parts, jobs: Mapping[int, Job]) -> int:
        """Run each part's job, and count the gradients. Parts are gathered only as workers can take them."""
        tasks = (partial(_run, job, self._objective(state, parts.sample, part)) for part, job in jobs.items())
        gradients = 0
        for part, solved in zip(jobs, workers.in_order(self.executor, tasks), strict=True):
            parts.params[part] = solved.iterate.params
            parts.bounds[part] = solved.iterate.bound
            gradients += solved.gradients
        return gradients

    def _draws(self, state: State, purpose: str) -> Draws:
        return Draws(sampler.generator(self.random_state, "sample", purpose, state.request))

    def _objective(self, state: State, sample: Reservoir, part: int) -> Objective:
        size = self._schedule(state).part_size
        ids = sample.slots[part * size : (part + 1) * size]
        rows, targets = state.records.take(ids)
        return Objective(self.loss, [Block.of(rows, targets)], len(targets), state.records.columns)

    def _outcome(
        self, state: State, parts: Parts, target: Target, purpose: str, gradients: int, *, refit: bool
    ) -> Outcome:
        """Algorithm 7, but averaging all copies: picking the best would let two runs publish different copies."""
        schedule = self._schedule(state)
        centre = Centre(
            params=parts.params.mean(axis=0),
            bound=float(parts.bounds.mean()) + schedule.averaging_error,
            objectives=lambda: (self._objective(state, parts.sample, part) for part in range(len(parts.bounds))),
        )
        release = self._publish(centre.params, state, schedule, target, purpose)
        return Outcome(release=release, centre=centre, secret=parts, gradients=gradients, refit=refit)


class _Solved(NamedTuple):
    """What a worker sends back."""

    iterate: Iterate
    gradients: int


def _descend_part(start: Iterate, steps: int, objective: Objective) -> Iterate:
    return Iterate(
        params=solver.descend(objective, start.params, steps, start.bound),
        bound=objective.constants.after(steps, start.bound, objective.rounding),
    )


def _run(job: Job, objective: Objective) -> _Solved:
    iterate = job(objective)
    return _Solved(iterate=iterate, gradients=objective.gradients)
