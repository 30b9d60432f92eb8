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

__all__ = ["Problem", "coordinates", "loss_functions", "points", "problems", "records", "requests", "scales"]

type Record = tuple[tuple[float, ...], Any]
type LossSource = losses.Loss | type[losses.Loss] | None


@dataclass(frozen=True)
class Problem:
    """A small learning problem, as `problems` draws it.

    Parameters
    ----------
    loss : certified.losses.Loss
        The loss, with its penalty and its ball.
    width : int
        The number of features.
    records : tuple
        A pair (row, label) for each record.
    point : tuple of float
        Flattened parameters in the ball.
    extreme : bool, default False
        Whether its values were drawn from the ends of their ranges.
    """

    loss: losses.Loss
    width: int
    records: tuple[Record, ...]
    point: tuple[float, ...]
    extreme: bool = dataclasses.field(default=False, repr=False)

    @property
    def X(self) -> Array:
        """The rows, of shape (n_records, width)."""
        return np.array([row for row, _ in self.records], dtype=float).reshape(-1, self.width)

    @property
    def y(self) -> list[Any]:
        """The labels."""
        return [label for _, label in self.records]

    @cached_property
    def objective(self) -> Objective:
        """The mean loss over the records, with its `value` and `gradient`."""
        return Objective.of(self.loss, self.X, self.y)

    @property
    def start(self) -> Array:
        """The point, in the shape of the parameters."""
        return np.reshape(self.point, self.objective.shape)

    def holding(self, records: Any) -> Problem:
        """The same problem with other records."""
        return dataclasses.replace(self, records=tuple(records))


def scales(low: int, high: int) -> st.SearchStrategy[float]:
    """Positive numbers, eight to a decade.

    Parameters
    ----------
    low, high : int
        The numbers run from 10^low to 10^high.
    """
    return st.integers(8 * low, 8 * high).map(lambda step: float(f"{10 ** (step / 8):.2g}"))


def coordinates() -> st.SearchStrategy[float]:
    """Numbers in [−1, 1], and often 0 or an end, where bounds are tight."""
    return st.integers(-48, 48).map(lambda step: np.sign(step).item() * min(max(abs(step) - 4, 0) / 32, 1.0))


@st.composite
def loss_functions(
    draw: st.DrawFn, family: LossSource = None, condition: int = 4, extreme: bool = False
) -> losses.Loss:
    """Losses with varied settings. The ball may or may not hold the unconstrained optimum.

    Parameters
    ----------
    family : Loss or type, optional
        A class of losses to draw from, or an instance, which is kept as it is. By default any built-in class.
    condition : int, default 4
        The condition number goes up to about 10^condition.
    extreme : bool, default False
        Whether to take the penalty and the radius from the ends of their ranges.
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
    settings = {field.name: draw(choices[field.name]) for field in dataclasses.fields(kind) if field.name in choices}
    loss = kind(l2=1.0, radius=1.0, **settings)
    share = draw(st.sampled_from([100, 3, 10.0**-condition]) if extreme else scales(-condition, 2))
    l2 = float(f"{loss.row_bound**2 * (loss.curvature or 1) * share:.3g}")
    # No optimum is longer than slope × row/l2, so the constraint can only be active inside that.
    radius = min(loss.slope * loss.row_bound / l2, 30 / loss.row_bound)
    if not extreme:
        radius *= draw(scales(-2, 1))
    return dataclasses.replace(loss, l2=l2, radius=float(f"{radius:.5g}"))


def records(loss: losses.Loss, width: int, extreme: bool = False) -> st.SearchStrategy[Record]:
    """Pairs (row, label), with rows inside, on and beyond the declared bound.

    Parameters
    ----------
    loss : certified.losses.Loss
        Gives the bound on the rows, and the labels.
    width : int
        The number of features.
    extreme : bool, default False
        Whether to take every value from the ends of its range.
    """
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
    """Flattened parameters in the ball, often on its surface.

    Parameters
    ----------
    loss : certified.losses.Loss
        Gives the ball and the parameters' shape.
    width : int
        The number of features.
    """
    point = np.array([draw(coordinates()) for _ in range((width + loss.fit_intercept) * loss.outputs)])
    return tuple((point * loss.radius / max(float(np.linalg.norm(point)), 1)).tolist())


@st.composite
def problems(draw: st.DrawFn, family: LossSource = None, condition: int = 4) -> Problem:
    """Problems of up to 24 records and 3 features.

    At most 4 records are distinct, so duplicates are common. Half of the problems take every value from the ends
    of its range, which is where bounds are attained.

    Parameters
    ----------
    family, condition
        As for `loss_functions`.
    """
    extreme = draw(st.booleans())
    loss = draw(loss_functions(family, condition, extreme))
    width = draw(st.integers(1, 3))
    group = st.tuples(records(loss, width, extreme), st.integers(1, 6))
    groups = draw(st.lists(group, min_size=1, max_size=draw(st.integers(1, 4))))
    held = tuple(record for record, count in groups for _ in range(count))
    return Problem(loss, width, held, draw(points(loss, width)), extreme)


def requests(problem: Problem, longest: int = 6) -> st.SearchStrategy[list[list[Record] | int]]:
    """Streams of requests. Each request is a list of records to add, or how many of the oldest to delete.

    Parameters
    ----------
    problem : Problem
        The problem that the stream starts from.
    longest : int, default 6
        The most requests in a stream.
    """
    additions = st.lists(records(problem.loss, problem.width, problem.extreme), min_size=1, max_size=2)
    return st.lists(st.just(1) | additions | st.integers(0, 3), min_size=1, max_size=longest)
