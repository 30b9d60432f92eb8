"""A pipeline's deletions reach every step: it equals a fresh fit on the remaining raw records, and keeps no others."""

import copy
import dataclasses
import itertools
import json
import pickle
import re
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import clone, config_context, pipeline
from sklearn.base import BaseEstimator, TransformerMixin, is_classifier, is_regressor
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA, KernelPCA
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest, mutual_info_classif
from sklearn.frozen import FrozenEstimator
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.kernel_approximation import Nystroem, RBFSampler
from sklearn.metrics import d2_tweedie_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)

import certified
from tests.support import contents, data, interrupted, reachable_bytes

X, Y = data(40)
TOWNS = [["Oslo", "Lima", "Pune"][key % 3] for key in range(40)]
TOWNS[7] = "Zebedee"
TEXTS = [
    f"{town} says {['no', 'yes'][label]}{' again' * (key % 4)}"
    for key, (town, label) in enumerate(zip(TOWNS, Y, strict=True))
]
FRAME = pd.DataFrame(
    {"size": np.where(X[:, 0] > 0.8, np.nan, X[:, 0]), "count": np.arange(40) % 5, "town": TOWNS, "note": TEXTS}
)
PUBLIC = data(50, seed=1)[0]


def centred(rows):
    return rows - rows.mean(axis=0)


class Padded(TransformerMixin, BaseEstimator):
    """Like a network, it gives a text other last digits in another batch."""

    def __init__(self, error=1e-4):
        self.error = error

    def fit(self, X=None, y=None):
        self.seen_ = 0
        return self

    def transform(self, X):
        self.seen_ += len(X)
        return np.array([[len(text), text.count("yes")] for text in X]) * (1 + self.error * np.sin(len(X)))


