"""A bootstrap sample that follows additions and deletions: the paper's Algorithm 5, by id."""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence

from certified.lifecycle.inputs import Id


class Draws:
    """Exact draws, in integer arithmetic. A floating-point binomial cuts off tails that a small δ needs."""

    def __init__(self, source: random.Random) -> None:
        self.below: Callable[[int], int] = source.randrange

    def failures(self, k: int, n: int) -> int:
        """The failures before the first success, in trials that succeed with probability k/n."""
        block, count = n // k, 0
        while self.all_fail(block, k, n):
            count += block
        while not self.all_fail(rest := self.below(block), k, n):
            pass
        return count + rest

    def all_fail(self, trials: int, k: int, n: int) -> bool:
        """True with probability (1 − k/n)^trials, for trials ≤ n/k."""
        # Round i is passed with probability C(trials, i)(k/n)^i, and the alternating sum of these is the power.
        i = 1
        while self.below(i * n) < (trials - i + 1) * k:
            i += 1
        return i % 2 == 1


class Reservoir:
    """Each slot holds an independent, uniform draw from the current ids (PMLR Lemma 12).

    `add` and `delete` return the slots that changed, in time that does not grow with the sample.
    """

    def __init__(self, size: int, ids: Sequence[Id], draws: Draws) -> None:
        self.slots: list[Id] = [0] * size
        self._holding: defaultdict[Id, set[int]] = defaultdict(set)
        self._fill(range(size), ids, draws)

    def add(self, new: Sequence[Id], size: int, draws: Draws) -> list[int]:
        """Each slot takes a new record with probability len(new)/size, where `size` counts the new ones."""
        changed, slot = [], -1
        while (slot := slot + 1 + draws.failures(len(new), size)) < len(self.slots):
            self._holding[self.slots[slot]].remove(slot)
            changed.append(slot)
        self._fill(changed, new, draws)
        return changed

    def delete(self, gone: Sequence[Id], remaining: Sequence[Id], draws: Draws) -> list[int]:
        changed = sorted(slot for key in gone for slot in self._holding.pop(key, ()))
        self._fill(changed, remaining, draws)
        return changed

    def _fill(self, slots: Sequence[int], ids: Sequence[Id], draws: Draws) -> None:
        for slot in slots:
            key = self.slots[slot] = ids[draws.below(len(ids))]
            self._holding[key].add(slot)
