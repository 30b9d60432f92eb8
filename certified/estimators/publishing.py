"""Between the prover's parameters, which follow the stored columns, and a release, which follows the design's."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from certified.estimators.encoding.schema import Schema
from certified.estimators.proof.prover import Prover
from certified.estimators.proof.rounding import Rounded
from certified.estimators.proof.table import Table
from certified.estimators.records import SlottedRecords
from certified.estimators.release import LinearRelease
from certified.lifecycle.inputs import Array, Matrix
from certified.release import Certificate

COVERS = (
    "Every release from a record's deletion onward, for any requests: the parameters are those of a fresh fit on the "
    "current records, to the bit. The settings, the types of the columns and labels, and the number of requests are "
    "public. Earlier releases are not covered."
)
THEOREM = "The correctly rounded optimum, docs/theory/estimators.md"


def publish(rounded: Rounded, records: SlottedRecords, request: int) -> LinearRelease:
    schema = records.schema
    certificate = Certificate(0.0, 0.0, rounded.sigma, 0.0, 0.0, request, len(records), None, COVERS, THEOREM)
    params, scales, _ = rounded
    stored = records.table.layout.columns
    active = None
    # Which columns are stored depends on deleted records, so it must not show.
    if not schema.dense:
        kept = np.isfinite(scales)
        kept[-1] = schema.intercept
        active = np.append(stored, schema.columns)[kept]
        params = params.compress(kept, axis=0)
        scales = scales[kept]
    elif len(stored) < schema.columns:
        params = _spread_out(params, stored, schema, 0.0)
        scales = _spread_out(scales, stored, schema, np.inf)
    elif not schema.intercept:
        params = params[:-1]
        scales = scales[:-1]
    return LinearRelease(params.T, scales, active, schema, certificate)


def _spread_out(values: Array, stored: Array, schema: Schema, absent: float) -> Array:
    found = np.full((schema.columns + 1, *values.shape[1:]), absent)
    found[stored] = values[:-1]
    found[-1] = values[-1]
    return found[: schema.columns + schema.intercept]


def starting_point(release: LinearRelease, table: Table) -> Array:
    """A release's parameters, for a table of the same schema."""
    params = release.params.reshape(len(release.params), -1)
    start = np.zeros((table.width + 1, params.shape[1]))
    start[:-1] = params[table.layout.columns]
    if release.schema.intercept:
        start[-1] = params[-1] + (table.layout.shift[:, None] * start[:-1]).sum(axis=0)
    return start - start.mean(axis=1, keepdims=True) * (start.shape[1] > 1)


class EstimatorCentre(NamedTuple):
    """For an observer: the estimate of the optimum that was rounded. The optimum is within `bound`, by `distance`."""

    model: LinearRelease
    bound: float
    alpha: float
    data: Callable[[], tuple[Matrix, Array]]  # the encoded rows, with the intercept's column, and the targets

    @classmethod
    def of(cls, prover: Prover, records: SlottedRecords, release: LinearRelease) -> "EstimatorCentre":
        alpha = prover.objective.alpha
        if prover.rounded is None or prover.enclosure is None or prover.anchor is None:
            return cls(release, 0.0, alpha, records.everything)
        move, radius, lengths = prover.enclosure
        shift = records.table.layout.shift[:, None]
        varies = np.isfinite(prover.rounded.scales)[:, None]
        params = prover.anchor.point[0] + move
        errors = radius * lengths + 2.0**-50 * np.abs(params)
        # A constant column's coefficient is 0, and is released as that.
        params[-1] -= (shift * (params * varies)[:-1]).sum(axis=0)
        errors[-1] += (np.abs(shift) * (errors * varies)[:-1]).sum(axis=0)
        bound = math.sqrt(np.square(errors * np.where(varies, prover.rounded.scales[:, None], 0)).sum())
        unrounded = publish(prover.rounded._replace(params=params * varies), records, 0)
        return cls(dataclasses.replace(release, values=unrounded.values), bound, alpha, records.everything)

    @property
    def params(self) -> Array:
        return self.model.params

    def distance(self, other: Array) -> float:
        """The length of `params − other`, with each row multiplied by its scale. Constant columns do not count."""
        scales = np.where(np.isinf(self.model.scales), 0, self.model.scales)
        weights = self.model.shaped(np.broadcast_to(scales, self.model.values.shape))
        return float(np.linalg.norm((self.params - other) * weights))