def columns():
    return make_column_transformer(
        (pipeline.make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore"), ["town"]),
        (TfidfVectorizer(), "note"),
    )


def named_columns():
    return make_column_transformer((SimpleImputer(), ["size", "count"]), (OneHotEncoder(), ["town"]))


# The steps, the records, and whether a request fits a step again.
CASES = {
    "scaler": ([RobustScaler()], X, True),
    "column order": ([StandardScaler(copy=False), PCA(2, random_state=0)], np.asfortranarray(X), True),
    "float32": ([StandardScaler()], X.astype(np.float32), True),
    "sparse": ([MaxAbsScaler()], sparse.csr_array(X), True),
    "sparse frame": ([MaxAbsScaler()], pd.DataFrame(X).astype(pd.SparseDtype(float, 0)), True),
    "supervised": ([PolynomialFeatures(), SelectKBest(k=3)], X + 1, True),
    "cross-fitted": ([TargetEncoder(cv=KFold(3, shuffle=True, random_state=0))], FRAME[["town"]], True),
    "union": ([pipeline.make_union(StandardScaler(), RBFSampler(n_components=4, random_state=0))], X, True),
    "not row-wise": ([FunctionTransformer(centred)], X, True),
    "texts": ([TfidfVectorizer(ngram_range=(1, 2))], TEXTS, True),
    "array of texts": ([CountVectorizer()], np.array(TEXTS), True),
    "a built-in method": ([CountVectorizer(tokenizer=re.compile(r"\w+").findall, token_pattern=None)], TEXTS, True),
    "series": ([CountVectorizer(stop_words=["says"])], FRAME["note"], True),
    "dicts": ([DictVectorizer()], FRAME[["count", "town"]].to_dict("records"), True),
    "pandas": ([columns()], FRAME, True),
    "categories": ([columns()], FRAME.astype({"town": "category"}), True),
    "frames between steps": ([SimpleImputer().set_output(transform="pandas")], FRAME[["size", "count"]], True),
    "polars": ([named_columns()], pl.from_pandas(FRAME), True),
    "arrow": ([named_columns()], pa.Table.from_pandas(FRAME), True),
    "no step": (["passthrough"], X, False),
    "stateless": ([pipeline.make_pipeline(FunctionTransformer(np.tanh), Normalizer(copy=False))], X, False),
    "hashed": ([HashingVectorizer(n_features=64)], TEXTS, False),
    "stateless columns": (
        [make_column_transformer((HashingVectorizer(n_features=16), "note"), ("passthrough", ["count"]))],
        FRAME,
        False,
    ),
    "frozen": ([FrozenEstimator(PCA(2).fit(PUBLIC))], X, False),
    "encoder": ([FrozenEstimator(Padded().fit())], TEXTS, False),
    "encoder and scaler": ([FrozenEstimator(Padded().fit()), StandardScaler()], TEXTS, True),
}
OWN_CODE = {"a built-in method", "not row-wise", "frozen", "encoder", "encoder and scaler"}


def make(*steps):
    # So fine a grid shows a change in the ninth digit of the rows.
    return certified.make_pipeline(*steps, certified.LogisticRegression(noise=1e-9))


def some(table, places):
    places = list(places)
    if isinstance(table, list):
        return [table[place] for place in places]
    return table.take(places) if isinstance(table, pd.DataFrame | pd.Series | pa.Table) else table[places]


def assert_same(release, other, table):
    assert release.params.tobytes() == other.params.tobytes()
    assert (
        release.decision_function(copy.deepcopy(table)).tobytes()
        == other.decision_function(copy.deepcopy(table)).tobytes()
    )


@pytest.mark.filterwarnings("ignore:Features .* are constant", "ignore:invalid value encountered")
@pytest.mark.parametrize("name", CASES)
def test_requests_equal_a_fresh_fit_on_the_raw_records(name, tmp_path):
    steps, table, refit = CASES[name]
    subjects = [key // 2 for key in range(40)]
    weights = 1 + np.arange(40) % 3
    model = make(*steps).fit(some(table, range(30)), Y[:30], subjects=subjects[:30], sample_weight=weights[:30])
    model.add(some(table, [30]), Y[30:31], subjects=subjects[30:31], sample_weight=weights[30:31])
    model.add(some(table, range(31, 40)), Y[31:], subjects=subjects[31:], sample_weight=weights[31:])
    model.forget(3)
    release = model.delete([0, 35], by="position")
    assert (model.cost_.refit, model.cost_.removed, release.certificate.request) == (refit, 2, 4)

    rest = [key for key in range(40) if key not in (0, 6, 7, 35)]
    remaining = some(table, rest)
    fresh = make(*steps).fit(remaining, Y[rest], subjects=some(subjects, rest), sample_weight=weights[rest])
    assert_same(release, fresh.release_, remaining)
    model.save(tmp_path / "model")
    own = {"steps": [step for _, step in model.steps]} if name in OWN_CODE else {}
    for other in (model.retrained(), certified.load(tmp_path / "model", **own), pickle.loads(pickle.dumps(model))):
        assert contents(other) == contents(model)
        assert other.ids_ == rest
        assert_same(other.release_, release, remaining)
    assert_same(pickle.loads(pickle.dumps(release)), release, remaining)
    model.purge()
    assert_same(model.forget(10), fresh.forget(10), remaining)

    traces = [b"zebedee", X[7, 1].tobytes().lower()]
    for held in (reachable_bytes(model), pickle.dumps(model), pickle.dumps(release), (tmp_path / "model").read_bytes()):
        assert not any(trace in held.lower() for trace in traces)


@pytest.mark.parametrize("name", ["scaler", "sparse", "cross-fitted", "texts", "dicts", "pandas", "polars", "hashed"])
def test_the_steps_do_what_they_do_in_scikit_learns_pipeline(name):
    steps, table, _ = CASES[name]
    ours = make(*steps).fit(table, Y)
    theirs = pipeline.make_pipeline(*clone(steps), certified.LogisticRegression(noise=1e-9)).fit(table, Y)
    assert np.allclose(ours.predict_proba(table), theirs.predict_proba(table), atol=1e-7)
    assert ours.score(table, Y) == theirs.score(table, Y)


def test_the_release_holds_no_record_and_predicts_in_another_process(tmp_path):
    model = make(columns()).fit(FRAME, Y, ids=[f"order {key}" for key in range(40)], subjects=["Quentin"] * 40)
    shipped = pickle.dumps(model.release_)
    assert not any(trace in shipped for trace in (b"order 1", b"Quentin", TEXTS[1].encode(), X[1, 0].tobytes()))
    (tmp_path / "shipped").write_bytes(pickle.dumps((model.release_, FRAME.iloc[:, ::-1])))
    program = """
import pickle, sys
release, frame = pickle.load(open(sys.argv[1], "rb"))
print(release.predict_proba(frame).tolist())
assert "numba" not in sys.modules
"""
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "shipped"], text=True)
    assert json.loads(printed) == model.predict_proba(FRAME).tolist()
    with pytest.raises(TypeError, match="pickle"):
        model.release_.save(tmp_path / "release")


