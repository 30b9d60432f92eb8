"""The exact distribution of a computation's result, by following every outcome of its random draws."""

import itertools
import random
from collections import defaultdict
from collections.abc import Callable, Hashable
from fractions import Fraction

from certified.descent.reservoir import Draws


class _Scripted(Draws):
    """Takes the listed branches, then the first branch of each later draw."""

    def __init__(self, script: list[int], horizon: int) -> None:
        super().__init__(random.Random(0))
        self.script = script
        self.horizon = horizon
        self.widths: list[int] = []
        self.chance = Fraction(1)
        self.below = lambda n: self._branch([Fraction(1, n)] * n)

    def failures(self, k: int, n: int) -> int:
        # The geometric law itself, since the real draw has endless branches. `geometric-draw` checks that draw.
        p = Fraction(k, n)
        return self._branch([p * (1 - p) ** count for count in range(self.horizon)] + [(1 - p) ** self.horizon])

    def _branch(self, chances: list[Fraction]) -> int:
        if len(self.widths) == len(self.script):
            self.script.append(0)
        taken = self.script[len(self.widths)]
        self.widths.append(len(chances))
        self.chance *= chances[taken]
        return taken


def distribution[H: Hashable](compute: Callable[[Draws], H], horizon: int = 0) -> dict[H, Fraction]:
    """`compute` must treat all counts of failures from `horizon` up alike."""
    found: dict[H, Fraction] = defaultdict(Fraction)
    script: list[int] = []
    while True:
        draws = _Scripted(script, horizon)
        result = compute(draws)
        found[result] += draws.chance
        while script and script[-1] + 1 == draws.widths[len(script) - 1]:
            script.pop()
        if not script:
            return {result: chance for result, chance in found.items() if chance}
        script[-1] += 1


def bootstrap[H: Hashable](values: list[H], size: int) -> dict[tuple[H, ...], Fraction]:
    """Of `size` independent uniform draws from `values`, which may repeat."""
    found: dict[tuple[H, ...], Fraction] = defaultdict(Fraction)
    for sample in itertools.product(values, repeat=size):
        found[sample] += Fraction(1, len(values) ** size)
    return found


def total_variation[H: Hashable](one: dict[H, Fraction], other: dict[H, Fraction]) -> Fraction:
    return 1 - sum((min(one[key], other[key]) for key in one.keys() & other.keys()), Fraction(0))
