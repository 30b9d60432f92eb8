"""Weights, several targets and counts: scikit-learn's optimum, and exact after any history."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.metrics import recall_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import certified
from certified import LogisticRegression, PoissonRegressor, Ridge

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 4)) * [1, 10, 0.1, 1] * (RNG.random((400, 4)) < 0.8) + [0, 0, 0, 2000]
SCORE = (X - X.mean(axis=0)) @ [1, 0.05, 3, -0.5]
WEIGHTS = RNG.lognormal(size=400) * (RNG.random(400) < 0.9)
NOISY = SCORE + RNG.logistic(size=400)
PRECISE = {"solver": "newton-cholesky", "tol": 1e-10}
CASES = {
    "binary": (LogisticRegression(), linear_model.LogisticRegression(**PRECISE), NOISY > 2),
    "balanced": (
        LogisticRegression(class_weight="balanced"),
        linear_model.LogisticRegression(class_weight="balanced", **PRECISE),
        np.digitize(NOISY, [0, 3]),
    ),
    "named": (
        LogisticRegression(class_weight={1: 7.5}),
        linear_model.LogisticRegression(class_weight={1: 7.5}, **PRECISE),
        (NOISY > 2).astype(int),
    ),
    "ridge": (Ridge(alpha=3), linear_model.Ridge(alpha=3), NOISY),
    "targets": (Ridge(), linear_model.Ridge(), np.c_[NOISY, SCORE / 10, np.ones(400)]),
    "poisson": (PoissonRegressor(0.1), linear_model.PoissonRegressor(alpha=0.1, **PRECISE), RNG.poisson(np.exp(SCORE))),
}


def same(one, other):
    return one.params.tobytes() == other.params.tobytes() and np.array_equal(one.noise_scale, other.noise_scale)


def scores(model):
    return X @ model.coef_.T + model.intercept_


@parametrize_with_checks([PoissonRegressor(), LogisticRegression(class_weight="balanced")])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", CASES)
def test_the_weighted_optimum_is_scikit_learns(name):
    model, peer, y = CASES[name]
    model = clone(model).set_params(noise=1e-5).fit(X, y, sample_weight=WEIGHTS)
    expected = scores(peer.fit(X, y, sample_weight=WEIGHTS))
    np.testing.assert_allclose(scores(model), expected, atol=0.02 if name == "balanced" else 5e-4)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", CASES)
def test_any_history_gives_the_bytes_of_a_fresh_fit(name, layout, tmp_path):
    blank, _, y = CASES[name]
    rows = layout(X)
    model = clone(blank).fit(rows[:300], y[:300], sample_weight=WEIGHTS[:300])
    for step in range(60):
        model.delete(step)
        new = slice(300 + step, 301 + step)
        release = model.add(rows[new], y[new], sample_weight=WEIGHTS[new])
        assert model.ids_ == list(range(step + 1, 301 + step))
        if step % 6 == 0:
            kept = np.array(model.ids_)[::-1]
            assert same(release, clone(blank).fit(rows[kept], y[kept], sample_weight=WEIGHTS[kept]).release_)
        if step == 20:
            model.save(tmp_path / "model")
            model = certified.load(tmp_path / "model")
        if step == 40:
            model = pickle.loads(pickle.dumps(model))
    assert same(model.release_, model.retrained().release_)
    assert model.delete(model.ids_).certificate.size == 0


@pytest.mark.parametrize("name", CASES)
def test_a_whole_weight_is_that_many_copies(name):
    blank, _, y = CASES[name]
    counts = np.arange(400) % 4
    copied = clone(blank).fit(X.repeat(counts, axis=0), y.repeat(counts, axis=0))
    assert same(clone(blank).fit(X, y, sample_weight=counts).release_, copied.release_)


def test_a_record_of_no_weight_leaves_only_its_id(tmp_path):
    frame = pd.DataFrame({"x": np.arange(21.0), "town": ["Secretville", *"ab" * 10]})
    y = ["hidden", *"uv" * 10]
    for model, weights in (
        (LogisticRegression(), [0] + [1] * 20),
        (LogisticRegression(class_weight={"hidden": 0}), None),
    ):
        model.fit(frame, y, sample_weight=weights).save(tmp_path / "model")
        assert same(model.release_, LogisticRegression().fit(frame[1:], y[1:]).release_)
        assert b"Secretville" not in (tmp_path / "model").read_bytes()
        assert certified.load(tmp_path / "model").delete(0).certificate.size == 20


def test_balanced_weights_find_a_rare_class():
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(4000, 3))
    y = rows[:, 0] + rng.logistic(size=4000) > 3.4
    recalls = [
        recall_score(y, each(class_weight="balanced").fit(rows, y).predict(rows))
        for each in (LogisticRegression, linear_model.LogisticRegression)
    ]
    assert recalls[0] == pytest.approx(recalls[1], abs=0.01)
    assert recalls[0] > 0.6


def test_each_target_is_fitted_as_if_it_were_alone():
    y = CASES["targets"][2]
    together = Ridge().fit(X, y)
    assert together.predict(X).shape == y.shape
    for target in range(3):
        alone = Ridge().fit(X, y[:, target]).release_
        np.testing.assert_array_equal(together.release_.params[:, target], alone.params)
        np.testing.assert_allclose(together.release_.noise_scale[:, target], alone.noise_scale)
    with pytest.raises(ValueError, match="3 target"):
        together.add(X[:1], y[:1, 0])


@pytest.mark.parametrize("size", [1e-6, 1, 1e9])
def test_counts_of_any_size(size):
    y = CASES["poisson"][2] * size
    model = PoissonRegressor(alpha=1e-3 * size).fit(X, y)
    peer = linear_model.PoissonRegressor(alpha=1e-3, **PRECISE).fit(X, y / size)
    assert model.score(X, y) == pytest.approx(peer.score(X, y / size), abs=1e-3)


def test_an_added_record_whose_expected_count_overflows():
    y = CASES["poisson"][2]
    far = np.array([[1e4, 0, 0, 2000]])
    model = PoissonRegressor(alpha=0.01).fit(X, y)
    before = model.release_
    assert same(model.add(far, [3], ids="far"), PoissonRegressor(alpha=0.01).fit(np.r_[X, far], np.r_[y, 3]).release_)
    assert same(model.delete("far"), before)


def test_with_no_count_left_every_prediction_is_zero():
    model = PoissonRegressor().fit(X[:5], [4, 0, 0, 0, 0])
    assert model.delete(0).predict(X[:2]).tolist() == [0, 0]
    assert same(model.add(X[:1], [4]), PoissonRegressor().fit(X[:5], [4, 0, 0, 0, 0]).release_)


@pytest.mark.parametrize(
    ("model", "y", "weights", "message"),
    [
        (Ridge(), [0, 1], [1, -1], "sample_weight"),
        (Ridge(), [0, 1], [1, np.nan], "sample_weight"),
        (Ridge(), [0, 1], [1], "one weight for each"),
        (Ridge(), [0, 1], [0, 0], "weight is zero"),
        (PoissonRegressor(), [0, -1], None, "negative"),
        (LogisticRegression(class_weight="even"), [0, 1], None, "class_weight"),
        (LogisticRegression(class_weight={0: -1}), [0, 1], None, "class_weight"),
        (LogisticRegression(class_weight={"1": 2}), [0, 1], None, "check its keys"),
    ],
)
def test_bad_weights_and_counts_are_named(model, y, weights, message):
    with pytest.raises(ValueError, match=message):
        model.fit([[0], [1]], y, sample_weight=weights)
