"""Errors in Descent-to-Delete (PMLR version), each as a counterexample that is expected to violate it.

docs/theory/errata.md says which are false statements and which are gaps in a proof.
"""

import math
import random
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np

from certified import PartitionedDescent, PerturbedDescent, losses
from certified.descent import paper_formulas, solver
from certified.descent.base import Centre
from certified.descent.constants import Constants
from certified.descent.objective import Objective
from certified.descent.reservoir import Draws, Reservoir
from proofs_check.checking.claim import ENUMERATION, EXAMPLE, FALSE_ALARM, STATISTICS, VIOLATED, Claim, Comparison
from proofs_check.checking.enumeration import bootstrap, distribution, total_variation
from proofs_check.checking.gaussian import hidden_shift
from proofs_check.checking.lower_bounds import proportion_bounds

EPSILON = 1.0
DELTA = 1e-5
PAPER: dict[str, Any] = {"calibration": "paper", "epsilon": EPSILON, "delta": DELTA}
CLAIMS: list[Claim] = []


def erratum(
    name: str, statement: str, source: str, evidence: str = EXAMPLE
) -> Callable[[Callable[[int], Comparison]], None]:
    """Add a claim whose one case, found from a seed, must violate it."""

    def register(find: Callable[[int], Comparison]) -> None:
        CLAIMS.append(Claim(f"erratum-{name}", statement, source, evidence, lambda seed, _: [find(seed)], VIOLATED))

    return register


def _linear(radius: float) -> losses.Huber:
    """With γ = 0.9. On the ball, a record at x = 1 with a far target ±y has loss ∓θ + θ²/36."""
    return losses.Huber(l2=1 / 18, feature_bound=1.0, radius=radius, fit_intercept=False)


def _observed(model: Any, targets: list[int]) -> list[Centre]:
    """Fit on records at x = 1 with these targets, and return the centres that the model reports."""
    centres: list[Centre] = []
    model.observer = centres.append
    model.fit(np.ones((len(targets), 1)), targets)
    return centres


@erratum("1-before-and-after", "The releases before and after a deletion are together (2ε, 2δ)-private.", "PMLR page 4")
def before_and_after(seed: int) -> Comparison:
    models = [PerturbedDescent(_linear(18), steps=100, **PAPER) for _ in range(2)]
    # Two datasets that differ only in the record that is then deleted.
    one, other = (
        _observed(model, [-100] * 99 + [last])[0].params for model, last in zip(models, (-100, 100), strict=True)
    )
    shift = float(abs(one - other)[0]) / models[0].release_.certificate.sigma
    return Comparison(
        shift, hidden_shift(2 * EPSILON, 2 * DELTA), case="γ = 0.9, I = 100: the first releases' distance, in σ"
    )


@erratum("2-boundary", "The excess risk is at most (M/2)|θ − θ*|².", "Proofs of Theorems 9, 10, 14, 28 and 30")
def boundary(seed: int) -> Comparison:
    loss = _linear(1)
    X = np.ones((100, 1))
    y = [100] * 100
    objective = Objective.of(loss, X, y)
    model = PerturbedDescent(loss, steps=100, random_state=seed, **PAPER).fit(X, y)
    (optimum,), _ = solver.minimise(objective)
    inward = min(model.delete([]).params[0] for _ in range(40))
    excess = objective.value(np.array([inward])) - objective.value(np.array([optimum]))
    bound = loss.smoothness / 2 * (inward - optimum) ** 2
    return Comparison(excess, bound, 1e-12, f"an optimum on the boundary, σ = {model.release_.certificate.sigma:.2g}")


