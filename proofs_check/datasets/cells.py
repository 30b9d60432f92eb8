"""A CSV, TSV or Parquet file as named columns. The frame's index is each row's place in the file, for messages."""

import csv
import itertools
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd

from proofs_check.runtime import memory

SEPARATORS = "\t;|,"  # a file that fits two has the earlier one, as its cells more likely hold the later
PREAMBLE = 50  # rows in which the header is looked for
MAX_COLUMNS = 100_000
PARQUET = ".parquet", ".pq"


@dataclass(frozen=True)
class Layout:
    """What a file cannot always tell. None is found from the file."""

    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"


def folded(name: object) -> str:
    """Without the differences of case, spacing and Unicode form that a reader would not notice."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).strip("\ufeff").split()).casefold()


def read(path: Path, wanted: str, names: Callable[[str], bool], layout: Layout) -> Any:
    """The header is the first row with a cell that `names` accepts once it is `folded`.

    `wanted` describes that cell.
    """
    if path.suffix.lower() in PARQUET:
        return _parquet(path)
    memory.require(8 * path.stat().st_size, f"reading {path.name}")
    try:
        with open(path, encoding=layout.encoding, newline="") as file:
            return _delimited(file, wanted, names, layout)
    except UnicodeError:
        raise ValueError(
            f"it is not {layout.encoding.removesuffix('-sig')} text; save it as UTF-8 CSV, or give --encoding"
        ) from None
    except LookupError as error:
        raise ValueError(str(error)) from None


def _parquet(path: Path) -> Any:
    if find_spec("pyarrow") is None:
        raise ImportError("Parquet needs pyarrow: run `pip install pyarrow`", name="pyarrow")
    from pyarrow import parquet

    with open(path, "rb") as file:
        about = parquet.read_metadata(file)
        memory.require(24 * about.num_rows * about.num_columns, f"reading {path.name}")
        frame = pd.read_parquet(file)
        if nested := [each.name for each in about.schema.to_arrow_schema() if each.type.num_fields]:
            raise ValueError(f"column {nested[0]!r} holds lists or records; spread it over columns, or drop it")
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame.columns])
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row")).rename(columns=str)


def _rows(file: IO[str], separator: str, quoting: Any) -> Iterator[tuple[int, list[str]]]:
    """Each row, empty ones too, with the line that it starts on."""
    file.seek(0)
    reader = csv.reader(file, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            # A tab in a quoted cell that spans lines: the quotation marks were text, and have swallowed records.
            if separator == "\t" and reader.line_num > line and any("\t" in cell for cell in row):
                raise csv.Error
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"line {line} has a stray quotation mark or an overlong cell ({error})") from None


def _filled(row: list[str]) -> int:
    return sum(map(bool, map(str.strip, row)))


class _Start(NamedTuple):
    line: int
    row: list[str]
    regular: bool  # whether most rows after it are as long


def _start(file: IO[str], separator: str, names: Callable[[str], bool] | None) -> _Start | None:
    """Where the table starts under this separator: at its header, or without `names` at its first regular row."""
    file.seek(0)
    reader = csv.reader(itertools.islice(file, 2 * PREAMBLE), delimiter=separator, skipinitialspace=True)
    ends = [(0, []), *((reader.line_num, row) for row in reader)]
    rows = [(end + 1, row) for (end, _), (_, row) in itertools.pairwise(ends) if _filled(row)]
    for place, (number, row) in enumerate(rows[:PREAMBLE]):
        later = [len(each) for _, each in rows[place + 1 :]]
        regular = 2 * later.count(len(row)) >= len(later)
        fits = regular if names is None else any(names(folded(cell)) for cell in row)
        if _filled(row) > 1 and fits:
            return _Start(number, row, regular)
    return None


def _delimited(file: IO[str], wanted: str, names: Callable[[str], bool], layout: Layout) -> Any:
    csv.field_size_limit(2**24)
    separators = SEPARATORS if layout.separator is None else [layout.separator.replace("\\t", "\t")]
    if len(separators[0]) != 1:
        raise ValueError("the separator must be one character")
    header = layout.header is not False
    found = {each: start for each in separators if (start := _start(file, each, names if header else None))}
    if not found and header:
        file.seek(0)
        opening = file.read(120).strip().splitlines()[:1]
        raise ValueError(f"it begins {opening}, and none of its first {PREAMBLE} rows is a header with {wanted}")
    if not found:
        raise ValueError("it has no rows of two cells or more")
    # With no header to go by, a title or one text cell may split too, so the table is the one that starts first.
    separator = min(found, key=lambda each: (not found[each].regular, found[each].line))
    chosen = found[separator]
    rivals = [each for each, start in found.items() if (start.line, start.regular) == (chosen.line, chosen.regular)]
    if len(rivals) > 1 and not header and separator != "\t":
        raise ValueError(f"its cells could be separated by {' or by '.join(map(repr, rivals))}; give --separator")
    try:
        return _table(file, separator, csv.QUOTE_MINIMAL, chosen.line, chosen.row, header)
    except csv.Error as error:
        if separator != "\t":
            raise ValueError(str(error)) from None
    return _table(file, separator, csv.QUOTE_NONE, chosen.line, chosen.row, header)  # TSV proper has no quoting


def _table(file: IO[str], separator: str, quoting: Any, first: int, top: list[str], header: bool) -> Any:
    """pandas pads a short row and joins lines at a stray quotation mark, so each row is counted first."""
    width = max(number for number, cell in enumerate(top, 1) if cell.strip()) if header else len(top)
    if len(top) > MAX_COLUMNS:
        raise ValueError(f"it has more than {MAX_COLUMNS:,} columns")
    lines = []  # for each row its line, or 0 if it is no part of the table
    longest = len(top)
    for line, row in _rows(file, separator, quoting):
        longest = max(longest, len(row))
        if line < first:
            if len(row) == len(top) > 3 and _filled(row) >= width:
                raise ValueError(
                    f"line {line} looks like data but is above the header, line {first}; "
                    "if there is none, give --no-header"
                )
        elif len(row) != width and _filled(row) and (len(row) < width or _filled(row[width:])):
            raise ValueError(f"line {line} has {len(row)} cells, but line {first} has {width}; remove it or mend it")
        lines.append(line if line >= first and any(map(str.strip, row)) else 0)
    file.seek(0)
    frame = pd.read_csv(
        file,
        sep=separator,
        quoting=quoting,
        header=None,
        names=range(longest),
        dtype=str,
        na_filter=False,
        skipinitialspace=True,
        skip_blank_lines=False,
    )
    frame = frame.set_axis(pd.Index(lines, name="line")).iloc[np.flatnonzero(lines), :width]
    frame.attrs["separator"] = separator
    if not header:
        return frame.set_axis([str(number) for number in range(1, width + 1)], axis=1)
    titles = frame.iloc[0]
    # Where files were joined, the header comes again. Its last cell finds the candidates quickly.
    again = frame[frame[width - 1].str.strip().str.lower() == titles.iloc[-1].strip().lower()]
    repeats = again.map(folded).eq(titles.map(folded)).all(axis=1)
    return frame.drop(again.index[repeats]).set_axis([" ".join(title.split()) for title in titles], axis=1)


def column(frame: Any, name: str) -> int:
    """The position of the column with this name, in any letter case if that leaves one."""
    for same in (lambda each: each == name, lambda each: folded(each) == folded(name)):
        found = [place for place, each in enumerate(frame.columns) if same(each)]
        if len(found) == 1:
            return found[0]
    if found:
        raise ValueError(f"it has {len(found)} columns named {name!r}")
    raise ValueError(f"it has no column {name!r}; its columns are {', '.join(map(repr, frame.columns[:30]))}")


def where(cells: Any, mask: Any) -> str:
    """The first place where `mask` holds, such as "line 7"."""
    return f"{cells.index.name} {cells.index[np.asarray(mask).argmax()]}"


def text(cells: Any) -> Any:
    """As stripped text, with "" for a missing cell, and 17.0 as 17: a spreadsheet may save either."""
    codes, distinct = pd.factorize(cells)
    names = pd.Series(distinct).astype(str).str.strip().str.replace(r"^(-?\d+)[.,]0{1,2}$", r"\1", regex=True)
    return pd.Series(np.append(names.to_numpy(object), "")[codes], cells.index, dtype=object, name=cells.name)
