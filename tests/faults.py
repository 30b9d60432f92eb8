"""Planted faults. Each patches the shipped code, and names the claims that must then fail."""

import dataclasses
import math
from functools import partial
from importlib import import_module
from types import SimpleNamespace

import numpy as np

from certified import losses
from certified.descent import base as convex
from certified.descent import constants, perturbed, solver
from certified.descent import paper_formulas as printed
from certified.descent.objective import Objective
from certified.descent.reservoir import Draws, Reservoir
from certified.descent.retrain import Retrain
from certified.descent.schedule import Schedule
from certified.estimators import base, newton, scales, shortcut
from certified.lifecycle import base as keeper
from certified.lifecycle import records
from certified.mechanism import calibration as gaussian
from certified.mechanism import sampler as noise
from empirical.private import accounting, quantiser
from empirical.private.channel import Channel
from proofs_check.claims.empirical import networks
from proofs_check.claims.errata import descent_to_delete as errata
from proofs_check.claims.errata import fl_mac_rdp as mac_proof
from proofs_check.claims.paper import streams

FAULTS = {}
Constants = constants.Constants


def fault(*claims):
    def register(plant):
        FAULTS[plant.__name__] = plant, claims
        return plant

    return register


def wrap(patch, owner, name, replacement):
    """`replacement` gets the original function first."""
    original = getattr(owner, name)
    patch.setattr(owner, name, lambda *args, **kwargs: replacement(original, *args, **kwargs))


def scale(patch, owner, name, factor):
    wrap(patch, owner, name, lambda original, *args, **kwargs: factor * original(*args, **kwargs))


@fault("noise/[!r]*", "noise/regularized", "audit/secret", "audit/perfect", "audit/regularized", "audit/weak")
def no_noise(patch):
    patch.setattr(noise, "perturb", lambda centre, *_: centre)


@fault("noise/secret", "audit/secret")
def a_quarter_of_the_noise(patch):
    scale(patch, noise, "standard_normal", 0.25)


@fault("noise/[!r]*", "noise/regularized", "noise/ridge", "gaussian-audit")
def half_of_the_noise(patch):
    scale(patch, noise, "standard_normal", 0.5)


@fault("noise/secret")
def noise_reused_across_releases(patch):
    wrap(patch, noise, "entropy", lambda original, seed, *_: original(seed))


@fault("noise/secret")
def a_fixed_seed_behind_the_users_back(patch):
    wrap(patch, noise, "entropy", lambda original, seed, *key: original(seed or 0, *key))


@fault("accuracy")
def far_more_noise_than_stated(patch):
    wrap(patch, noise, "perturb", lambda original, centre, sigma, source, _: original(centre, 1000 * sigma, source))


@fault("stated-sigma/perfect")
def t_i_in_place_of_i_in_sigma(patch):
    def target(original, self, request, size):
        found = original(self, request, size)
        if isinstance(self, perturbed.PerturbedSchedule) and self.variant == "perfect":
            return found._replace(sigma=found.sigma * self.constants.contraction(self.steps_at(request) - self.steps))
        return found

    wrap(patch, Schedule, "target", target)


@fault("stated-sigma", "noise/secret", "guarantee/secret")
def sigma_for_a_tenth_of_the_sensitivity(patch):
    wrap(patch, Schedule, "target", lambda original, *args: (t := original(*args))._replace(sigma=t.sigma / 10))


@fault("invariant", "printed-invariant", "guarantee", *(f"planted-distance/{name}" for name in streams.SOURCES))
def a_skipped_descent(patch):
    patch.setattr(solver, "descend", lambda _, params, *__: params)


@fault("invariant/secret", "audit/secret", "audit/retrain", "erasure", "requests")
def an_ignored_deletion(patch):
    wrap(patch, records.Records, "removal", lambda original, self, ids: (original(self, ids), original(self, []))[1])


@fault("audit/partitioned", "invariant/partitioned")
def changed_parts_are_not_optimised(patch):
    wrap(patch, Reservoir, "delete", lambda original, *args: original(*args)[:0])


