"""The optimum is inside every enclosure, and no search, however bad, gets a wrong cell out of a prover."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from certified.estimators.proof.bounds import SLACK
from certified.estimators.proof.prover import BALLS, COMPENSATED, PLAIN, Enclosure
from certified.lifecycle.inputs import Array
from proofs_check.checking.claim import Comparison, Inconclusive, must
from proofs_check.claims.estimators.precise import exact, is_due
from proofs_check.claims.estimators.problem import Problem, Random, length, sampled

_TIERS = PLAIN, PLAIN, COMPENSATED, BALLS


def _contains(problem: Problem, enclosure: Enclosure, optimum: Any, what: str) -> Iterator[Comparison]:
    if enclosure.radius < math.inf:
        errors = np.abs(optimum - problem.anchor_point() - enclosure.move).astype(float)
        yield Comparison(float((errors / enclosure.lengths).max()), SLACK * enclosure.radius, case=what)


def _line(kind: str, rng: Random, alpha: float = 1e-6) -> Problem:
    """One coefficient, whose optimum is where the loss's curvature is nearly an exponential. Its bounds are nearly tight."""
    y = np.array([0.0, 1.0, 2.0 if kind == "multinomial" else 1.0])
    weights = np.array([1.0, 0.01, 0.01]) * rng.uniform(1, 2)
    return Problem(kind, rng, np.ones((3, 1)), y, weights, alpha=alpha, intercept=False)


def after_a_step(kind: str, rng: Random) -> Iterator[Comparison]:
    problem = _line(kind, rng)
    prover = problem.prover
    optimum = problem.precise().optimum()

    def anchor_at(distance: float, tier: int = PLAIN) -> None:
        params = optimum.copy()
        params[0, 0] += distance
        problem.evaluate(params, tier)

    def compare(what: str, share: float = 1.0) -> Iterator[Comparison]:
        return _contains(problem, prover.try_step(share * problem.newton_step()), optimum, what)

    for distance in (0.01, -0.01, 0.3, -0.3, 3.0):
        anchor_at(distance)
        problem.adopt(problem.whitening_basis())
        yield from compare(f"Newton's step from {distance} away")
        yield from compare(f"no step from {distance} away", share=0.0)
        prover.adopt(problem.whitening_basis(), by_rows=True)
        yield from compare(f"a step from {distance} away, before the leverage is measured")

    anchor_at(0.0)
    basis = problem.whitening_basis()
    for stretch in (1.0, 1.3, 0.7):
        for distance in (0.3, -0.3):
            # The basis makes the matrix stretch² in the coefficient alone.
            anchor_at(distance)
            stretched = problem.whitening_basis()
            stretched[:, 0] *= stretch
            problem.adopt(stretched)
            anchor_at(1e-4)
            yield from compare(f"a matrix of {stretch}² from {distance} away")

    # The errors below are as large as the stated ones, which rounding alone never gives.
    for distance in (1e-4, 0.2, -0.2):
        anchor_at(distance)
        problem.adopt(problem.whitening_basis())
        assert prover.anchor is not None
        prover.anchor.error[0] += np.linalg.norm(prover.anchor.gradient[0])
        prover.anchor.gradient[0] = 0
        yield from compare(f"a gradient that its error hides, from {distance} away")
    anchor_at(1e-4)
    hessian = problem.adopt(0.9 * basis)
    hessian.matrix = np.eye(len(basis))
    hessian.deviation = 0.0
    hessian.error += 0.19
    yield from compare("a matrix that is too large by its whole error")


def with_no_other_error(kind: str, rng: Random) -> Iterator[Comparison]:
    """The errors of the gradient and the matrix are cut to the true ones, so that they cannot cover for the step's own."""
    problem = _line(kind, rng)
    prover = problem.prover
    precise = problem.precise()
    problem.evaluate(0.0)
    hessian = problem.adopt(problem.whitening_basis())
    basis = exact(hessian.basis)
    point = problem.anchor_point()
    hessian.error = length(basis.T @ precise.hessian(precise.rows @ point) @ basis - hessian.matrix)
    whitened = prover.whitened()
    prover._whitened = whitened._replace(error=length(precise.gradient(point).ravel() @ basis - whitened.gradient))
    yield from _contains(problem, prover.try_step(problem.newton_step()), precise.optimum(), "Newton's step")


def at_the_anchor(kind: str, rng: Random) -> Iterator[Comparison]:
    heavy_penalty = _line(kind, rng, alpha=100.0)
    free_intercept = Problem(kind, rng, np.zeros((3, 1)), heavy_penalty.y, heavy_penalty.weights)
    for row, problem in enumerate((heavy_penalty, free_intercept)):
        optimum = problem.precise().optimum()
        for distance in (1e-3, 0.2, -0.2, 3.0):
            params = optimum.copy()
            params[row, 0] += distance
            problem.evaluate(params)
            yield from _contains(problem, problem.prover.try_anchor(3)[0], optimum, f"row {row}, {distance} away")
            anchor = problem.prover.anchor
            assert anchor is not None
            anchor.error += np.linalg.norm(anchor.gradient, axis=1)
            anchor.gradient[:] = 0
            yield from _contains(problem, problem.prover.try_anchor(3)[0], optimum, "a gradient that its error hides")


