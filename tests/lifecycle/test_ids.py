"""No unlearner guesses who is meant, or gives one person's id to another."""

import copy
import inspect
import itertools
import pickle
import uuid
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import certified
import empirical
from tests.lifecycle.support import KINDS, X, Y, load, network, stored_rows
from tests.support import interrupted, reachable_bytes

AMBIGUOUS = "could be a label or a position"
SHUFFLED = [5, 0, 7, 3, 11, 1, 9, 2, 10, 4, 8, 6]
INDEXES = {
    "customers": pd.RangeIndex(1, 13),
    "shuffled": pd.Index(SHUFFLED),
    "far away": pd.Index(range(5000, 5012)),
    "floats": pd.Index(np.arange(1.0, 13)),
    "nullable": pd.Index(range(1, 13), dtype="Int64"),
    "categories": pd.CategoricalIndex(SHUFFLED),
    "digits": pd.Index([f"{n:04}" for n in range(1, 13)]),
    "two levels": pd.MultiIndex.from_product([range(1, 7), ["spring", "autumn"]]),
}
WORDY_INDEXES = {
    "names": pd.Index([f"customer {n}" for n in range(12)]),
    "dates": pd.date_range("2020-01-01", periods=12, unit="ns"),
    "nanoseconds": pd.date_range("2020-01-01", periods=12, freq="ns"),
    "durations": pd.to_timedelta(range(12), unit="D"),
    "zoned dates": pd.date_range("2020-01-01", periods=12, tz="UTC"),
    "uuids": pd.Index([uuid.UUID(int=n) for n in range(12)]),
}


def frame(index=None, rows=X):
    return pd.DataFrame(rows, columns=list("abc"), index=index)


def all_but(*gone):
    return [key for key in range(12) if key not in gone]


def descendants(model, folder):
    """The model, and each way of making another that holds its records."""
    model.save(folder / "model")
    found = [model, load(folder / "model"), pickle.loads(pickle.dumps(model)), copy.copy(model), model.retrained()]
    if hasattr(model, "from_model"):
        found.append(type(model).from_model(model))
    return found


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_a_number_is_refused_until_it_is_called_a_label_or_a_position(make, index, tmp_path):
    fitted = make().fit(frame(index), Y)
    rows = stored_rows(fitted)
    for model in descendants(fitted, tmp_path):
        for ids in (2, [2], np.array([2])):
            with pytest.raises(ValueError, match=AMBIGUOUS):
                model.delete(ids)
        assert model.ids_ == all_but()
        model.delete(index[4], by="label")
        model.delete(2, by="position")
        model.delete(index[[7, 8]], by="label")
        assert model.ids_ == list(model.index_labels_) == all_but(2, 4, 7, 8)
        np.testing.assert_array_equal(stored_rows(model), rows[model.ids_])


@pytest.mark.parametrize("index", WORDY_INDEXES.values(), ids=WORDY_INDEXES)
def test_a_number_is_a_position_where_no_label_is_a_number(make, index, tmp_path):
    for model in descendants(make().fit(frame(index), Y), tmp_path):
        model.delete(2)
        with pytest.raises(ValueError, match=f"{AMBIGUOUS}|must be ints"):
            model.delete(index[4])
        model.delete(index[4], by="label")
        model.delete(index[[7, 8]], by="label")
        assert model.ids_ == all_but(2, 4, 7, 8)


def test_a_repeated_request_for_a_label_never_falls_to_the_position(make):
    model = make().fit(frame(range(1, 13)), Y)
    model.delete(5, by="label")
    with pytest.raises(ValueError, match=AMBIGUOUS):
        model.delete(5)
    with pytest.raises(ValueError, match="unknown label"):
        model.delete(5, by="label")
    assert model.ids_ == all_but(4)


def test_a_record_whose_label_is_its_position_needs_no_settling(make):
    model = make().fit(frame(SHUFFLED), Y)
    model.delete(3)
    assert model.ids_ == all_but(3)


@pytest.mark.parametrize("table", [X, frame(), pl.DataFrame(X)], ids=["array", "pandas", "polars"])
def test_the_index_of_y_counts_too(make, table):
    model = make().fit(table, pd.Series(Y, index=SHUFFLED))
    with pytest.raises(ValueError, match=AMBIGUOUS):
        model.delete(0)
    model.delete(0, by="label")
    assert model.ids_ == all_but(1)


