"""`forget` erases all of a person's records and nobody else's, or says why it cannot tell who is meant."""

import copy
import itertools
import pickle
import uuid
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from sklearn.model_selection import GridSearchCV

import certified
from tests.support import LOSS, contents, data, interrupted, reachable_bytes

X, Y = data(12)
FRAME = pd.DataFrame(X, columns=list("abc"))
CUSTOMERS = [17, 3, 17, 4, 5, 17, 3, 6, 7, 8, 9, 10]
TOKEN = uuid.UUID("0a1b2c3d-0000-4000-8000-00000000abcd")
MODELS = {
    "descent": lambda: certified.PerturbedDescent(LOSS, steps=5, random_state=0),
    "partitioned": lambda: certified.PartitionedDescent(LOSS, copies=2, random_state=0),
    "retrain": lambda: certified.Retrain(LOSS),
    "logistic": certified.LogisticRegression,
    "ridge": certified.Ridge,
}
EXACT = ["retrain", "logistic", "ridge"]
every_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


def fitted(rows=X, labels=Y, **who):
    return certified.Retrain(LOSS).fit(rows, labels, **who)


def all_but(*gone):
    return [key for key in range(12) if key not in gone]


def descendants(model, folder):
    model.save(folder / "model")
    return [model, certified.load(folder / "model"), pickle.loads(pickle.dumps(model)), model.retrained()]


def assert_refused(model, names, message):
    before = contents(model)
    with pytest.raises(ValueError, match=message) as caught:
        model.forget(names)
    assert contents(model) == before
    return str(caught.value)


@every_model
def test_all_of_a_subjects_records_go_in_one_request_that_can_be_repeated(make, tmp_path):
    original = make().fit(X, Y, subjects=CUSTOMERS)
    original.add(X[:2], Y[:2], subjects=[17, 4])
    for model in descendants(original, tmp_path):
        assert model.ids_of(17) == [0, 2, 5, 12]
        release = model.forget([17, 17, 999])
        assert (release.certificate.request, release.certificate.size, model.cost_.removed) == (2, 10, 4)
        model.forget([17, 17, 999])
        assert (model.ids_, model.cost_.removed) == ([*all_but(0, 2, 5), 13], 0)
        assert model.subjects_ == {key: [*CUSTOMERS, 17, 4][key] for key in model.ids_}


@pytest.mark.parametrize("name", EXACT)
def test_forgetting_equals_a_fit_without_the_subject(name):
    release = MODELS[name]().fit(X, Y, subjects=CUSTOMERS).forget(17)
    rest = all_but(0, 2, 5)
    assert release.params.tobytes() == MODELS[name]().fit(X[rest], Y[rest]).release_.params.tobytes()


@every_model
@pytest.mark.parametrize("erase", [lambda model: model.forget("Zebedee Q"), lambda model: model.delete([0, 7])])
def test_no_name_survives_its_records(make, erase, tmp_path):
    subjects = ["Zebedee Q" if key in (0, 7) else f"person {key}" for key in range(12)]
    model = make().fit(X, Y, subjects=subjects)

    def holders():
        model.save(tmp_path / "model")
        return [
            held.lower() for held in (reachable_bytes(model), (tmp_path / "model").read_bytes(), pickle.dumps(model))
        ]

    assert all(b"zebedee" in held for held in holders())
    assert b"zebedee" not in pickle.dumps(model.release_).lower()
    erase(model)
    assert not any(b"zebedee" in held for held in holders())


def test_no_spelling_of_a_forgotten_id_survives():
    model = fitted(ids=["Zebedee Q", *(f"Person {key}" for key in range(11))])
    model.forget("Zebedee Q")
    assert len(model.ids_) == 11
    assert b"zebedee" not in reachable_bytes(model).lower()


@pytest.mark.parametrize("argument", ["subjects", "ids"])
@pytest.mark.parametrize(
    ("held", "asked"),
    [
        (1742, "1742"),
        ("1742", 1742),
        (1742, 1742.0),
        ("1742", "01742"),
        ("01742", "1742"),
        ("1742.0", "1742"),
        (TOKEN, str(TOKEN)),
        (str(TOKEN), TOKEN),
        (str(TOKEN), TOKEN.hex.upper()),
        ("Zeb@example.com", "zeb@example.com"),
        ("zeb@example.com", "ZEB@example.com"),
        ("zeb ", "zeb"),
        ("zeb", "\ufeffzeb\n"),
        ("Zeb\u00e9", "Zebe\u0301"),
        *((f"{unseen}zeb", "zeb") for unseen in "\u202a\u2069\u061c\ufe0f\u034f\u3164\U000e0041\x7f"),
        ("Zeb\u00e9", "Zebe\u034f\u0301"),
        ("zeb\u0390", "ZEB\u03aa\u0301"),
        ("zeb", b"zeb"),
        (1742, "zeb@example.com"),
    ],
)
def test_a_near_miss_is_refused_and_not_quoted(argument, held, asked, tmp_path):
    others = {int: range(11), str: list("abcdefghijk"), uuid.UUID: [uuid.UUID(int=n) for n in range(11)]}[type(held)]
    for model in descendants(fitted(**{argument: [held, *others]}), tmp_path):
        message = assert_refused(model, [others[0], asked], r"subjects\[1\]").lower()
        assert not any(part in message for part in ("1742", "zeb", "abcd"))
        assert model.forget(held).certificate.size == 11


