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
from proofs_check.checking.claim import ENUMERATION, EXAMPLE, FALSE_ALARM, STATISTICS, Claim, Comparison
from proofs_check.checking.enumeration import bootstrap, distribution, total_variation
from proofs_check.checking.gaussian import hidden_shift
from proofs_check.checking.lower_bounds import proportion_bounds

EPSILON, DELTA = 1.0, 1e-5
PAPER: dict[str, Any] = {"calibration": "paper", "epsilon": EPSILON, "delta": DELTA}
CLAIMS: list[Claim] = []


def erratum(
    name: str, statement: str, source: str, evidence: str = EXAMPLE
) -> Callable[[Callable[[int], Comparison]], None]:
    def register(find: Callable[[int], Comparison]) -> None:
        CLAIMS.append(Claim(f"erratum-{name}", statement, source, evidence, lambda seed, _: [find(seed)], "violated"))

    return register


def _linear(radius: float) -> losses.Huber:
    """With γ = 0.9. On the ball, a record at x = 1 with a far target ±y has loss ∓θ + θ²/36."""
    return losses.Huber(l2=1 / 18, feature_bound=1.0, radius=radius, fit_intercept=False)


def _observed(model: Any, targets: list[int]) -> list[Centre]:
    centres: list[Centre] = []
    model.observer = centres.append
    model.fit(np.ones((len(targets), 1)), targets)
    return centres


@erratum("1-before-and-after", "The releases before and after a deletion are together (2ε, 2δ)-private.", "PMLR page 4")
def _(seed: int) -> Comparison:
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
def _(seed: int) -> Comparison:
    loss, X, y = _linear(1), np.ones((100, 1)), [100] * 100
    objective, model = Objective.of(loss, X, y), PerturbedDescent(loss, steps=100, random_state=seed, **PAPER).fit(X, y)
    (optimum,), _ = solver.minimise(objective)
    inward = min(model.delete([]).params[0] for _ in range(40))
    excess = objective.value(np.array([inward])) - objective.value(np.array([optimum]))
    bound = loss.smoothness / 2 * (inward - optimum) ** 2
    return Comparison(excess, bound, 1e-12, f"an optimum on the boundary, σ = {model.release_.certificate.sigma:.2g}")