def test_two_indexes_that_disagree_are_both_kept(make):
    model = make().fit(frame(WORDY_INDEXES["names"]), pd.Series(Y, index=SHUFFLED))
    with pytest.raises(ValueError, match=AMBIGUOUS):
        model.delete(0)
    model.delete(("customer 1", 0), by="label")
    assert model.ids_ == all_but(1)


def test_a_label_that_records_share_is_refused_until_one_is_left(make):
    model = make().fit(frame([*range(6), *range(6)]), Y)
    with pytest.raises(ValueError, match=AMBIGUOUS):
        model.delete(2)
    with pytest.raises(ValueError, match="label of 2 records"):
        model.delete(2, by="label")
    assert [key for key, label in model.index_labels_.items() if label == 2] == [2, 8]
    model.delete(2, by="position")
    model.delete(2, by="label")
    assert model.ids_ == all_but(2, 8)


def test_row_numbers_as_the_index_are_labels_and_positions_alike(make, tmp_path):
    for model in descendants(make().fit(frame(), Y), tmp_path):
        model.add(frame(rows=X[:1]), Y[:1])
        model.delete(0)
        model.delete(1, by="label")
        model.delete(2, by="position")
        assert (model.ids_, model.index_labels_) == ([*range(3, 13)], {})


def test_given_ids_are_never_ambiguous_and_never_taken_for_labels(make):
    for model in (make().fit(frame(SHUFFLED), Y, ids=range(12)), make().fit(X, Y)):
        with pytest.raises(ValueError, match="unknown label"):
            model.delete(0, by="label")
        model.delete(0)
        assert model.ids_ == all_but(0)


def test_an_added_frame_brings_its_labels(make):
    model = make().fit(frame(), Y)
    model.add(frame([4, 900], X[:2]), Y[:2])
    for key in (4, 12, 13):
        with pytest.raises(ValueError, match=AMBIGUOUS):
            model.delete(key)
    with pytest.raises(ValueError, match="label of 2 records"):
        model.delete(4, by="label")
    model.delete(4, by="position")
    model.delete([4, 900, 5], by="label")
    assert (model.ids_, model.index_labels_) == (all_but(4, 5), {})


def test_a_lone_row_labelled_zero_keeps_its_label_among_labelled_records(make):
    model = make().fit(frame(range(1, 13)), Y)
    model.add(frame([0], X[:1]), Y[:1])
    model.delete(0, by="label")
    assert model.ids_ == all_but()


def test_a_label_goes_with_its_record_and_reaches_no_release(make, tmp_path):
    model = make().fit(frame([f"someone-{n:02}" for n in range(12)]), Y)
    assert b"someone" not in pickle.dumps(model.release_) + reachable_bytes(model.release_)

    def holders():
        model.save(tmp_path / "model")
        return (tmp_path / "model").read_bytes(), pickle.dumps(model), reachable_bytes(model)

    for label, request in {
        b"someone-03": partial(model.delete, 3),
        b"someone-07": partial(model.delete, "someone-07", by="label"),
    }.items():
        assert all(label in held for held in holders())
        request()
        assert not any(label in held for held in holders())


@pytest.mark.parametrize("kind", ["descent", "central"])
@pytest.mark.parametrize(
    "request_",
    [lambda model: model.delete([3, 9], by="label"), lambda model: model.add(frame([40, 41], X[:2]), Y[:2])],
    ids=["delete", "add"],
)
def test_an_interrupt_leaves_each_record_its_label(kind, request_):
    fitted = KINDS[kind]().fit(frame(range(1, 13)), Y)
    sizes = set()
    for line in itertools.count(1, 7):
        model = copy.copy(fitted)
        model.delete(1, by="label")
        finished = not interrupted(partial(request_, model), line)
        labels = model.index_labels_
        assert labels == {key: key + 1 if key < 12 else key + 28 for key in model.ids_}
        sizes.add(len(labels))
        model.delete(list(labels.values()), by="label")
        assert model.ids_ == []
        if finished:
            break
    assert len(sizes) == 2


@pytest.mark.parametrize("by", [None, "label", "position"])
@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (pd.DataFrame([[5, 6, 7]]), "cannot be a table"),
        (pl.DataFrame({"id": [1]}), "cannot be a table"),
        (pa.table({"id": [1]}), "cannot be a table"),
        (pd.Series([5, 6, 7], index=list("abc")), "cannot be a row"),
        ({1: "done", 2: "pending"}, "cannot be a mapping"),
        (True, "a mask"),
        ([False, True], "a mask"),
        (np.arange(12) < 1, "a mask"),
        (pd.Series([False, True]), "a mask"),
        (pd.array([False, True]), "a mask"),
        (pl.Series([False, True]), "a mask"),
        (np.array([1, 2], "datetime64[ns]"), "datetime64|unknown label"),
        (np.array([1, 2], "timedelta64[ns]"), "timedelta64|unknown label"),
    ],
)
def test_what_only_iterates_as_ids_is_refused(make, ids, message, by):
    model = make().fit(frame(), Y)
    with pytest.raises(ValueError, match=message):
        model.delete(ids, by=by)
    assert model.ids_ == all_but()