def test_a_near_miss_of_an_added_record_is_refused():
    model = fitted(ids=[*range(11), "ann"])
    model.forget("ann")
    model.add(X[:2], Y[:2], ids=["Bob", "17"])
    assert_refused(model, "bob", "differs from a current subject")
    assert_refused(model, 17, "differs from a current subject")
    assert_refused(model, "3", "differs from a current subject")


def test_two_spellings_go_together_or_are_told_apart():
    subjects = ["Ann", "ann", *"bcdefghijk"]
    model = fitted(subjects=subjects)
    assert_refused(model, "ann", "verbatim=True")
    assert model.ids_of(["ann", "Ann"]) == [1, 0]
    for _ in range(2):
        model.forget("ann", verbatim=True)
        assert model.ids_ == all_but(1)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (None, "NoneType"),
        ([17, None], "NoneType"),
        (np.nan, "float"),
        (pd.Series([17, None]), "float"),
        (np.arange(12) < 1, "a mask"),
        (pd.Series([False, True]), "a mask"),
        (pd.DataFrame({"customer": [17]}), "cannot be a table"),
        (pd.Series([17, 3, 4], index=list("abc")), "cannot be a row"),
        ({17: "done"}, "cannot be a mapping"),
    ],
)
def test_what_names_nobody_is_refused(names, message):
    assert_refused(fitted(FRAME, subjects=CUSTOMERS), names, message)


@pytest.mark.parametrize("rows", [X, FRAME, FRAME.set_axis(range(1, 13))])
@pytest.mark.parametrize("name", [3, 5000, "ann"])
@pytest.mark.parametrize("verbatim", [False, True])
def test_a_row_number_is_never_read_as_a_person(rows, name, verbatim):
    with pytest.raises(ValueError, match="no subjects and no ids"):
        fitted(rows).forget(name, verbatim=verbatim)


def test_a_record_with_no_subject_is_its_own_under_the_id_that_it_was_given(tmp_path):
    original = fitted(ids=range(12))
    original.add(X[:1], Y[:1])
    for model in descendants(original, tmp_path):
        for _ in range(2):
            model.forget([3, 999])
            assert model.ids_ == [*all_but(3), 12]
        assert_refused(model, 12, "row number")
    model = fitted()
    model.add(X[:1], Y[:1], ids=[5000])
    assert_refused(model, 3, "row number")
    assert model.ids_of(5000) == [5000]


def test_where_some_have_subjects_a_word_names_the_rest_and_a_number_does_not():
    model = fitted(ids=[f"order {key}" for key in range(12)], subjects=[None, *CUSTOMERS[1:]])
    assert_refused(model, "order 1", "id of a record that has one")
    for _ in range(2):
        assert model.forget("order 0").certificate.size == 11
    for ids in (None, range(12)):
        model = fitted(ids=ids, subjects=[None if key in (3, 11) else each for key, each in enumerate(CUSTOMERS)])
        assert_refused(model, 3, "a record that has no subject")
        assert_refused(model, 11, "a record that has no subject")
        model.forget([3, 11], verbatim=True)
        assert model.ids_ == all_but(1, 6)


def test_labels_matter_only_for_records_with_no_subject():
    shuffled = FRAME.set_axis(range(28, 16, -1))
    assert fitted(shuffled, subjects=CUSTOMERS).ids_of(17) == [0, 2, 5]
    assert_refused(fitted(shuffled, subjects=[*CUSTOMERS[:11], None]), 17, "pandas label")


@pytest.mark.parametrize(
    ("index", "subject", "name"),
    [
        ([f"Zebedee{key}" for key in range(12)], "ann", "zebedee11"),
        ([str(1000 + key) for key in range(12)], 1, 1011),
        (pd.MultiIndex.from_arrays([range(1000, 1012), ["Zebedee"] * 12]), 1, 1011),
        (range(1000, 1012), "ann", " 1011"),
        (range(12), "ann", "11"),
    ],
)
def test_any_spelling_of_a_label_or_number_of_a_record_with_no_subject_is_refused(index, subject, name, tmp_path):
    frame = FRAME.set_axis(index)
    original = fitted(frame[:11], Y[:11], subjects=[subject] * 10 + [None])
    assert original.ids_of(name) == []
    original.add(frame[11:], Y[11:])
    for model in descendants(original, tmp_path):
        assert_refused(model, name, "a record that has no subject")
        model.delete(11, by="position")
        assert model.ids_of(name) == []
        assert b"zebedee11" not in reachable_bytes(model).lower()


