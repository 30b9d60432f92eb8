"""A loss's declared constants, and that its derivative belongs to its value."""

import math
from collections.abc import Iterator

import numpy as np
from hypothesis import strategies as st

from certified import losses
from proofs_check import strategies
from proofs_check.checking.claim import Claim, Comparison
from proofs_check.checking.search import claim
from proofs_check.strategies import LossSource, Problem

type Case = tuple[Problem, tuple[float, ...], float]


@st.composite
def _segments(draw: st.DrawFn, family: LossSource) -> Case:
    """One record, and a point, a second point and how far to go toward it."""
    problem = draw(strategies.problems(family))
    return (
        problem.holding(problem.records[:1]),
        draw(strategies.points(problem.loss, problem.width)),
        draw(st.just(1.0) | strategies.scales(-2, 0)),
    )


def _constants(case: Case) -> Iterator[Comparison]:
    problem, toward, share = case
    try:
        objective = problem.objective
        start = problem.start
        # Along the segment, go to the step from a to b over which the gradient changes most.
        line = np.linspace(start, start + share * (np.reshape(toward, start.shape) - start), 33)
        changes = np.diff([objective.gradient(point).ravel() for point in line], axis=0)
        sharpest = int(np.linalg.norm(changes, axis=1).argmax())
        a, b = line[sharpest : sharpest + 2]
        at_a = objective.gradient(a)
        at_b = objective.gradient(b)
    except ValueError as refusal:  # the library's own enforcement has found a contradiction
        yield Comparison(math.inf, 0, case=refusal)
        return
    loss = problem.loss
    length = float(np.linalg.norm(b - a))
    error = 1e-13 * (loss.lipschitz + loss.smoothness * loss.radius)
    yield Comparison(float(np.linalg.norm(at_a)), loss.lipschitz, error, "the gradient's length against L")
    yield Comparison(float(np.linalg.norm(at_b - at_a)), loss.smoothness * length, error, "its change against M")
    # Strong convexity puts the change in value between the two tangents, less (m/2)|b − a|² at each end. That
    # fails for a wrong m, and for a derivative that is not the value's. Only a failure says anything of tightness.
    rise = objective.value(b) - objective.value(a)
    room = np.vdot(at_b - at_a, b - a) - loss.l2 * length**2
    off_centre = abs(2 * rise - np.vdot(at_a + at_b, b - a))
    value_error = error * loss.radius + 1e-13 * abs(objective.value(a))
    between = Comparison(off_centre, room, value_error, "the value between its tangents")
    if between.violated or math.isnan(off_centre):
        yield between


def claims(family: LossSource, label: str, examples: int = 80) -> list[Claim]:
    statement = "Each record's loss is L-Lipschitz, M-smooth and m-strongly convex, and has the stated derivative."
    stated = claim(
        f"constants/{label}", statement, source="docs/guides/losses.md", cases=_segments(family), examples=examples
    )
    return [stated(_constants)]


CLAIMS = [each for family in losses.BUILT_IN for each in claims(family, family.__name__.lower())]