@pytest.mark.parametrize("kind", [set, tuple, iter, np.array, pd.Series, pd.Index, pl.Series, pa.array])
def test_ids_come_in_any_sequence(make, kind):
    model = make().fit(frame(), Y)
    model.delete(kind([1, 2, 5]))
    assert model.ids_ == all_but(1, 2, 5)


def test_by_is_checked(make):
    with pytest.raises(ValueError, match="by must be one of 'label', 'position'"):
        make().fit(X, Y).delete(0, by="index")


def test_an_erased_id_is_never_handed_out(make, tmp_path):
    fitted = make().fit(X, Y, ids=range(1, 13))
    fitted.delete(12)
    fitted.add(X[:1], Y[:1], ids=[20])
    fitted.delete(20)
    for model in descendants(fitted, tmp_path):
        model.add(X, Y)
        assert min(model.ids_[11:]) > 20


def test_the_counter_does_not_give_away_the_largest_erased_id(make):
    headers = []
    for largest in (2**29, 987_654_321):
        model = make().fit(X, Y, ids=[*range(11), largest])
        model.delete(largest)
        headers.append(model.__getstate__()[1][0])
    assert headers[0]["next_id"] == headers[1]["next_id"] > 987_654_321


def test_uuids_stay_uuids_and_apart_from_their_text(make, tmp_path):
    class DriversUUID(uuid.UUID):
        pass

    ids = [uuid.UUID(int=n) for n in range(11)]
    ids.append(str(ids[0]))
    for model in descendants(make().fit(X, Y, ids=pd.Series(ids)), tmp_path):
        model.delete(ids[0])
        model.delete([DriversUUID(int=1)])
        assert model.ids_ == ids[2:]


def test_clients_follow_the_same_rules(tmp_path):
    clients = [1, 2, uuid.UUID(int=7)] * 4
    fitted = empirical.FedAvg(network(), rounds=1).fit(frame(SHUFFLED), Y, clients=pd.Series(clients, SHUFFLED))
    for model in descendants(fitted, tmp_path):
        model.delete(2)  # clients were named, so the index says nothing about them
        model.add(X[:2], Y[:2])
        assert model.ids_ == [1, uuid.UUID(int=7), 3, 4]
    for bad, message in [(frame(), "table"), (dict(enumerate(clients)), "mapping"), (Y > 0, "is a bool")]:
        with pytest.raises(ValueError, match=f"clients.*{message}"):
            fitted.fit(X, Y, clients=bad)


def test_deleting_a_class_drops_its_labels():
    model = KINDS["central"]().fit(frame(range(1, 13)), Y)
    model.delete_class(0)
    assert list(model.index_labels_) == model.ids_ == np.flatnonzero(Y).tolist()


@pytest.mark.parametrize("name", ["ids", "clients", "subjects", "sample_weight"])
def test_a_column_in_another_order_than_the_records_is_refused(make, name):
    if name not in inspect.signature(make().fit).parameters:
        name = "ids"
    column = pd.Series(range(100, 112))
    shuffled = frame().iloc[SHUFFLED]
    with pytest.raises(ValueError, match=f"{name} has another index"):
        make().fit(shuffled, Y, **{name: column})
    model = make().fit(shuffled, Y, **{name: column.loc[shuffled.index]})
    with pytest.raises(ValueError, match=f"{name} has another index"):
        model.add(shuffled[:2], Y[:2], **{name: column[:2] + 50})
    assert len(model.ids_) == 12


def test_a_customers_number_is_not_taken_for_a_row_number():
    model = certified.LogisticRegression().fit(X, Y, subjects=[2, 2, *range(10, 20)])
    with pytest.raises(ValueError, match="a subject or a row number"):
        model.delete(2)
    model.delete(2, by="position")
    assert model.ids_ == all_but(2)
    model = certified.LogisticRegression().fit(X, Y, ids=range(12), subjects=[2, 2, *range(10, 20)])
    assert model.delete(2).certificate.size == 11


