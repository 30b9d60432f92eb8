"""Pass records through a pipeline's transformers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import clone, config_context
from sklearn.frozen import FrozenEstimator
from threadpoolctl import threadpool_limits

from certified.estimators.pipeline.forms import Form, form_of
from certified.estimators.pipeline.steps import applies_ufunc, has_own_code, sums_rows, takes_batches
from certified.lifecycle.frames import Names, aligned, as_frame, is_frame, pandas_index

_TRIAL_SIZE = 8  # records, on which a fixed step is tried both together and alone


class Transformers(NamedTuple):
    """All of a pipeline's steps but the last."""

    fixed: list[Any]  # are never fitted, so they can hold nothing of the records
    others: list[Any]
    names: Names | None  # of the columns of the frame that `fit` was given
    output: str  # scikit-learn's `transform_output` at that time

    def transform(self, X: Any) -> Any:
        """For steps that `fitted` returned."""
        X = self._through_fixed(self.ordered(X))
        with config_context(transform_output=self.output):
            for step in self.others:
                X = step.transform(X)
        return X

    def ordered(self, X: Any) -> Any:
        """A frame with its columns in the fitted order. Anything else is taken as it comes."""
        return as_frame(aligned(X, self.names)).to_native() if is_frame(X) else X

    def fitted(self, table: Any, y: Any, check: Callable[[Any, Any], None] | None = None) -> tuple["Transformers", Any]:
        """With the other steps fitted on a table of stored rows, and what they make of it.

        `check` is given each fitted step and the table that it was fitted on.
        """
        steps = [clone(step) for step in self.others]
        if steps:
            # Threads add up their shares in an order that depends on their number, or on chance.
            with config_context(transform_output=self.output), threadpool_limits(1):
                for step in steps:
                    given = None if check is None else _private(table)
                    table = _fit_transform(step, table, y)
                    if check is not None:
                        check(step, given)
        return self._replace(others=steps), table

    def check_repeatable(self, form: Form, rows: list[bytearray], y: Any) -> None:
        """Refuse a user's own step that is randomised, which its settings need not show."""
        if has_own_code(self.others):
            first, second = (self.fitted(form.table(rows), y.copy())[1] for _ in range(2))
            if form_of(first).rows(first) != form_of(first).rows(second):
                raise ValueError("a step gave other results when it was fitted twice on the same records; seed it")

    def stored(self, X: Any, count: int, form: Form | None = None) -> tuple[Form, list[bytearray]]:
        """What the fixed steps make of each of `count` records, which is what a pipeline keeps. A fit has no `form`."""
        if all(map(takes_batches, self.fixed)):
            table = self._through_fixed(_private(X) if self.fixed else X)
            form = form or form_of(table)
            rows = form.rows(table)
        else:
            together = self._through_fixed(_private(X[:_TRIAL_SIZE])) if form is None else None
            form = form or form_of(together)
            rows = []
            for place in range(count):
                rows += form.rows(self._through_fixed(_private(X[place : place + 1])))
                if together is not None and place + 1 == min(count, _TRIAL_SIZE):
                    _check_alike(form.table(rows), form.table(form.rows(together)))
        if len(rows) != count:
            raise ValueError(f"the steps must give one row for each record, but gave {len(rows)} for {count}")
        return form, rows

    def _through_fixed(self, X: Any) -> Any:
        with config_context(transform_output=self.output):
            for step in self.fixed:
                if applies_ufunc(step):
                    X = _without_integers(X)
                if sums_rows(step):
                    X = _by_rows(X)
                X = _fit_transform(clone(step), X, None)
        return X


def _fit_transform(step: Any, X: Any, y: Any) -> Any:
    if isinstance(step, FrozenEstimator):
        return step.transform(X)
    if hasattr(step, "fit_transform"):  # which for a step that reads the labels can differ from the two in turn
        return step.fit_transform(X, y)
    return step.fit(X, y).transform(X)


def _private(X: Any) -> Any:
    """A copy, since a step with copy=False writes to its input. An array's is laid out by rows, like a lone row."""
    return X.copy() if hasattr(X, "copy") else X


def _without_integers(X: Any) -> Any:
    """With floats for integers, as a blank in the batch would make them."""
    if isinstance(X, pd.DataFrame):
        return X.astype({name: float for name, dtype in X.dtypes.items() if dtype.kind in "iu"})
    is_array = isinstance(X, np.ndarray | pd.Series) or sparse.issparse(X)
    return X.astype(float) if is_array and X.dtype.kind in "iu" else X


def _by_rows(X: Any) -> Any:
    """A dense table with each row in one piece of memory, so that it is summed in the order of a lone row."""
    if is_frame(X):
        frame = as_frame(X)
        cells = np.ascontiguousarray(frame.to_numpy())
        return pd.DataFrame(cells, index=pandas_index(X), columns=frame.columns, copy=False)
    return np.ascontiguousarray(X) if isinstance(X, np.ndarray) else X


def _check_alike(alone: Any, together: Any) -> None:
    if sparse.issparse(alone):
        alike = alone.shape == together.shape and abs(alone - together).max() <= 1e-3 * abs(together).max()
    else:
        alone, together = np.asarray(alone), np.asarray(together)
        alike = alone.shape == together.shape and all(map(_close, alone.T, together.T))
    if not alike:
        raise ValueError(
            "a frozen or stateless step gave a record another result alone than among others, so it is randomised or "
            "depends on other records. Seed it, or leave it unfrozen so that it is fitted again"
        )


def _close(alone: Any, together: Any) -> bool:
    """Whether two columns agree, but for rounding."""
    try:
        return bool(np.allclose(alone.astype(float), together.astype(float), rtol=1e-2, atol=1e-3, equal_nan=True))
    except (ValueError, TypeError):
        return bool(np.array_equal(alone.astype(str), together.astype(str)))
