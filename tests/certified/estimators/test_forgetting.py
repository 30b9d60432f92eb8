"""Only the present shows: classes, categories, scales and bytes."""

import pickle
import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import certified
from certified import LogisticRegression, Ridge
from tests.support import assert_same, contents, data, interrupted, reachable_bytes


def people(size=60):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "income": rng.lognormal(10, size=size),
            "country": rng.choice(["Peru", "Chad", None], size),
            "plan": pd.Categorical(rng.choice([3, 1], size), categories=[3, 2, 1]),
            "member": rng.random(size) < 0.5,
        }
    )
    frame.loc[7, "country"] = "Holand-Netherlands"
    return frame, np.where(frame["income"] > 2e4, "high", "low")


def test_a_category_goes_with_its_last_record_and_comes_with_its_first(tmp_path):
    X, y = people()
    make = partial(LogisticRegression, min_frequency=1)
    model = make().fit(X, y)
    names = ["income", "country=Chad", "country=Peru", "country=None", "plan=1", "plan=3", "member"]
    assert b"Holand" in pickle.dumps(model.release_)
    assert_same(model.delete(7), make().fit(X.drop(7), np.delete(y, 7)).release_)
    assert model.encoded_feature_names_.tolist() == names
    model.save(tmp_path / "model")
    assert b"Holand" not in (tmp_path / "model").read_bytes() + pickle.dumps(model) + pickle.dumps(model.release_)
    loaded = certified.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    assert_same(loaded.add(X[7:8], y[7:8]), make().fit(X, y).release_)


@pytest.mark.filterwarnings("ignore:column .town. has many rare values")  # until the rest are added
@pytest.mark.parametrize("categories", [4, 400], ids=["dense", "sparse"])
def test_encoding_agrees_with_one_hot_columns(categories):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=2000), "town": rng.permutation(np.arange(2000) % categories).astype(str)})
    y = X["x"] + X["town"].astype(int) % 2
    one, other = (
        Ridge().fit(table[:600], y[:600]).add(table[600:], y[600:]) for table in (X, pd.get_dummies(X, dtype=float))
    )
    assert one.params.tobytes() == other.params.tobytes()


@pytest.mark.parametrize("purged", [False, True])
def test_a_class_goes_with_its_last_record(purged):
    X, y = data()
    labels = np.array(["the longest label", *np.array(["a", "b"])[y[1:]]])
    model = LogisticRegression().fit(X, labels)
    assert model.coef_.shape == (3, 3)
    if purged:
        model.purge()
    assert_same(model.delete(0), LogisticRegression().fit(X[1:], labels[1:]).release_)
    assert (model.classes_.tolist(), model.classes_.dtype, model.coef_.shape) == (["a", "b"], "<U1", (1, 3))
    assert b"longest" not in pickle.dumps(model)
    assert model.add(X[:1], ["A"]).classes.tolist() == ["A", "a", "b"]


def test_an_interrupt_while_the_columns_change_leaves_the_state_before_or_after():
    X, y = people(12)
    for request in (lambda m: m.delete(7), lambda m: m.add(X[:1].assign(country="Fiji"), ["new"])):
        model = LogisticRegression(min_frequency=1).fit(X, y)
        states = [contents(model), (request(model), contents(model))[1]]
        for line in range(1, 10**6, 71):
            model = LogisticRegression(min_frequency=1).fit(X, y)
            if not interrupted(lambda: request(model), line):  # noqa: B023
                break
            assert contents(model) in states
            assert_same(model.delete(2), model.retrained().release_)
        assert line > 500


def test_one_class_or_none_gives_a_constant_model():
    model = LogisticRegression().fit(np.zeros((100, 2)), ["no"] + ["yes"] * 99)
    release = model.delete(0)
    assert (release.predict([[5, 5]]).tolist(), release.predict_proba([[5, 5]]).tolist()) == (["yes"], [[1.0]])
    assert not release.params.any()
    assert model.delete(range(1, 100)).predict([[5, 5]]).tolist() == [None]
    ridge = Ridge().fit([[1.0], [2.0], [3.0]], [9.0, 0.1, 0.1])
    assert ridge.delete(0).predict([[7.0]]).tolist() == [0.1]
    assert ridge.delete([1, 2]).predict([[7.0]]).tolist() == [0.0]


@pytest.mark.parametrize("estimator", [LogisticRegression, Ridge])
def test_no_scale_remembers_an_outlier_or_the_size_it_began_with(estimator):
    X, y = data(10)
    model = estimator().fit(X * np.r_[1e5, 100, np.ones(8)][:, None], y * np.r_[1e6, np.ones(9)])
    assert_same(model.delete(range(4)), estimator().fit(X[4:], y[4:] * 1.0).release_)