def test_a_deleted_row_is_overwritten_and_the_callers_table_is_left_alone():
    given = X.copy()
    model = make(Normalizer(copy=False), StandardScaler(copy=False)).fit(given, Y)
    assert np.array_equal(given, X)
    (record,) = model._state.records.take([3])
    given[:] = 0
    release = model.delete(3)
    assert not any(record.row + record.label)
    assert_same(release, clone(model).fit(np.delete(X, 3, axis=0), np.delete(Y, 3)).release_, X)


def test_a_frozen_encoder_sees_each_record_once(tmp_path):
    encoder = Padded().fit()
    steps = [FrozenEstimator(encoder), StandardScaler(), certified.Ridge()]
    model = certified.make_pipeline(*steps).fit(TEXTS, Y)
    encoder.seen_ = 0
    model.delete(0)
    model.save(tmp_path / "model")
    certified.load(tmp_path / "model", steps=steps).add(TEXTS[:2], Y[:2])
    assert encoder.seen_ == 2


def test_a_repeated_request_fits_nothing():
    model = make(StandardScaler()).fit(X, Y, subjects=range(40))
    first = model.forget(1)
    assert_same(model.forget(1), first, X)
    assert (model.cost_.refit, model.cost_.removed, model.release_.certificate.request) == (False, 0, 2)


class Shaky(Padded):
    def transform(self, X):
        return X + np.random.default_rng().normal(size=X.shape)


class Wrapper(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.parts_ = {"imputer": KNNImputer().fit(X)}
        return self

    def transform(self, X):
        return X


def searched(grid):
    return GridSearchCV(pipeline.Pipeline([("step", SimpleImputer())]), grid, scoring=lambda *_: 0, cv=2)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (KNNImputer(), "KNNImputer keeps training rows"),
        (Nystroem(random_state=0), "Nystroem keeps training rows"),
        (pipeline.make_union(StandardScaler(), KernelPCA()), "KernelPCA keeps training rows"),
        (IterativeImputer(KNeighborsRegressor(), random_state=0), "KNeighborsRegressor keeps training rows"),
        (SelectFromModel(certified.Ridge(random_state=0)), "certified.Ridge keeps training rows"),
        (RFE(certified.LogisticRegression(random_state=0)), "certified.LogisticRegression keeps training rows"),
        (Wrapper(), "KNNImputer keeps training rows"),
        (searched({"step": [SimpleImputer(), KNNImputer()]}), "KNNImputer keeps training rows"),
        (searched([{"step": [PCA()]}]), "PCA can be randomised"),
        (searched({"step": [PCA(random_state=0)], "step__random_state": [0, None]}), "PCA can be randomised"),
        (searched({"memory": ["cache"]}), "cache"),
        (PCA(), "PCA can be randomised"),
        (RBFSampler(random_state=np.random.RandomState(0)), "integer random_state"),
        (make_column_transformer((PCA(), [0, 1])), "PCA can be randomised"),
        (TargetEncoder(), "needs a seed"),
        (TargetEncoder(cv=KFold(shuffle=True)), "KFold can be randomised"),
        (SelectKBest(mutual_info_classif, k=1), "mutual_info_classif is randomised"),
        (Shaky(), "fitted twice"),
        (FrozenEstimator(Shaky().fit()), "alone than among others"),
        (FrozenEstimator(FunctionTransformer(centred)), "alone than among others"),
        (pipeline.make_pipeline(StandardScaler(), memory="cache"), "cache"),
        (CountVectorizer(input="filename"), "cannot erase files"),
        (centred, "must be a scikit-learn transformer"),
    ],
)
def test_a_step_that_cannot_be_covered_is_refused(step, message):
    with pytest.raises(ValueError, match=message):
        make(step).fit(X, Y)


