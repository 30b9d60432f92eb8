"""Worst cases over a class of functions (performance estimation), proved in rational arithmetic.

Unknown vectors enter only through their inner products, so a worst case is a semidefinite program. The solver
merely suggests multipliers for the constraints. `Program.prove` then checks them exactly.
"""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

from proofs_check.checking.claim import Inconclusive
from proofs_check.oracle import solve
from proofs_check.runtime import libraries

# The solver is asked for a matrix this far inside the cone, so that its rounding leaves it inside.
MARGINS = (3e-8, 3e-7)


@dataclass(frozen=True)
class Linear:
    """A rational combination of unknowns.

    A vector's keys are ints. A scalar's are pairs (inner products), strings (function values) and () for 1.
    """

    terms: dict[Any, Fraction] = field(default_factory=dict)

    @classmethod
    def total(cls, terms: Iterable[tuple[Any, Fraction]]) -> Linear:
        sums: dict[Any, Fraction] = defaultdict(Fraction)
        for key, weight in terms:
            sums[key] += weight
        return cls({key: weight for key, weight in sums.items() if weight})

    def __add__(self, other: Linear) -> Linear:
        return Linear.total([*self.terms.items(), *other.terms.items()])

    def __sub__(self, other: Linear) -> Linear:
        return self + -1 * other

    def __rmul__(self, factor: float | Fraction) -> Linear:
        return Linear.total((key, Fraction(factor) * weight) for key, weight in self.terms.items())

    def __matmul__(self, other: Linear) -> Linear:
        pairs = itertools.product(self.terms.items(), other.terms.items())
        return Linear.total(((min(i, j), max(i, j)), a * b) for (i, a), (j, b) in pairs)

    def squared(self) -> Linear:
        return self @ self

    def values(self) -> dict[str, Fraction]:
        return {key: weight for key, weight in self.terms.items() if isinstance(key, str)}

    def gram(self, size: int) -> Any:
        matrix = np.full((size, size), Fraction(0), dtype=object)
        for key, weight in self.terms.items():
            if isinstance(key, tuple) and key:
                matrix[key] += weight / 2
                matrix[key[::-1]] += weight / 2
        return matrix


ZERO, ONE = Linear(), Linear({(): Fraction(1)})


class Program:
    """Unknowns, and constraints of the form expression ≥ 0."""

    def __init__(self) -> None:
        self.size = 0
        self.value_names: list[str] = []
        self.constraints: list[Linear] = []

    def vector(self) -> Linear:
        self.size += 1
        return Linear({self.size - 1: Fraction(1)})

    def value(self) -> Linear:
        self.value_names.append(f"f{len(self.value_names)}")
        return Linear({self.value_names[-1]: Fraction(1)})

    def require(self, expression: Linear) -> None:
        if _scalar(expression).terms:
            self.constraints.append(expression)

    def require_within(self, vector: Linear, length: float) -> None:
        self.require(Fraction(length) ** 2 * ONE - vector.squared())

    def prove(self, objective: Linear) -> Fraction:
        """A proved upper bound on `objective`, just above its maximum."""
        with contextlib.suppress(Inconclusive):
            return self.certify(objective, self.multipliers(objective))
        return self.certify(objective, self.multipliers(objective, MARGINS[1]))

    def multipliers(self, objective: Linear, margin: float = MARGINS[0]) -> list[Fraction]:
        """Solve the dual program in floating point."""
        cp = libraries.require("cvxpy")
        weights, everything = cp.Variable(len(self.constraints), nonneg=True), [objective, *self.constraints]

        def combined(rows: Any) -> Any:
            rows = np.array(rows, dtype=float)
            return rows[0] + weights @ rows[1:]

        gram = cp.reshape(combined([each.gram(self.size).ravel() for each in everything]), (self.size,) * 2, order="C")
        values = combined([[each.terms.get(name, 0) for name in self.value_names] for each in everything])
        bound = combined([each.terms.get((), 0) for each in everything])
        dual = cp.Problem(cp.Minimize(bound), [gram << -margin * np.eye(self.size), values == 0])
        solve(dual, (1e-9, 1e-8, 1e-7))
        return [Fraction(max(weight, 0.0)) for weight in weights.value]

    def certify(self, objective: Linear, multipliers: list[Fraction]) -> Fraction:
        """With no floating point: objective ≤ objective + Σ multiplier × constraint ≤ its constant term.

        The second step holds if no function value is left and the quadratic part is negative definite.
        """
        if min(multipliers) < 0:
            raise Inconclusive("a multiplier is negative")
        total = _scalar(objective)
        for multiplier, constraint in zip(multipliers, self.constraints, strict=True):
            total += multiplier * constraint
        for name, residue in total.values().items():
            # Cancel what the solver left of this value with a constraint that has no other.
            opposite = {name: -1 if residue > 0 else 1}
            total += abs(residue) * next((each for each in self.constraints if each.values() == opposite), ZERO)
        if total.values() or not positive_definite(-total.gram(self.size)):
            raise Inconclusive("the solver's multipliers do not pass the exact check")
        return total.terms.get((), Fraction(0))


def _scalar(expression: Linear) -> Linear:
    if any(isinstance(key, int) for key in expression.terms):
        raise TypeError("expected a scalar, such as x @ y, but the expression has a vector in it")
    return expression


def positive_definite(matrix: Any) -> bool:
    """Exactly, by elimination: every pivot is positive."""
    while len(matrix):
        if matrix[0, 0] <= 0:
            return False
        matrix = matrix[1:, 1:] - np.outer(matrix[1:, 0], matrix[0, 1:]) / matrix[0, 0]
    return True


class Function:
    """Any m-strongly convex, M-smooth function, known only at the points where it is asked for.

    The constraints are the interpolation conditions of Taylor, Hendrickx and Glineur (2017). Without M the
    function need not be smooth. Its first value is 0, which loses nothing.
    """

    def __init__(self, program: Program, m: float = 0, M: float | None = None, lipschitz: float | None = None) -> None:
        self.program, self.m, self.M, self.lipschitz = program, Fraction(m), M, lipschitz
        self.points: list[tuple[Linear, Linear, Linear]] = []

    def at(self, x: Linear, gradient: Linear | None = None) -> tuple[Linear, Linear]:
        """The gradient, which may be prescribed, and the value."""
        new = x, self.program.vector() if gradient is None else gradient, self._value()
        for old in self.points:
            self.program.require(self._above_tangent(new, old))
            self.program.require(self._above_tangent(old, new))
        if self.lipschitz is not None:
            self.program.require_within(new[1], self.lipschitz)
        self.points.append(new)
        return new[1:]

    def _value(self) -> Linear:
        return self.program.value() if self.points else ZERO

    def _above_tangent(self, one: tuple[Linear, ...], other: tuple[Linear, ...]) -> Linear:
        (x, g, f), (y, h, e) = one, other
        gap = f - e - h @ (x - y) - self.m / 2 * (x - y).squared()
        if self.M is None:
            return gap
        return gap - 1 / (2 * (Fraction(self.M) - self.m)) * (g - h - self.m * (x - y)).squared()


class ConvexSet(Function):
    """Any convex set, as its indicator function: the gradients are normal vectors."""

    def _value(self) -> Linear:
        return ZERO


def projected_step(function: Function, constraint: Function, x: Linear, size: float) -> tuple[Linear, Linear]:
    """The next point, and the constraint's value there."""
    normal = function.program.vector()
    x = x - size * (function.at(x)[0] + normal)
    return x, constraint.at(x, normal)[1]