@fault("audit/retrain")
def retraining_from_the_last_model(patch):
    def unlearn(self, state, edit):
        with patch.context() as inner:
            inner.setattr(solver, "minimise", partial(solver.minimise, tolerance=0.1, start=state.release.params))
            return self._learn(state, "request")

    patch.setattr(Retrain, "_unlearn", unlearn)


@fault("planted-distance/retrain", "noise/retrain")
def retraining_that_misses_the_optimum(patch):
    def learn(original, self, state, purpose):
        found = original(self, state, purpose)
        promise = dataclasses.replace(found.release.certificate, sensitivity=0.1)
        centre = found.centre._replace(params=found.centre.params + 0.05)
        return found._replace(centre=centre, release=dataclasses.replace(found.release, certificate=promise))

    wrap(patch, Retrain, "_learn", learn)


@fault("erasure/secret")
def a_log_of_deleted_ids_in_the_pickle(patch):
    def delete(original, self, ids):
        self.log = list(ids)
        return original(self, ids)

    wrap(patch, keeper.Keeper, "delete", delete)
    wrap(patch, convex.ConvexUnlearner, "__getstate__", lambda original, self: (*original(self), self.log))


@fault("theorem-2.13", "rounding")
def a_missing_projection(patch):
    patch.setattr(Objective, "project", lambda _, params: params)


@fault("theorem-2.13/huber", "constants/logistic", "stopping-rule")
def an_unsquared_penalty(patch):
    def gradient(original, self, params):
        return original(self, params) + self.constants.strong_convexity * (
            params / (np.linalg.norm(params) or 1) - params
        )

    wrap(patch, Objective, "gradient", gradient)


def _scale_constant(patch, name, factor):
    original = losses.Loss.constants.func
    patch.setattr(
        losses.Loss,
        "constants",
        property(lambda self: dataclasses.replace(c := original(self), **{name: factor * getattr(c, name)})),
    )


@fault("constants", "theorem-2.13/squared", "theorem-2.14")
def a_wrong_smoothness_constant(patch):
    _scale_constant(patch, "data_smoothness", 0.3)


@fault("constants", "sensitivity", "replacement")
def a_wrong_lipschitz_constant(patch):
    _scale_constant(patch, "data_lipschitz", 0.45)


@fault("constants/logistic")
def rows_that_are_not_clipped(patch):
    wrap(patch, losses.base, "bounded_rows", lambda original, X, _, intercept: original(X, math.inf, intercept))


@fault("lemma-2.12")
def a_tenth_of_lemma_2_12(patch):
    scale(patch, printed, "sensitivity", 0.1)


@fault("sensitivity", "worst-case-sensitivity", "worst-case-round")
def a_sensitivity_two_percent_too_small(patch):
    scale(patch, Constants, "sensitivity", 0.98)


@fault("theorem-2.13/logistic", "worst-case-theorem-2.13")
def a_contraction_one_percent_too_fast(patch):
    scale(patch, Constants, "contraction", 0.99)


@fault("worst-case-theorem-2.14")
def a_convex_rate_just_beyond_the_true_one(patch):
    scale(patch, printed, "convex_gap", 0.499)


@fault("theorem-2.14")
def a_quarter_of_theorem_2_14(patch):
    scale(patch, printed, "convex_gap", 0.25)


@fault("stopping-rule")
def stopping_on_the_steps_length(patch):
    wrap(patch, solver, "minimise", lambda original, *args: ((found := original(*args))[0], found[1] / 3))


@fault("rounding")
def a_gradient_in_float32(patch):
    wrap(patch, Objective, "gradient", lambda original, *args: original(*args).astype(np.float32).astype(float))


@fault("gaussian-lemma")
def the_textbook_sigma_at_any_epsilon(patch):
    patch.setattr(printed, "gaussian_sigma", lambda shift, e, d: shift * math.sqrt(2 * math.log(1.25 / d)) / e)


@fault("exact-calibration", "bounded-noise")
def sigma_rounded_down(patch):
    scale(patch, gaussian, "gaussian_shift", 1.001)


@fault("sampler")
def noise_in_float32(patch):
    wrap(patch, noise, "standard_normal", lambda original, *args: original(*args).astype(np.float32).astype(float))


