"""Tell columns of numbers from columns of text, and read the numbers however they are written."""

import contextlib
from typing import Any

import numpy as np
import pandas as pd

from proofs_check.datasets.cells import where

NO_VALUE = "", "?", "na", "n/a", "#n/a", "nan", "null", "<na>", "\\n"
MISSING = *NO_VALUE, "-", ".", "none"  # among numbers
USUAL_MARKS = {",": ".", ";": ","}  # by separator


def _pattern(decimal: str, group: str) -> str:
    """Matches a number with this decimal mark, and any of the characters in `group` between thousands."""
    return rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+)(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?"


_PATTERNS = {".": _pattern(".", ",' "), ",": _pattern(",", ".' ")}


class _Column:
    """A column of cells. `marks` are the decimal marks, of those `allowed`, under which it is all numbers."""

    def __init__(self, cells: Any, allowed: str) -> None:
        self.cells = cells
        self.allowed = allowed
        self.floats = None
        # Most columns of measurements show their point in the first rows, and convert as they are.
        self._take(cells[:64].astype(str).fillna(""))
        if self.marks == ["."] and cells.dtype != object:
            with contextlib.suppress(ValueError):
                self.floats = cells.mask(cells == "").astype(float).to_numpy()
                return
        self.codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        words = pd.Series(distinct).astype(str).fillna("").str.strip().str.lower()
        self._take(words)
        if not self.marks:  # typography, and the accountant's $ (3.00) and $ -
            tidy = words.str.replace("[\u00a0\u202f]", " ", regex=True).str.replace("\u2212", "-")
            if len(set(tidy.str.replace("[^%$€£¥]", "", regex=True)) - {""}) == 1:
                tidy = tidy.str.replace("^[$€£¥] *-$", "0", regex=True).str.replace(" *[%$€£¥] *", "", regex=True)
            self._take(tidy.str.replace(r"^\((.*)\)$", r"-\1", regex=True))

    def _take(self, words: Any) -> None:
        self.missing = words.isin(MISSING).to_numpy()
        self.words = words[~self.missing]
        self.marks = [
            mark
            for mark in self.allowed
            if all(some.str.fullmatch(_PATTERNS[mark]).all() for some in (self.words[:64], self.words))
        ]

    def read(self, mark: str | None) -> Any:
        """`mark` is for numbers that read two ways."""
        if self.floats is not None:
            return self.floats
        if not self.marks:
            self._check_text()
            return None
        unclear = self.words[self.words.str.contains("[.,]")].tolist() if len(self.marks) > 1 else []
        if not unclear:
            mark = self.marks[0]
        elif mark is None:
            raise ValueError(
                f"column {self.cells.name!r} has {unclear[0]!r}, which reads two ways; give --decimal . or --decimal ,"
            )
        plain = self.words.str.replace("[.' ]" if mark == "," else "[,' ]", "", regex=True)
        return self._spread(plain.str.replace(",", ".").astype(float).to_numpy(), np.nan)

    def _check_text(self) -> None:
        """A column of numbers with some bad cells must not pass for categories.

        A few codes, as in 1, 2, 3, more, may.
        """
        for pattern in _PATTERNS.values():
            good = self.words.str.fullmatch(pattern).to_numpy(bool)
            bad = self._spread(~good, False).astype(bool)
            if good.all():
                raise ValueError(
                    f"column {self.cells.name!r} has the other decimal mark; name it in --text, or change --decimal"
                )
            if 2 * bad.sum() < (~self.missing)[self.codes].sum() and good.sum() > 5:
                raise ValueError(
                    f"column {self.cells.name!r} holds numbers, but {where(self.cells, bad)} has "
                    f"{str(self.cells.iloc[bad.argmax()])[:40]!r}; mend it, or name the column in --text"
                )

    def _spread(self, values: Any, blank: Any) -> Any:
        """From a value for each of `words` to one for each cell."""
        distinct = np.full(len(self.missing), blank, dtype=float)
        distinct[~self.missing] = values
        return distinct[self.codes]


def read(columns: list[Any], decimal: str | None, separator: str) -> list[Any]:
    """For each column, its floats with NaN where a cell is missing, or None if it is text.

    A column such as 1,234 reads two ways. Without `decimal`, the other columns must agree on a mark that is usual
    with this separator. Between commas, 1.234 needs no such witness.
    """
    found = [each if each.dtype.kind in "biufmM" else _Column(each, decimal or ".,") for each in columns]
    shown = {each.marks[0] for each in found if isinstance(each, _Column) and len(each.marks) == 1}
    agreed = None
    if len(shown) == 1:
        (mark,) = shown
        if USUAL_MARKS.get(separator, mark) == mark:
            agreed = mark

    def values(each: Any) -> Any:
        if not isinstance(each, _Column):
            return _finite(each, _typed(each))
        plain = separator == "," and not shown and not each.words.str.contains(",").any()
        return _finite(each.cells, each.read("." if plain else agreed))

    return list(map(values, found))


def _typed(cells: Any) -> Any:
    if cells.dtype.kind in "mM":
        cells = (cells - cells.min()).dt.total_seconds()
    return cells.to_numpy(float, na_value=np.nan)


def _finite(cells: Any, values: Any) -> Any:
    if values is not None and (large := np.abs(values) > 1e100).any():
        raise ValueError(f"column {cells.name!r} has an infinity, or a number beyond 1e100, at {where(cells, large)}")
    return values