def test_the_last_step_must_be_certified():
    with pytest.raises(ValueError, match="last step"):
        certified.make_pipeline(StandardScaler(), KNeighborsRegressor()).fit(X, Y)


def test_a_deletion_stands_if_the_rest_cannot_be_fitted(tmp_path):
    step = PCA(3, random_state=0)
    left = 2
    model = make(step).fit(X, Y)
    with pytest.raises(certified.CertificationError, match="the records are erased"):
        model.delete(range(left, 40))
    model.save(tmp_path / "model")
    for each in (model, certified.load(tmp_path / "model")):
        assert each.ids_ == list(range(left))
        with pytest.raises(certified.CertificationError, match="withdrawn"):
            each.predict(X)
        assert_same(each.add(X[left:], Y[left:]), make(step).fit(X, Y).release_, X)


@pytest.mark.parametrize("step", [StandardScaler(), Normalizer()])
@pytest.mark.parametrize(
    "batch",
    [
        {"X": [[np.inf, 0, 0]], "y": [1]},
        {"X": [[0, 0]], "y": [1]},
        {"X": [[0, 0, 0]], "y": ["yes"]},
        {"X": [[0, 0, 0]], "y": [1, 0]},
        {"X": [[0, 0, 0]], "y": [1], "ids": [3]},
        {"X": [[0, 0, 0]], "y": [1], "ids": [50, 51]},
        {"X": [[0, 0, 0]], "y": [1], "sample_weight": [-1]},
    ],
)
def test_a_bad_batch_changes_nothing(step, batch):
    model = make(step).fit(X, Y)
    before = contents(model)
    with pytest.raises(ValueError):  # noqa: PT011
        model.add(**batch)
    assert contents(model) == before
    assert_same(model.delete(0), make(step).fit(X[1:], Y[1:]).release_, X)


def test_a_frames_types_survive_and_a_column_of_integers_takes_a_blank(tmp_path):
    frame = pd.DataFrame(
        {
            "count": [1, 2],
            "nullable": pd.array([1, None], dtype="Int64"),
            "small": np.array([0.1, np.nan], np.float32),
            "text": ["a", None],
            "scale": pd.Categorical(["low", "high"], ["low", "middle", "high"], ordered=True),
            "when": pd.to_datetime(["2020-01-01 10:00:00.5", None]).tz_localize("Europe/Oslo"),
            "long": pd.to_timedelta([90, None], unit="m"),
            "flag": [True, False],
        }
    )
    seen = []
    steps = [FunctionTransformer(lambda table: seen.append(table) or np.eye(len(table))), certified.Ridge()]
    certified.make_pipeline(*steps).fit(frame, [0, 1]).save(tmp_path / "model")
    model = certified.load(tmp_path / "model", steps=steps)
    pd.testing.assert_frame_equal(seen[-1], frame)
    model.add(frame[:1].assign(count=np.nan).iloc[:, ::-1], [1])
    assert seen[-1]["count"].isna().tolist() == [False, False, True]
    for wrong in ({"small": "zebedee"}, {"scale": "zebedee"}):
        with pytest.raises(ValueError, match=r"^column '\w+' has a value of another type than it had in fit$"):
            model.add(frame[:1].assign(**wrong), [1])


@pytest.mark.parametrize("step", [StandardScaler(), Normalizer()])
@pytest.mark.parametrize("request_", [lambda model: model.delete([1, 2]), lambda model: model.add(X[8:10], Y[8:10])])
def test_an_interrupt_leaves_the_pipeline_before_or_after(step, request_):
    original = make(step).fit(X[:8], Y[:8])
    states = [contents(original), contents((after := copy.copy(original), request_(after))[0])]
    seen = set()
    for line in itertools.count(1, 23):
        model = copy.copy(original)
        finished = not interrupted(partial(request_, model), line)
        seen.add(states.index(contents(model)))
        release = model.delete(0)
        assert_same(release, make(step).fit(X[model.ids_], Y[model.ids_]).release_, X)
        if finished:
            break
    assert seen == {0, 1}


