"""Refuse a fitted step that lists a column of people's own values, which the release would then ship.

Only a user's own fit is judged. No message quotes a record.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction import DictVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, QuantileTransformer, TargetEncoder
from sklearn.utils import _safe_indexing  # which is in scikit-learn's API reference, despite its name

_MANY = 20  # values that one subject alone has; an ordinary column of categories has a few
_FEWEST = 5  # such values, in a table so small that they are most of its subjects
_POOLED = (
    "Drop the column, declare its categories, or pass it through to the last step, which pools rare values. The "
    "step's own min_frequency does not take them out of its list"
)
_COARSER = "Lower n_quantiles to well under half of the number of records, or use standardize=True in the last step"


class Listing(NamedTuple):
    """A column whose values a step lists."""

    column: Any  # its name, or its place among the step's columns
    cells: Any  # one for each record
    length: int  # of the list
    remedy: str


def refuse_listed_people(step: Any, table: Any, owners: Sequence[int]) -> None:
    """`step` was fitted on `table`, and `owners` has a number for the subject of each row."""
    many = min(_MANY, max(_FEWEST, len(set(owners)) // 2))
    for part, given in _parts_with_tables(step, table):
        for listing in _listings(part, given):
            holders = pd.Series(owners).groupby(pd.factorize(listing.cells)[0]).nunique().drop(-1, errors="ignore")
            personal = min(listing.length, (holders == 1).sum())
            if personal > many and personal > len(holders) / 2:
                raise ValueError(
                    f"{type(part).__name__} would list most values of column {listing.column!r} in the release, and "
                    f"most of those are one person's. {listing.remedy}. If the values are public, set min_frequency=1 "
                    "in the last step"
                )


def _parts_with_tables(step: Any, table: Any) -> Iterator[tuple[Any, Any]]:
    """Each fitted transformer within a step, and the table that it takes."""
    if step is None or isinstance(step, str | FrozenEstimator):
        return
    if isinstance(step, Pipeline):
        parts = [part for _, part in step.steps if hasattr(part, "fit")]
        for part in parts:
            yield from _parts_with_tables(part, table)
            if part is not parts[-1]:
                table = part.transform(table)
    elif isinstance(step, FeatureUnion):
        for _, part in step.transformer_list:
            yield from _parts_with_tables(part, table)
    elif isinstance(step, ColumnTransformer):
        for name, part, columns in step.transformers_:
            outputs = step.output_indices_[name]
            if outputs.stop > outputs.start:  # a part with no column is never fitted
                rows = np.asarray(table, dtype=object) if isinstance(table, list) else table
                yield from _parts_with_tables(part, _safe_indexing(rows, columns, axis=1))
    elif hasattr(step, "best_estimator_"):
        yield from _parts_with_tables(step.best_estimator_, table)
    else:
        yield step, table


def _listings(step: Any, table: Any) -> Iterator[Listing]:
    if isinstance(step, OneHotEncoder | OrdinalEncoder | TargetEncoder) and isinstance(step.categories, str):
        for name, cells, listed in zip(_names(step), _columns(table), step.categories_, strict=True):
            yield Listing(name, cells, len(listed), _POOLED)
    elif isinstance(step, QuantileTransformer):
        for name, cells in zip(_names(step), _columns(table), strict=True):
            yield Listing(name, cells, len(step.quantiles_), _COARSER)
    elif isinstance(step, DictVectorizer):
        for name in sorted({name for row in table for name, cell in row.items() if isinstance(cell, str)}):
            cells = np.array([row[name] if isinstance(row.get(name), str) else None for row in table], dtype=object)
            yield Listing(name, cells, len(cells), "Drop it, or give the last step a frame, whose rare values it pools")


def _names(step: Any) -> Any:
    return getattr(step, "feature_names_in_", range(step.n_features_in_))


def _columns(table: Any) -> Iterator[Any]:
    if sparse.issparse(table):
        matrix = sparse.csc_array(table)
        return (matrix[:, [place]].toarray().ravel() for place in range(matrix.shape[1]))
    return iter(np.asarray(table, dtype=object).T)
