"""The estimators behave like scikit-learn's, and find its coefficients."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets, linear_model
from sklearn.base import clone
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.utils.estimator_checks import parametrize_with_checks

import certified
from certified import LogisticRegression, Ridge


@parametrize_with_checks([LogisticRegression(), Ridge()])
def test_estimator_checks(estimator, check):
    check(estimator)


def observed(model):
    centres = []
    model.observer = centres.append
    return model, centres


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("load", [datasets.load_breast_cancer, datasets.load_wine], ids=["binary", "multinomial"])
def test_logistic_coefficients_on_raw_columns_as_the_size_changes(load, intercept, layout):
    X, y = load(return_X_y=True)
    model, centres = observed(LogisticRegression(C=0.5, fit_intercept=intercept, noise=1e-3))
    model.fit(layout(X[::2]), y[::2], ids=range(0, len(y), 2))
    model.add(X[1::2], y[1::2], ids=range(1, len(y), 2))
    for i in range(20):
        model.delete(i)
    peer = linear_model.LogisticRegression(alpha=2.0, fit_intercept=False, solver="newton-cholesky", tol=1e-13)
    peer.fit(np.column_stack([X, np.ones(len(X))])[20:] if intercept else X[20:], y[20:])
    exact = centres[-1].model
    np.testing.assert_allclose(np.atleast_2d(exact.params.T), peer.coef_, atol=1e-6)
    rows = np.column_stack([X, np.ones(len(X))]) if intercept else X
    np.testing.assert_allclose(exact.predict_proba(X), peer.predict_proba(rows), atol=1e-5)
    assert (model.coef_.shape, model.intercept_.shape) == ((len(peer.coef_), X.shape[1]), peer.coef_.shape[:1])


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_coefficients(intercept, layout):
    X, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    model, centres = observed(Ridge(alpha=3.0, fit_intercept=intercept))
    model.fit(layout(X), y)
    for ids in ([0], range(1, 30), [30], range(31, 300)):
        model.delete(ids)
    peer = linear_model.Ridge(alpha=3.0, fit_intercept=intercept).fit(X[300:], y[300:])
    np.testing.assert_allclose(centres[-1].model.coef, peer.coef_, atol=1e-6)
    assert centres[-1].model.intercept == pytest.approx(peer.intercept_, abs=1e-4)


def test_shifting_ridges_targets_shifts_the_fit():
    X, y = datasets.load_diabetes(return_X_y=True)
    one, other = (Ridge(random_state=0).fit(X, y + shift).delete(3) for shift in (0, 2000))
    assert one.certificate.sigma == other.certificate.sigma
    np.testing.assert_allclose(other.predict(X), one.predict(X) + 2000, atol=one.certificate.sigma / 100)


@pytest.mark.parametrize(
    ("model", "load", "gap"),
    [
        (LogisticRegression(random_state=0), datasets.load_digits, 0.002),
        (LogisticRegression(random_state=0), datasets.load_breast_cancer, 0.002),
        (Ridge(random_state=0), lambda **options: datasets.load_diabetes(scaled=False, **options), 0.0002),
    ],
)
def test_default_noise_costs_almost_nothing_on_raw_columns(model, load, gap):
    X, y = load(return_X_y=True)
    noisy = model.fit(X, y).score(X, y)
    assert noisy >= clone(model).set_params(noise=1e-3).fit(X, y).score(X, y) - gap


def test_noise_is_the_typical_change_to_a_score():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    model, centres = observed(LogisticRegression(noise=0.05, random_state=0))
    model.fit(X, y)
    changes = [model.delete([]).decision_function(X) - centres[-1].model.decision_function(X) for _ in range(400)]
    assert np.sqrt(np.mean(np.square(changes))) == pytest.approx(0.05, rel=0.1)


def test_a_search_over_a_pipeline_gives_a_model_that_can_delete():
    X, y = datasets.load_iris(return_X_y=True, as_frame=True)
    search = GridSearchCV(make_pipeline(Normalizer(), LogisticRegression()), {"logisticregression__C": [1e-3, 1e3]})
    best = search.fit(X, y.map(dict(enumerate("abc")))).best_estimator_
    assert best[-1].C == 1e3
    assert best[-1].delete([0, 1]).certificate.size == 148
    assert (best.predict(X) == y.map(dict(enumerate("abc")))).mean() > 0.9


def test_hashed_text_stays_sparse_and_unseen_words_get_no_noise():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=300)
    texts = [f"{'spam' if label else 'ham'} w{rng.integers(500)} w{rng.integers(500)}" for label in y]
    hashed = HashingVectorizer(n_features=2**18).transform
    model = LogisticRegression().fit(hashed(texts), y)
    (column,) = hashed(["zanzibar"]).indices
    assert model.add(hashed(["zanzibar"]), [1], ids="z").coef[0, column] != 0
    assert model.delete("z").coef[0, column] == 0
    assert model.release_.values.size == len(np.unique(hashed(texts).indices)) + 1
    assert model.score(hashed(texts), y) == 1


def test_the_fitted_settings_stay_in_force_until_the_next_fit(tmp_path):
    X, y = pd.DataFrame({"x": [0.0, 1, 2, 3]}), [0, 0, 1, 1]
    model, untouched = (LogisticRegression(random_state=0).fit(X, y) for _ in range(2))
    model.set_params(C=np.array([-1, 5]), fit_intercept=False)
    assert hasattr(model, "classes_")
    assert "fit_intercept=False" in repr(model)
    assert "fit_intercept" in model._repr_html_()
    model.save(tmp_path / "model")
    loaded, unpickled = certified.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
    assert (loaded.fit_intercept, unpickled.fit_intercept) == (True, False)
    assert model.retrained().get_params() == untouched.get_params()
    expected = untouched.delete(0).params
    for each in (model, loaded, unpickled):
        np.testing.assert_allclose(each.delete(0).params, expected, atol=1e-3)
    assert model.set_params(C=1.0).fit(X, y).release_.params.shape == (1,)
    assert not hasattr(clone(model), "release_")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("C", 0),
        ("epsilon", np.nan),
        ("epsilon", np.inf),
        ("delta", 1),
        ("noise", 0),
        ("window", 0),
        ("fit_intercept", "no"),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        LogisticRegression(**{name: value}).fit([[0], [1]], [0, 1])
