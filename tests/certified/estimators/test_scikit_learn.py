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
from tests.support import assert_same


@parametrize_with_checks([LogisticRegression(), Ridge()])
def test_estimator_checks(estimator, check):
    check(estimator)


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
        assert each.delete(0).params.tobytes() == expected.tobytes()
    assert model.set_params(C=1.0).fit(X, y).release_.params.shape == (1,)
    assert not hasattr(clone(model), "release_")


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("load", [datasets.load_breast_cancer, datasets.load_wine], ids=["binary", "multinomial"])
def test_logistic_coefficients_on_raw_columns_as_the_size_changes(load, intercept, layout):
    X, y = load(return_X_y=True)
    model = LogisticRegression(C=0.5, fit_intercept=intercept, noise=1e-9)
    model.fit(layout(X[::2]), y[::2], ids=range(0, len(y), 2))
    model.add(X[1::2], y[1::2], ids=range(1, len(y), 2))
    for i in range(20):
        model.delete(i)
    peer = linear_model.LogisticRegression(alpha=2.0, fit_intercept=intercept, solver="newton-cholesky", tol=1e-13)
    peer.fit(X[20:], y[20:])
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-6, strict=True)
    np.testing.assert_allclose(model.intercept_, peer.intercept_, atol=1e-5, strict=True)
    np.testing.assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_coefficients(intercept, layout):
    X, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    model = Ridge(alpha=3.0, fit_intercept=intercept, noise=1e-10).fit(layout(X), y)
    for ids in ([0], range(1, 30), [30], range(31, 300)):
        model.delete(ids)
    peer = linear_model.Ridge(alpha=3.0, fit_intercept=intercept).fit(X[300:], y[300:])
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-6, strict=True)
    assert model.intercept_ == pytest.approx(peer.intercept_, abs=1e-5)


def test_alpha_is_the_inverse_of_c_and_only_one_may_be_given():
    X, y = datasets.load_iris(return_X_y=True)
    by_alpha = LogisticRegression(alpha=4.0).fit(X, y)
    assert_same(by_alpha.release_, LogisticRegression(C=0.25).fit(X, y).release_)
    assert_same(pickle.loads(pickle.dumps(by_alpha)).delete(0), LogisticRegression(C=0.25).fit(X[1:], y[1:]).release_)
    with pytest.raises(ValueError, match="C or alpha, not both"):
        LogisticRegression(C=2.0, alpha=4.0).fit(X, y)


@pytest.mark.parametrize(
    ("name", "value"),
    [("C", 0), ("C", np.inf), ("alpha", np.nan), ("noise", 0), ("random_state", -1), ("fit_intercept", "no")],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        LogisticRegression(**{name: value}).fit([[0], [1]], [0, 1])
