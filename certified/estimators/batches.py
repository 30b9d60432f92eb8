"""From the arguments of `fit` and `add` to checked records."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from certified.estimators.encoding.reading import read_labels
from certified.estimators.encoding.schema import Schema
from certified.estimators.plan import Plan
from certified.estimators.records import Batch
from certified.estimators.weights import read_weights
from certified.lifecycle.frames import as_frame, is_frame
from certified.lifecycle.index import refuse_misaligned
from certified.lifecycle.inputs import features


class Reading(NamedTuple):
    """What a fit or an addition brings."""

    schema: Schema  # with any new classes
    batch: Batch  # the records of positive weight
    weighed: Any  # which those are, or None if all are
    size: int  # of all the records


def read_records(
    schema: Schema, plan: Plan, X: Any, y: Any, sample_weight: Any, *, several_targets: bool, fitting: bool
) -> Reading:
    """`several_targets` says whether the estimator takes them. Unless `fitting`, their number must be the schema's."""
    labels = read_labels(y, schema.classes, several_targets)
    count = len(labels if schema.classes is None else labels[1])
    refuse_misaligned("sample_weight", sample_weight, X, y)
    weights = read_weights(sample_weight, count)
    if weightless := plan.weightless_classes:
        counted = np.array([label not in weightless for label in labels[0]], bool)
        weights = counted[labels[1]] * (1.0 if weights is None else weights)
    weighed = None
    if weights is not None and not weights.all():
        weighed = weights > 0
        weights = weights[weighed]
        X = _some_rows(X, weighed)
        labels = labels[weighed] if schema.classes is None else _some_labels(labels, weighed)
    if schema.classes is None:
        several = labels.shape[1] if labels.ndim == 2 else 0
        if fitting:
            schema = dataclasses.replace(schema, several_targets=several)
        elif several != schema.several_targets and count:
            raise ValueError(f"y must have {schema.several_targets or 1} target(s) for each record, as in fit")
        if schema.log_link and (labels < 0).any():
            raise ValueError("y has a negative value, but counts and rates cannot be negative")
    numbers, marks = schema.read(X)
    schema = schema.including(labels)
    targets = schema.targets(labels)
    if numbers.shape[0] != len(targets):
        raise ValueError(f"X and y have different lengths: {numbers.shape[0]}, {len(targets)}")
    return Reading(schema, Batch(numbers, targets, weights, marks), weighed, count)


def _some_rows(X: Any, kept: Any) -> Any:
    rows = as_frame(X) if is_frame(X) else features(X)
    if rows.shape[0] != len(kept):
        raise ValueError(f"X and y have different lengths: {rows.shape[0]}, {len(kept)}")
    return rows[np.flatnonzero(kept), :]


def _some_labels(labels: tuple[list[Any], Any], kept: Any) -> tuple[list[Any], Any]:
    names, positions = labels
    used, positions = np.unique(positions[kept], return_inverse=True)
    return [names[place] for place in used], positions