class _Saboteur:
    """A search that makes every call a search may make, with arguments from nearly right to absurd."""

    def __init__(self, kind: str, rng: Random) -> None:
        self.rng = rng
        X = rng.normal(size=(12, 1 + (kind != "multinomial")))
        weights = rng.uniform(0.5, 20, 12)
        self.problem = Problem(kind, rng, X, weights=weights, intercept=bool(rng.integers(2)), noise=0.05)
        self.optimum = None
        self._records_changed()
        self.problem.evaluate(self.optimum)
        self._basis = self.problem.whitening_basis()
        self.problem.adopt(self._basis)

    def _records_changed(self) -> None:
        self.precise = self.problem.precise()
        self.optimum = self.precise.optimum(self.optimum)

    def _spoiled(self, right: Array, scale: Any) -> Array:
        """`right`, with an error of up to a few times `scale`, or with one absurd entry."""
        rng = self.rng
        found = right + scale * rng.choice([0, 1e-4, 1e-3, 0.01, 0.03, 0.1, 3]) * rng.normal(size=right.shape)
        if rng.random() < 0.15:
            found.flat[rng.integers(found.size)] = rng.choice([math.nan, math.inf, 0.0, 1e200, 1e-200, 1e30])
        return found

    def edit(self) -> None:
        problem = self.problem
        match self.rng.integers(3):
            case 0:
                problem.add(3 * self.rng.normal(size=problem.X.shape[1]), 1.0, self.rng.uniform(0.1, 3))
            case 1:
                problem.delete(int(np.flatnonzero(problem.live)[-1]))
            case _:
                problem.prover.repenalise(0.5 + self.rng.random(problem.shape[0] - 1))
        self._records_changed()

    def move(self) -> None:
        leading = self._spoiled(np.asarray(self.optimum, float), 1.0)
        rest = leading * self.rng.choice([0, 0, 0, 1e-17, 0.01])
        with contextlib.suppress(ValueError):  # the prover may refuse a point
            self.problem.prover.evaluate(np.array([leading, rest]), int(self.rng.choice(_TIERS)))

    def rebase(self) -> None:
        prover = self.problem.prover
        if self.rng.random() < 0.5:
            prover.gram().fill(0)
        hessian = prover.adopt(self._spoiled(self._basis, np.abs(self._basis)), by_rows=self.rng.random() < 0.3)
        if self.rng.random() < 0.9:
            hessian.measure_leverage()

    def attempt(self) -> Enclosure:
        prover = self.problem.prover
        if self.rng.random() < 0.3:
            return prover.try_anchor(int(self.rng.choice([-1, 0, 1, 3, 100])))[0]
        step = -prover.whitened().gradient * self.rng.choice([1, 1, 1, 0, -1])
        return prover.try_step(self._spoiled(step, np.abs(step)))


def sabotaged(kind: str, rng: Random) -> Iterator[Comparison]:
    saboteur = _Saboteur(kind, rng)
    prover = saboteur.problem.prover
    checked = None  # the last result, unless the records have changed since
    releases = 0
    for number in range(120):
        with np.errstate(all="ignore"):
            if number % 40 == 39:
                saboteur.edit()
                checked = None
            elif rng.random() < 0.75:
                saboteur.move()
            else:
                saboteur.rebase()
            enclosure = saboteur.attempt()
        yield from _contains(saboteur.problem, enclosure, saboteur.optimum, f"the enclosure of attempt {number}")
        if prover.rounded is not None and prover.rounded is not checked:
            checked = prover.rounded
            releases += 1
            yield must(is_due(prover, saboteur.precise, saboteur.optimum), f"attempt {number} gives the right cells")
    if not releases:
        raise Inconclusive("the saboteur never got a release, so none was checked")


_ENCLOSED = "The optimum is inside the enclosure that is proved {}."
CLAIMS = [
    sampled("estimator-enclosure/step", _ENCLOSED.format("after a step, with no pass"), after_a_step),
    sampled(
        "estimator-enclosure/rounding",
        _ENCLOSED.format("after a step that is only rounded"),
        with_no_other_error,
        20,
        ("ridge",),
    ),
    sampled("estimator-enclosure/anchor", _ENCLOSED.format("with no Hessian"), at_the_anchor),
    sampled(
        "estimator-sabotage", "A search with wrong points, bases and steps cannot publish a wrong cell.", sabotaged, 4
    ),
]
