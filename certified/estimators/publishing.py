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
    "public. It starts at the rows that the estimator was given: a step that prepared them is covered only inside "
    "certified.make_pipeline. Earlier releases are not covered."
)
THEOREM = "The correctly rounded optimum, docs/theory/estimators.md"


def publish(results: list[Rounded], records: SlottedRecords, request: int) -> LinearRelease:
    """From each target's result."""
    schema = records.schema
    table = records.table
    params, scales, sigma = results[0] if len(results) == 1 else _side_by_side(results)
    certificate = Certificate(0.0, 0.0, sigma, 0.0, 0.0, request, len(records), None, COVERS, THEOREM)
    active = None
    # Which columns are stored, and in what order, depends on deleted records, so it must not show.
    if not schema.dense:
        kept = np.isfinite(scales).reshape(len(scales), -1).any(axis=1)[table.order]
        kept[-1] = schema.intercept
        active = np.append(table.design_columns, schema.columns)[kept]
        params = params.take(table.order[kept], axis=0)
        scales = scales.take(table.order[kept], axis=0)
    elif not table.in_order:
        params = _spread_out(params, table, schema, 0.0)
        scales = _spread_out(scales, table, schema, np.inf)
    elif not schema.intercept:
        params = params[:-1]
        scales = scales[:-1]
    return LinearRelease(params.T, scales.T, active, schema, certificate)


def _side_by_side(results: list[Rounded]) -> Rounded:
    sigma = max(result.sigma for result in results)
    scales = [result.scales * (sigma / result.sigma if result.sigma else 1) for result in results]
    return Rounded(np.hstack([result.params for result in results]), np.column_stack(scales), sigma)


def _spread_out(values: Array, table: Table, schema: Schema, absent: float) -> Array:
    found = np.full((schema.columns + 1, *values.shape[1:]), absent)
    found[table.design_columns] = values.take(table.order[:-1], axis=0)
    found[-1] = values[-1]
    return found[: schema.columns + schema.intercept]


def starting_point(release: LinearRelease, table: Table) -> Array | None:
    """A release's parameters, for a table of the same schema. A constant release is no guide."""
    if release.certificate.sigma == 0:
        return None
    params = release.params.reshape(len(release.params), -1)
    start = np.zeros((table.width + 1, params.shape[1]))
    start[table.order[:-1]] = params[table.design_columns]
    if release.schema.intercept:
        start[-1] = params[-1] + (table.shift[:, None] * start[:-1]).sum(axis=0)
    if len(release.schema.classes or ()) > 2:
        start -= start.mean(axis=1, keepdims=True)
    return start


class EstimatorCentre(NamedTuple):
    """For an observer: the estimate of the optimum that was rounded. The optimum is within `bound`, by `distance`."""

    model: LinearRelease
    bound: float
    alpha: float
    data: Callable[[], tuple[Matrix, Array]]  # the encoded rows, with the intercept's column, and the targets

    @classmethod
    def of(
        cls, provers: list[Prover], records: SlottedRecords, release: LinearRelease, alpha: float
    ) -> "EstimatorCentre":
        results, bounds = zip(*map(_unrounded, provers), strict=True)
        values = publish(list(results), records, 0).values
        # Several targets' scales are relative to the largest sigma.
        sizes = [
            bound * release.certificate.sigma / (result.sigma or 1)
            for result, bound in zip(results, bounds, strict=True)
        ]
        return cls(dataclasses.replace(release, values=values), math.hypot(*sizes), alpha, records.everything)

    @property
    def params(self) -> Array:
        return self.model.params

    def distance(self, other: Array) -> float:
        """The length of `params − other`, with each row multiplied by its scale. Constant columns do not count."""
        scales = np.where(np.isinf(self.model.scales), 0, self.model.scales)
        weights = self.model.shaped(np.broadcast_to(scales, self.model.values.shape))
        return float(np.linalg.norm((self.params - other) * weights))


def _unrounded(prover: Prover) -> tuple[Rounded, float]:
    """The prover's result with the estimate that was rounded as its parameters, and a bound on their scaled error."""
    rounded = prover.rounded
    assert rounded is not None
    if prover.enclosure is None or prover.anchor is None:
        return rounded, 0.0
    move, radius, lengths = prover.enclosure
    shift = prover.objective.table.shift[:, None]
    varies = np.isfinite(rounded.scales)[:, None]  # a constant column's coefficient is 0
    params = (prover.anchor.point[0] + move) * varies
    errors = (radius * lengths + 2.0**-50 * np.abs(params)) * varies
    params[-1] -= (shift * params[:-1]).sum(axis=0)
    errors[-1] += (np.abs(shift) * errors[:-1]).sum(axis=0)
    bound = math.sqrt(np.square(errors * np.where(varies, rounded.scales[:, None], 0)).sum())
    return rounded._replace(params=params), bound