@erratum("3-best-copy", "Publishing the best of C copies is (ε, δ)-unlearning.", "PMLR Theorem 14", STATISTICS)
def _(seed: int) -> Comparison:
    """Algorithms 4 and 6 in closed form, for f_z = (θ − z)²/2 with M = 3, so that a step halves the error.

    The records are four 1s and four 3s, and a 4 is added and deleted 25 times. Of 9 slots, the best copies
    are tied at 2 ± 1/9, and what is left of the optimisation error breaks the tie. After learning from 0 that
    error is negative, and after deleting a 4 it is positive.
    """
    c, rng, steps, copies, trials = Constants(8.0, 2.0, 1.0, 4.0), random.Random(seed), 5, 24, 60
    values, ids, xi = [1, 3] * 4 + [4], list(range(8)), math.log(9, 8)
    learned = Decimal(2) ** -math.ceil(paper_formulas.partitioned_learning_steps(c, 8, steps, xi, DELTA))
    sigma = paper_formulas.secret_sigma(
        c, c.lipschitz, 8, steps * paper_formulas.partitioned_speedup(8, xi), EPSILON, DELTA / 2
    )
    budgets = [3 * 8 * paper_formulas.partitioned_passes(c, 8, steps, i, xi, DELTA) / 9 for i in range(1, 51)]
    shrink = [[Decimal(2) ** -math.ceil(budget / changed) for changed in (1, 2, 3)] for budget in budgets]

    def one_copy(requests: int) -> tuple[int, Decimal]:
        """Nine times the optimum's offset from 2, and the error, which is far too small for a float to add."""
        sample = Reservoir(9, ids, draws := Draws(rng))

        def sums() -> list[int]:
            return [sum(values[int(key)] for key in sample.slots[start : start + 3]) for start in (0, 3, 6)]

        totals = sums()
        errors = [-learned * total for total in totals]
        for i in range(requests):
            changed = {slot // 3 for slot in (sample.delete([8], ids, draws) if i % 2 else sample.add([8], 9, draws))}
            if changed:
                old, totals = totals, sums()
                for part in changed:
                    errors[part] = shrink[i][len(changed) - 1] * (errors[part] + (old[part] - totals[part]))
        return sum(totals) - 18, sum(errors, Decimal(0))

    def high(requests: int) -> bool:
        offset, error = min(
            (one_copy(requests) for _ in range(copies)), key=lambda each: (abs(each[0]), each[0] * each[1])
        )
        return (offset + float(error)) / 9 + rng.gauss(0, sigma) > 0

    retrained, unlearned = (sum(high(requests) for _ in range(trials)) for requests in (0, 50))
    low, high_end = (
        proportion_bounds(retrained, trials, FALSE_ALARM / 2)[0],
        proportion_bounds(unlearned, trials, FALSE_ALARM / 2)[1],
    )
    case = f"the chance of a release above 2: {retrained} of {trials} retrained runs, and {unlearned} unlearned ones"
    return Comparison(float(low), math.exp(EPSILON) * float(high_end) + DELTA, case=case)


@erratum(
    "4-untouched-parts", "Every part obeys the invariant (21), whose bound falls with i.", "Proof of PMLR Theorem 14"
)
def _(seed: int) -> Comparison:
    n, i, loss = 400, 100, _linear(18)
    model = PartitionedDescent(loss, steps=1, copies=1, random_state=seed, **PAPER)
    ((params, _, objectives),) = _observed(model, [100] * n)
    optimum, error = solver.minimise(next(iter(objectives())))  # equal records make all the parts alike
    bound = (
        4
        * loss.lipschitz
        * paper_formulas.geometric(loss.constants, 20)
        / (loss.l2 * n * (1 + 10 * i * math.log(2 * i / DELTA)))
    )
    case = f"a part that {i} deletions leave alone, as one does with probability {(1 - i / n) ** 20:.2g}, far above δ/2"
    return Comparison(float(abs(params - optimum)[0]), bound, error, case)


@erratum("5-weak-sigma", "The weak theorem's σ hides the Δ of its proof.", "Proof of Theorem 3.5 (PMLR 30)")
def _(seed: int) -> Comparison:
    c, n, steps = Constants(1.0, 0.25, 0.0, 10.0), 1000, 10
    m = paper_formulas.weak_penalty(c, n, 5, steps, 1, EPSILON, DELTA)
    shift = 8 * (c.lipschitz + m * c.diameter) * math.sqrt(c.smoothness) / (m * math.sqrt(m * steps) * n)
    sigma = paper_formulas.weak_sigma(c, m, n, steps, 1, EPSILON, DELTA)
    return Comparison(
        paper_formulas.gaussian_sigma(shift, EPSILON, DELTA),
        sigma,
        case="the σ that Lemma 24 needs, against the printed one",
    )


@erratum("6-perfect-sigma", "The perfect theorem's σ hides the Δ of its proof.", "Proof of Theorem 3.2 (PMLR 28)")
def _(seed: int) -> Comparison:
    c, n = Constants(1.0, 0.5, 1.0, 1.0), 1000

    def shortfall(d: int) -> Comparison:
        steps = math.ceil(paper_formulas.perfect_least_steps(c, d, EPSILON, DELTA))
        sigma = paper_formulas.perfect_sigma(c, n, steps, EPSILON, DELTA)
        shift = 2 * paper_formulas.geometric(c, steps) * (4 * c.lipschitz / n + sigma * math.sqrt(2 * d))
        case = f"γ = 0.2, d = {d}, I = {steps}: the σ that Lemma 24 needs, against the printed one"
        return Comparison(paper_formulas.gaussian_sigma(shift, EPSILON, DELTA / 2), sigma, case=case)

    return max(map(shortfall, range(1, 100)), key=lambda each: each.ratio)


@erratum("6-perfect-start", "The perfect variant starts each request inside Θ.", "Theorem 3.2 (PMLR 28)")
def _(seed: int) -> Comparison:
    model = PerturbedDescent(_linear(1), variant="perfect", steps=50, random_state=seed, **PAPER)
    _observed(model, [100] * 100)
    return Comparison(
        max(abs(model.delete([]).params[0]) for _ in range(40)),
        model.loss.radius,
        case="a release's length, against the radius",
    )


@erratum("7-not-strong", "The partitioned schedule has T_i = O(log i).", "PMLR Theorem 14")
def _(seed: int) -> Comparison:
    # If it had, T_i/log i would level off. It grows in step with log i for as far as floats reach.
    c = _linear(1).constants
    early, late = (
        paper_formulas.partitioned_passes(c, 100, 1, 10**k, 1, DELTA) / (k * math.log(10)) for k in (30, 300)
    )
    return Comparison(late, 2 * early, case="T_i/log i at i = 10^300, against twice that at 10^30")


@erratum("8-delete-by-value", "Algorithm 5 keeps the sample uniform when records repeat.", "PMLR Lemma 12", ENUMERATION)
def _(seed: int) -> Comparison:
    def delete_one_a(draws: Draws) -> tuple[Any, ...]:
        sample = Reservoir(2, ["a", "a", "b"], draws)  # values in place of ids, as in the paper
        sample.delete(["a"], ["a", "b"], draws)
        return tuple(sample.slots)

    gap = total_variation(distribution(delete_one_a), bootstrap(["a", "b"], 2))
    return Comparison(float(gap), 0, case=f"deleting one a from a, a, b, with two slots: a total variation of {gap}")
