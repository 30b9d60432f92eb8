"""Steps of FL-MAC-RDP's printed proof of its Theorem 1 that are false, each with a counterexample.

Unless it says otherwise, a step takes the loss w²/2 of one client in one dimension, so λ = μ = K = d = 1 and w* = 0.
Each also has its corrected form, under which the counterexample must vanish.
"""

from collections.abc import Callable

import numpy as np
from scipy import stats

from proofs_check.checking.claim import EXAMPLE, VIOLATED, Claim, Comparison

AS_PRINTED = True
CLAIMS: list[Claim] = []
SIGNS = np.array([-1.0, 1.0])  # noise of variance 1
type Step = Callable[[bool], Comparison]  # as printed, or corrected


def step(number: int, statement: str) -> Callable[[Step], None]:
    """Add a claim that the equation with this number holds, which the step's case must violate."""

    def register(find: Step) -> None:
        source = f"FL-MAC-RDP, equation {number}"
        CLAIMS.append(
            Claim(f"erratum-mac/{number}", statement, source, EXAMPLE, lambda *_: [find(AS_PRINTED)], VIOLATED)
        )

    return register


def _loss(w: float) -> float:
    return w * w / 2


@step(19, "⟨g, w_b − w⟩ ≥ l(w_b) − l(w*) + (λ/2)|w_b − w*|², for any w.")
def _convexity(printed: bool) -> Comparison:
    at = gradient = 1.0
    other = at if printed else 0.0
    return Comparison(_loss(at) + at**2 / 2, gradient * (at - other), case="w = w_b = 1; it holds for w = w*")


@step(20, "l(w_b) − l(w*) ≥ |w_b − w*|².")
def _growth(printed: bool) -> Comparison:
    at = 1.0
    return Comparison((1 if printed else 1 / 2) * at**2, _loss(at), case="w_b = 1; the factor λ/2 is lost")


@step(23, "|w_{b+1} − w*|² = |w_{b+1} − w* − ηg|².")
def _next_iterate(printed: bool) -> Comparison:
    at = 1.0
    rate = 0.5
    after = at - rate * at
    return Comparison(
        after**2, ((after if printed else at) - rate * at) ** 2, case="w_b = 1, η = ½; the right side needs w_b"
    )


@step(25, "E|g + z|² + 2E⟨g, z⟩ + E|z|² ≤ 1 + dσ².")
def _second_moment(printed: bool) -> Comparison:
    gradient = 1.0
    first = (gradient + SIGNS) ** 2 if printed else gradient**2
    return Comparison(
        (first + 2 * gradient * SIGNS + SIGNS**2).mean(), 1 + SIGNS.var(), case="g = σ = 1; the noise is counted twice"
    )


@step(27, "E⟨w_b − w*, g + z⟩ = ⟨w_b − w*, g⟩/K.")
def _inner_product(printed: bool) -> Comparison:
    at = 1.0
    clients = 2
    return Comparison(
        (at * (at + SIGNS)).mean(), at * at / (clients if printed else 1), case="K = 2, w_b = 1; there is no 1/K"
    )


@step(29, "E|w_{b+1} − w*|² ≤ (1 − 2η/K) E(w_b − w*) + η²(1 + dσ²).")
def _recursion(printed: bool) -> Comparison:
    convexity = 0.1
    at = 1.0
    rate = 1.0
    kept = (1 - 2 * rate) * at if printed else (1 - 2 * rate * convexity) * at**2
    return Comparison(
        (at - rate * convexity * at) ** 2,
        kept + rate**2,
        case="l = 0.05w², η = w_b = 1, σ = 0; λ and a square are lost",
    )


@step(31, "With steps 1/(λb), E|w_b − w*| ≤ max(2, 1 + dσ²) 2K²/(λ²b).")
def _distance(printed: bool) -> Comparison:
    b = 401
    heads = np.arange(b)
    distances = np.abs(heads / (b - 1) - 0.5)  # w_b is minus the mean of the noise so far
    expected = stats.binom.pmf(heads, b - 1, 0.5) @ distances ** (1 if printed else 2)
    return Comparison(expected, 4 / b, case="gradient noise ±½, b = 401; the left side needs a square")


def _mean_square(b: int, printed: bool) -> float:
    """E w_b² from w₁ = ½, under gradient noise ±½."""
    square = 0.25
    for number in range(1, b):
        rate = 1 if printed else 1 / number
        square = (1 - rate) ** 2 * square + rate**2 * (SIGNS / 2).var()
    return square


@step(30, "With the step 1/λ, E|w_{b+1} − w*|² ≤ (1 − 2/b) E|w_b − w*|² + K²(1 + dσ²)/(λ²b²).")
def _constant_step(printed: bool) -> Comparison:
    b = 401
    bound = (1 - 2 / b) * _mean_square(b, printed) + 1.25 / b**2
    return Comparison(_mean_square(b + 1, printed), bound, case="gradient noise ±½, b = 401; the step must decay")


@step(32, "With the step 1/λ, E l(w_b) − l(w*) ≤ max(2, 1 + dσ²) μK²/(λ²b).")
def _loss_gap(printed: bool) -> Comparison:
    b = 401
    return Comparison(_mean_square(b, printed) / 2, 2 / b, case="gradient noise ±½, b = 401; the step must decay")