def test_records_do_not_slip_in_without_a_subject_where_all_have_one():
    model = certified.LogisticRegression().fit(X, Y, subjects=list("aabbccddeeff"))
    with pytest.raises(ValueError, match="`forget` would miss these"):
        model.add(X[:1], Y[:1])
    assert model.add(X[:1], Y[:1], subjects=[None]).certificate.size == 13


@pytest.mark.parametrize("name", ["ids", "clients", "subjects"])
def test_the_records_index_in_another_order_is_refused(make, name):
    if name not in inspect.signature(make().fit).parameters:
        name = "ids"
    source = frame(range(1, 13))
    shuffled = source.iloc[SHUFFLED]
    with pytest.raises(ValueError, match=f"{name} is the records' index in another order"):
        make().fit(shuffled, Y, **{name: source.index})
    for index in (shuffled.index, shuffled.index.astype("Int64"), source.index + 100):
        model = make().fit(shuffled, Y, **{name: index})
        assert (list(model.subjects_.values()) if name == "subjects" else model.ids_) == index.tolist()


@pytest.mark.parametrize("fitted_on", [frame(), X], ids=["frame", "array"])
def test_no_row_of_the_source_table_is_read_as_names(make, fitted_on):
    source = pd.DataFrame(np.arange(60).reshape(12, 5) % 12, columns=[*"abc", "target", "customer"])
    model = make().fit(fitted_on, Y, ids=range(12))
    rows = [source.loc[7], source.loc[7, ["a", "b"]], source.loc[7, ["target", "customer"]], next(source.itertuples())]
    if fitted_on is not X:
        rows.append(source.rename(index=str).loc["7"])
    for row, request in itertools.product(rows, [model.delete, getattr(model, "forget", model.delete)]):
        with pytest.raises(ValueError, match="cannot be a row"):
            request(row)
    model.delete(source.loc[[2, 1], "a"])
    model.delete(pd.Series([0, 1], ["ann", "bob"], name="customer"))
    assert model.ids_ == all_but(0, 1, 5, 10)


def test_an_id_is_never_taken_for_a_position(make, tmp_path):
    for model in descendants(make().fit(frame(range(1, 13)), Y, ids=range(1, 13)), tmp_path):
        with pytest.raises(ValueError, match="keeps no positions"):
            model.delete(1, by="position")
        with pytest.raises(ValueError, match="may still be here"):
            model.delete(1, by="label")
        model.add(frame([4, 900], X[:2]), Y[:2])
        with pytest.raises(ValueError, match="could be a label or an id"):
            model.delete(4)
        with pytest.raises(ValueError, match="one record's label and another's id"):
            model.delete(4, by="label")
        model.delete(4, by="id")
        model.delete(900, by="label")
        assert (model.ids_, model.index_labels_) == ([1, 2, 3, *range(5, 13), 16], {16: 4})
    with pytest.raises(ValueError, match="by='id' is for a model whose fit was given ids"):
        make().fit(frame(range(1, 13)), Y).delete(1, by="id")


def test_a_mask_of_zeros_and_ones_names_no_subject():
    model = KINDS["descent"]().fit(X, Y, subjects=[0, 1, 1, *range(2, 11)])
    for mask in (pd.Series(np.arange(12) > 8).astype(int), [0] * 12, np.ones(13, int), iter([0, 0, 1])):
        with pytest.raises(ValueError, match="like a mask"):
            model.forget(mask)
    assert (model.ids_of([1, 1]), model.ids_of(iter([0, 1])), model.ids_) == ([1, 2], [0, 1, 2], all_but())


@pytest.mark.parametrize(
    "wrap",
    [pa.array, lambda array: pa.chunked_array([array]), lambda array: pd.Series(pd.arrays.ArrowExtensionArray(array))],
)
def test_arrows_uuids_are_uuids(make, wrap):
    ids = [uuid.UUID(int=n) for n in range(12)]
    array = pa.array([key.bytes for key in ids], pa.uuid())
    model = make().fit(X, Y, ids=wrap(array))
    model.delete(wrap(array[:2]))
    assert model.ids_ == ids[2:]


def test_an_id_of_the_wrong_type_does_not_read_as_erased(make):
    with pytest.raises(ValueError, match="has the type str, but the current ids have the type int") as caught:
        make().fit(X, Y).delete("7")
    assert "already" not in str(caught.value)
    assert "forget" not in str(caught.value)


def test_a_subject_given_to_delete_is_sent_to_forget():
    with pytest.raises(ValueError, match="use `forget`"):
        KINDS["descent"]().fit(X, Y, subjects=list("aabbccddeeff")).delete("a")
