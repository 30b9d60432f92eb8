"""Between the prover's parameters, which follow the stored columns, and a release, which follows the design's."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from certified.estimators.compiled import kernel
from certified.estimators.encoding.schema import Schema
from certified.estimators.engine import Engine
from certified.estimators.proof.prover import Prover
from certified.estimators.proof.rounding import Rounded
from certified.estimators.proof.table import Table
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


def publish(
    results: list[Rounded], engine: Engine, schema: Schema, size: int, request: int, crowded: bool
) -> LinearRelease:
    """From each target's result, for a model of `size` records. Unless `crowded`, the columns' means are withheld."""
    table = engine.table
    params, scales, sigma = results[0] if len(results) == 1 else _side_by_side(results)
    certificate = Certificate(0.0, 0.0, sigma, 0.0, 0.0, request, size, None, COVERS, THEOREM)
    spreads: Any = scales if len(results) == 1 else np.min([result.scales for result in results], axis=0)
    centres = _centres(engine.tally.sums, spreads, crowded)
    active = None
    # Which columns are stored, and in what order, depends on deleted records, so it must not show.
    if not schema.dense:
        kept = np.isfinite(scales).reshape(len(scales), -1).any(axis=1)[table.order]
        kept[-1] = schema.intercept
        active = np.append(table.design_columns, schema.columns)[kept]
        params = params.take(table.order[kept], axis=0)
        scales = scales.take(table.order[kept], axis=0)
        centres = centres.take(table.order[kept])
    elif not table.in_order:
        params = _spread_out(params, table, schema, 0.0)
        scales = _spread_out(scales, table, schema, np.inf)
        centres = _spread_out(centres, table, schema, 0.0)
    elif not schema.intercept:
        params = params[:-1]
        scales = scales[:-1]
        centres = centres[:-1]
    return LinearRelease(params.T, scales.T, active, schema, certificate, centres)


@kernel
def _centres(sums: Any, spreads: Array, crowded: bool) -> Array:
    """Each column's mean, to a quarter of its spread, which is a power of two. A constant column's is 0."""
    centres = np.zeros(len(spreads))
    for row in range(len(spreads) - 1 if crowded else 0):
        step = spreads[row] / 4
        if step < np.inf:
            centres[row] = np.floor(sums[row, 0].real / sums[-1, 0].real / step + 0.473) * step
    return centres


def _side_by_side(results: list[Rounded]) -> Rounded:
    sigma = max(result.sigma for result in results)
    scales = [result.scales * (sigma / result.sigma if result.sigma else 1) for result in results]
    return Rounded(np.hstack([result.params for result in results]), np.column_stack(scales), sigma)


def _spread_out(values: Array, table: Table, schema: Schema, absent: float) -> Array:
    found = np.full((schema.columns + 1, *values.shape[1:]), absent)
    found[table.design_columns] = values.take(table.order[:-1], axis=0)
    found[-1] = values[-1]
    return found[: schema.columns + schema.intercept]


def starting_point(release: LinearRelease, schema: Schema, table: Table) -> Array | None:
    """A release's parameters, for a table of `schema`. One that is empty, constant or of other classes is no guide."""
    if release.certificate.sigma == 0 or not release.values.size or release.schema.classes != schema.classes:
        return None
    params = release.params.reshape(len(release.params), -1)
    if release.schema.terms != schema.terms:
        places = release.schema.new_places(schema)
        coefficients = np.zeros((schema.columns, params.shape[1]))
        coefficients[places >= 0] = params[places[places >= 0]]
        params = np.concatenate([coefficients, params[release.schema.columns :]])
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
        cls, engine: Engine, release: LinearRelease, alpha: float, data: Callable[[], tuple[Matrix, Array]]
    ) -> "EstimatorCentre":
        results, bounds = zip(*map(_unrounded, engine.provers), strict=True)
        values = publish(list(results), engine, release.schema, 0, 0, crowded=False).values
        # Several targets' scales are relative to the largest sigma.
        sizes = [
            bound * release.certificate.sigma / (result.sigma or 1)
            for result, bound in zip(results, bounds, strict=True)
        ]
        return cls(dataclasses.replace(release, values=values), math.hypot(*sizes), alpha, data)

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
