"""Whatever comes and goes, a model of a table equals a fresh fit on the current records, and keeps nothing else."""

import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import certified
from certified import LogisticRegression, PoissonRegressor, Ridge
from tests.support import contents, interrupted, reachable_bytes

pytestmark = pytest.mark.filterwarnings("ignore:no value of column")

SIZE = 90


def people(seed=0):
    """Records with every kind of column, whose categories, words and blanks are all near the threshold."""
    rng = np.random.default_rng(seed)
    words = [f"word{number}" for number in range(25)]
    X = pd.DataFrame(
        {
            "town": rng.choice([*"abcdefghi", None], SIZE),
            "income": np.where(np.arange(SIZE) % 9 == 0, np.nan, rng.lognormal(3, 1, SIZE)),
            "note": [" ".join(rng.choice(words, rng.integers(4))) or None for _ in range(SIZE)],
            "joined": pd.to_datetime(
                np.where(np.arange(SIZE) % 44 == 1, np.nan, rng.integers(18000, 19000, SIZE)), unit="D"
            ),
            "seldom": np.where(rng.random(SIZE) < 0.85, np.nan, rng.normal(50, 5, SIZE)),
            "age": rng.integers(18, 80, SIZE),
        }
    )
    counts = rng.poisson(1 + X["age"] / 50)
    subjects = np.array([None if rng.random() < 0.3 else f"person {rng.integers(30)}" for _ in range(SIZE)])
    return X, counts, subjects, rng.choice([0, 0.5, 1, 1, 1, 3], SIZE)


def numbers(X):
    return np.c_[X["income"], (X["joined"] - pd.Timestamp(0)).dt.days, X["age"]]


