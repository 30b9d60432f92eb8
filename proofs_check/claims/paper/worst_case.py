"""The optimisation bounds for every function with given constants, in any dimension."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple

from certified.descent import paper_formulas
from certified.descent.constants import Constants
from proofs_check.checking.claim import PROOF, Claim, Comparison
from proofs_check.pep import ZERO, ConvexSet, Function, Linear, Program, projected_step

SLACK = Fraction(1, 10_000)  # what is proved is the bound times 1 + SLACK


def constants(m: float, M: float) -> Constants:
    """With L = 2, on the ball that just holds every optimum."""
    return Constants(data_lipschitz=1.0, data_smoothness=M - m, strong_convexity=m, radius=1 / m)


class _Descent(NamedTuple):
    program: Program
    function: Function
    end: Linear
    constraint_value: Linear


def _descend(c: Constants, steps: int, size: float) -> _Descent:
    """From distance 1 of the optimum, at the origin.

    Moving a linear term from f to the constraint makes both gradients 0 there. The constraint then becomes
    a convex function, which includes every projection.
    """
    program = Program()
    function = Function(program, c.strong_convexity, c.smoothness)
    constraint = Function(program)
    function.at(ZERO, ZERO)
    constraint.at(ZERO, ZERO)
    x = program.vector()
    value = ZERO
    program.require_within(x, 1)
    for _ in range(steps):
        x, value = projected_step(function, constraint, x, size)
    return _Descent(program, function, x, value)


def squared_contraction(c: Constants, steps: int) -> Fraction:
    descent = _descend(c, steps, c.step_size)
    return descent.program.prove(descent.end.squared())


def convex_gap(smoothness: float, steps: int) -> Fraction:
    c = Constants(data_lipschitz=1.0, data_smoothness=smoothness, strong_convexity=0.0, radius=1.0)
    descent = _descend(c, steps, 1 / smoothness)
    _, value = descent.function.at(descent.end)
    return descent.program.prove(value + descent.constraint_value)


class _Deletion(NamedTuple):
    """The optimum of the remaining records is the origin."""

    program: Program
    rest: Function  # the remaining records' loss
    ball: ConvexSet
    before: Linear  # the optimum before the deletion


def _deletion(c: Constants, size: int) -> _Deletion:
    program = Program()
    rest = Function(program, c.strong_convexity, c.smoothness, c.lipschitz)
    record = Function(program, c.strong_convexity, c.smoothness, c.lipschitz)
    ball = ConvexSet(program)
    before = program.vector()
    # At an optimum, minus the gradient is normal to the ball.
    gradient, _ = rest.at(ZERO)
    ball.at(ZERO, -1 * gradient)
    record.at(ZERO)
    of_rest, _ = rest.at(before)
    of_record, _ = record.at(before)
    ball.at(before, Fraction(-1, size) * ((size - 1) * of_rest + of_record))
    return _Deletion(program, rest, ball, before)


def squared_sensitivity(c: Constants, size: int) -> Fraction:
    deletion = _deletion(c, size)
    return deletion.program.prove(deletion.before.squared())


def squared_round(c: Constants, size: int, error: float, steps: int) -> Fraction:
    """Start within `error` of the old optimum, delete a record, and descend."""
    deletion = _deletion(c, size)
    x = deletion.program.vector()
    deletion.ball.at(x, ZERO)
    deletion.program.require_within(x - deletion.before, error)
    for _ in range(steps):
        x, _ = projected_step(deletion.rest, deletion.ball, x, c.step_size)
    return deletion.program.prove(x.squared())


def _proved(worst: Fraction, bound: float, case: str, power: int = 2) -> Comparison:
    """The verdict is reached in rationals. The floats that are reported only have to agree with it."""
    measured = float(worst) ** (1 / power)
    if worst <= (Fraction(bound) * (1 + SLACK)) ** power:
        return Comparison(min(measured, bound), bound, case=f"{case}: at most {measured:.9g} is proved")
    return Comparison(
        max(measured, math.nextafter(bound, math.inf)),
        bound,
        case=f"{case}: the solver's worst case, which is numerical evidence and no proof",
    )


def _contraction() -> Iterator[Comparison]:
    for m, M, steps in [(0.5, 1, 1), (0.25, 2, 3), (0.01, 1, 5)]:
        c = constants(m, M)
        yield _proved(squared_contraction(c, steps), c.contraction(steps), f"m={m}, M={M}, T={steps}")


def _convex() -> Iterator[Comparison]:
    for M, steps in [(1, 1), (2, 2), (0.5, 5)]:
        yield _proved(convex_gap(M, steps), paper_formulas.convex_gap(M, 1.0, steps), f"M={M}, T={steps}", power=1)


def _sensitivity() -> Iterator[Comparison]:
    for m, M, size in [(1, 2, 2), (0.5, 4, 5), (0.1, 1, 40)]:
        c = constants(m, M)
        yield _proved(squared_sensitivity(c, size), c.sensitivity(size), f"L=2, m={m}, M={M}, n={size}")


def _round() -> Iterator[Comparison]:
    for m, M, size, error, steps in [(1, 4, 4, 0.25, 1), (0.25, 2, 10, 0.5, 3)]:
        c = constants(m, M)
        bound = c.after(steps, error + c.sensitivity(size), 0.0)
        yield _proved(squared_round(c, size, error, steps), bound, f"L=2, m={m}, M={M}, n={size}, e={error}, T={steps}")


def _claim(name: str, statement: str, source: str, cases: Callable[[], Iterator[Comparison]]) -> Claim:
    statement = (
        f"For every function that is in the class on the whole space, and every convex set, {statement}, "
        "up to a factor 1.0001."
    )
    return Claim(f"worst-case-{name}", statement, source, PROOF, lambda *_: cases())


CLAIMS = [
    _claim("theorem-2.13", "T steps shrink the distance by γ^T", "Theorem 2.13 (PMLR 20)", _contraction),
    _claim("theorem-2.14", "T steps leave a gap of at most M|θ₀−θ*|²/(2T)", "Theorem 2.14 (PMLR 21)", _convex),
    _claim(
        "sensitivity",
        "a deletion moves the optimum by at most L/(mn)",
        "docs/theory/descent-to-delete.md",
        _sensitivity,
    ),
    _claim(
        "round",
        "a deletion and T steps take a distance e to γ^T (e + L/(mn))",
        "docs/theory/descent-to-delete.md",
        _round,
    ),
]
