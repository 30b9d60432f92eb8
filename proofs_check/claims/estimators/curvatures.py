"""What the prover states of the Hessian is true: its matrix, its least eigenvalue, its drift and the rows' leverage."""

import dataclasses
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from certified.estimators.proof.bounds import SLACK
from certified.estimators.proof.diagonal import Diagonal
from certified.estimators.proof.prover import BALLS
from certified.lifecycle.inputs import Array
from proofs_check.checking.claim import Comparison
from proofs_check.claims.estimators.gradients import cancelling_scores
from proofs_check.claims.estimators.precise import exact
from proofs_check.claims.estimators.problem import Problem, Random, length, sampled

_EIGENVALUE_ERROR = 1e-13  # of float64's, for a matrix near the identity
_CURVED = "binary", "multinomial", "poisson"


def _whitened(matrix: Any, basis: Array) -> Any:
    return exact(basis.T) @ matrix @ exact(basis)


def _at_anchor(problem: Problem, basis: Array) -> Array:
    precise = problem.precise()
    return _whitened(precise.hessian(precise.rows @ problem.anchor_point()), basis).astype(float)


def _at_reference(problem: Problem, penalty: Array) -> Any:
    hessian = problem.prover.hessian
    assert hessian is not None
    scores = exact(hessian.reference[: len(problem.live)][problem.live])
    return _whitened(dataclasses.replace(problem.precise(), penalty=exact(penalty)).hessian(scores), hessian.basis)


def _matrix_error(problem: Problem, what: str, penalty: Array | None = None) -> Comparison:
    """`penalty` is the one that the matrix was made with, if that has changed."""
    hessian = problem.prover.hessian
    assert hessian is not None
    stored = np.triu(hessian.matrix) + np.triu(hessian.matrix, 1).T
    error = _at_reference(problem, problem.prover.objective.penalty if penalty is None else penalty) - stored
    return Comparison(float(np.linalg.norm(error.astype(float), 2)), SLACK * hessian.error, case=what)


def _ordinary(kind: str, rng: Random) -> Problem:
    problem = Problem(kind, rng, rng.normal(size=(7, 1)), weights=rng.uniform(0.1, 3, 7), alpha=0.3)
    problem.evaluate(rng.normal(size=problem.shape) / 2)
    return problem


def _collinear(kind: str, rng: Random, size: float, weight: float = 1.0) -> Problem:
    """Two columns of this size that differ by about 1."""
    shared, own = rng.normal(size=(2, 6))
    X = np.c_[size * shared, size * shared + own]
    problem = Problem(kind, rng, X, weights=np.full(6, weight), alpha=weight / 10, intercept=False)
    problem.evaluate(0.0)
    return problem


def new_matrix(by_rows: bool, kind: str, rng: Random) -> Iterator[Comparison]:
    problems = {"ordinary records": _ordinary(kind, rng), "collinear columns": _collinear(kind, rng, 1e5)}
    if kind == "ridge":
        # After the first record, each is too light to change the last bit of a sum.
        problem = Problem(
            kind, rng, np.ones((1000, 1)), weights=np.r_[1, np.full(999, 5e-17)], alpha=1e-9, intercept=False
        )
        problem.evaluate(0.0)
        problems["many light records"] = problem
    for what, problem in problems.items():
        problem.adopt(problem.whitening_basis(), by_rows)
        yield _matrix_error(problem, what)


def edited_matrix(kind: str, rng: Random) -> Iterator[Comparison]:
    problem = _collinear(kind, rng, 1e4)
    penalty = problem.prover.objective.penalty
    problem.adopt(problem.whitening_basis(), by_rows=True)
    problem.delete(5)
    yield _matrix_error(problem, "a deletion", penalty)
    slot = problem.add(1e8 * rng.uniform(1, 2) + rng.normal(size=2), 1.0, weight=2.5)
    yield _matrix_error(problem, "a long row that nearly cancels in the basis", penalty)
    problem.delete(slot)
    yield _matrix_error(problem, "that row's deletion", penalty)
    if kind == "ridge":
        problem = Problem(kind, rng, np.ones((2, 1)), alpha=1e-9, intercept=False)
        problem.evaluate(0.0)
        problem.adopt(problem.whitening_basis())
        for _ in range(400):
            problem.add([1.0], 0.0, weight=1e-16)
        yield _matrix_error(problem, "many additions, each too light to change the last bit")