SHAPES = {
    "frame": lambda X: X,
    "array": numbers,
    "sparse matrix": lambda X: sparse.csr_array(numbers(X)),
    "sparse frame": lambda X: X.assign(age=pd.arrays.SparseArray(X["age"] // 60)),
}
MODELS = {
    "binary": (lambda **more: LogisticRegression(class_weight="balanced", **more), lambda counts: counts > 1),
    "classes": (LogisticRegression, lambda counts: np.minimum(counts, 5)),
    "ridge": (Ridge, lambda counts: counts * 1.5),
    "targets": (Ridge, lambda counts: np.c_[counts, np.sqrt(counts)]),
    "poisson": (lambda **more: PoissonRegressor(alpha=0.1, **more), lambda counts: counts),
}


class Stream:
    """A model and, beside it, the numbers of the records that it should have."""

    def __init__(self, model="ridge", shape="frame", seed=0, standardize=True, first=range(50)):
        self.X, counts, self.subjects, self.weights = people(seed)
        make, labels = MODELS[model]
        text = ["note"] if "frame" in shape else []
        self.make = lambda: make(standardize=standardize, text=text, min_frequency=3)
        self.y = labels(counts)
        self.shape = SHAPES[shape]
        self.held = list(first)
        self.model = self.make().fit(**self.records(self.held))

    def records(self, rows):
        return {
            "X": self.shape(self.X.iloc[rows]),
            "y": self.y[rows],
            "ids": [f"row {row}" for row in rows],
            "subjects": self.subjects[rows].tolist(),
            "sample_weight": self.weights[rows],
        }

    def add(self, rows):
        self.model.add(**self.records(rows))
        self.held += rows

    def delete(self, rows):
        self.model.delete([f"row {row}" for row in rows])
        self.held = [row for row in self.held if row not in rows]

    def forget(self, subject):
        self.model.forget([subject])
        self.held = [row for row in self.held if self.subjects[row] != subject]

    def check(self):
        ours = self.model.release_
        fresh = self.make().fit(**self.records(self.held[::-1])).release_
        assert ours.schema == fresh.schema
        assert {name: (each.shape, each.tobytes()) for name, each in ours.arrays().items()} == {
            name: (each.shape, each.tobytes()) for name, each in fresh.arrays().items()
        }
        assert self.model.ids_ == [f"row {row}" for row in self.held]


def changes(old, new):
    """The kinds of change between two schemas."""
    for way, names in (
        ("came", set(new.feature_names) - set(old.feature_names)),
        ("went", set(old.feature_names) - set(new.feature_names)),
    ):
        yield from (f"{name.partition('=')[0]} {way}" for name in names)
    if any(dict(old.fills).get(column, fill) != fill for column, fill in new.fills):
        yield "fill moved"
    if len(old.fills) != len(new.fills):
        yield "first or last blank"


@pytest.mark.parametrize(
    ("model", "shape", "standardize"),
    [(model, "frame", True) for model in MODELS]
    + [("binary", "frame", False), ("ridge", "array", True), ("classes", "sparse matrix", True)]
    + [("binary", "array", False), ("ridge", "sparse frame", True)],
)
def test_every_release_of_a_stream_is_that_of_a_fresh_fit(model, shape, standardize, tmp_path):
    rng = np.random.default_rng(1)
    stream = Stream(model, shape, standardize=standardize)
    seen = Counter()
    for step in range(90):
        before = stream.model.release_.schema
        absent = [row for row in range(SIZE) if row not in stream.held]
        target = 70 if step // 23 % 2 else 10
        if (rng.random() < (0.85 if len(stream.held) < target else 0.15) and absent) or len(stream.held) < 12:
            stream.add(rng.permutation(absent)[: rng.integers(1, 7)].tolist())
        elif rng.random() < 0.4:
            stream.forget(f"person {rng.integers(30)}")
        else:
            stream.delete(rng.permutation(stream.held)[: rng.integers(6)].tolist())
        stream.check()
        seen.update(set(changes(before, stream.model.release_.schema)))
        if step % 29 == 28:
            stream.model.save(tmp_path / f"model {step}")
            stream.model = certified.load(tmp_path / f"model {step}")
            stream.check()
        elif step % 37 == 36:
            stream.model.purge()
    columns = ["income", "town", "note"] if "frame" in shape else ["x0"]
    expected = {"fill moved", "first or last blank"} | {f"{name} {way}" for name in columns for way in ("came", "went")}
    assert expected <= set(seen)


def test_every_record_can_go_and_come_back():
    stream = Stream("binary", first=range(20))
    for row in range(20):
        stream.delete([row])
    assert stream.model.encoded_feature_names_.tolist() == ["income", "joined", "seldom", "age"]
    assert stream.model.predict(stream.X[:1]).tolist() == [None]
    stream.model = pickle.loads(pickle.dumps(stream.model))
    stream.add(list(range(30)))
    stream.check()


def test_a_category_or_word_that_comes_or_goes_is_no_refit():
    X = pd.DataFrame({"town": ["Oslo", "Lima"] * 48 + ["Suva"] * 4, "note": ["hi you"] * 96 + ["hi kava"] * 4})
    model = LogisticRegression(text=["note"]).fit(X, np.arange(100) % 3 == 0)
    solver = model._state.secret
    model.add(X[-1:], [True], ids=["fifth"])
    assert {"town=Suva", "note=kava"} <= set(model.encoded_feature_names_)
    assert not model.cost_.refit
    model.delete(99)
    assert model.encoded_feature_names_.tolist() == ["town=Lima", "town=Oslo", "note=hi", "note=you"]
    assert not model.cost_.refit
    assert model._state.secret is solver


def test_a_saved_table_does_not_show_its_history():
    stream = Stream()
    stream.add(list(range(50, SIZE)))
    stream.delete([*range(20), *range(60, SIZE)])
    ours, theirs = (contents(each.model) for each in (stream, Stream(first=range(20, 60))))
    assert ours[1] == theirs[1]
    assert {name for name in ours[0] if ours[0][name] != theirs[0][name]} == {"request", "next_id", "certificate"}


@pytest.mark.parametrize("copies", [1, 3], ids=["rare", "frequent"])
@pytest.mark.parametrize("added", [False, True])
def test_nothing_of_a_deleted_record_is_kept(copies, added, tmp_path):
    X, y, _, _ = people()
    secret = 123456.789012345
    theirs = X[:copies].assign(town="Zanzibar", note="call 5550123 now", income=secret)
    model = Ridge(text=["note"], min_frequency=3, standardize=True)
    ids = [f"visit {number}" for number in range(copies)]
    subjects = [f"Quentin {number}" for number in range(copies)]
    if added:
        model.fit(X, y, ids=range(SIZE)).add(theirs, y[:copies], ids=ids, subjects=subjects)
    else:
        everyone = pd.concat([theirs, X], ignore_index=True)
        model.fit(everyone, np.r_[y[:copies], y], ids=[*ids, *range(SIZE)], subjects=subjects + [None] * SIZE)
    traces = b"Zanzibar", b"5550123", b"Quentin", np.float64(secret).tobytes()
    assert all(trace in reachable_bytes(model) for trace in traces)
    assert (b"Zanzibar" in pickle.dumps(model.release_)) == (copies == 3)
    model.forget(subjects)
    model.save(tmp_path / "model")
    kept = reachable_bytes(model) + pickle.dumps(model) + (tmp_path / "model").read_bytes()
    assert not [trace for trace in traces if trace in kept]


@pytest.mark.parametrize("shape", ["frame", "array"])
@pytest.mark.parametrize("adding", [False, True])
def test_an_interrupt_leaves_the_state_before_or_after(adding, shape):
    first = [row for row in range(24) if not adding or (row % 9 and row != 1)]  # an addition brings the first blank

    def request(stream):
        if adding:
            stream.add(list(range(24, 40)))
        else:
            stream.delete(list(range(8)))

    stream = Stream(shape=shape, first=first)
    before = contents(stream.model)
    request(stream)
    after = contents(stream.model)
    assert before[0]["schema"] != after[0]["schema"]
    for line in range(1, 10**6, 53):
        stream = Stream(shape=shape, first=first)
        if not interrupted(lambda: request(stream), line):  # noqa: B023
            break
        assert contents(stream.model) in (before, after)
        if contents(stream.model) == before:
            request(stream)
            assert contents(stream.model) == after
    assert line > 300


def test_a_refit_under_new_settings_is_a_fresh_fit_under_them():
    stream = Stream("binary", standardize=False)
    stream.delete([3, 4])
    for settings in (
        {"C": 0.1, "standardize": True},
        {"text": [], "min_frequency": 1},
        {"text": ["note", "town"], "fit_intercept": False, "class_weight": None},
    ):
        assert stream.model.refit(**settings) is stream.model
        assert settings.items() <= stream.model.get_params().items()
        stream.make = lambda: LogisticRegression(**stream.model.get_params())
        stream.check()
        stream.delete(stream.held[:1])
        stream.check()


@pytest.mark.parametrize("settings", [{"C": -1}, {"text": ["age"]}, {"min_frequency": 0}, {"colour": 1}])
def test_a_refit_with_a_bad_setting_changes_nothing(settings):
    model = Stream("binary").model
    before = contents(model), model.get_params()
    with pytest.raises(ValueError, match=next(iter(settings))):
        model.refit(**settings)
    assert (contents(model), model.get_params()) == before


def test_a_refit_does_not_save_over_anothers_deletion(tmp_path):
    Stream().model.save(tmp_path / "model")
    ours, theirs = (certified.load(tmp_path / "model") for _ in range(2))
    theirs.delete("row 0")
    theirs.save(tmp_path / "model")
    with pytest.raises(certified.ChangedFileError):
        ours.refit(alpha=2.0).save(tmp_path / "model")
