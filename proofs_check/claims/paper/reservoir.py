"""The reservoir's sample is a fresh bootstrap, and a request changes little of it."""

import copy
import itertools
import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from certified.descent import paper_formulas
from certified.descent.reservoir import Draws, Reservoir
from certified.lifecycle.inputs import Id
from proofs_check.checking.claim import ENUMERATION, FALSE_ALARM, STATISTICS, Claim, Comparison
from proofs_check.checking.enumeration import bootstrap, distribution, total_variation

type Law = dict[Any, Fraction]  # each outcome's probability
# Ids of equal parity stand for equal records, so that datasets with duplicates are checked.
VIEWS: dict[str, Any] = {"ids": lambda key: key, "values": lambda key: key % 2}


class _Known(Reservoir):
    """The shipped reservoir, hashable by its slots so that equal outcomes merge."""

    def __hash__(self) -> int:
        return hash(tuple(self.slots))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reservoir) and self.slots == other.slots


def _serve(sample: Reservoir, ids: list[Id], after: list[Id], draws: Draws) -> list[int]:
    """Follow the records from `ids` to `after`. Returns the slots that changed."""
    if len(after) > len(ids):
        return sample.add(after[len(ids) :], len(after), draws)
    return sample.delete([key for key in ids if key not in after], after, draws)


def _advance(law: Law, ids: list[Id], after: list[Id], slots: int) -> Law:
    """The law of the sample after one more request."""

    def request(before: _Known, draws: Draws) -> _Known:
        sample = copy.deepcopy(before)
        _serve(sample, ids, after, draws)
        return sample

    found: Law = defaultdict(Fraction)
    for sample, chance in law.items():
        for result, share in distribution(partial(request, sample), slots).items():
            found[result] += chance * share
    return found


def _streams(law: Law, ids: list[Id], slots: int, history: list[list[Id]], depth: int) -> Iterator[Comparison]:
    """Compare with a fresh bootstrap now, and after every stream of up to `depth` more requests."""
    for name, view in VIEWS.items():
        seen: Law = defaultdict(Fraction)
        for sample, chance in law.items():
            seen[tuple(map(view, sample.slots))] += chance
        gap = total_variation(seen, bootstrap([view(key) for key in ids], slots))
        yield Comparison(
            float(gap), 0, case=f"total variation by {name}, with {slots} slots, after the datasets {history}"
        )
    if depth == 0:
        return
    fresh = 1 + max(int(key) for each in history for key in each)
    smaller = [
        list(kept) for gone in (1, 2) if gone < len(ids) for kept in itertools.combinations(ids, len(ids) - gone)
    ]
    larger = [[*ids, *range(fresh, fresh + new)] for new in (1, 2) if len(ids) + new <= 4]
    for after in smaller + larger:
        yield from _streams(_advance(law, ids, after, slots), after, slots, [*history, after], depth - 1)


def _exact(seed: int, scale: float) -> Iterator[Comparison]:
    for size, slots, depth in [(1, 2, 3), (3, 2, 2), (2, 3, 2 if scale > 1 else 1), (3, 3, 1)]:
        ids: list[Id] = list(range(size))
        yield from _streams(distribution(partial(_Known, slots, ids)), ids, slots, [ids], depth)


def _chi_squared(counts: Any, expected: Any, tests: int, what: str) -> Comparison:
    # A hundredth of the usual error rate, as the χ² law is only approximate so far out.
    critical = stats.chi2.isf(FALSE_ALARM / 100 / tests, len(counts) - 1)
    return Comparison(float(stats.chisquare(counts, expected).statistic), float(critical), case=f"χ² of {what}")


def _stream(rng: random.Random, size: int, slots: int, requests: int) -> Iterator[tuple[Reservoir, list[Id], int]]:
    """Single requests that keep the size between half and all of `size`."""
    ids: list[Id] = list(range(size))
    sample = Reservoir(slots, ids, Draws(rng))
    for key in range(size, size + requests):
        grow = 2 * len(ids) <= size or (len(ids) < size and rng.random() < 0.45)
        if grow:
            after = [*ids, key]
        else:
            gone = rng.randrange(len(ids))
            after = ids[:gone] + ids[gone + 1 :]
        changed = _serve(sample, ids, after, Draws(rng))
        ids = after
        yield sample, ids, len(changed)


def _large(seed: int, scale: float) -> Iterator[Comparison]:
    *_, (sample, ids, _) = _stream(random.Random(seed), 40, math.ceil(60_000 * scale), 150)
    if not set(sample.slots) <= set(ids):
        yield Comparison(math.inf, 0, case="a slot holds a deleted record")
    place = np.array([ids.index(key) for key in sample.slots])
    yield _chi_squared(np.bincount(place, minlength=len(ids)), None, 3, "the records' counts")
    early = np.arange(len(place)) < len(place) // 2
    yield _chi_squared(
        np.bincount(2 * place + early, minlength=2 * len(ids)), None, 3, "counts in each half of the slots"
    )
    pairs = place[0::2] * len(ids) + place[1::2]
    yield _chi_squared(np.bincount(pairs, minlength=len(ids) ** 2), None, 3, "pairs of neighbouring slots")


def _geometric(seed: int, scale: float) -> Iterator[Comparison]:
    for trials, k, n in [(1, 1, 1), (2, 1, 2), (3, 1, 3), (2, 2, 5), (3, 1, 4)]:
        chance = distribution(partial(Draws.all_fail, trials=trials, k=k, n=n)).get(True, 0)
        yield Comparison(
            float(abs(chance - Fraction(n - k, n) ** trials)), 0, case=f"exactly, {trials} trials at {k}/{n}"
        )
    draws = Draws(random.Random(seed))
    count = math.ceil(20_000 * scale)
    for k, n in [(1, 4), (3, 20)]:
        found = Counter(min(draws.failures(k, n), 12) for _ in range(count))
        expected = count * np.append(stats.geom.pmf(range(1, 13), k / n), stats.geom.sf(12, k / n))
        yield _chi_squared([found[value] for value in range(13)], expected, 2, f"the failures at {k}/{n}")


def _few_change(seed: int, scale: float) -> Iterator[Comparison]:
    for size, slots in [(20, 20), (64, 256)]:
        counts = sorted(changed for *_, changed in _stream(random.Random(seed), size, slots, math.ceil(2000 * scale)))
        independent = len(counts) // 10
        for chance in (1 / math.e, 0.05):
            # Successive requests are dependent, so the margin is for a tenth as many independent ones.
            share = stats.binom.isf(FALSE_ALARM / 4, independent, chance) / independent
            low = counts[max(math.floor((1 - share) * len(counts)) - 1, 0)]
            yield Comparison(
                low, paper_formulas.changed_slots(slots, size, chance), case=f"n={size}, B={slots}, δ′={chance:.2g}"
            )


FRESH = "After any stream, the sample has the distribution of a fresh bootstrap."
CLAIMS = [
    Claim("lemma-12/exact", FRESH, "PMLR Lemma 12", ENUMERATION, _exact),
    Claim("lemma-12/large", FRESH, "PMLR Lemma 12", STATISTICS, _large),
    Claim(
        "geometric-draw",
        "The reservoir's integer draw of a gap is geometric.",
        "docs/theory/descent-to-delete.md",
        STATISTICS,
        _geometric,
    ),
    Claim(
        "lemma-13",
        "With probability 1−δ′, at most 10(B/n) log(1/δ′) slots change.",
        "PMLR Lemma 13",
        STATISTICS,
        _few_change,
    ),
]
