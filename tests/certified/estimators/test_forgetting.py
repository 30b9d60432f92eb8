"""Only the present shows: classes, categories, scales, and the bytes after a refit."""

import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import certified
from certified import LogisticRegression, Ridge
from certified.estimators.scales import Tally
from tests.support import contents, data, interrupted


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


def same_but_for_noise(one, other):
    assert one.schema == other.schema
    assert one.params.shape == other.params.shape
    np.testing.assert_array_equal(one.noise_scale, other.noise_scale)


def test_a_category_goes_with_its_last_record_and_comes_with_its_first(tmp_path):
    X, y = people()
    model = LogisticRegression().fit(X, y)
    names = ["income", "country=Chad", "country=Peru", "country=None", "plan=1", "plan=3", "member"]
    assert b"Holand" in pickle.dumps(model.release_)
    same_but_for_noise(model.delete(7), LogisticRegression().fit(X.drop(7), np.delete(y, 7)).release_)
    assert model.encoded_feature_names_.tolist() == names
    model.save(tmp_path / "model")
    assert b"Holand" not in (tmp_path / "model").read_bytes() + pickle.dumps(model) + pickle.dumps(model.release_)
    loaded = certified.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    same_but_for_noise(loaded.add(X[7:8], y[7:8]), LogisticRegression().fit(X, y).release_)


@pytest.mark.parametrize("categories", [4, 400], ids=["dense", "sparse"])
def test_encoding_agrees_with_one_hot_columns(categories):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=900), "town": rng.integers(categories, size=900).astype(str)})
    y, centres = X["x"] + X["town"].astype(int) % 2, []
    for table in (X, pd.get_dummies(X, dtype=float)):
        model = Ridge()
        model.observer = centres.append
        model.fit(table[:600], y[:600])
        model.add(table[600:], y[600:])
    np.testing.assert_allclose(centres[1].params, centres[3].params, atol=1e-5)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pd.to_datetime(["2020-01-01"] * 2), "dates"),
        (pd.Series([1.5, "x"], dtype=object), "objects that are not text"),
        (pd.Series([1, None], dtype="Int64"), "NaN"),
    ],
)
def test_a_column_that_cannot_be_read_is_refused(column, message):
    for others in ({}, {"text": ["a", "b"]}):
        with pytest.raises(ValueError, match=message):
            LogisticRegression().fit(pd.DataFrame({"column": column, **others}), [0, 1])


@pytest.mark.parametrize("purged", [False, True])
def test_a_class_goes_with_its_last_record(purged):
    X, y = data()
    labels = np.array(["the longest label", *np.array(["a", "b"])[y[1:]]])
    model = LogisticRegression().fit(X, labels)
    assert model.coef_.shape == (3, 3)
    if purged:
        model.purge()
    same_but_for_noise(model.delete(0), LogisticRegression().fit(X[1:], labels[1:]).release_)
    assert (model.classes_.tolist(), model.classes_.dtype, model.coef_.shape) == (["a", "b"], "<U1", (1, 3))
    assert b"longest" not in pickle.dumps(model)
    assert model.add(X[:1], ["A"]).classes.tolist() == ["A", "a", "b"]


def test_an_interrupt_while_the_columns_change_leaves_the_state_before_or_after():
    X, y = people(12)
    for request in (lambda m: m.delete(7), lambda m: m.add(X[:1].assign(country="Fiji"), ["new"])):
        model = LogisticRegression(random_state=0).fit(X, y)
        states = [contents(model), (request(model), contents(model))[1]]
        for line in range(1, 10**6, 37):
            model = LogisticRegression(random_state=0).fit(X, y)
            if not interrupted(lambda: request(model), line):  # noqa: B023
                break
            assert contents(model) in states
        assert line > 1000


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
    same_but_for_noise(model.delete(range(4)), estimator().fit(X[4:], y[4:] * 1.0).release_)


@given(st.lists(st.floats(-1e30, 1e30), min_size=2, max_size=6), st.sampled_from([1, 120]), st.booleans())
def test_the_tally_is_exact_whatever_the_batches(values, repeats, dense):
    values = np.repeat(values, repeats)
    rows = values[:, None] if dense else sparse.csr_array(values[:, None])
    one, other = Tally(1, False), Tally(1, False)
    one.update(rows, values, 1)
    for i in range(repeats):
        one.update(rows[i : i + 1], values[i : i + 1], -1)
    other.update(rows[repeats:], values[repeats:], 1)
    assert (one.moments(), one.scales(False).squares) == (other.moments(), other.scales(False).squares)
    true = np.square(values[repeats:]).sum()
    assert true * (1 - 1e-12) <= one.scales(False).squares[0] <= 1.001 * true + len(values) * 2.0**-20
    assert one.moments()[0] == pytest.approx(
        values[repeats:].mean(), rel=1e-9, abs=1e-12 * np.abs(values[repeats:]).max() + 1e-80
    )


@pytest.mark.parametrize(
    ("estimator", "classes", "size", "width", "layout"),
    [
        (LogisticRegression, 2, 40_000, 3, np.asarray),
        (LogisticRegression, 3, 300, 20, np.asarray),
        (LogisticRegression, 2, 2500, 900, sparse.csr_array),
        (Ridge, 9, 2500, 400, np.asarray),
        (Ridge, 9, 2500, 900, sparse.csr_array),
    ],
)
def test_two_histories_give_equal_bytes_from_the_windows_refit_on(estimator, classes, size, width, layout, tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(size, width)) * (rng.random((size, width)) < 3 / width), rng.integers(classes, size=size)
    releases = []
    for first in (0, 2):  # the second stream never has records 0 and 1, and its requests for them are empty
        model = estimator(window=6, random_state=0).fit(layout(X[first:]), y[first:], ids=range(first, size))
        model.delete([9, size // 2])
        model.delete([] if first else [0, 1])
        model.add(X[:0] if first else 50 * X[:1] + 1, y[:0] if first else [classes], ids=[] if first else ["odd"])
        model.purge()
        model.save(tmp_path / "model")
        model = certified.load(tmp_path / "model") if first else model
        model.delete([] if first else ["odd"])
        model.delete(11)
        releases.append([model.delete(i).params.tobytes() for i in range(20, 24)])
        assert not model.cost_.refit
    assert releases[0] == releases[1]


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


def test_pickled_releases_of_the_two_streams_are_equal_bytes_after_a_refit():
    X, y = people()
    pickles = []
    for kept, gone in ((np.arange(60), [7]), (np.delete(np.arange(60), 7), [])):
        model = LogisticRegression(window=2, random_state=0).fit(X.iloc[kept], y[kept], ids=kept)
        model.delete(5)
        release = model.delete([*gone, 9])
        pickles.append((pickle.dumps(release), vars(release.schema)))
    assert pickles[0] == pickles[1]


def test_a_class_does_not_keep_a_deleted_records_spelling():
    X, y = data()
    assert not np.signbit(LogisticRegression().fit(X, np.r_[-0.0, y[1:]]).delete(0).classes).any()
    assert LogisticRegression().fit(X, y).add(X[:1], [2.0]).classes.dtype.kind == "i"
    with pytest.raises(ValueError, match="of one type"):
        LogisticRegression().fit(X, [1.0, *y[1:].tolist()])
