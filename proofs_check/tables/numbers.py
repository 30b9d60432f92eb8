"""Tell columns of numbers from columns of text, and read the numbers however they are written."""

from typing import Any

import numpy as np
import pandas as pd

from proofs_check.tables.cells import where

MISSING = "", "?", "-", ".", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n"


def _pattern(decimal: str, group: str) -> str:
    return rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+)(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?"


_PATTERNS = {".": _pattern(".", ",' "), ",": _pattern(",", ".' ")}


class _Column:
    """Its distinct cells, and the decimal marks under which all that are not missing are numbers."""

    def __init__(self, cells: Any) -> None:
        self.cells, (self.codes, distinct) = cells, pd.factorize(cells, use_na_sentinel=False)
        words = pd.Series(distinct).astype(str).fillna("").str.strip().str.lower()
        self.missing = words.isin(MISSING).to_numpy()
        self.words, self.marks = words[~self.missing], self._marks(words[~self.missing])
        if not self.marks:  # units and typography
            tidy = self.words.str.replace("[\u00a0\u202f]", " ", regex=True).str.replace("\u2212", "-")
            tidy = tidy.str.replace(r"^\((.*)\)$", r"-\1", regex=True)
            units = tidy.str.replace("[^%$€£¥]", "", regex=True)
            self.words = tidy.str.replace(" ?[%$€£¥] ?", "", regex=True) if units.nunique() == 1 else tidy
            self.marks = self._marks(self.words)
        self.punctuated = len(self.marks) == 2 and bool(self.words.str.contains("[.,]").any())

    @staticmethod
    def _marks(words: Any) -> list[str]:
        return [
            mark
            for mark, pattern in _PATTERNS.items()
            if all(some.str.fullmatch(pattern).all() for some in (words[:64], words))
        ]

    def check_text(self) -> None:
        """A column of numbers with a few bad cells must not pass for categories."""
        for pattern in _PATTERNS.values():
            bad = self.spread(~self.words.str.fullmatch(pattern).to_numpy(bool), False).astype(bool)
            if bad.sum() < 0.1 * (~self.missing)[self.codes].sum() and len(self.words) > 5:
                raise ValueError(
                    f"column {self.cells.name!r} holds numbers, but {where(self.cells, bad)} has "
                    f"{str(self.cells.iloc[bad.argmax()])[:40]!r}; mend it, or name the column in --text"
                )

    def spread(self, values: Any, blank: Any) -> Any:
        """From a value for each of `words` to one for each cell."""
        distinct = np.full(len(self.missing), blank, dtype=float)
        distinct[~self.missing] = values
        return distinct[self.codes]

    def values(self, mark: str) -> Any:
        plain = self.words.str.replace("[.' ]" if mark == "," else "[,' ]", "", regex=True)
        return self.spread(plain.str.replace(",", ".").astype(float).to_numpy(), np.nan)


def read(columns: list[Any], decimal: str | None, separator: str) -> list[Any]:
    """For each column, its floats with NaN where a cell is missing, or None if it is text.

    A column such as 1,234 reads two ways. Then `decimal` decides, or else the file's other columns do. If they
    do not, a point is a decimal mark where commas separate the cells.
    """
    found = [each if each.dtype.kind in "biufmM" else _Column(each) for each in columns]
    shown = {each.marks[0] for each in found if isinstance(each, _Column) and len(each.marks) == 1}
    marks = {decimal} if decimal else shown
    return [_read(each, marks, separator) if isinstance(each, _Column) else _typed(each) for each in found]


def _read(column: _Column, marks: set[str], separator: str) -> Any:
    if not column.marks:
        column.check_text()
        return None
    if not column.punctuated:
        return _finite(column.cells, column.values(column.marks[0]))
    if len(marks) == 1 or (separator == "," and not marks and not column.words.str.contains(",").any()):
        return _finite(column.cells, column.values(next(iter(marks), ".")))
    example = column.words[column.words.str.contains("[.,]")].iloc[0]
    raise ValueError(
        f"column {column.cells.name!r} has {example!r}, which reads two ways; give --decimal . or --decimal ,"
    )


def _typed(cells: Any) -> Any:
    if cells.dtype.kind in "mM":
        cells = (cells - cells.min()).dt.total_seconds()
    return _finite(cells, cells.to_numpy(float, na_value=np.nan))


def _finite(cells: Any, values: Any) -> Any:
    if (large := np.abs(values) > 1e100).any():
        raise ValueError(f"column {cells.name!r} has an infinity, or a number beyond 1e100, at {where(cells, large)}")
    return values
