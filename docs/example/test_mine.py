"""A project's own loss, unlearner and claim, checked in its tests."""

from functools import partial

import numpy as np

import certified
from certified import losses
from proofs_check import Comparison, check_loss, check_unlearner, claim, parametrize_with_checks, strategies
from proofs_check.oracle import optimum


class LogCosh(losses.Regression):
    slope = curvature = 1.0

    def value(self, scores, targets):
        return np.logaddexp(scores - targets, targets - scores)

    def derivative(self, scores, targets):
        return np.tanh(scores - targets)


loss = LogCosh(l2=0.1, feature_bound=1.0, radius=10.0)
make = partial(certified.PerturbedDescent, loss, steps=20)


@claim("ridge-shrinks", "No optimum is longer than G/m.", cases=strategies.problems())
def ridge_shrinks(problem):
    best, constants = optimum(problem), problem.loss.constants
    bound = constants.data_lipschitz / constants.strong_convexity
    return Comparison(measured=np.linalg.norm(best.params), bound=bound, error=best.error)


def test_loss():
    check_loss(loss)


def test_unlearner():
    check_unlearner(make)


@parametrize_with_checks([loss, make, ridge_shrinks])  # the same, with one test for each claim
def test_claim(claim):
    claim.check()
