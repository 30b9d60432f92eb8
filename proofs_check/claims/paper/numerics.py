"""Gaussian calibration, the sampler and rounding, against arithmetic with many more digits."""

from collections.abc import Iterator
from typing import Any

import mpmath
import numpy as np
from hypothesis import strategies as st

from certified import gaussian_sigma, losses
from certified.descent import paper_formulas, solver
from certified.mechanism import sampler
from certified.mechanism.calibration import Mechanism
from proofs_check import strategies
from proofs_check.checking.claim import Comparison
from proofs_check.checking.gaussian import true_delta
from proofs_check.checking.search import claim
from proofs_check.strategies import Problem

BUDGETS = st.tuples(strategies.scales(-6, 3), strategies.scales(-12, -1) | st.sampled_from([0.5, 1e-18, 1e-300]))


@claim("gaussian-lemma", "σ = Δ/(√2 g(δ)) hides a shift of Δ.", source="PMLR Lemma 24", cases=BUDGETS)
def gaussian_lemma(budget: tuple[float, float]) -> Comparison:
    epsilon, delta = budget
    sigma = paper_formulas.gaussian_sigma(1, epsilon, delta)
    return Comparison(float(true_delta(1 / sigma, epsilon)), delta, case="δ")


@claim("exact-calibration", "gaussian_sigma gives (ε, δ).", source="Balle and Wang 2018", cases=BUDGETS)
def exact_calibration(budget: tuple[float, float]) -> Comparison:
    epsilon, delta = budget
    sigma = gaussian_sigma(1, epsilon, delta)
    return Comparison(float(true_delta(1 / sigma, epsilon)), delta, case="δ")


@claim(
    "bounded-noise",
    "Drawing long noise again, as the perfect variant does, stays within δ.",
    source="docs/theory/descent-to-delete.md",
    cases=st.tuples(BUDGETS, strategies.scales(0, 3)),
    examples=50,
)
def bounded_noise(case: tuple[tuple[float, float], float]) -> Comparison:
    (epsilon, delta), parameters = case
    d = round(parameters)
    mechanism = Mechanism.calibrate(epsilon, delta, d, bounded=True)
    tail = mpmath.gammainc(d / 2, mechanism.noise_limit**2 / 2, regularized=True)
    return Comparison(float(true_delta(mechanism.shift, epsilon) + (1 + mpmath.exp(epsilon)) * tail), delta, case="δ")


@claim(
    "sampler",
    "The sampler misplaces a grid cell's edge by under 2⁻³⁴ of the cell's width, out to 64σ.",
    source="docs/theory/descent-to-delete.md",
    cases=st.tuples(st.just(0) | st.integers(0, 92).map(lambda half: 2 * half), st.integers(0, 15), st.integers(0, 99)),
)
def sampler_precision(case: tuple[int, int, int]) -> Comparison:
    depth, octave, position = case
    word = int(2 ** (62 - octave + position / 100))
    (draw,) = sampler.standard_normal(lambda _: word.to_bytes(8, "little"), 1, depth)
    with mpmath.workdps(40):
        # The word stands for any uniform within one unit of it.
        tails = [mpmath.ldexp(word + side, -64 - 16 * depth) for side in (-1, 1)]
        error = max(abs(mpmath.ncdf(-draw) - tail) for tail in tails) / mpmath.npdf(draw)
    return Comparison(float(error), 2.0**-34 * sampler.GRID / 2)


def _exact_derivative(loss: Any, scores: Any, targets: Any) -> Any:
    exp = np.frompyfunc(mpmath.exp, 1, 1)
    if isinstance(loss, losses.Multinomial):
        return exp(scores) / exp(scores).sum(axis=1, keepdims=True) - np.eye(loss.outputs)[targets.astype(int)]
    if isinstance(loss, losses.Logistic):
        return -targets / (1 + exp(targets * scores))
    if isinstance(loss, losses.SmoothedHinge):
        return targets * np.clip((targets * scores - 1) / loss.width, -1, 0)
    limit = getattr(loss, "threshold", np.inf)
    return np.clip(scores - targets, -limit, limit)


@claim(
    "rounding",
    "A computed step is within τ of the exact one.",
    source="docs/theory/descent-to-delete.md",
    cases=strategies.problems(),
    examples=60,
)
def rounding(problem: Problem) -> Iterator[Comparison]:
    objective = problem.objective
    c = problem.loss.constants
    ((rows, targets, _),) = objective.blocks
    with mpmath.workdps(40):
        start = np.frompyfunc(mpmath.mpf, 1, 1)(problem.start)
        derivatives = _exact_derivative(problem.loss, rows @ start, targets)
        gradient = rows.T @ derivatives / len(rows) + start * c.strong_convexity
        point = start - gradient * (2 / (mpmath.mpf(c.data_smoothness) + 2 * c.strong_convexity))
        point = point * (c.radius / max(mpmath.norm(point.ravel().tolist()), mpmath.mpf(c.radius)))
        error = mpmath.norm((point - solver.step(objective, problem.start)).ravel().tolist())
    yield Comparison(float(error), objective.rounding * (1 - c.contraction()))


CLAIMS = [gaussian_lemma, exact_calibration, bounded_noise, sampler_precision, rounding]
