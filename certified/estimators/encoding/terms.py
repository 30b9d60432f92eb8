"""Terms: the categories, words and blanks that a record holds.

A term is a string: its column's number, and then "=" and a value, or "?" for a blank. So sorted terms are in the order
of the design's columns, and a term is gone from memory once the last record that held it is.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

type Marks = tuple[str, ...]  # a term for each of a record's cells that is text, a category or a blank number

_DIGITS = 8  # there are at most 2^26 columns
_WORD = re.compile(r"\w\w+")  # as in scikit-learn's TfidfVectorizer


def term_for(column: int, value: str | None) -> str:
    """The term for a category or word, or for a blank if `value` is None."""
    if value is None:
        return f"{column:0{_DIGITS}}?"
    return f"{column:0{_DIGITS}}={value}"


def column_of(term: str) -> int:
    return int(term[:_DIGITS])


def is_blank(term: str) -> bool:
    return term[_DIGITS] == "?"


def value_of(term: str) -> str | None:
    return None if is_blank(term) else term[_DIGITS + 1 :]


def terms_to_json(terms: Iterable[str]) -> list[list[Any]]:
    return [[column_of(term), value_of(term)] for term in terms]


def terms_from_json(saved: Iterable[Sequence[Any]]) -> tuple[str, ...]:
    return tuple(term_for(column, value) for column, value in saved)


def grouped(terms: Iterable[str], starts: Any) -> list[Marks]:
    """Each record's terms, which run from its entry in the array `starts` to the next."""
    everything = tuple(terms)
    bounds = starts.tolist()
    return list(map(everything.__getitem__, map(slice, bounds, bounds[1:])))


class Terms(NamedTuple):
    """For each record, its distinct terms and what each puts in the design."""

    held: Sequence[Marks]
    amounts: Sequence[tuple[float, ...]] | None  # None if they are all 1


def split_into_words(marks: Sequence[Marks], text_columns: Iterable[int]) -> Terms:
    """Replace each cell of text by its words.

    A cell's word counts are scaled to length 1 with its rare words included. So a word's amount depends on that cell
    alone, and a word that comes or goes changes nothing else in the row.
    """
    prefixes = tuple(term_for(column, "") for column in text_columns)
    if not prefixes:
        return Terms(marks, None)
    held = []
    amounts = []
    for record in marks:
        found: dict[str, float] = {}
        for mark in record:
            if not mark.startswith(prefixes):
                found[mark] = 1.0
                continue
            prefix = mark[: _DIGITS + 1]
            counts = Counter(_WORD.findall(mark[_DIGITS + 1 :].lower()))
            length = math.sqrt(math.sumprod(counts.values(), counts.values()))
            for word, count in counts.items():
                found[prefix + word] = count / length
        held.append(tuple(found))
        amounts.append(tuple(found.values()))
    return Terms(held, amounts)
