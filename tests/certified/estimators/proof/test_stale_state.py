"""What the prover knew before an edit or a change of tier must not make it prove too much."""

import numpy as np
from flint import ctx

from certified.estimators.proof import balls, rounding
from certified.estimators.search.whitening import prove_hessian
from proofs_check.claims.estimators.problem import Problem


def test_an_edit_of_no_record_keeps_the_loss_of_curvature():
    rng = np.random.default_rng(0)
    problem = Problem("ridge", rng, rng.normal(size=(30, 2)) * np.r_[30, np.ones(29)][:, None])
    problem.evaluate(0.0)
    prove_hessian(problem.prover)
    problem.delete(0)
    lowest = problem.prover.hessian.lowest()
    problem.prover.edit(np.arange(0), -1)
    assert problem.prover.hessian.lowest() == lowest < 0.5


def test_a_points_later_parts_count_as_error():
    point = np.array([1.0, 0.0, 1e-17]).reshape(3, 1, 1)
    params, errors = rounding.recentre(point, np.zeros((1, 1)), np.ones((1, 1)), 0.0, np.zeros(1), np.zeros(0))
    assert params[0, 0] == 1
    assert errors[0, 0] >= 1e-17


def test_a_cells_middle_does_not_depend_on_flints_precision(monkeypatch):
    rng = np.random.default_rng(0)
    problem = Problem("ridge", rng, rng.normal(size=(30, 2)), noise=1e-12)
    arguments = problem.prover.grid, problem.table.shift, rng.normal(size=(2, 3, 1)), np.zeros((3, 1))
    expected = balls.finest_cells(*arguments)[0]
    monkeypatch.setattr(balls, "BITS", 100)
    before = ctx.prec
    np.testing.assert_array_equal(balls.finest_cells(*arguments)[0], expected)
    assert ctx.prec == before
