"""Hypothesis strategies for small, awkward problems.

Every number comes from an integer below 100. Such cases shrink well and read easily, and Hypothesis does not
mix in constants from whichever modules are imported, so a seed gives the same cases in any process.
"""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from hypothesis import strategies as st

from certified import losses
from certified.descent.objective import Objective
from certified.lifecycle.inputs import Array

Record = tuple[tuple[float, ...], Any]
LossSource = losses.Loss | type[losses.Loss] | None


@dataclass(frozen=True)
class Problem:
    """A loss, records as (row, label), and a point in the ball."""

    loss: losses.Loss
    width: int
    records: tuple[Record, ...]
    point: tuple[float, ...]
    extreme: bool = dataclasses.field(default=False, repr=False)  # drawn from the ends of each range

    @property
    def X(self) -> Array:
        return np.array([row for row, _ in self.records], dtype=float).reshape(-1, self.width)

    @property
    def y(self) -> list[Any]:
        return [label for _, label in self.records]

    @cached_property
    def objective(self) -> Objective:
        return Objective.of(self.loss, self.X, self.y)

    @property
    def start(self) -> Array:
        return np.reshape(self.point, self.objective.shape)

    def holding(self, records: Any) -> Problem:
        return dataclasses.replace(self, records=tuple(records))


def scales(low: int, high: int) -> st.SearchStrategy[float]:
    """Numbers from 10^low to 10^high, eight to a decade."""
    return st.integers(8 * low, 8 * high).map(lambda step: float(f"{10 ** (step / 8):.2g}"))


def coordinates() -> st.SearchStrategy[float]:
    """In [−1, 1], and often 0 or an end, where bounds are tight."""
    return st.integers(-48, 48).map(lambda step: np.sign(step).item() * min(max(abs(step) - 4, 0) / 32, 1.0))


@st.composite
def loss_functions(
    draw: st.DrawFn, family: LossSource = None, condition: int = 4, extreme: bool = False
) -> losses.Loss:
    """A loss of the given class or of any built-in one. A given instance is kept as it is.

    The condition number goes up to about 10^condition. The ball may or may not hold the free optimum.
    """
    if isinstance(family, losses.Loss):
        return family
    kind: Any = family or draw(st.sampled_from(losses.BUILT_IN))
    choices: dict[str, st.SearchStrategy[Any]] = {
        "feature_bound": scales(-1, 1),
        "fit_intercept": st.booleans(),
        "target_bounds": st.sampled_from([(-100, 100), (-1, 1), (0, 100), (-100, 1)]),
        "threshold": scales(-1, 1),
        "width": scales(-1, 0),
        "classes": st.sampled_from([(0, 1)] if issubclass(kind, losses.Binary) else [(0, 1), (0, 1, 2)]),
    }
    loss = kind(
        l2=1.0, radius=1.0, **{f.name: draw(choices[f.name]) for f in dataclasses.fields(kind) if f.name in choices}
    )
    share = draw(st.sampled_from([100, 3, 10.0**-condition]) if extreme else scales(-condition, 2))
    l2 = float(f"{loss.row_bound**2 * (loss.curvature or 1) * share:.3g}")
    # No optimum is longer than slope × row/l2, so the constraint can only be active inside that.
    natural = min(loss.slope * loss.row_bound / l2, 30 / loss.row_bound)
    radius = natural * (1 if extreme else draw(scales(-2, 1)))
    return dataclasses.replace(loss, l2=l2, radius=float(f"{radius:.5g}"))


def records(loss: losses.Loss, width: int, extreme: bool = False) -> st.SearchStrategy[Record]:
    """Rows inside, on and beyond the declared bound."""
    entries = st.sampled_from([1.0, -1.0]) if extreme else coordinates()
    rows = st.tuples(*[entries] * width).map(lambda row: tuple(loss.feature_bound * x for x in row))
    labels = st.sampled_from(moderate_labels(loss)[: 2 if extreme else None])
    if isinstance(loss, losses.Regression) and not extreme:
        low, high = loss.target_bounds
        labels |= st.builds(lambda x, size: min(max(x * size, low), high), coordinates(), scales(-3, 2))
    return st.tuples(rows, labels)


def moderate_labels(loss: Any) -> list[Any]:
    """The loss's example labels, with no target so large that the scores would be lost in its rounding."""
    if not isinstance(loss, losses.Regression):
        return loss.example_labels()
    limit = 100 * max(loss.score_bound, 1)
    rounded = [float(f"{min(max(label, -limit), limit):.3g}") for label in loss.example_labels()]
    return np.clip(rounded, *loss.target_bounds).tolist()


@st.composite
def points(draw: st.DrawFn, loss: losses.Loss, width: int) -> tuple[float, ...]:
    """Flattened parameters in the ball, often on its surface."""
    point = np.array([draw(coordinates()) for _ in range((width + loss.fit_intercept) * loss.outputs)])
    return tuple((point * loss.radius / max(float(np.linalg.norm(point)), 1)).tolist())


@st.composite
def problems(draw: st.DrawFn, family: LossSource = None, condition: int = 4) -> Problem:
    """Up to 24 records of up to 3 features, with at most 4 distinct ones, so that duplicates are common.

    Half of the problems take every value from the ends of its range, which is where bounds are attained.
    """
    extreme = draw(st.booleans())
    loss, width = draw(loss_functions(family, condition, extreme)), draw(st.integers(1, 3))
    group = st.tuples(records(loss, width, extreme), st.integers(1, 6))
    groups = draw(st.lists(group, min_size=1, max_size=draw(st.integers(1, 4))))
    held = tuple(record for record, count in groups for _ in range(count))
    return Problem(loss, width, held, draw(points(loss, width)), extreme)


def requests(problem: Problem, longest: int = 6) -> st.SearchStrategy[list[list[Record] | int]]:
    """A stream for `problem`: each request is a list of records to add, or how many of the oldest to delete."""
    additions = st.lists(records(problem.loss, problem.width, problem.extreme), min_size=1, max_size=2)
    return st.lists(st.just(1) | additions | st.integers(0, 3), min_size=1, max_size=longest)
