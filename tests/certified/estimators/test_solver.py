"""Hard problems get a true certificate or an error, by every route."""

import gc
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits

from certified import CertificationError, LogisticRegression, Ridge
from proofs_check.checking.reference import true_distance
from proofs_check.claims.estimators.window import exact_optimum
from tests.support import contents, data

RNG = np.random.default_rng(0)


def checked(model, exact=False):
    """Measures every release against its bound."""

    def observe(centre):
        if exact:
            error = (exact_optimum(centre) - centre.model.values) * np.nan_to_num(centre.model.scales, posinf=0)
            distance, precision = np.linalg.norm(error.astype(float)), 1e-18
        else:
            distance, precision = true_distance(centre)
        assert distance - precision <= centre.bound <= centre.model.certificate.distance

    model.observer = observe
    return model


def test_local_curvature_is_not_trusted_past_an_outlier():
    # The Hessian at 0 suggests that the optimum is 2e-6 away, and it is 1.09 away.
    model = checked(LogisticRegression(fit_intercept=False), exact=True)
    model.fit(np.r_[np.ones(1000), 1e6][:, None], [1] * 750 + [0] * 250 + [1])
    assert model.coef_[0, 0] == pytest.approx(1.09, abs=0.01)
    for i in (0, 999, 1000):
        model.delete(i)


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="needs a long double that is longer")
@pytest.mark.parametrize("estimator", [LogisticRegression, Ridge])
def test_adding_and_deleting_huge_rows_grows_neither_error_nor_memory(estimator):
    model = estimator().fit(*data(20, 2))

    def churn(pairs):
        for _ in range(pairs):
            model.add([[1e6, -1e6]], [1], ids="huge")
            model.delete("huge")
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    early, late = churn(60), churn(200)
    tracemalloc.stop()
    assert late - early < 30_000
    checked(model, exact=True)
    churn(2)


@pytest.mark.parametrize(
    "columns",
    [
        lambda x: [x, np.full_like(x, 2020)],
        lambda x: [1.7e9 + 1e6 * x, x > 0],
        lambda x: [x, x, 0 * x],
        lambda x: [300 * x, 300 * x],
        lambda x: [x.astype(np.float32), (x * (1 + 1e-6)).astype(np.float32)],
        lambda x: [1e-200 * x, 1e20 * x],
    ],
    ids=["a constant year", "timestamps", "repeated and zero", "repeated and large", "nearly collinear", "extremes"],
)
@pytest.mark.parametrize("model", [LogisticRegression(C=100), Ridge(alpha=0.01)], ids=["logistic", "ridge"])
def test_awkward_columns_are_certified(model, columns):
    X, y = data(60, 1)
    checked(model, exact=True).fit(np.column_stack(columns(X[:, 0])), y)
    model.delete(0)
    assert model.delete([1, 2]).certificate.size == 57


def test_what_cannot_be_certified_is_an_error_and_changes_nothing():
    X, y = data(60, 2)
    model = Ridge().fit(X, y)
    before = contents(model)
    with pytest.raises(CertificationError, match="collinear"):
        model.add(1e15 * X[:, [0, 0]], y)
    with pytest.raises(CertificationError, match="collinear"):
        model.fit(1e15 * X[:, [0, 0]], y)
    assert contents(model) == before


@pytest.mark.parametrize(("estimator", "classes"), [(LogisticRegression, 2), (LogisticRegression, 3), (Ridge, 5)])
def test_wide_sparse_data_with_a_column_of_large_values(estimator, classes):
    X = sparse.random_array((300, 700), density=0.005, rng=RNG).toarray()
    X[:, 0] = RNG.lognormal(12, size=300)
    model = checked(estimator()).fit(sparse.csr_array(X), RNG.integers(classes, size=300))
    assert model.delete(0).active is not None


def test_many_classes_on_dense_data_keep_no_whole_hessian():
    X, y = RNG.normal(size=(600, 250)) * np.geomspace(3, 0.01, 250), RNG.integers(10, size=600)
    model = checked(LogisticRegression()).fit(X, y)
    model.delete(0)
    assert model._state.secret.solver.model is None


@pytest.mark.parametrize("estimator", [LogisticRegression, Ridge])
def test_most_requests_on_many_records_need_no_pass_and_a_batch_is_cheaper_than_a_fit(estimator):
    X, y = data(100_000, 4)
    model = estimator().fit(X, y)
    fit, gradients = model.cost_.gradients, []
    for i in range(100):
        model.delete(i)
        gradients.append(model.cost_.gradients)
    assert np.median(gradients) == 1
    checked(model).delete(range(100, 5000))
    assert model.cost_.gradients < fit


@pytest.mark.parametrize(("intercept", "mean"), [(False, 2000), (True, 1.7e9)])
def test_a_large_mean_in_the_targets_does_not_enlarge_the_noise(intercept, mean):
    X, _ = data(500)
    X, y = np.column_stack([X, np.ones(500)]), 2 * X[:, 0] + mean
    assert Ridge(alpha=1e-6, fit_intercept=intercept, random_state=0).fit(X, y).score(X, y) > 0.998


def test_a_weak_penalty_on_raw_pixels_is_certified():
    X, y = load_digits(return_X_y=True)
    assert checked(LogisticRegression(C=1e4)).fit(X[:500], y[:500]).delete(0).certificate.size == 499


def test_more_classes_than_the_large_columns_can_hold(capfd):
    assert LogisticRegression().fit(20 * RNG.normal(size=(600, 1)), np.arange(600)).coef_.shape == (600, 1)
    assert capfd.readouterr() == ("", "")


def test_the_float32_shortcut_is_within_its_error_and_keeps_no_deleted_row():
    X = RNG.normal(size=(9000, 120)) * np.geomspace(3, 0.003, 120)
    y = X[:, 0] + 3 * RNG.normal(size=9000) > 0
    model = LogisticRegression().fit(X[:8500], y[:8500])
    for i in range(20):
        model.delete([i, 8499 - i])
        model.add(X[8500 + i : 8501 + i], y[8500 + i : 8501 + i])
    solver, scales = model._state.secret.solver, model._state.secret.tally.scales(False)
    stored = b"".join(block.tobytes() for block in solver.shortcut.rows._blocks)
    assert [X[i].astype(np.float32).tobytes() in stored for i in (19, 20, 8480, 8519)] == [False, True, False, True]
    params = solver.point.params + 1e-3 * RNG.normal(size=121) / scales.columns
    quick = solver.shortcut.evaluate(solver.point, solver.model, params, scales)
    solver.problem.wide = True
    exact = solver.problem.evaluate(params, scales, solver.model.scores, False)
    beyond = np.maximum(np.abs(quick.gradient - exact.gradient) - quick.error, 0)
    assert np.sqrt(beyond @ solver.model.apply(beyond)) <= quick.blur / 2
    assert np.linalg.norm(quick.error) < np.linalg.norm(solver.shortcut.missed) / 10
    assert exact.drift <= quick.drift
