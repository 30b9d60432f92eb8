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


class RelativeError(losses.Regression):
    """Its curvature is 1 at the extreme targets and at 0, and larger in between."""

    slope = curvature = 1.0

    def value(self, scores, targets):
        size = np.where(targets == 0, 1, np.minimum(np.abs(targets), 1))
        return size * np.logaddexp((scores - targets) / size, (targets - scores) / size)

    def derivative(self, scores, targets):
        return np.tanh((scores - targets) / np.where(targets == 0, 1, np.minimum(np.abs(targets), 1)))


def test_a_loss_is_tried_on_targets_between_its_bounds():
    with pytest.raises(AssertionError, match="against M"):
        check_loss(RelativeError(l2=0.1, feature_bound=1.0, radius=3.0))


def ignoring(when, cls=certified.Retrain, **settings):
    """Keeps the old parameters on the deletions for which `when(state, edit)` is true."""

    class Ignoring(cls):
        def _unlearn(self, state, edit):
            found = super()._unlearn(state, edit)
            if edit.removed and when(state, edit):
                return found._replace(release=dataclasses.replace(found.release, params=state.release.params))
            return found

    return partial(Ignoring, LOSS, **settings)


@pytest.mark.parametrize(
    "make",
    [
        ignoring(lambda state, edit: state.request == 2),
        ignoring(lambda state, edit: len(edit.removed) > 1),
        ignoring(lambda state, edit: state.request > 2),
        ignoring(lambda state, edit: state.request > 1, certified.PerturbedDescent, epsilon=6.0, sigma=1e-6),
    ],
    ids=["second", "batch", "after an addition", "beyond what counting can show"],
)
def test_a_deletion_that_is_only_sometimes_ignored_is_caught(make):
    with pytest.raises(AssertionError, match="audit/Ignoring is violated"):
        check_unlearner(make, trials=100)


def test_an_exact_unlearner_passes_with_no_noise():
    assert {result.status for result in check_unlearner(certified.Ridge, trials=45)} == {"holds"}


class OffByOneBit(certified.Ridge):
    """After a deletion its release is as near to a fresh fit's as it can be without being equal."""

    def _unlearn(self, state, edit):
        found = super()._unlearn(state, edit)
        values = np.nextafter(found.release.values, np.inf)
        return found._replace(release=dataclasses.replace(found.release, values=values))


class AlsoWhenRetrained(OffByOneBit):
    def retrained(self):
        return self


@pytest.mark.parametrize(("make", "reference"), [(OffByOneBit, "retrained"), (AlsoWhenRetrained, "a fresh fit")])
def test_an_exact_certificate_is_held_to_the_last_bit(make, reference):
    with pytest.raises(AssertionError, match=f"(?s)noise/{make.__name__} is violated.*bytes are those of {reference}"):
        check_unlearner(make, trials=45)