def test_a_file_takes_only_the_steps_that_it_was_saved_with(tmp_path):
    frozen = FrozenEstimator(StandardScaler().fit(PUBLIC))
    make(frozen).fit(X, Y).save(tmp_path / "model")
    head = certified.LogisticRegression(noise=1e-9)
    with pytest.raises(ValueError, match="no code is read"):
        certified.load(tmp_path / "model")
    for steps in ([FrozenEstimator(StandardScaler().fit(X)), head], [frozen, certified.Ridge()], [frozen]):
        with pytest.raises(ValueError, match="other steps or settings"):
            certified.load(tmp_path / "model", steps=steps)
    assert len(certified.load(tmp_path / "model", steps=[frozen, head]).ids_) == 40


def test_a_file_cannot_name_a_function_that_is_not_elementwise(tmp_path):
    make(FunctionTransformer(np.tanh)).fit(X, Y).save(tmp_path / "model")
    with np.load(tmp_path / "model") as file:
        members = dict(file)
    members["header"] = np.frombuffer(members["header"].tobytes().replace(b'"tanh"', b'"sort"'), np.uint8)
    np.savez(tmp_path / "edited.npz", **members)
    with pytest.raises(ValueError, match="no code is read"):
        certified.load(tmp_path / "edited.npz")


def test_the_settings_of_the_fit_stay_in_force():
    model = make(StandardScaler()).fit(X, Y)
    model.set_params(standardscaler__with_std=False, logisticregression__C=1e-3)
    fresh = make(StandardScaler()).fit(X[1:], Y[1:]).release_
    for each in (pickle.loads(pickle.dumps(model)), model.retrained(), model):
        with config_context(transform_output="pandas"):
            assert_same(each.delete(0), fresh, X)
    assert pickle.loads(pickle.dumps(model)).get_params()["logisticregression__C"] == 1e-3


def test_a_step_that_was_fitted_beforehand_leaves_no_trace():
    scaler = StandardScaler().fit(X)
    model = certified.Pipeline([("scale", scaler), ("head", certified.Ridge())]).fit(X, Y)
    model.delete(0)
    assert scaler.mean_.tobytes() not in pickle.dumps(model)


