"""A bootstrap sample that follows additions and deletions: the paper's Algorithm 5, by id."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from certified.inputs import Id


class Reservoir:
    """Each slot holds an independent, uniform draw from the current ids (PMLR Lemma 12).

    `add` and `delete` return the slots that changed, in time that does not grow with the sample.
    """

    def __init__(self, size: int, ids: Sequence[Id], rng: np.random.Generator) -> None:
        self.slots: list[Id] = [0] * size
        self._holding: defaultdict[Id, set[int]] = defaultdict(set)
        self._fill(range(size), ids, rng)

    def add(self, new: Sequence[Id], size: int, rng: np.random.Generator) -> list[int]:
        """`size` counts the records with the new ones."""
        count = rng.binomial(len(self.slots), len(new) / size)
        changed: list[int] = rng.choice(len(self.slots), count, replace=False).tolist()
        for slot in changed:
            self._holding[self.slots[slot]].remove(slot)
        self._fill(changed, new, rng)
        return changed

    def delete(self, gone: Sequence[Id], remaining: Sequence[Id], rng: np.random.Generator) -> list[int]:
        changed = sorted(slot for key in gone for slot in self._holding.pop(key, ()))
        self._fill(changed, remaining, rng)
        return changed

    def _fill(self, slots: Sequence[int], ids: Sequence[Id], rng: np.random.Generator) -> None:
        if slots:
            for slot, draw in zip(slots, rng.integers(len(ids), size=len(slots)).tolist(), strict=True):
                self.slots[slot] = ids[draw]
                self._holding[ids[draw]].add(slot)
