"""Faults in the estimators."""

import dataclasses
import math

import numpy as np

from certified.estimators import base, newton, scales, shortcut
from certified.lifecycle import records
from certified.lifecycle.base import Keeper
from tests.faults.planting import fault, wrap


@fault(
    "estimator-distance/[bmr]*",
    "planted-distance/logistic-regression",
    "planted-distance/ridge",
    "audit/logistic-regression",
    "audit/ridge",
)
def a_solver_that_misses_the_request(patch):
    patch.setattr(newton.Solver, "follow", lambda *_: None)


@fault("estimator-distance/binary", "estimator-distance/multinomial")
def a_newton_step_trusted_without_its_remainder(patch):
    patch.setattr(newton.HessianModel, "distances", lambda *_: iter([0.0]))


@fault("estimator-distance/large")
def a_shortcut_that_drops_what_the_model_misses(patch):
    wrap(patch, shortcut, "sgemv", lambda original, *args, trans=0: trans * original(*args, trans=trans))


@fault("estimator-window")
def a_refit_that_keeps_the_rows_order(patch):
    patch.setattr(records.Records, "sort", lambda _: None)


@fault("estimator-window")
def noise_scales_that_remember_a_deleted_record(patch):
    wrap(
        patch,
        scales.Tally,
        "_add_dense",
        lambda original, self, rows, sign: original(self, rows, sign) if sign > 0 else None,
    )


@fault("estimator-budget")
def a_distance_that_covers_one_release_only(patch):
    wrap(
        patch,
        base.CertifiedEstimator,
        "_make_plan",
        lambda original, self: (plan := original(self))._replace(shift=plan.shift * math.sqrt(plan.window)),
    )


@fault("audit-of-many")
def a_trace_that_only_averaging_reveals(patch):
    """Each release is within what one release alone could hide, and the refits do not clear it."""

    def delete(original, self, ids):
        if len(ids):
            self.trace = float(np.abs(self._state.records.take(ids)[0][:, :2]).sum() > 0)
        release = original(self, ids)
        shifted = dataclasses.replace(release, values=release.values + 0.4 * self.trace * release.certificate.sigma)
        self._state = self._state._replace(release=shifted)
        return shifted

    patch.setattr(base.CertifiedEstimator, "trace", 0.0, raising=False)
    wrap(patch, Keeper, "delete", delete)