def test_it_is_a_scikit_learn_estimator_and_an_unlearner():
    model = certified.make_pipeline(StandardScaler(), certified.LogisticRegression())
    with pytest.raises(NotFittedError):
        model.predict(X)
    with pytest.raises(ValueError, match="no setting 'memory'"):
        model.set_params(memory="cache")
    grid = {"logisticregression__C": [1e-6, 1], "standardscaler": [RobustScaler(), "passthrough"]}
    search = GridSearchCV(model, grid, cv=2, scoring="neg_log_loss", error_score="raise")
    best = search.fit(X, Y, subjects=np.arange(40) // 4).best_estimator_
    assert search.best_params_["logisticregression__C"] == 1
    assert is_classifier(best)
    assert isinstance(best, certified.Unlearner)
    assert best.forget(0).certificate.size == 36
    assert best.add(X[:1], [1.0], subjects=[None]).classes.dtype.kind == "i"
    assert "StandardScaler" in repr(model)

    counts = certified.make_pipeline(StandardScaler(), certified.PoissonRegressor()).fit(X, Y)
    assert is_regressor(counts)
    assert not hasattr(counts, "predict_proba")
    assert counts.score(X, Y) == d2_tweedie_score(Y, counts.predict(X), power=1)


def test_the_certificates_say_where_they_start():
    assert "starts at the rows" in certified.Ridge().fit(X, Y).release_.certificate.covers
    promise = make(StandardScaler()).fit(X, Y).delete(0).certificate
    assert "all the steps" in promise.covers
    assert dataclasses.astuple(promise)[:2] == (0, 0)


def copies(model, folder):
    model.save(folder / "model")
    return [model, model.retrained(), certified.load(folder / "model"), pickle.loads(pickle.dumps(model))]


def passing(step):
    return make_column_transformer((step, ["size"]), remainder="passthrough").set_output(transform="pandas")


@pytest.mark.parametrize("step", [StandardScaler(), FunctionTransformer(np.tanh)])
@pytest.mark.parametrize(
    ("cells", "added"), [(X[:, 1] > 0, None), ([str(10_000 + key % 25) for key in range(40)], "SW1A")]
)
def test_an_added_cell_does_not_change_a_columns_kind(step, cells, added, tmp_path):
    frame = pd.DataFrame({"size": X[:, 0], "other": cells})
    model = make(passing(step)).set_params(logisticregression__min_frequency=2).fit(frame, Y)
    kinds = model.release_.head.schema.kinds
    release = model.add(pd.DataFrame({"size": [0.1], "other": [added]}), [1])
    for each in copies(model, tmp_path):
        assert each.release_.head.schema.kinds == kinds
        assert_same(each.release_, release, frame)


@pytest.mark.filterwarnings("ignore:no value of column")
@pytest.mark.parametrize("step", [StandardScaler(), FunctionTransformer(np.tanh)])
@pytest.mark.parametrize(
    ("settings", "weights", "gone", "message"),
    [
        ({}, None, [38, 39], "mostly numbers"),
        ({"text": ["remainder__code"]}, [0] * 39 + [1], [39], "weight is zero"),
        ({"text": ["remainder__code"], "class_weight": {0: 2}}, None, np.flatnonzero(Y == 0), "class_weight names"),
    ],
)
def test_what_fit_refuses_does_not_stop_a_deletion(step, settings, weights, gone, message, tmp_path):
    frame = pd.DataFrame({"size": X[:, 0], "code": [f"{'SW' * (key > 30)}{key}" for key in range(40)]})
    model = certified.make_pipeline(passing(step), certified.LogisticRegression(**settings))
    release = model.fit(frame, Y, sample_weight=weights).delete(gone)
    for each in copies(model, tmp_path):
        assert_same(each.release_, release, frame)
    rest = model.ids_
    with pytest.raises(ValueError, match=message):
        clone(model).fit(some(frame, rest), Y[rest], sample_weight=weights and some(weights, rest))


def test_the_kinds_that_are_kept_name_no_category(tmp_path):
    step = OneHotEncoder(sparse_output=False).set_output(transform="pandas")
    model = make(step).fit(FRAME[["town"]], Y)
    model.delete(7)
    assert b"Zebedee" not in reachable_bytes(model) + pickle.dumps(model)


@pytest.mark.parametrize("name", ["scaler", "texts", "pandas", "stateless", "hashed"])
@pytest.mark.parametrize(
    ("head", "y", "constant"),
    [
        (certified.LogisticRegression(), Y, None),
        (certified.Ridge(), X[:, :2], [0, 0]),
        (certified.PoissonRegressor(), Y, 1),
    ],
)
def test_with_no_record_left_the_release_is_a_constant(name, head, y, constant, tmp_path):
    steps, table, _ = CASES[name]
    model = certified.make_pipeline(*steps, head).fit(table, y)
    first = model.release_
    release = model.delete(range(40))
    assert b"zebedee" not in pickle.dumps(release).lower()
    for each in copies(model, tmp_path):
        assert each.refit().predict(table).tolist() == [constant] * 40
        assert_same(each.release_, release, table)
        assert_same(each.add(table, y), first, table)


@pytest.mark.parametrize("columns", [make_column_selector(dtype_include="int64"), make_column_selector("a|b")])
@pytest.mark.parametrize("function", [np.log1p, np.reciprocal])
def test_a_blank_does_not_change_its_batch_mates(columns, function):
    frame = pd.DataFrame({"a": 1 + np.arange(40) % 7, "b": 1 + np.arange(40) % 3, "c": X[:, 0]})
    batch = pd.DataFrame({"a": [3, None], "b": [5, 6], "c": [0.1, 0.2]})
    mate = batch[:1].astype({"a": int})
    model = make(make_column_transformer((FunctionTransformer(function), columns), remainder="passthrough"))
    fresh = clone(model).fit(pd.concat([frame, mate], ignore_index=True), [*Y, 0])
    model.fit(frame, Y).add(batch, [0, 1])
    release = model.delete(41)
    assert_same(release, fresh.release_, frame)
    if function is np.log1p:
        assert np.array_equal(release.transform(batch)[:1], release.transform(mate))


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, np.asfortranarray])
@pytest.mark.parametrize(
    "step", [Normalizer(), Normalizer("l1"), make_column_transformer((Normalizer(), list(range(29))))]
)
def test_a_row_is_normalised_alike_alone_and_in_a_batch(container, step):
    rows = np.random.default_rng(0).normal(size=(20, 30))
    model = make(step).fit(container(rows[:10]), Y[:10])
    for key in range(10, 20):
        model.add(container(rows[key : key + 1]), Y[key : key + 1])
    fresh = make(step).fit(container(rows), Y[:20])
    assert model._state.records.take(range(20)) == fresh._state.records.take(range(20))