def test_any_spelling_of_the_id_of_a_record_with_a_subject_is_refused():
    model = fitted(ids=[f"Order {key}" for key in range(12)], subjects=["ann", "bob"] * 6)
    assert_refused(model, "order 5", "id of a record that has one")
    model.add(X[:1], Y[:1], ids=["Zebedee"], subjects=["cy"])
    assert_refused(model, "zebedee", "id of a record that has one")
    model.forget("cy")
    assert b"zebedee" not in reachable_bytes(model).lower()


@pytest.mark.parametrize("name", ["", " ", "\u202a"])
def test_a_blank_string_names_nobody(name):
    assert_refused(fitted(subjects=["ann"] * 12), name, "blank string")


def test_a_request_is_read_the_same_after_the_last_subject_is_gone(tmp_path):
    original = fitted(ids=range(100, 112))
    original.add(X[:1], Y[:1], ids=[500], subjects=["ann"])
    original.forget("ann")
    for model in descendants(original, tmp_path):
        assert model.forget("ann").certificate.size == 12
        assert_refused(model, TOKEN, "subjects have the type str")
        assert_refused(model, 100, "a record that has no subject")


@pytest.mark.parametrize(
    "column",
    [
        [2**60 + 1, None],
        [np.int64(2**60 + 1), np.nan],
        pd.Series([2**60 + 1, None], dtype="Int64"),
        pd.Index([2**60 + 1, None], dtype="Int64"),
        pl.Series([2**60 + 1, None]),
        pa.array([2**60 + 1, None]),
        np.ma.array([2**60 + 1, 0], mask=[False, True]),
    ],
)
def test_a_missing_subject_is_none_and_the_others_keep_their_digits(column):
    assert fitted(X[:2], Y[:2], subjects=column).subjects_ == {0: 2**60 + 1}


@pytest.mark.parametrize(
    ("subjects", "message"),
    [
        ("customer", "not its name"),
        ([1], "one entry for each"),
        ({1, 2}, "cannot be a set"),
        ([1.0, np.nan], "Int64"),
        ([True, False], "bool"),
        ([1, "1"], "one type"),
        ([" ", " "], "blank string|one type"),
        (FRAME[:2], "cannot be a table"),
        (pd.Series([1, 2], index=[1, 0]), "another index"),
    ],
)
@every_model
def test_bad_subjects_are_refused_whole(make, subjects, message):
    model = make().fit(FRAME, Y, subjects=CUSTOMERS)
    before = contents(model)
    for call in (model.fit, model.add):
        with pytest.raises(ValueError, match=message):
            call(FRAME[:2], Y[:2], subjects=subjects)
        assert contents(model) == before


def test_added_subjects_have_the_type_of_the_fitted_ones():
    with pytest.raises(ValueError, match="int and str"):
        fitted(subjects=CUSTOMERS).add(X[:1], Y[:1], subjects=["17"])


@pytest.mark.parametrize("name", ["descent", "logistic"])
@pytest.mark.parametrize(
    "request_", [lambda model: model.forget("P17"), lambda model: model.add(X[:2], Y[:2], subjects=["P17", "New"])]
)
def test_an_interrupt_leaves_each_record_its_subject(name, request_):
    original = MODELS[name]().fit(X, Y, subjects=[f"P{each}" for each in CUSTOMERS])
    after = copy.copy(original)
    request_(after)
    states = [original.subjects_, after.subjects_]
    seen = set()
    for line in itertools.count(1, 3 if name == "descent" else 11):
        model = copy.copy(original)
        finished = not interrupted(partial(request_, model), line)
        seen.add(states.index(model.subjects_))
        assert list(model.subjects_) == model.ids_
        model.forget(["P17", "New"])
        assert model.ids_ == all_but(0, 2, 5)
        assert not any(trace in reachable_bytes(model._state.subjects).lower() for trace in (b"p17", b"new"))
        if finished:
            break
    assert seen == {0, 1}


def test_subjects_are_routed_through_a_search():
    with sklearn.config_context(enable_metadata_routing=True):
        estimator = certified.Ridge().set_fit_request(subjects=True)
        search = GridSearchCV(estimator, {"alpha": [1, 2]}, cv=2, error_score="raise")
        search.fit(FRAME, Y, subjects=pd.Series(CUSTOMERS))
    assert search.best_estimator_.ids_of(17) == [0, 2, 5]
