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
        """Draw the number of failures before the first success, in trials that succeed with probability k/n."""
        block = n // k
        skipped = 0
        while self.all_fail(block, k, n):
            skipped += block
        # The success is in this block. Its place there is drawn by rejection.
        while True:
            place = self.below(block)
            if self.all_fail(place, k, n):
                return skipped + place

    def all_fail(self, trials: int, k: int, n: int) -> bool:
        """Return True with probability (1 − k/n)^trials, for trials ≤ n/k."""
        # Round i is passed with probability C(trials, i)(k/n)^i, and the alternating sum of these is the power.
        i = 1
        while self.below(i * n) < (trials - i + 1) * k:
            i += 1
        return i % 2 == 1


class Reservoir:
    """A sample whose slots each hold an independent, uniform draw from the current ids (PMLR Lemma 12).

    `add` and `delete` return the slots that changed, in time that does not grow with the sample. The paper deletes by
    value, which is biased when records repeat (docs/theory/errata.md).
    """

    def __init__(self, size: int, ids: Sequence[Id], draws: Draws) -> None:
        self.slots: list[Id] = [0] * size
        self._slots_of: defaultdict[Id, set[int]] = defaultdict(set)
        self._fill(range(size), ids, draws)

    def add(self, new: Sequence[Id], size: int, draws: Draws) -> list[int]:
        """Give each slot a new record with probability len(new)/size, where `size` counts the new ones."""
        changed = []
        slot = draws.failures(len(new), size)
        while slot < len(self.slots):
            self._slots_of[self.slots[slot]].remove(slot)
            changed.append(slot)
            slot += 1 + draws.failures(len(new), size)
        self._fill(changed, new, draws)
        return changed

    def delete(self, gone: Sequence[Id], remaining: Sequence[Id], draws: Draws) -> list[int]:
        """Redraw every slot that holds a deleted record, from the remaining ones."""
        changed: list[int] = []
        for key in gone:
            changed.extend(self._slots_of.pop(key, ()))
        changed.sort()
        self._fill(changed, remaining, draws)
        return changed

    def _fill(self, slots: Sequence[int], ids: Sequence[Id], draws: Draws) -> None:
        for slot in slots:
            key = ids[draws.below(len(ids))]
            self.slots[slot] = key
            self._slots_of[key].add(slot)
