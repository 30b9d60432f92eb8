"""Keep a schema's terms and fill values those of the current records, as records come and go."""

import dataclasses
from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Sequence
from itertools import chain

import numpy as np

from certified.estimators.encoding.census import Census, Moments
from certified.estimators.encoding.schema import Schema
from certified.estimators.encoding.terms import Marks, Terms, column_of
from certified.lifecycle.inputs import Matrix

_CHUNK = 2**13  # records are read this many at a time


class Encoder:
    """It holds nothing that a new one would not find again from the records, which it knows by their slots.

    Attributes
    ----------
    schema : Schema
        With a column for each term that at least `min_frequency` subjects hold.
    """

    def __init__(self, bare: Schema, min_frequency: int, numbers: Callable[[list[int]], Matrix]) -> None:
        """`numbers` gives the `Cells.numbers` of some slots."""
        self.schema = bare
        self.census = Census(min_frequency)
        self._numbers = numbers
        self._amounts: dict[int, tuple[float, ...]] = {}
        self._moments: dict[str, Moments] = {}  # by its blank's term, for each column of numbers that has had one

    def enter(self, slots: list[int], marks: Sequence[Marks], subjects: Sequence[Hashable | None] | None) -> list[int]:
        """Take in new records. Returns the slots of the others whose rows of the design have changed."""
        terms = self.schema.terms_of(marks)
        if terms.amounts is not None:
            self._amounts.update(zip(slots, terms.amounts, strict=True))
        crossed = self.census.enter(slots, terms.held, subjects)
        self._measure(self._moments, slots, 1)
        blanks = self.schema.blank_numbers(set(chain.from_iterable(marks)))
        if new := {blank: Moments() for blank in blanks if blank not in self._moments}:
            self._measure(new, list(self.census.held), 1)
            self._moments |= new
        changed = self._revise(crossed)
        return self._holders(changed, slots) if len(slots) < len(self.census.held) else []

    def leave(self, slots: list[int]) -> list[int]:
        """Let records go, while their numbers can still be read. Returns the slots whose rows have changed."""
        self._measure(self._moments, slots, -1)
        for slot in slots if self._amounts else ():
            del self._amounts[slot]
        return self._holders(self._revise(self.census.leave(slots)), [])

    def rows(self, slots: list[int]) -> Matrix:
        """Of the design, as it is now."""
        amounts = list(map(self._amounts.__getitem__, slots)) if self.schema.text else None
        return self.schema.matrix(self._numbers(slots), Terms(list(map(self.census.held.__getitem__, slots)), amounts))

    def _measure(self, moments: dict[str, Moments], slots: list[int], sign: int) -> None:
        for start in range(0, len(slots) if moments else 0, _CHUNK):
            numbers = self._numbers(slots[start : start + _CHUNK])
            for each, values in zip(moments.values(), _columns(numbers, list(map(column_of, moments))), strict=True):
                each.update(values, sign)

    def _revise(self, crossed: set[str]) -> set[str]:
        """Bring the schema up to date. Returns the terms whose holders' rows that changes."""
        old = self.schema
        fills = {blank: self._fill(blank) for blank in sorted(self._moments) if blank in self.census.records}
        by_column = tuple((column_of(blank), fill) for blank, fill in fills.items())
        if not crossed and by_column == old.fills:
            return crossed
        self.schema = dataclasses.replace(old, terms=_toggled(old.terms, crossed), fills=by_column)
        old_fills = dict(old.fills)
        return crossed | {blank for blank, fill in fills.items() if old_fills.get(column_of(blank), fill) != fill}

    def _fill(self, blank: str) -> float:
        census = self.census
        if not census.is_widely_filled(blank):
            return 0.0
        return self._moments[blank].coarse_mean(len(census.held) - census.records[blank])

    def _holders(self, terms: set[str], but: list[int]) -> list[int]:
        return sorted(set().union(*map(self.census.holders, terms)).difference(but))


def _toggled(terms: tuple[str, ...], crossed: set[str]) -> tuple[str, ...]:
    """Sorted terms, with those of `crossed` that were absent and without those that were present."""
    if not crossed:
        return terms
    if len(crossed) > 32:
        return tuple(sorted(crossed.symmetric_difference(terms)))
    found = list(terms)
    for term in crossed:
        place = bisect_left(found, term)
        if found[place : place + 1] == [term]:
            del found[place]
        else:
            insort(found, term)
    return tuple(found)


def _columns(numbers: Matrix, columns: list[int]) -> list[list[float]]:
    """The values of each column, perhaps without its zeros."""
    if isinstance(numbers, np.ndarray):
        return numbers.T[columns].tolist()
    order = np.argsort(numbers.indices)
    values = numbers.data[order].tolist()
    starts, ends = numbers.indices[order].searchsorted([columns, np.add(columns, 1)]).tolist()
    return list(map(values.__getitem__, map(slice, starts, ends)))
