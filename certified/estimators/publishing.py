"""From an estimator's current records to a release with its certificate."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from certified.descent.constants import MAX_PARAMETERS
from certified.errors import CertificationError, integer, optional_seed, real
from certified.estimators.links import UNIT, Link
from certified.estimators.newton import Solver, fits_hessian
from certified.estimators.problem import Problem
from certified.estimators.release import LinearRelease
from certified.estimators.scales import Tally
from certified.lifecycle.base import Outcome
from certified.lifecycle.inputs import Array, Matrix
from certified.lifecycle.records import Edit
from certified.lifecycle.state import State
from certified.mechanism import sampler as noise
from certified.mechanism.calibration import SAMPLER_ERROR, Mechanism
from certified.release import Certificate

COVERS = (
    "All releases from a record's deletion onward together, against those of the same stream without the record and "
    "with its requests left empty. The settings, the types of the columns and labels, and the number of requests are public. "
    "Earlier releases are not covered."
)
THEOREM = "The window theorem of docs/estimator-theory.md"


class Plan(NamedTuple):
    """The checked settings."""

    given: tuple[Any, ...]
    weight: float  # C
    noise: float
    promise: tuple[float, float]
    shift: float  # of one release, in units of σ
    capacity: int  # the parameters a release for which the sampler's error is paid
    window: int
    seed: int | None

    @classmethod
    def checked(
        cls, given: tuple[Any, ...], weight: float, epsilon: Any, delta: Any, noise: Any, window: Any, seed: Any
    ) -> "Plan":
        epsilon, delta = real("epsilon", epsilon, 0, 1e100), real("delta", delta, 0, 1)
        window, seed = integer("window", window, 1, 2**20), optional_seed(seed)
        # An eighth of ε at most pays for the sampler's rounding, whatever the number of parameters turns out to be.
        capacity = min(int(min(epsilon, 1000) / (16 * SAMPLER_ERROR * window)), MAX_PARAMETERS)
        shift = Mechanism.calibrate(epsilon, delta, max(capacity, 1) * window).shift / math.sqrt(window)
        return cls(given, weight, real("noise", noise, 0, 1e30), (epsilon, delta), shift, capacity, window, seed)


@dataclasses.dataclass
class Engine:
    """The secret state."""

    tally: Tally
    solver: Solver | None = None


class EstimatorCentre(NamedTuple):
    """A release before its noise, which is within `bound` of the optimum in the norm of `distance`."""

    model: LinearRelease
    bound: float
    weight: float  # C, or 1/alpha
    data: Callable[[], tuple[Matrix, Array]]  # the encoded rows, with the intercept's column, and the targets

    @property
    def params(self) -> Array:
        return self.model.params

    def distance(self, other: Array) -> float:
        """|S(params − other)|, over the columns that are not all zero."""
        scales = np.where(np.isinf(self.model.scales), 0, self.model.scales)
        return float(
            np.linalg.norm((self.params - other) * self.model.shaped(np.broadcast_to(scales, self.model.values.shape)))
        )


def publish(
    state: State, link: Link, mean: float, spread: float, purpose: str, edit: Edit | None, *, observed: bool
) -> Outcome:
    """Solve, add noise and certify: from the engine's solver if there is an edit for it to follow, and otherwise from zero."""
    engine, schema, plan, records = state.secret, state.schema, state.plan, state.records
    scales = engine.tally.scales(not schema.dense and not fits_hessian(0, records.columns, link.outputs))
    if records.columns * link.outputs > MAX_PARAMETERS or len(scales.columns) * link.outputs > plan.capacity:
        raise CertificationError(
            f"there are too many parameters: at most {MAX_PARAMETERS:,}, and noise on {plan.capacity:,} at this "
            "epsilon and window. Lowering window raises the second limit"
        )
    sigma = plan.noise * spread / scales.row_length if scales.row_length else 0.0
    sigma = sigma and max(sigma, 64 * UNIT * abs(mean) / plan.shift)  # float64 must hold an intercept that finely
    distance, bound, gradients, sizes = sigma * plan.shift / 2, 0.0, 0, scales.columns
    if sigma == 0:
        engine.solver, centre = None, np.zeros((link.outputs, len(sizes)))
        centre[:, len(sizes) - schema.intercept :] = mean
        values = centre
    else:
        if edit is None or scales.active is not None:
            old = None if edit is None else engine.solver
            free = schema.intercept and schema.classes is None
            engine.solver = Solver(Problem(records, link, plan.weight, free, scales, mean), scales, old)
        else:
            engine.solver.follow(edit, scales)
        centre, bound, gradients = engine.solver.certified(scales, distance)
        values = noise.perturb(centre * sizes, sigma, noise.entropy(plan.seed, "noise", purpose, state.request))
        if not scales.squares[scales.squares.argmin()]:
            sizes = np.where(scales.squares > 0, sizes, np.inf)
        values = values / sizes + 0.0
    epsilon, delta = plan.promise
    promise = Certificate(
        epsilon, delta, sigma, distance, 2 * distance, state.request, len(records), None, COVERS, THEOREM
    )
    release, seen = LinearRelease(values, sizes, scales.active, schema, promise.under(plan.seed)), None
    if observed:
        exact = dataclasses.replace(release, values=centre)
        seen = EstimatorCentre(exact, bound, plan.weight, lambda: records.take(records.ids))
    return Outcome(release, seen, engine, gradients, edit is None)
