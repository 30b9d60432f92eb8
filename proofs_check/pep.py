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
from typing import Any, NamedTuple

import numpy as np

from proofs_check.checking.claim import Inconclusive
from proofs_check.oracle import solve
from proofs_check.runtime import libraries

__all__ = ["ONE", "ZERO", "ConvexSet", "Function", "Linear", "Program", "projected_step"]

# The solver is asked for a matrix this far inside the cone, so that its rounding leaves it inside.
MARGINS = (3e-8, 3e-7)


@dataclass(frozen=True)
class Linear:
    """A rational combination of unknowns.

    Add and subtract them, and multiply by a number on the left. ``x @ y`` is the inner product of two vectors.
    `ZERO` is both the zero vector and the number 0, and `ONE` is the number 1.
    """

    # A vector's keys are ints. A scalar's are pairs (inner products), strings (function values) and () for 1.
    terms: dict[Any, Fraction] = field(default_factory=dict)

    @classmethod
    def total(cls, terms: Iterable[tuple[Any, Fraction]]) -> Linear:
        """The sum of these (key, weight) pairs."""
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
        """A vector's squared length."""
        return self @ self

    def values(self) -> dict[str, Fraction]:
        """The weights of the function values."""
        return {key: weight for key, weight in self.terms.items() if isinstance(key, str)}

    def gram(self, size: int) -> Any:
        """The symmetric matrix of the weights of the inner products."""
        matrix = np.full((size, size), Fraction(0), dtype=object)
        for key, weight in self.terms.items():
            if isinstance(key, tuple) and key:
                matrix[key] += weight / 2
                matrix[key[::-1]] += weight / 2
        return matrix


ZERO = Linear()
ONE = Linear({(): Fraction(1)})


class Program:
    """Unknown vectors and function values, and constraints on them.

    Examples
    --------
    One gradient step of size 2/3 shrinks the distance to the optimum by 1/3, for any function that is
    1-strongly convex and 2-smooth:

    >>> from proofs_check.pep import ZERO, Function, Program
    >>> program = Program()
    >>> function = Function(program, m=1, M=2)
    >>> _ = function.at(ZERO, gradient=ZERO)  # the optimum
    >>> start = program.vector()
    >>> program.require_within(start, 1)
    >>> gradient, _ = function.at(start)
    >>> round(float(program.prove((start - 2 / 3 * gradient).squared())), 4)
    0.1111
    """

    def __init__(self) -> None:
        self.size = 0
        self.value_names: list[str] = []
        self.constraints: list[Linear] = []

    def vector(self) -> Linear:
        """A new unknown vector, of any dimension."""
        self.size += 1
        return Linear({self.size - 1: Fraction(1)})

    def value(self) -> Linear:
        """A new unknown function value."""
        self.value_names.append(f"f{len(self.value_names)}")
        return Linear({self.value_names[-1]: Fraction(1)})

    def require(self, expression: Linear) -> None:
        """Add the constraint that the scalar `expression` is at least 0."""
        if _scalar(expression).terms:
            self.constraints.append(expression)

    def require_within(self, vector: Linear, length: float) -> None:
        """Add the constraint that `vector` is no longer than `length`."""
        self.require(Fraction(length) ** 2 * ONE - vector.squared())

    def prove(self, objective: Linear) -> Fraction:
        """Prove an upper bound, just above the maximum that the constraints allow.

        Parameters
        ----------
        objective : Linear
            The scalar to bound.

        Returns
        -------
        fractions.Fraction

        Raises
        ------
        Inconclusive
            If the solver does not converge, or its multipliers fail the exact check.
        ImportError
            If cvxpy is missing, as it is on Python 3.15.
        """
        with contextlib.suppress(Inconclusive):
            return self.certify(objective, self.multipliers(objective))
        return self.certify(objective, self.multipliers(objective, MARGINS[1]))

    def multipliers(self, objective: Linear, margin: float = MARGINS[0]) -> list[Fraction]:
        """Solve the dual program in floating point."""
        cp = libraries.require("cvxpy")
        weights = cp.Variable(len(self.constraints), nonneg=True)
        everything = [objective, *self.constraints]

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
        """The bound that these multipliers prove, found with no floating point.

        It is the last step of: objective ≤ objective + Σ multiplier × constraint ≤ its constant term. That step holds
        if no function value is left and the quadratic part is negative definite.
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


class _Point(NamedTuple):
    x: Linear
    gradient: Linear
    value: Linear


class Function:
    """Any function of a class, known only at the points where it is asked for.

    The constraints are the interpolation conditions of Taylor, Hendrickx and Glineur (2017). The function's first
    value is 0, which loses nothing.

    Parameters
    ----------
    program : Program
        Gets the unknowns and the constraints.
    m : float, default 0
        Its strong convexity.
    M : float, optional
        Its smoothness. Without it the function need not be smooth.
    lipschitz : float, optional
        A bound on its gradient's length, at the points that are asked for.
    """

    def __init__(self, program: Program, m: float = 0, M: float | None = None, lipschitz: float | None = None) -> None:
        self.program = program
        self.m = Fraction(m)
        self.M = M
        self.lipschitz = lipschitz
        self.points: list[_Point] = []

    def at(self, x: Linear, gradient: Linear | None = None) -> tuple[Linear, Linear]:
        """Ask for the function at a point.

        Parameters
        ----------
        x : Linear
            The point.
        gradient : Linear, optional
            Prescribes the gradient there. By default it is a new unknown.

        Returns
        -------
        gradient, value : Linear
        """
        if gradient is None:
            gradient = self.program.vector()
        new = _Point(x, gradient, self._value())
        for old in self.points:
            self.program.require(self._above_tangent(new, old))
            self.program.require(self._above_tangent(old, new))
        if self.lipschitz is not None:
            self.program.require_within(gradient, self.lipschitz)
        self.points.append(new)
        return new.gradient, new.value

    def _value(self) -> Linear:
        return self.program.value() if self.points else ZERO

    def _above_tangent(self, point: _Point, tangent: _Point) -> Linear:
        step = point.x - tangent.x
        gap = point.value - tangent.value - tangent.gradient @ step - self.m / 2 * step.squared()
        if self.M is None:
            return gap
        change = point.gradient - tangent.gradient - self.m * step
        return gap - 1 / (2 * (Fraction(self.M) - self.m)) * change.squared()


class ConvexSet(Function):
    """Any convex set, as its indicator function.

    ``at(x)`` puts `x` in the set, and the gradient that it returns is a normal vector there.

    Parameters
    ----------
    program : Program
        Gets the unknowns and the constraints.
    """

    def _value(self) -> Linear:
        return ZERO


def projected_step(function: Function, constraint: Function, x: Linear, size: float) -> tuple[Linear, Linear]:
    """One step of projected gradient descent.

    Parameters
    ----------
    function : Function
        The function to descend.
    constraint : Function
        A `ConvexSet` to project on, or any convex function, which gives a proximal step.
    x : Linear
        The point to start from.
    size : float
        The step size.

    Returns
    -------
    point, value : Linear
        The next point, and the constraint's value there.
    """
    normal = function.program.vector()
    gradient, _ = function.at(x)
    point = x - size * (gradient + normal)
    _, value = constraint.at(point, normal)
    return point, value
