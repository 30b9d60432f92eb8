"""Faults in the losses, the solver and the bounds on them."""

import dataclasses
import math

import numpy as np

from certified import losses
from certified.descent import paper_formulas, solver
from certified.descent.constants import Constants
from certified.descent.objective import Objective
from tests.faults.planting import fault, scale, wrap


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
    scale(patch, paper_formulas, "sensitivity", 0.1)


@fault("sensitivity", "worst-case-sensitivity", "worst-case-round")
def a_sensitivity_two_percent_too_small(patch):
    scale(patch, Constants, "sensitivity", 0.98)


@fault("theorem-2.13/logistic", "worst-case-theorem-2.13")
def a_contraction_one_percent_too_fast(patch):
    scale(patch, Constants, "contraction", 0.99)


@fault("worst-case-theorem-2.14")
def a_convex_rate_just_beyond_the_true_one(patch):
    scale(patch, paper_formulas, "convex_gap", 0.499)


@fault("theorem-2.14")
def a_quarter_of_theorem_2_14(patch):
    scale(patch, paper_formulas, "convex_gap", 0.25)


@fault("stopping-rule")
def stopping_on_the_steps_length(patch):
    wrap(patch, solver, "minimise", lambda original, *args: ((found := original(*args))[0], found[1] / 3))


@fault("rounding")
def a_gradient_in_float32(patch):
    wrap(patch, Objective, "gradient", lambda original, *args: original(*args).astype(np.float32).astype(float))
