"""A table's label, ids and features."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import HashingVectorizer

from proofs_check.datasets import cells, numbers
from proofs_check.runtime import memory

MAX_CATEGORIES = 100
HASHED = 512  # features for a column with more distinct values than that


@dataclass(frozen=True)
class Columns:
    """The features' columns, each floats or text, before any scaling."""

    names: list[str]
    values: list[Any]

    def encode(self, reference: Any) -> tuple[Any, list[str]]:
        """All the rows as numbers, and how each column was read.

        Scales and categories come from `reference` rows alone.
        """
        counts = [len(set(each)) if each.dtype == object else 2 for each in self.values]
        widths = [HASHED if count > MAX_CATEGORIES else count for count in counts]
        memory.require(8 * len(self.values[0]) * sum(widths), "encoding the table's columns")
        blocks = []
        names_by_kind = defaultdict(list)
        for name, values in zip(self.names, self.values, strict=True):
            block, kind = _text(values, reference) if values.dtype == object else _number(values, reference)
            blocks.append(block)
            names_by_kind[kind].append(name)
        notes = [f"Read as {kind}: {_listed(names)}." for kind, names in sorted(names_by_kind.items())]
        return np.hstack(blocks, dtype=float), notes


def _listed(names: list[str], most: int = 30) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def standardised(values: Any, reference: Any) -> Any:
    """With the mean and the spread of the `reference` rows."""
    known = values[reference][~np.isnan(values[reference])]
    return (values - known.mean()) / (known.std() or 1) if len(known) else values * 0


def _number(values: Any, reference: Any) -> tuple[Any, str]:
    """Far values are cut, or one would use up its row's unit length. A missing one is the mean, and is flagged."""
    scaled = np.nan_to_num(standardised(values, reference)).clip(-5, 5)
    missing = np.isnan(values)
    return np.column_stack([scaled, missing] if missing[reference].any() else [scaled]), "numbers"


def _text(values: Any, reference: Any) -> tuple[Any, str]:
    codes, distinct = pd.factorize(values)
    if max(map(len, distinct)) > 1:  # "a" and "A" may be two codes, where "yes" and "Yes" are not
        distinct = np.array([cells.folded(each) for each in distinct], dtype=object)
    if len(set(distinct)) > MAX_CATEGORIES:
        hashed = HashingVectorizer(n_features=HASHED, token_pattern=r"\w+", dtype=np.float32).transform(distinct)
        return hashed[codes].toarray(), "words"
    seen = np.array(list(dict.fromkeys(distinct[codes[reference]])), dtype=object)
    return (distinct[:, None] == seen)[codes], "categories"


def read(
    path: Path,
    label: str,
    id_column: str | None,
    text: Sequence[str],
    layout: cells.Layout,
    classes: Sequence[str] | None,
) -> tuple[Columns, Any, Any]:
    """The features; the labels, as floats with NaN or text with "" where missing; and the ids as text, or None.

    `classes` is given if the labels are known to be classes. They are then text, and those that it names are never
    missing.
    """
    wanted = f"a column {label!r}; if it has no header, give --no-header and columns by number"
    frame = cells.read(path, wanted, cells.folded(label).__eq__, layout)
    if len(frame) == 0:
        raise ValueError("it has no records")
    target = cells.column(frame, label)
    key = None if id_column is None else cells.column(frame, id_column)
    forced = {cells.column(frame, name) for name in text}
    # A column with no name is a saved index or a margin, and one with no cells says nothing.
    places = [
        place
        for place, name in enumerate(frame.columns)
        if name and place not in (target, key) and frame.iloc[:, place].ne("").any()
    ]
    if not places or key == target:
        raise ValueError("it needs a label's column and another, besides any id's")
    tried = [place for place in (*places, target) if place not in forced and (classes is None or place != target)]
    parsed = numbers.read([frame.iloc[:, place] for place in tried], layout.decimal, frame.attrs.get("separator", ","))
    numeric = {place: floats for place, floats in zip(tried, parsed, strict=True) if floats is not None}
    if layout.header is None and "separator" in frame.attrs:
        _check_header(frame, list(numeric), target)

    def values(place: int) -> Any:
        return numeric[place] if place in numeric else cells.text(frame.iloc[:, place]).to_numpy()

    columns = Columns([frame.columns[place] for place in places], [values(place) for place in places])
    labels = values(target)
    if labels.dtype == object and target not in forced:
        labels = _blank_the_missing(labels, classes or ())
    ids = None if key is None else _ids(frame.iloc[:, key])
    return columns, labels, ids


def _blank_the_missing(labels: Any, classes: Sequence[str]) -> Any:
    """A label such as "NA" is missing, unless it is named as a class."""
    named = {label for group in classes for label in (group, *group.split(","))}
    missing = [label for label in set(labels) if label.lower() in numbers.NO_VALUE and label not in named]
    return np.where(np.isin(labels, missing), "", labels)


def _check_header(frame: Any, numeric: list[int], target: int) -> None:
    """A label's value can match a record's cell in a file that has no header. A record has numbers above numbers."""
    names = pd.Series(frame.columns)
    titles = names[names != ""].tolist()
    counted = any(titles == list(map(str, range(first, first + len(titles)))) for first in (0, 1))
    if numeric and not counted:
        record = names[numeric].str.fullmatch(r"[-+\d.,e?]*").all()
    else:
        record = not numeric and all((frame.iloc[:, place] == name).any() for place, name in enumerate(names))
    if record:
        raise ValueError(
            f"the row with {names[target]!r} looks like a record; "
            "give --no-header and the label's column by number, or --header if it is one"
        )


def _ids(column: Any) -> Any:
    ids = cells.text(column)
    for fault, mask in (("is missing", ids == ""), ("repeats an earlier one", ids.duplicated())):
        if mask.any():
            raise ValueError(f"the id at {cells.where(ids, mask)} {fault}")
    return ids.to_numpy()
