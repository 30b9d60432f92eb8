"""Exact counts over the current records, from which the vocabulary and the fill values follow.

All of them are integers, so neither the order of the records nor one that has gone leaves a trace.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain

from certified.estimators.encoding.terms import Marks, is_blank

FEWEST_TO_AVERAGE = 5  # the mean of fewer people's values is too near to being somebody's
_FRACTION_BITS = 200  # a value is cut off below 2^−200
_SCALE = 2.0**_FRACTION_BITS


class Census:
    """Who holds each term. A record is known by its slot, and one with no subject is its own.

    Attributes
    ----------
    records, subjects : Counter
        By term, how many records hold it, and how many subjects.
    """

    def __init__(self, min_frequency: int) -> None:
        self.min_frequency = min_frequency
        self.held: dict[int, Marks] = {}
        self.records: Counter[str] = Counter()
        self.subjects: Counter[str] = Counter()
        self._always_blank: Counter[str] = Counter()  # subjects that have this blank in all their records
        self._population = 0  # subjects
        self._subject_of: dict[int, Hashable] = {}
        self._slots_of: dict[Hashable, set[int]] = {}
        self._holders: dict[str, set[int]] = {}  # of the terms that may soon come or go
        self._near = 2 * min_frequency + 8

    def enter(self, slots: list[int], held: Sequence[Marks], subjects: Sequence[Hashable | None] | None) -> set[str]:
        """Count new records. Returns the terms that they make frequent."""
        named = {}
        if subjects is not None:
            named = {slot: subject for slot, subject in zip(slots, subjects, strict=True) if subject is not None}
        touched = set(named.values())
        before = self._groups((), touched)
        self.held.update(zip(slots, held, strict=True))
        self._subject_of.update(named)
        for slot, subject in named.items():
            self._slots_of.setdefault(subject, set()).add(slot)
        arrived = Counter(chain.from_iterable(held))
        crossed = self._recount(before, self._groups([slot for slot in slots if slot not in named], touched))
        for term in arrived:
            if self.subjects[term] > self._near:
                self._holders.pop(term, None)
            elif term not in self.records:
                self._holders[term] = set()
        self.records.update(arrived)
        self._index(slots, self._holders.keys() & arrived.keys())
        return crossed

    def leave(self, slots: list[int]) -> set[str]:
        """Stop counting these records, and keep nothing of them. Returns the terms that are no longer frequent."""
        touched = {self._subject_of[slot] for slot in slots if slot in self._subject_of}
        before = self._groups([slot for slot in slots if slot not in self._subject_of], touched)
        for slot in slots:
            terms = self.held.pop(slot)
            _add(self.records, dict.fromkeys(terms, -1))
            for term in self._holders.keys() & terms:
                self._holders[term].remove(slot)
                if not self._holders[term]:
                    del self._holders[term]
            if slot in self._subject_of:
                subject = self._subject_of.pop(slot)
                self._slots_of[subject].remove(slot)
                if not self._slots_of[subject]:
                    del self._slots_of[subject]
        return self._recount(before, self._groups((), touched))

    def holders(self, term: str) -> set[int]:
        """The slots of the records that hold a term."""
        if term in self.records and term not in self._holders:
            # One reading of the records serves all the terms that have become rare since the last.
            wanted = {term, *(each for each, count in self.subjects.items() if count <= self._near)}
            wanted -= self._holders.keys()
            self._holders.update({each: set() for each in wanted})
            self._index(self.held, wanted)
        return self._holders.get(term, set())

    def is_widely_filled(self, blank: str) -> bool:
        """Whether enough subjects have a number in the column that this term is the blank of."""
        return self._population - self._always_blank[blank] >= max(self.min_frequency, FEWEST_TO_AVERAGE)

    def _index(self, slots: Iterable[int], terms: set[str]) -> None:
        for slot in slots if terms else ():
            for term in terms.intersection(self.held[slot]):
                self._holders[term].add(slot)

    def _groups(self, lone: Iterable[int], subjects: Iterable[Hashable]) -> tuple[list[Marks], list[list[Marks]]]:
        """The terms of records that are their own subjects, and those of the records of each of `subjects`."""
        present = filter(None, map(self._slots_of.get, subjects))
        return list(map(self.held.__getitem__, lone)), [list(map(self.held.__getitem__, slots)) for slots in present]

    def _recount(self, *before_and_after: tuple[list[Marks], list[list[Marks]]]) -> set[str]:
        """Count some subjects out as they were and in as they are. Returns the terms that crossed the threshold."""
        change: dict[str, int] = {}
        for sign, (lone, groups) in zip((-1, 1), before_and_after, strict=True):
            if not lone and not groups:
                continue
            self._population += sign * (len(lone) + len(groups))
            counts = Counter(chain.from_iterable(lone))
            always = Counter({term: count for term, count in counts.items() if is_blank(term)})
            for group in groups:
                counts.update(set().union(*group))
                always.update(filter(is_blank, set(group[0]).intersection(*group[1:])))
            _add(self._always_blank, {term: sign * count for term, count in always.items()})
            for term, count in counts.items():
                change[term] = change.get(term, 0) + sign * count
        least = self.min_frequency
        old = self.subjects.get
        crossed = {term for term, step in change.items() if (old(term, 0) >= least) != (old(term, 0) + step >= least)}
        _add(self.subjects, change)
        return crossed


def _add(counts: Counter[str], change: dict[str, int]) -> None:
    """A term whose count falls to 0 is removed."""
    for term, step in change.items():
        if total := counts.get(term, 0) + step:
            counts[term] = total
        else:
            counts.pop(term, None)


class Moments:
    """Σx and Σx² of a column, exactly."""

    def __init__(self) -> None:
        self._sum = 0
        self._squares = 0

    def update(self, values: list[float], sign: int) -> None:
        whole = [int(value * _SCALE) for value in values]
        self._sum += sign * sum(whole)
        self._squares += sign * int(math.sumprod(whole, whole))

    def coarse_mean(self, count: int) -> float:
        """The mean of `count` values, to a power of two that is between a fifth and a half of their deviation.

        The thresholds are untidy, since data often sit on tidy ones, and the result would then keep changing.
        Values that are all the same give 0, since their mean is everybody's value and has no deviation to round it to.
        """
        if count * self._squares == self._sum**2:
            return 0.0
        variance = (count * self._squares - self._sum**2) * 137 // (100 * count**2)
        step_bits = max(variance.bit_length() // 2 - 2, 0)
        unit = count << step_bits
        steps = (1000 * self._sum + 473 * unit) // (1000 * unit)
        return (steps << step_bits) / (1 << _FRACTION_BITS)