def test_a_prediction_sees_one_whole_release_while_the_shape_changes():
    X, y = people()
    model, failures, done = LogisticRegression().fit(X, y), [], threading.Event()

    def predict():
        while not done.is_set():
            try:
                assert model.predict_proba(X[:3]).sum() == pytest.approx(3)
            except Exception as error:
                failures.append(error)

    (reader := threading.Thread(target=predict)).start()
    for _ in range(15):
        model.add(X[:1].assign(country="Fiji"), ["middle"], ids="new")
        model.delete("new")
    done.set()
    reader.join()
    assert not failures


def test_a_class_does_not_keep_a_deleted_records_spelling():
    X, y = data()
    assert not np.signbit(LogisticRegression().fit(X, np.r_[-0.0, y[1:]]).delete(0).classes).any()
    assert LogisticRegression().fit(X, y).add(X[:1], [2.0]).classes.dtype.kind == "i"
    with pytest.raises(ValueError, match="of one type"):
        LogisticRegression().fit(X, [1.0, *y[1:].tolist()])


@pytest.mark.parametrize(
    ("estimator", "classes", "size", "width", "layout"),
    [
        (LogisticRegression, 2, 40_000, 3, np.asarray),
        (LogisticRegression, 3, 300, 20, np.asarray),
        (LogisticRegression, 11, 300, 5, np.asarray),
        (LogisticRegression, 2, 2500, 900, sparse.csr_array),
        (Ridge, 9, 2500, 400, np.asarray),
        (Ridge, 9, 2500, 900, sparse.csr_array),
    ],
)
def test_each_release_of_a_stream_is_that_of_a_fresh_fit(estimator, classes, size, width, layout):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(size, width)) * (rng.random((size, width)) < 3 / width)
    y = rng.integers(classes, size=size)
    model = estimator().fit(layout(X), y)
    model.add(50 * X[:1] + 1, [classes], ids="odd")
    model.delete("odd")
    for key in range(12):
        release = model.delete(key)
        if key % 4 == 3:
            assert_same(release, estimator().fit(layout(X[:key:-1]), y[:key:-1]).release_)


def test_pickled_releases_of_two_histories_are_equal_bytes():
    X, y = people()
    pickles = []
    for kept, gone in ((np.arange(60), [7]), (np.delete(np.arange(60), 7), [])):
        model = LogisticRegression().fit(X.iloc[kept], y[kept], ids=kept)
        model.delete(5)
        pickles.append(pickle.dumps(model.delete([*gone, 9])))
    assert pickles[0] == pickles[1]


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("estimator", [LogisticRegression, Ridge])
def test_the_request_after_an_interrupt_is_exact(estimator, layout):
    """A half-updated tally or gradient must not outlive the interrupt."""
    X, y = data(40)
    requests = [lambda model: model.delete([0, 7]), lambda model: model.add(layout(30 * X[:2]), y[:2])]
    for request in requests:
        for line in range(1, 10**6, 13):
            model = estimator().fit(layout(X), y)
            if not interrupted(lambda: request(model), line):  # noqa: B023
                break
            assert_same(model.delete(1), model.retrained().release_)
        assert line > 100


@pytest.mark.parametrize("estimator", [LogisticRegression, Ridge])
def test_random_state_salts_the_release_and_is_not_in_it(estimator):
    X, y = data()
    salt = 0x5EC2E7A1D0C0FFEE
    release = estimator(random_state=salt).fit(X, y).delete(0)
    assert_same(release, estimator(random_state=salt).fit(X[1:], y[1:]).release_)
    assert (release.certificate.epsilon, release.certificate.delta) == (0, 0)
    for other in (None, 0, salt + 1):
        assert (estimator(random_state=other).fit(X[1:], y[1:]).release_.params != release.params).any()
    shown = pickle.dumps(release) + reachable_bytes(release) + repr(release).encode()
    traces = [str(salt).encode(), f"{salt:x}".encode(), salt.to_bytes(8, "little"), salt.to_bytes(8, "big")]
    assert not any(trace in shown for trace in traces)
    assert any(trace in pickle.dumps(estimator(random_state=salt).fit(X, y)) for trace in traces)


@pytest.mark.parametrize("size", [1e7, 1e9, 1e12])
def test_an_outliers_rounding_is_forgotten_by_every_target(size):
    """The targets share one table, whose norms are measured again once the outlier is gone."""
    for seed in range(15):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(200, 2))
        model = Ridge().fit(X, X @ rng.normal(size=(2, 2)) + rng.normal(size=(200, 2)))
        first = model.release_
        model.add([[size, size / 3]], [[0.5, 0.2]], ids="outlier")
        assert_same(model.delete("outlier"), first)
