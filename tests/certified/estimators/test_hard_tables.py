"""Ordinary tables that are hard on a solver are never refused, and never get a worse model."""

import numpy as np
import pytest
from scipy import linalg, optimize, sparse, special
from sklearn import datasets

from certified import LogisticRegression, Ridge
from tests.certified.estimators import awkward
from tests.support import assert_same, data


def mean_loss(scores, y, classes):
    if not classes:
        return np.mean((scores - y) ** 2) / 2
    scores = scores.reshape(len(y), -1)
    if scores.shape[1] == 1:
        scores = scores * [0, 1]
    return -special.log_softmax(scores, axis=1)[np.arange(len(y)), y].mean()


def optimal_scores(X, y, classes):
    """The optimum's scores for alpha = 1, by SciPy's trust regions in a basis that the data and penalty make round."""
    size, width = X.shape
    # A far outlier would fill a basis vector by itself, so its row counts for less in finding the basis.
    rows = np.column_stack([X - np.median(X, axis=0), np.ones(size)])
    lengths = np.linalg.norm(rows, axis=1)
    damped = rows * np.minimum(1, 100 * np.median(lengths) / lengths)[:, None]
    basis = np.linalg.inv(np.linalg.qr(np.vstack([damped, np.eye(width, width + 1)]), mode="r"))
    rows = rows @ basis
    penalty = basis[:width]
    if not classes:
        return rows @ linalg.lstsq(np.vstack([rows, penalty]), np.r_[y, np.zeros(width)])[0]
    # Scores that sum to 0. For two classes, the second's less the first's is the one parameter.
    contrasts = np.array([[0.0, 1.0]]) if classes == 2 else linalg.helmert(classes)
    shape = width + 1, len(contrasts)

    def objective(flat):
        params = flat.reshape(shape)
        logarithms = special.log_softmax(rows @ params @ contrasts, axis=1)
        residuals = (np.exp(logarithms) - np.eye(classes)[y]) @ contrasts.T
        value = np.square(penalty @ params).sum() / 2 - logarithms[np.arange(size), y].sum()
        return value, (rows.T @ residuals + penalty.T @ penalty @ params).ravel()

    def hessian(flat):
        chances = special.softmax(rows @ flat.reshape(shape) @ contrasts, axis=1)
        centred = contrasts.T - (chances @ contrasts.T)[:, None]
        factors = np.einsum("ik,ij,ika->ikja", np.sqrt(chances), rows, centred).reshape(size * classes, -1)
        return factors.T @ factors + np.kron(penalty.T @ penalty, np.eye(shape[1]))

    options = {"gtol": 1e-6, "maxiter": 300, "max_trust_radius": 1e6}
    start = np.zeros(np.prod(shape))
    found = optimize.minimize(objective, start, jac=True, hess=hessian, method="trust-exact", options=options)
    return rows @ found.x.reshape(shape) @ contrasts


def check(table, size, classes):
    X, y = awkward.labelled(table, size, classes)
    estimator = LogisticRegression if classes else Ridge
    model = estimator().fit(X, y)
    for key in range(3):
        release = model.delete(key)
    assert_same(release, estimator().fit(X[:2:-1], y[:2:-1]).release_)
    # Record 5 may be an outlier, whose score alone says nothing of the model.
    ours = mean_loss(release.decision_function(X[6:]), y[6:], classes)
    best = mean_loss(optimal_scores(X[3:], y[3:], classes)[3:], y[6:], classes)
    assert ours == pytest.approx(best, rel=3e-3, abs=2e-4)
    assert_same(model.delete([3, 4, 5]), estimator().fit(X[6:], y[6:]).release_)


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize("name", awkward.TABLES)
def test_a_small_awkward_table_is_exact_and_optimal(name, classes):
    check(awkward.TABLES[name], 300, classes)


@pytest.mark.parametrize(
    ("name", "classes"), [("total", 0), ("copy", 2), ("milliseconds", 4), ("outlier-1e+12-True", 2)]
)
def test_a_large_awkward_table_is_exact_and_optimal(name, classes):
    check(awkward.TABLES[name], 30_000, classes)


@pytest.mark.parametrize(
    "columns",
    [
        lambda x: [x, np.full_like(x, 2020)],
        lambda x: [1.7e9 + 1e6 * x, x > 0],
        lambda x: [x, x, 0 * x],
        lambda x: [1e15 * x, 1e15 * x],
        lambda x: [x.astype(np.float32), (x * (1 + 1e-6)).astype(np.float32)],
        lambda x: [1e-200 * x, 1e20 * x],
    ],
    ids=["a constant year", "timestamps", "repeated and zero", "repeated and huge", "nearly collinear", "extremes"],
)
@pytest.mark.parametrize("estimator", [LogisticRegression, Ridge])
def test_awkward_columns_under_a_weak_penalty(estimator, columns):
    x, y = data(60, 1)
    X = np.column_stack(columns(x[:, 0]))
    release = estimator(alpha=0.01).fit(X, y).delete([0, 1])
    assert_same(release, estimator(alpha=0.01).fit(X[:1:-1], y[:1:-1]).release_)
    assert np.mean((release.predict(X) > 0.5) == y) >= np.mean((x[:, 0] > 0) == y) - 0.05


def test_iris_with_almost_no_penalty():
    X, y = datasets.load_iris(return_X_y=True)
    model = LogisticRegression(C=1e10).fit(X, y)
    assert_same(model.delete(0), LogisticRegression(C=1e10).fit(X[1:], y[1:]).release_)
    assert model.score(X, y) >= 0.98  # the unpenalised optimum gets 148 of 150


def test_ten_classes_of_raw_pixels():
    X, y = datasets.load_digits(return_X_y=True)
    X *= 255 / 16
    model = LogisticRegression().fit(X[:600], y[:600])
    assert_same(model.delete(0), LogisticRegression().fit(X[599:0:-1], y[599:0:-1]).release_)
    assert model.score(X[1:600], y[1:600]) == 1
    assert model.score(X[600:], y[600:]) > 0.89


def test_a_total_that_a_deletion_makes_exact():
    X, y = awkward.labelled(awkward.total, 300, 2)
    X[7, 2] += 9000
    fresh = LogisticRegression().fit(np.delete(X, 7, axis=0), np.delete(y, 7))
    assert_same(LogisticRegression().fit(X, y).delete(7), fresh.release_)


def test_local_curvature_is_not_trusted_past_an_outlier():
    # The Hessian at 0 suggests that the optimum is 2e-6 away, and it is 1.09 away.
    X = np.r_[np.ones(1000), 1e6][:, None]
    model = LogisticRegression(fit_intercept=False).fit(X, [1] * 750 + [0] * 250 + [1])
    assert model.coef_[0, 0] == pytest.approx(1.09, abs=0.01)


@pytest.mark.parametrize(("estimator", "classes"), [(LogisticRegression, 2), (LogisticRegression, 3), (Ridge, 5)])
def test_wide_sparse_data_with_a_column_of_large_values(estimator, classes):
    rng = np.random.default_rng(0)
    X = sparse.random_array((300, 700), density=0.005, rng=rng).toarray()
    X[:, 0] = rng.lognormal(12, size=300)
    X = sparse.csr_array(X)
    y = rng.integers(classes, size=300)
    assert_same(estimator().fit(X, y).delete(0), estimator().fit(X[1:], y[1:]).release_)