def lowest(kind: str, rng: Random) -> Iterator[Comparison]:
    def compare(what: str) -> Comparison:
        true = np.linalg.eigvalsh(_at_anchor(problem, hessian.basis))[0]
        return Comparison(hessian.lowest(), float(true), _EIGENVALUE_ERROR, what)

    problem = _ordinary(kind, rng)
    basis = problem.whitening_basis()
    basis[:, -1] *= 0.8
    hessian = problem.adopt(basis)
    yield compare("a basis that does not quite whiten")
    hessian = problem.adopt(problem.whitening_basis())
    problem.delete(int(np.abs(problem.X).argmax()))
    yield compare("the longest row's deletion")
    hessian = problem.adopt(problem.whitening_basis())
    problem.evaluate(problem.anchor_point() + rng.normal(size=problem.shape) / 3)
    yield compare("another anchor")

    # An error as large as the stated one, which rounding alone never gives.
    hessian = problem.adopt(0.9 * problem.whitening_basis())
    hessian.matrix = np.eye(len(hessian.matrix))
    hessian.deviation = 0.0
    hessian.error += 0.19
    yield compare("a matrix that is too large by its whole error")


def drift(kind: str, rng: Random) -> Iterator[Comparison]:
    def compare(what: str) -> Comparison:
        ratios = linalg.eigvalsh(_at_anchor(problem, hessian.basis), _at_reference(problem, penalty).astype(float))
        return Comparison(float(np.abs(np.log(ratios)).max()), SLACK * hessian.drift, _EIGENVALUE_ERROR, what)

    # Far from the score 0, a logistic curvature is nearly an exponential.
    problem = Problem(kind, rng, np.ones((4, 1)), alpha=1e-9, intercept=False)
    far = np.zeros(problem.shape)
    far[0, 0] = -8
    penalty = problem.prover.objective.penalty
    problem.evaluate(far)
    hessian = problem.adopt(problem.whitening_basis())
    problem.evaluate(far * rng.uniform(0.9, 1.1))
    yield compare("another anchor")

    problem = Problem(kind, rng, rng.normal(size=(4, 1)), alpha=1e4)
    penalty = problem.prover.objective.penalty
    problem.evaluate(0.0)
    hessian = problem.adopt(problem.whitening_basis())
    problem.prover.repenalise(rng.uniform(0.5, 2, 1))
    yield compare("another penalty")

    for added in (False, True):
        problem, params = cancelling_scores(kind, rng, 1.0 if added else 1e10)
        problem.prover.repenalise(np.full(3, 1e17))
        penalty = problem.prover.objective.penalty
        problem.evaluate(params)
        hessian = problem.adopt(problem.whitening_basis(), by_rows=True)
        if added:
            problem.add([0.3, 1e10, 1e10], 1.0, weight=1e-20)
        yield compare("scores that cancel, and so are rounded")


def _true_leverage(problem: Problem, basis: Array) -> float:
    """The longest whitened row, times the rate at which a score changes its curvature."""
    outputs = problem.shape[1]
    rows = problem.precise().rows
    longest = max(length(row) for output in range(outputs) for row in rows @ exact(basis[output::outputs]))
    return longest * (2 if problem.kind == "multinomial" else 1)


def leverage(kind: str, rng: Random) -> Iterator[Comparison]:
    def compare(what: str) -> Comparison:
        return Comparison(_true_leverage(problem, hessian.basis), SLACK * hessian.leverage, case=what)

    problem = _ordinary(kind, rng)
    hessian = problem.adopt(problem.whitening_basis())
    yield compare("ordinary records")
    problem.add([30.0], 1.0, weight=1e-3)
    yield compare("a long, light addition")
    for weight in (1.0, 1e-12):
        problem = _collinear(kind, rng, 1e13, weight)
        hessian = problem.adopt(problem.whitening_basis(), by_rows=True)
        yield compare("rows that nearly cancel in the basis")
        problem.add(3e13 * rng.uniform(1, 2) + np.array([0, 50.0]), 1.0, weight)
        yield compare("such an addition")