@erratum("3-best-copy", "Publishing the best of C copies is (ε, δ)-unlearning.", "PMLR Theorem 14", STATISTICS)
def best_copy(seed: int) -> Comparison:
    """Algorithms 4 and 6 in closed form, for f_z = (θ − z)²/2 with M = 3, so that a step halves the error.

    The records are four 1s and four 3s, and a 4 is added and deleted 25 times. Of 9 slots, the best copies
    are tied at 2 ± 1/9, and what is left of the optimisation error breaks the tie. After learning from 0 that
    error is negative, and after deleting a 4 it is positive.
    """
    c = Constants(data_lipschitz=8.0, data_smoothness=2.0, strong_convexity=1.0, radius=4.0)
    rng = random.Random(seed)
    steps = 5
    copies = 24
    trials = 60
    values = [1, 3] * 4 + [4]
    ids: list[Any] = list(range(8))
    xi = math.log(9, 8)
    learned = Decimal(2) ** -math.ceil(paper_formulas.partitioned_learning_steps(c, 8, steps, xi, DELTA))
    sigma = paper_formulas.secret_sigma(
        c, c.lipschitz, 8, steps * paper_formulas.partitioned_speedup(8, xi), EPSILON, DELTA / 2
    )
    budgets = [3 * 8 * paper_formulas.partitioned_passes(c, 8, steps, i, xi, DELTA) / 9 for i in range(1, 51)]
    shrink = [[Decimal(2) ** -math.ceil(budget / changed) for changed in (1, 2, 3)] for budget in budgets]

    def one_copy(requests: int) -> tuple[int, Decimal]:
        """Nine times the optimum's offset from 2, and the error, which is far too small for a float to add."""
        draws = Draws(rng)
        sample = Reservoir(9, ids, draws)

        def sums() -> list[int]:
            return [sum(values[int(key)] for key in sample.slots[start : start + 3]) for start in (0, 3, 6)]

        totals = sums()
        errors = [-learned * total for total in totals]
        for i in range(requests):
            slots = sample.delete([8], ids, draws) if i % 2 else sample.add([8], 9, draws)
            changed = {slot // 3 for slot in slots}
            if changed:
                old = totals
                totals = sums()
                for part in changed:
                    errors[part] = shrink[i][len(changed) - 1] * (errors[part] + (old[part] - totals[part]))
        return sum(totals) - 18, sum(errors, Decimal(0))

    def high(requests: int) -> bool:
        offset, error = min(
            (one_copy(requests) for _ in range(copies)), key=lambda each: (abs(each[0]), each[0] * each[1])
        )
        return (offset + float(error)) / 9 + rng.gauss(0, sigma) > 0

    retrained = sum(high(requests=0) for _ in range(trials))
    unlearned = sum(high(requests=50) for _ in range(trials))
    at_least = proportion_bounds(retrained, trials, FALSE_ALARM / 2).low
    at_most = proportion_bounds(unlearned, trials, FALSE_ALARM / 2).high
    case = f"the chance of a release above 2: {retrained} of {trials} retrained runs, and {unlearned} unlearned ones"
    return Comparison(float(at_least), math.exp(EPSILON) * float(at_most) + DELTA, case=case)


@erratum(
    "4-untouched-parts", "Every part obeys the invariant (21), whose bound falls with i.", "Proof of PMLR Theorem 14"
)
def untouched_parts(seed: int) -> Comparison:
    n = 400
    i = 100
    loss = _linear(18)
    model = PartitionedDescent(loss, steps=1, copies=1, random_state=seed, **PAPER)
    (centre,) = _observed(model, [100] * n)
    optimum, error = solver.minimise(next(iter(centre.objectives())))  # equal records make all the parts alike
    bound = (
        4
        * loss.lipschitz
        * paper_formulas.geometric(loss.constants, 20)
        / (loss.l2 * n * (1 + 10 * i * math.log(2 * i / DELTA)))
    )
    case = f"a part that {i} deletions leave alone, as one does with probability {(1 - i / n) ** 20:.2g}, far above δ/2"
    return Comparison(float(abs(centre.params - optimum)[0]), bound, error, case)


@erratum("5-weak-sigma", "The weak theorem's σ hides the Δ of its proof.", "Proof of Theorem 3.5 (PMLR 30)")
def weak_sigma(seed: int) -> Comparison:
    c = Constants(data_lipschitz=1.0, data_smoothness=0.25, strong_convexity=0.0, radius=10.0)
    n = 1000
    steps = 10
    m = paper_formulas.weak_penalty(c, n, 5, steps, 1, EPSILON, DELTA)
    shift = 8 * (c.lipschitz + m * c.diameter) * math.sqrt(c.smoothness) / (m * math.sqrt(m * steps) * n)
    sigma = paper_formulas.weak_sigma(c, m, n, steps, 1, EPSILON, DELTA)
    return Comparison(
        paper_formulas.gaussian_sigma(shift, EPSILON, DELTA),
        sigma,
        case="the σ that Lemma 24 needs, against the printed one",
    )


@erratum("6-perfect-sigma", "The perfect theorem's σ hides the Δ of its proof.", "Proof of Theorem 3.2 (PMLR 28)")
def perfect_sigma(seed: int) -> Comparison:
    c = Constants(data_lipschitz=1.0, data_smoothness=0.5, strong_convexity=1.0, radius=1.0)
    n = 1000

    def shortfall(d: int) -> Comparison:
        steps = math.ceil(paper_formulas.perfect_least_steps(c, d, EPSILON, DELTA))
        sigma = paper_formulas.perfect_sigma(c, n, steps, EPSILON, DELTA)
        shift = 2 * paper_formulas.geometric(c, steps) * (4 * c.lipschitz / n + sigma * math.sqrt(2 * d))
        case = f"γ = 0.2, d = {d}, I = {steps}: the σ that Lemma 24 needs, against the printed one"
        return Comparison(paper_formulas.gaussian_sigma(shift, EPSILON, DELTA / 2), sigma, case=case)

    return max(map(shortfall, range(1, 100)), key=lambda each: each.ratio)


@erratum("6-perfect-start", "The perfect variant starts each request inside Θ.", "Theorem 3.2 (PMLR 28)")
def perfect_start(seed: int) -> Comparison:
    model = PerturbedDescent(_linear(1), variant="perfect", steps=50, random_state=seed, **PAPER)
    _observed(model, [100] * 100)
    return Comparison(
        max(abs(model.delete([]).params[0]) for _ in range(40)),
        model.loss.radius,
        case="a release's length, against the radius",
    )


@erratum("7-not-strong", "The partitioned schedule has T_i = O(log i).", "PMLR Theorem 14")
def not_strong(seed: int) -> Comparison:
    # If it had, T_i/log i would level off. It grows in step with log i for as far as floats reach.
    c = _linear(1).constants
    early, late = (
        paper_formulas.partitioned_passes(c, 100, 1, 10**k, 1, DELTA) / (k * math.log(10)) for k in (30, 300)
    )
    return Comparison(late, 2 * early, case="T_i/log i at i = 10^300, against twice that at 10^30")


@erratum("8-delete-by-value", "Algorithm 5 keeps the sample uniform when records repeat.", "PMLR Lemma 12", ENUMERATION)
def delete_by_value(seed: int) -> Comparison:
    def delete_one_a(draws: Draws) -> tuple[Any, ...]:
        sample = Reservoir(2, ["a", "a", "b"], draws)  # values in place of ids, as in the paper
        sample.delete(["a"], ["a", "b"], draws)
        return tuple(sample.slots)

    gap = total_variation(distribution(delete_one_a), bootstrap(["a", "b"], 2))
    return Comparison(float(gap), 0, case=f"deleting one a from a, a, b, with two slots: a total variation of {gap}")
