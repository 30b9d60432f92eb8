import dataclasses
from functools import partial

import numpy as np
import pytest

import certified
from certified import losses
from proofs_check import check_loss, check_unlearner
from tests.support import LOSS


class WrongValue(losses.Logistic):
    def value(self, scores, targets):
        return 1.01 * super().value(scores, targets)


class TooCurved(losses.Logistic):
    curvature = 0.2


@pytest.mark.parametrize(("kind", "message"), [(WrongValue, "between its tangents"), (TooCurved, "declared curvature")])
def test_a_wrong_loss_raises_with_a_counterexample(kind, message):
    with pytest.raises(AssertionError, match=rf"(?s)is violated.*Problem\(loss={kind.__name__}.*{message}"):
        check_loss(kind(l2=0.1, feature_bound=1.0, radius=3.0))


def test_a_loss_without_a_penalty_is_checked_with_one():
    assert [result.status for result in check_loss(dataclasses.replace(LOSS, l2=0), effort="quick")] == ["holds"] * 3


class Stale(certified.PerturbedDescent):
    """Deletes properly, but leaves a trace of the old model in the release."""

    def _publish(self, centre, state, *rest):
        trace = 0 if state.release is None else 0.1 * state.release.params
        return super()._publish(centre + np.asarray(trace), state, *rest)


def test_a_leaking_unlearner_is_caught_by_the_audit():
    with pytest.raises(AssertionError, match="audit/Stale is violated"):
        check_unlearner(partial(Stale, LOSS, sigma=1e-5), trials=200)


def test_a_seeded_unlearner_does_not_pass():
    with pytest.raises(AssertionError, match="promise nothing"):
        check_unlearner(partial(certified.PerturbedDescent, LOSS, random_state=0))