def diagonal(kind: str, rng: Random) -> Iterator[Comparison]:
    # Rows far from zero let the coefficients undo most of a move of the intercept.
    for mean, alpha, intercept in ((0, 30.0, True), (5, 1.0, True), (0.5, 3.0, True), (0, 100.0, False)):
        X = mean + rng.normal(size=(6, 2)) / 10
        problem = Problem(kind, rng, X, weights=rng.uniform(0.01, 0.3, 6), alpha=alpha, intercept=intercept)
        problem.prover.repenalise(rng.uniform(0.2, 2, 2))
        problem.evaluate(rng.normal(size=problem.shape) / 10)
        problem.delete(0)
        assert problem.prover.anchor is not None
        found = Diagonal(problem.prover.objective, problem.prover.anchor, sample=5)
        basis = np.diag(found.lengths.ravel())
        true = np.linalg.eigvalsh(_at_anchor(problem, basis))[0]
        yield Comparison(found.lowest(), float(true), _EIGENVALUE_ERROR, f"the least curvature, for rows near {mean}")
        if intercept and kind != "ridge":  # with no intercept the bound rests on the penalty alone
            yield Comparison(_true_leverage(problem, basis), SLACK * found.leverage, case=f"R, for rows near {mean}")


def diagonal_drift(kind: str, rng: Random) -> Iterator[Comparison]:
    """The penalty holds the coefficients still, so the intercept's curvature is only as wrong as the scores are."""
    problem, params = cancelling_scores(kind, rng, 1e13)
    problem.prover.repenalise(np.full(3, 1e65))
    problem.evaluate(params)
    assert problem.prover.anchor is not None
    found = Diagonal(problem.prover.objective, problem.prover.anchor, sample=6)
    true = np.linalg.eigvalsh(_at_anchor(problem, np.diag(found.lengths.ravel())))[0]
    yield Comparison(found.lowest(), float(true), _EIGENVALUE_ERROR, "scores that cancel, and so are rounded")


def whitened_gradient(kind: str, rng: Random) -> Iterator[Comparison]:
    def compare(what: str, basis: Array) -> Iterator[Comparison]:
        prover = problem.prover
        assert prover.anchor is not None
        gradient = problem.precise().gradient(problem.anchor_point()).ravel()
        for curvature in (problem.adopt(basis), Diagonal(prover.objective, prover.anchor, sample=6)):
            found = curvature.whiten(prover.anchor)
            used = np.diag(curvature.lengths.ravel()) if isinstance(curvature, Diagonal) else basis
            error = length(gradient @ exact(used) - found.gradient)
            yield Comparison(error, SLACK * found.error + 2.0**-50 * found.norm, case=what)

    problem, params = cancelling_scores(kind, rng, 1e8)
    problem.evaluate(params)
    yield from compare("an error that the residuals pass on", np.eye(params.size))

    problem = _ordinary(kind, rng)
    anchor = problem.prover.anchor
    assert anchor is not None
    anchor.gradient[0, 0] += 0.1
    anchor.error[0] += 0.1
    yield from compare("an error of one row", problem.whitening_basis())

    # The anchor's error is cut to the true one, so that it cannot cover for the product's rounding.
    problem = _collinear(kind, rng, 1e8)
    problem.evaluate(0.0, BALLS)
    anchor = problem.prover.anchor
    assert anchor is not None
    anchor.error[:] = [length(row) for row in problem.precise().gradient(problem.anchor_point()) - anchor.gradient]
    yield from compare("a product that cancels", problem.whitening_basis())


_MATRIX = "The stored matrix is within its stated error of the whitened Hessian, {}."
CLAIMS = [
    sampled("estimator-hessian/gram", _MATRIX.format("when made from XᵀX"), partial(new_matrix, False)),
    sampled("estimator-hessian/rows", _MATRIX.format("when made from whitened rows"), partial(new_matrix, True)),
    sampled("estimator-hessian/edits", _MATRIX.format("after edits"), edited_matrix),
    sampled("estimator-hessian/lowest", "The whitened Hessian at the anchor is at least the stated curvature.", lowest),
    sampled(
        "estimator-hessian/drift", "The Hessian at the anchor is within e^τ of the reference one.", drift, 2, _CURVED
    ),
    sampled(
        "estimator-hessian/leverage", "No whitened row is longer than the stated leverage allows.", leverage, 8, _CURVED
    ),
    sampled(
        "estimator-hessian/diagonal", "The diagonal bound is below the Hessian, with a free intercept too.", diagonal
    ),
    sampled("estimator-hessian/gradient", "The whitened gradient is within its stated error.", whitened_gradient, 3),
    sampled(
        "estimator-hessian/diagonal-drift",
        "The diagonal bound allows for the scores' errors.",
        diagonal_drift,
        6,
        _CURVED,
    ),
]
