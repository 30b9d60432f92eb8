"""Fit a pipeline's last step again, under what the user's own fit decided."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import clone

from certified.estimators.encoding.quantities import Kind
from certified.estimators.encoding.schema import Schema
from certified.lifecycle.frames import Label, column_names, plain_label


class HeadTypes(NamedTuple):
    """The types of the last step's columns and targets, which are settings."""

    # Columns of numbers are left out. They can come and go, and their names can be a record's category or word.
    kinds: dict[Label, Kind]
    several_targets: int

    @classmethod
    def of(cls, schema: Schema) -> Self:
        pairs = zip(schema.names or (), schema.kinds or (), strict=False)
        return cls({name: kind for name, kind in pairs if kind != "number"}, schema.several_targets)

    def to_json(self) -> dict[str, Any]:
        return {"kinds": list(map(list, self.kinds.items())), "several_targets": self.several_targets}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return cls({plain_label(name): kind for name, kind in saved["kinds"]}, saved["several_targets"])

    def fitted(self, head: Any, table: Any, y: Any, **details: Any) -> Any:
        """A copy of `head` that is fitted on these records, with none of the refusals of a user's own fit."""
        kinds = tuple(self.kinds.get(name, "number") for name in column_names(table) or ())
        model = clone(head)
        model._fit_again(table, y, kinds, **details)
        if model.release_.schema.several_targets != self.several_targets:
            raise ValueError(f"y must have {self.several_targets or 1} target(s) for each record, as in fit")
        return model

    def constant(self, head: Any) -> Any:
        """A copy of `head` that is fitted on no record. It has one column, since their number can tell of the records."""
        y = np.zeros((0, self.several_targets) if self.several_targets else 0)
        return self.fitted(clone(head).set_params(text=()), np.zeros((0, 1)), y)
