"""Each attack succeeds on a model that memorised, and fails on one that never saw the data."""

from functools import partial

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import empirical
from empirical import attacks, networks
from tests.empirical.support import DIGITS

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(500, 40)), rng.integers(5, size=500)  # there is nothing to learn but the records
CANDIDATES = (X[:400], Y[:400])
MEMBER = np.arange(400) % 2 == 0
NETWORK = networks.mlp([40], 5, [64])
TRAINING = {"epochs": 30, "learning_rate": 0.2, "batch_size": 32}


@pytest.fixture(scope="module")
def shadows():
    return attacks.Shadows.train(NETWORK, *CANDIDATES, background=(X[400:], Y[400:]), count=16, **TRAINING)


def target(rows, method=empirical.Retrain):
    return method(NETWORK, random_state=0, **TRAINING).fit(X[rows], Y[rows])


@pytest.mark.parametrize("attack", ["classifier_scores", "likelihood_ratios"])
def test_membership_inference(shadows, attack):
    assert (shadows.member.sum(axis=0) == 8).all()
    memorised, unseen = (
        attacks.success(getattr(shadows, attack)(target(rows).release_), MEMBER, 0.05)
        for rows in (np.r_[0:400:2, 400:500], np.r_[400:500])
    )
    assert memorised.auc.low > 0.9
    assert memorised.true_positive_rate.value > 0.5
    assert unseen.auc.low < 0.5 < unseen.auc.high
    assert unseen.true_positive_rate.low < 0.05


def test_an_attacker_who_knows_the_method_sees_through_relabelling():
    make = partial(
        empirical.Relabel, NETWORK, epochs=1, relabel_epochs=4, learning_rate=0.2, batch_size=32, random_state=0
    )
    informed = attacks.Shadows.unlearned(make, *CANDIDATES, background=(X[400:], Y[400:]), count=16)
    release = make().fit(X[np.r_[0:400:2, 400:500]], Y[np.r_[0:400:2, 400:500]]).delete(range(200))
    assert attacks.success(informed.likelihood_ratios(release), MEMBER).auc.low > 0.65
    unseen = attacks.success(informed.likelihood_ratios(target(np.r_[400:500]).release_), MEMBER).auc
    assert unseen.low < 0.5 < unseen.high


def test_inversion():
    def likeness(rows):
        model = empirical.Retrain(networks.mlp(DIGITS.shape, 10), learning_rate=0.1, batch_size=16, random_state=0)
        pictures = attacks.invert(model.fit(DIGITS.X[rows], DIGITS.y[rows]).release_, 3)
        assert (pictures.shape, pictures.min() >= 0, pictures.max() <= 1) == ((4, 1, 8, 8), True, True)
        return np.corrcoef(pictures.mean(axis=0).ravel(), DIGITS.X[DIGITS.y == 3].mean(axis=0).ravel())[0, 1]

    assert likeness(DIGITS.y != 3) < 0.1 < 0.6 < likeness(DIGITS.y >= 0)


@pytest.mark.parametrize(("shift", "members"), [(0, 100), (1, 30), (4, 100)])
def test_the_intervals_cover_the_truth(shift, members):
    rng = np.random.default_rng(1)
    member = np.arange(400) < members
    found = [attacks.success(rng.normal(size=400) + shift * member, member, 0.05) for _ in range(100)]
    auc = stats.norm.cdf(shift / 2**0.5)
    rate = stats.norm.sf(stats.norm.isf(0.05) - shift)
    assert sum(each.auc.low <= auc <= each.auc.high for each in found) >= 90
    assert sum(each.true_positive_rate.low <= rate <= each.true_positive_rate.high for each in found) >= 95


def test_ties_and_perfect_scores():
    scores = np.random.default_rng(0).integers(3, size=400) + MEMBER
    assert attacks.success(scores, MEMBER).auc.value == pytest.approx(roc_auc_score(MEMBER, scores))
    constant = attacks.success(np.zeros(400), MEMBER)
    perfect = attacks.success(MEMBER, MEMBER)
    assert (constant.auc.value, constant.true_positive_rate.value) == (0.5, 0)
    assert perfect.auc.low < perfect.auc.value == perfect.true_positive_rate.value == 1