@fault("lemma-12")
def a_reservoir_biased_against_new_records(patch):
    wrap(
        patch,
        Reservoir,
        "add",
        lambda original, self, new, size, draws: original(self, new, size + 1 + size // 4, draws),
    )


@fault("lemma-12")
def a_reservoir_that_refills_from_few_records(patch):
    wrap(patch, Reservoir, "delete", lambda original, self, gone, rest, draws: original(self, gone, rest[:1], draws))


@fault("lemma-13")
def a_reservoir_that_changes_every_slot(patch):
    wrap(patch, Reservoir, "delete", lambda original, self, *args: original(self, *args) + list(range(len(self.slots))))


@fault("geometric-draw")
def gaps_that_are_one_too_long(patch):
    wrap(patch, Draws, "failures", lambda original, *args: original(*args) + 1)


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
    wrap(patch, keeper.Keeper, "delete", delete)


@fault("sfu-outputs")
def a_subspace_that_lacks_a_vector(patch):
    wrap(
        patch,
        import_module("empirical.federated.subspace"),
        "_leading",
        lambda original, *args: original(*args)[..., 1:],
    )


@fault("unrolling-identity", "amnesiac-remainder")
def taking_back_nearly_all(patch):
    network = import_module("empirical.engine.flat_network").Network
    wrap(patch, network, "moved", lambda original, self, weights, change: original(self, weights, 0.999 * change))


@fault("qsgd-unbiased", "mac-convergence")
def rounding_down(patch):
    never = SimpleNamespace(random=np.zeros)
    wrap(
        patch,
        quantiser,
        "quantise",
        lambda original, vectors, levels, _, *norm: original(vectors, levels, never, *norm),
    )


@fault("qsgd-variance")
def a_third_of_the_levels(patch):
    wrap(
        patch, quantiser, "quantise", lambda original, vectors, levels, *rest: original(vectors, levels // 3 + 1, *rest)
    )


@fault("levels-feasible")
def only_the_total_capacity_is_checked(patch):
    wrap(patch, Channel, "_spare", lambda original, *args: (original(*args)[0], original(*args)[1][..., -1:]))


@fault("levels-optimal")
def equal_levels(patch):
    patch.setattr(Channel, "best_levels", lambda self, _: self.equal_levels())


@fault("renyi-accounting")
def half_of_the_rounds_are_counted(patch):
    wrap(patch, accounting, "epsilon", lambda original, noise, rounds, delta: original(noise, rounds // 2 + 1, delta))


@fault("clipped-sensitivity")
def the_sensitivity_of_removing_a_record(patch):
    scale(patch, import_module("empirical.private.clipping"), "sensitivity", 0.5)


# The counterexamples must vanish once the paper's error is taken away.


@fault("erratum-1*", "erratum-3*")
def noise_that_hides_the_optimums_move(patch):
    scale(patch, printed, "secret_sigma", 1e5)


@fault("erratum-2*", "erratum-6-perfect-start")
def an_optimum_inside_the_ball(patch):
    wrap(patch, errata, "_linear", lambda original, _: original(50))


@fault("erratum-4*")
def longer_learning(patch):
    scale(patch, printed, "partitioned_learning_steps", 1.5)


@fault("erratum-5*", "erratum-6-perfect-sigma")
def the_constants_that_the_proofs_need(patch):
    scale(patch, printed, "weak_sigma", 2.001)
    scale(patch, printed, "perfect_least_steps", 1.5)


@fault("erratum-7*")
def a_logarithmic_schedule(patch):
    patch.setattr(printed, "partitioned_passes", lambda c, n, steps, i, xi, delta: steps * math.log(2 * i / delta))


@fault("erratum-8*")
def redrawing_every_slot(patch):
    patch.setattr(Reservoir, "delete", lambda self, _, rest, draws: self.__init__(len(self.slots), rest, draws))


@fault("erratum-mac")
def the_corrected_steps(patch):
    patch.setattr(mac_proof, "AS_PRINTED", False)


@fault("amnesiac-is-retraining")
def no_later_batch(patch):
    patch.setattr(networks, "LATER_BATCHES", 0)
