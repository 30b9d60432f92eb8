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
from certified.inputs import Array
from certified.objective import Objective

Record = tuple[tuple[float, ...], Any]
LossSource = losses.Loss | type[losses.Loss] | None


@dataclass(frozen=True)
class Problem:
    """A loss, records as (row, label), and a point in the ball."""

    loss: losses.Loss
    width: int
    records: tuple[Record, ...]
    point: tuple[float, ...]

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

    def holding(self, records: Any) -> "Problem":
        return dataclasses.replace(self, records=tuple(records))


def scales(low: int, high: int) -> st.SearchStrategy[float]:
    """Numbers from 10^low to 10^high, eight to a decade."""
    return st.integers(8 * low, 8 * high).map(lambda step: float(f"{10 ** (step / 8):.2g}"))


def coordinates() -> st.SearchStrategy[float]:
    """In [−1, 1], and often 0 or an end, where bounds are tight."""
    return st.integers(-48, 48).map(lambda step: np.sign(step).item() * min(max(abs(step) - 4, 0) / 32, 1.0))


@st.composite
def loss_functions(draw: st.DrawFn, family: LossSource = None, condition: int = 4) -> losses.Loss:
    """A loss of the given class, of any built-in class, or like the given loss but with other bounds.

    The condition number goes up to about 10^condition. The ball may or may not hold the free optimum.
    """
    kind: Any = family or draw(st.sampled_from(losses.BUILT_IN))
    shared: dict[str, Any] = {"feature_bound": draw(scales(-1, 1)), "fit_intercept": draw(st.booleans())}
    if isinstance(kind, losses.Loss):
        loss = dataclasses.replace(kind, **shared)
    else:
        particular: dict[str, st.SearchStrategy[Any]] = {
            "target_bounds": st.sampled_from([(-1, 1), (-100, 100), (0, 100), (-100, 1)]),
            "threshold": scales(-1, 1),
            "width": scales(-1, 0),
            "classes": st.sampled_from([(0, 1)] if issubclass(kind, losses.Binary) else [(0, 1), (0, 1, 2)]),
        }
        names = [each.name for each in dataclasses.fields(kind) if each.name in particular]
        loss = kind(l2=1.0, radius=1.0, **shared, **{name: draw(particular[name]) for name in names})
    l2 = float(f"{loss.row_bound**2 * (loss.curvature or 1) * draw(scales(-condition, 2)):.3g}")
    # No optimum is longer than slope × row/l2, so the constraint can only be active inside that.
    natural = min(loss.slope * loss.row_bound / l2, 30 / loss.row_bound)
    radius = natural * draw(st.just(1.0) | scales(-2, 1))
    return dataclasses.replace(loss, l2=l2, radius=float(f"{radius:.3g}"))


def records(loss: losses.Loss, width: int) -> st.SearchStrategy[Record]:
    """Rows inside, on and beyond the declared bound."""
    rows = st.tuples(*[coordinates()] * width).map(lambda row: tuple(loss.feature_bound * x for x in row))
    labels = loss.example_labels()
    if isinstance(loss, losses.Regression):  # undeclared targets would drown the scores in rounding
        labels = [float(f"{min(max(label, -1e3), 1e3):.3g}") for label in labels]
        labels = np.clip(labels, *loss.target_bounds).tolist()
    return st.tuples(rows, st.sampled_from(labels))


@st.composite
def points(draw: st.DrawFn, loss: losses.Loss, width: int) -> tuple[float, ...]:
    """Flattened parameters in the ball, often on its surface."""
    point = np.array([draw(coordinates()) for _ in range((width + loss.fit_intercept) * loss.outputs)])
    return tuple((point * loss.radius / max(float(np.linalg.norm(point)), 1)).tolist())


@st.composite
def problems(draw: st.DrawFn, family: LossSource = None, min_size: int = 1, condition: int = 4) -> Problem:
    """Up to 24 records of up to 3 features, with at most 4 distinct ones, so that duplicates are common."""
    loss, width = draw(loss_functions(family, condition)), draw(st.integers(1, 3))
    groups = draw(st.lists(st.tuples(records(loss, width), st.integers(1, 6)), min_size=min_size, max_size=4))
    held = tuple(record for record, count in groups for _ in range(count))
    return Problem(loss, width, held, draw(points(loss, width)))


def requests(problem: Problem, longest: int = 6) -> st.SearchStrategy[list[list[Record] | int]]:
    """A stream for `problem`: each request is a list of records to add, or how many of the oldest to delete."""
    additions = st.lists(records(problem.loss, problem.width), min_size=1, max_size=2)
    return st.lists(st.just(1) | additions | st.integers(0, 3), min_size=1, max_size=longest)