PEOPLE = pd.DataFrame({"town": TOWNS, "mail": [f"zeb{key}@example.com" for key in range(40)], "size": X[:, 0]})


@pytest.mark.parametrize(
    ("step", "table", "message"),
    [
        (OneHotEncoder(min_frequency=5), PEOPLE, "OneHotEncoder .* column 'mail'"),
        (OrdinalEncoder(min_frequency=5), pl.from_pandas(PEOPLE), "OrdinalEncoder .* column 'mail'"),
        (TargetEncoder(cv=KFold(2)), PEOPLE.to_numpy(), "TargetEncoder .* column 1"),
        (make_column_transformer(("drop", ["size"]), remainder=OneHotEncoder()), PEOPLE, "column 'mail'"),
        (
            make_column_transformer(
                (pipeline.make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder()), ["mail"]),
                (OneHotEncoder(), []),
            ),
            PEOPLE,
            "OneHotEncoder .* column 0",
        ),
        (DictVectorizer(), PEOPLE.to_dict("records"), "DictVectorizer .* column 'mail'"),
        (
            pipeline.make_union(QuantileTransformer(n_quantiles=40, random_state=0)),
            X,
            "QuantileTransformer .* column 0",
        ),
    ],
)
def test_a_step_that_would_list_peoples_own_values_is_refused(step, table, message):
    with pytest.raises(ValueError, match=message) as caught:
        make(step).fit(table, Y)
    assert "zeb" not in str(caught.value)
    assert len(make(step).set_params(logisticregression__min_frequency=1).fit(table, Y).ids_) == 40


def test_listed_values_are_counted_by_subject_and_never_stop_a_deletion(tmp_path):
    frame = pd.DataFrame({"code": [f"code {key // 2}" for key in range(40)]})
    with pytest.raises(ValueError, match="column 'code'"):
        make(OneHotEncoder()).fit(frame, Y, subjects=np.arange(40) // 2)
    model = make(OneHotEncoder()).fit(frame, Y)
    release = model.delete(range(0, 40, 2))
    for each in copies(model, tmp_path):
        assert_same(each.release_, release, frame)
    coarse = make(QuantileTransformer(n_quantiles=10, random_state=0)).fit(X, Y)
    assert coarse.delete(0).transformers[0].quantiles_.shape == (10, 3)


def test_refit_equals_a_fresh_fit_under_the_new_settings(tmp_path):
    model = make(Normalizer(), StandardScaler()).fit(X, Y, subjects=range(40))
    model.forget(0)
    before = contents(model)
    for settings, message in [
        ({"normalizer__norm": "l1"}, "cannot change the fixed steps"),
        ({"standardscaler": KNNImputer()}, "keeps training rows"),
        ({"standardscaler__with_std": False, "logisticregression__C": -1}, "C must"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.refit(**settings)
        assert contents(model) == before
        assert model.get_params()["standardscaler__with_std"]
    model.refit(standardscaler=RobustScaler(), logisticregression__C=0.1)
    fresh = make(Normalizer(), RobustScaler()).set_params(logisticregression__C=0.1).fit(X[1:], Y[1:])
    for each in copies(model, tmp_path):
        assert_same(each.release_, fresh.release_, X)
        assert (each.release_.certificate.request, len(each.subjects_)) == (1, 39)
