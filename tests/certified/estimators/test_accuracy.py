"""The rounding costs almost nothing, and is as large as the settings and the release say."""

import numpy as np
import pytest
from sklearn import datasets, linear_model
from sklearn.metrics import roc_auc_score

from certified import LogisticRegression, Ridge
from tests.support import data


def optimum(model, X, y):
    if isinstance(model, Ridge):
        return linear_model.Ridge(model.alpha, solver="svd").fit(X, y)
    return linear_model.LogisticRegression(alpha=1 / model.C, solver="newton-cholesky", tol=1e-10).fit(X, y)


def test_a_calendar_year_needs_a_free_intercept():
    rng = np.random.default_rng(0)
    year = rng.integers(2005, 2025, (3000, 1)).astype(float)
    y = year[:, 0] + 2 * rng.logistic(size=3000) > 2015
    model = LogisticRegression().fit(year, y)
    assert model.score(year, y) == pytest.approx(optimum(model, year, y).score(year, y), abs=0.001)
    assert model.score(year, y) > 0.84


def test_the_probabilities_of_a_rare_class_add_up_to_its_count():
    X = np.random.default_rng(0).normal(size=(50_000, 3))
    model = LogisticRegression().fit(X, np.arange(50_000) < 5)
    assert model.predict_proba(X)[:, 1].sum() == pytest.approx(5, abs=0.1)


@pytest.mark.parametrize("C", [1.0, 1e-3, 1e-6])
def test_the_test_score_is_the_optimums_under_any_penalty(C):
    rng = np.random.default_rng(0)
    X = (rng.random((22_000, 200)) < 0.03) * 1.0
    y = X @ rng.normal(size=200) + rng.logistic(size=len(X)) > 0
    model = LogisticRegression(C).fit(X[:2000], y[:2000])
    best = optimum(model, X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) == pytest.approx(best.score(X[2000:], y[2000:]), abs=0.001)
    ours, theirs = (roc_auc_score(y[2000:], each.decision_function(X[2000:])) for each in (model, best))
    assert ours == pytest.approx(theirs, abs=0.001)


@pytest.mark.parametrize(("alpha", "residual"), [(1.0, 1.0), (1e5, 1.0), (1e-6, 1e-4), (1e-9, 1e-6)])
def test_ridges_test_error_is_the_optimums_however_small(alpha, residual):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 20))
    y = X @ rng.normal(size=20) + 1000 + residual * rng.normal(size=4000)
    model = Ridge(alpha).fit(X[:2000], y[:2000])
    errors = [np.mean((each.predict(X[2000:]) - y[2000:]) ** 2) for each in (model, optimum(model, X[:2000], y[:2000]))]
    assert errors[0] == pytest.approx(errors[1], rel=0.001, abs=0)


@pytest.mark.parametrize("shift", [2000, 1.7e9])
def test_shifting_ridges_targets_shifts_the_fit(shift):
    X, y = datasets.load_diabetes(return_X_y=True)
    one, other = (Ridge().fit(X, y + each).delete(3) for each in (0, shift))
    assert one.noise_scale.tolist() == other.noise_scale.tolist()
    # The two have different masks, each of about `noise` times the residuals' deviation.
    np.testing.assert_allclose(other.predict(X) - shift, one.predict(X), atol=10 * 0.003 * y.std())


def test_a_large_mean_in_the_targets_does_not_enlarge_the_rounding_without_an_intercept():
    X = np.column_stack([data(500)[0], np.ones(500)])
    y = 2 * X[:, 0] + 2000
    assert Ridge(alpha=1e-6, fit_intercept=False).fit(X, y).score(X, y) > 0.9999


@pytest.mark.parametrize("kind", ["binary", "multinomial", "ridge"])
def test_noise_and_noise_scale_are_the_typical_changes_to_scores_and_parameters(kind):
    rng = np.random.default_rng(0)
    standard = rng.normal(size=(400, 6))
    X = standard * [1, 3, 100, 0.2, 5, 1e4] + [0, 1, 2000, 0, -40, 0]
    y = standard.sum(axis=1) + rng.logistic(size=400)
    estimator = Ridge if kind == "ridge" else LogisticRegression
    y = {"binary": y > 0, "multinomial": np.digitize(y, [-1, 1]), "ridge": 50 * y}[kind]
    exact = estimator(noise=1e-10).fit(X, y).release_
    releases = [estimator(noise=0.02, random_state=salt).fit(X, y).release_ for salt in range(300)]

    errors = np.array([(each.params - exact.params) / each.noise_scale for each in releases])
    np.testing.assert_allclose(errors.mean(axis=0), 0, atol=0.25)  # each is over four standard errors
    np.testing.assert_allclose(errors.std(axis=0), 1, atol=0.17)
    change = np.sqrt(np.mean([np.square(each.decision_function(X) - exact.decision_function(X)) for each in releases]))
    if kind == "ridge":  # whose steps follow the residuals in powers of two
        assert 0.02 / 1.6 < change / np.std(exact.predict(X) - y) < 0.02 * 1.6
    else:
        assert change == pytest.approx(0.02, rel=0.12)


def test_copies_of_a_column_do_not_all_round_the_same_way():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 1))
    y = x[:, 0] + rng.logistic(size=300) > 0
    X = np.tile(x, 200)
    model = LogisticRegression(noise=0.05).fit(X, y)
    assert model.coef_.sum() == pytest.approx(optimum(model, X, y).coef_.sum(), abs=0.15)
