from fractions import Fraction

import numpy as np
import pytest
from PEPit import PEP
from PEPit.functions import ConvexIndicatorFunction, SmoothConvexFunction, SmoothStronglyConvexFunction
from PEPit.primitive_steps import proximal_step

from proofs_check import Inconclusive, pep
from proofs_check.claims.paper import worst_case

C = worst_case.constants(0.5, 3.0)
CLASS = {"mu": 0.5, "L": 3.0}


def descend(function, ball, x, size, steps):
    for _ in range(steps):
        x, _, _ = proximal_step(x - size * function.gradient(x), ball, size)
    return x


def solved(problem, metric):
    problem.set_performance_metric(metric)
    return problem.solve(solver="CLARABEL", verbose=0)


@pytest.mark.parametrize("convex", [False, True], ids=["2.13", "2.14"])
def test_descent_agrees_with_pepit(convex):
    problem = PEP()
    f = problem.declare_function(
        *((SmoothConvexFunction,) if convex else (SmoothStronglyConvexFunction,)), **({"L": 3.0} if convex else CLASS)
    )
    ball = problem.declare_function(ConvexIndicatorFunction)
    best, x = (f + ball).stationary_point(), problem.set_initial_point()
    problem.set_initial_condition((x - best) ** 2 <= 1)
    problem.add_constraint(f.gradient(best) ** 2 <= 4)  # keeps PEPit's program bounded
    x = descend(f, ball, x, 1 / 3 if convex else C.step_size, 3)
    ours = worst_case.convex_gap(3.0, 3) if convex else worst_case.squared_contraction(C, 3)
    assert float(ours) == pytest.approx(solved(problem, f(x) - f(best) if convex else (x - best) ** 2), rel=1e-4)


@pytest.mark.parametrize("steps", [0, 2], ids=["sensitivity", "round"])
@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")  # PEPit's, which is compared to four digits only
def test_a_deletion_agrees_with_pepit(steps):
    problem = PEP()
    rest, record = (problem.declare_function(SmoothStronglyConvexFunction, **CLASS) for _ in range(2))
    ball = problem.declare_function(ConvexIndicatorFunction)
    x, after = (5 / 6 * rest + record / 6 + ball).stationary_point(), (rest + ball).stationary_point()
    record.gradient(after)
    if steps:
        start = problem.set_initial_point()
        ball(start)
        problem.add_constraint(ball.gradient(start) ** 2 <= 1)
        problem.set_initial_condition((start - x) ** 2 <= 0.25)
        x = descend(rest, ball, start, C.step_size, steps)
    for function in (rest, record):
        for _, gradient, _ in function.list_of_points:
            problem.add_constraint(gradient**2 <= C.lipschitz**2)
    ours = worst_case.squared_round(C, 6, 0.5, steps) if steps else worst_case.squared_sensitivity(C, 6)
    assert float(ours) == pytest.approx(solved(problem, (x - after) ** 2), rel=1e-4)


def test_the_exact_check_does_not_trust_the_solver():
    program, _, x, _ = worst_case._descend(C, 2, C.step_size)
    multipliers, truth = program.multipliers(x.squared()), Fraction(5, 7) ** 4
    assert truth <= program.certify(x.squared(), multipliers) <= truth * Fraction(10_001, 10_000)
    # The first constraint with a constant term is the one that sets the bound.
    place = next(i for i, each in enumerate(program.constraints) if () in each.terms)
    for wrong in (truth - Fraction(1, 10**30), Fraction(-1)):
        with pytest.raises(Inconclusive):
            program.certify(x.squared(), [*multipliers[:place], wrong, *multipliers[place + 1 :]])


def test_definiteness_is_decided_beyond_floating_point():
    for sign in (1, 0, -1):
        matrix = np.array([[Fraction(1), Fraction(1)], [Fraction(1), 1 + Fraction(sign, 10**40)]])
        assert pep.positive_definite(matrix) == (sign > 0)
