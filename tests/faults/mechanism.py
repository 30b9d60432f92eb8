"""Faults in the noise and its calibration."""

import math

import numpy as np

from certified.descent import paper_formulas, perturbed
from certified.descent.schedule import Schedule
from certified.mechanism import calibration, sampler
from tests.faults.planting import fault, scale, wrap


@fault("noise/[!lr]*", "noise/regularized", "audit/secret", "audit/perfect", "audit/regularized", "audit/weak")
def no_noise(patch):
    patch.setattr(sampler, "perturb", lambda centre, *_: centre)


@fault("noise/secret", "audit/secret")
def a_quarter_of_the_noise(patch):
    scale(patch, sampler, "standard_normal", 0.25)


@fault("noise/[!lr]*", "noise/regularized", "gaussian-audit")
def half_of_the_noise(patch):
    scale(patch, sampler, "standard_normal", 0.5)


@fault("noise/secret")
def noise_reused_across_releases(patch):
    wrap(patch, sampler, "entropy", lambda original, seed, *_: original(seed))


@fault("noise/secret")
def a_fixed_seed_behind_the_users_back(patch):
    wrap(patch, sampler, "entropy", lambda original, seed, *key: original(seed or 0, *key))


@fault("accuracy")
def far_more_noise_than_stated(patch):
    wrap(patch, sampler, "perturb", lambda original, centre, sigma, source, _: original(centre, 1000 * sigma, source))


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


@fault("gaussian-lemma")
def the_textbook_sigma_at_any_epsilon(patch):
    patch.setattr(paper_formulas, "gaussian_sigma", lambda shift, e, d: shift * math.sqrt(2 * math.log(1.25 / d)) / e)


@fault("exact-calibration", "bounded-noise")
def sigma_rounded_down(patch):
    scale(patch, calibration, "gaussian_shift", 1.001)


@fault("sampler")
def noise_in_float32(patch):
    wrap(patch, sampler, "standard_normal", lambda original, *args: original(*args).astype(np.float32).astype(float))
