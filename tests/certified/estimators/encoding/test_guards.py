"""Tables that could lose a column's effect or show somebody's value, and what the user is told."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from certified import LogisticRegression, Ridge


@pytest.mark.filterwarnings("ignore:no value of column")
@pytest.mark.parametrize("estimator", [Ridge, LogisticRegression])
@pytest.mark.parametrize("purged", [False, True])
def test_a_release_with_no_parameters_still_serves_requests(estimator, purged):
    X = pd.DataFrame({"town": list("aaaabbbb")})
    model = estimator(fit_intercept=False).fit(X, [0, 1] * 4)
    assert model.release_.params.size == 0
    if purged:
        model.purge()
    else:
        model = pickle.loads(pickle.dumps(model))
    assert model.delete(7).certificate.size == 7
    model.purge()
    assert model.add(X[:1], [1]).params.tobytes() == model.retrained().release_.params.tobytes()
    assert model.encoded_feature_names_.tolist() == ["town=a"]


STAMPS = pa.array([1577840523123456789, 1, None] * 10, pa.timestamp("ns")).dictionary_encode()


@pytest.mark.parametrize("beside", [{}, {"age": 1}], ids=["alone", "beside another"])
@pytest.mark.parametrize(
    "cells",
    [
        pd.cut([5, 15, 99] * 10, [0, 10, 20]),
        pd.Categorical.from_codes([0, 1, -1] * 10, [2**60 + 1, 2**60 + 3]),
        pd.arrays.ArrowExtensionArray(STAMPS),
    ],
    ids=["intervals", "large integers", "timestamps"],
)
def test_a_records_category_does_not_depend_on_its_batch(cells, beside):
    X = pd.DataFrame({"x": cells} | beside)
    schema = Ridge().fit(X, range(30)).release_.schema
    whole = schema.read(X).marks
    assert len(set(whole)) == 3
    for size in (1, 2, 3, 16):
        assert schema.read(X[:size]).marks == whole[:size]


@pytest.mark.parametrize("size", [1, 30])
@pytest.mark.parametrize("arrived", [1, 1.0, pd.Timestamp("2020-01-01")])
@pytest.mark.parametrize(
    "library", [pd.DataFrame, lambda cells: pd.DataFrame(cells, dtype="category"), pl.DataFrame, pa.table]
)
def test_a_column_of_strings_takes_no_numbers_or_dates(library, arrived, size):
    model = pickle.loads(pickle.dumps(Ridge().fit(library({"postcode": ["01", "02"] * 10}), range(20))))
    bad = library({"postcode": [arrived] * size})
    for call in (model.predict, lambda X: model.add(X, range(size))):
        with pytest.raises(ValueError, match="column 'postcode' must hold a string"):
            call(bad)
    assert len(model.ids_) == 20


def test_categories_that_were_numbers_may_arrive_as_plain_numbers():
    X = pd.DataFrame({"shop": [1, 2] * 10})
    model = Ridge().fit(X.astype("category"), [0, 1] * 10)
    assert model.predict(X[:2]).round().tolist() == [0, 1]


SALARIES = np.random.default_rng(0).normal(5e4, 1e4, (60, 1))


@pytest.mark.parametrize(("min_frequency", "needed"), [(1, 5), (20, 20)])
def test_the_centres_need_enough_subjects(min_frequency, needed):
    subjects = [number // 2 for number in range(60)]
    model = Ridge(min_frequency=min_frequency).fit(SALARIES, range(60), subjects=subjects)
    for left in range(29, 0, -1):
        centre = model.forget([left]).centres[0]
        assert centre == (pytest.approx(5e4, abs=1e4) if left >= needed else 0)


@pytest.mark.parametrize(
    ("settings", "rows", "more"),
    [
        ({}, 1, {"sample_weight": [1e6]}),
        ({}, 200, {"subjects": ["Ann"] * 200}),
        ({"class_weight": {0: 1, 1: 1, 2: 1e6}}, 1, {}),
    ],
    ids=["weight", "rows", "class"],
)
def test_the_centres_are_withheld_while_one_subject_outweighs_the_rest(settings, rows, more):
    model = LogisticRegression(standardize=True, **settings).fit(SALARIES, [0, 1] * 30)
    before = model.release_.centres[0]
    assert before == pytest.approx(5e4, abs=5e3)
    assert not model.add(np.full((rows, 1), 83217.0), [2] * rows, **more).centres.any()
    assert not model.retrained().release_.centres.any()
    assert model.delete(range(60, 60 + rows)).centres[0] == before


def test_a_number_that_all_its_holders_share_is_no_fill_value():
    X = np.r_[np.full(6, 73_519.0), np.full(40, np.nan)][:, None]
    assert Ridge().fit(X, range(46)).release_.schema.fills == ((0, 0.0),)


def test_the_width_of_saved_indices_does_not_show_deleted_records(tmp_path):
    rest = sparse.random_array((100, 30), density=0.1, rng=0).toarray()
    model = Ridge().fit(sparse.csr_array(np.r_[np.ones((100, 30)), rest]), range(200))
    model.delete(range(100))
    widths = []
    for name, each in (("ours.npz", model), ("fresh.npz", model.retrained())):
        each.save(tmp_path / name)
        with np.load(tmp_path / name) as saved:
            widths.append((saved["indices"].dtype, saved["indptr"].dtype))
    assert widths[0] == widths[1]


@pytest.mark.parametrize("subjects", [None, range(900)])
def test_a_column_of_mostly_rare_values_is_warned_of(subjects):
    X = pd.DataFrame({"mail": [f"user{number}@example.com" for number in np.random.default_rng(0).choice(300, 900)]})
    with pytest.warns(UserWarning, match=r"column 'mail'.*no effect on \d+% .*lower min_frequency") as warned:
        Ridge().fit(X, range(900), subjects=subjects)
    (message,) = (str(each.message) for each in warned)
    assert ("pass it as subjects=" in message) == (subjects is None)
    assert "example.com" not in message


def test_an_identifier_is_warned_of_even_if_few_records_are_pooled():
    X = pd.DataFrame({"customer": [f"c{number}" for number in [*range(10)] * 20 + [*range(10, 50)]]})
    with pytest.warns(UserWarning, match="column 'customer'.*identifier, yet the release lists 10 ") as warned:
        Ridge().fit(X, range(240))
    assert "no effect" not in str(warned[0].message)


def test_a_long_tail_and_a_blank_column_are_not_warned_of(recwarn):
    towns = [f"t{number}" for number in [*range(10)] * 100 + [*range(10, 50)]]
    Ridge().fit(pd.DataFrame({"town": towns, "nothing": None}), range(1040))
    assert not recwarn.list


def test_a_column_of_text_is_not_advised_to_be_named_in_text():
    with pytest.warns(UserWarning, match="no value of column 'note'") as warned:
        Ridge(text=["note"]).fit(pd.DataFrame({"note": ["hello", "there"]}), [0, 1])
    assert "`text`" not in str(warned[0].message)


def test_a_refit_replaces_either_penalty_by_the_other():
    X, y = SALARIES / 1e4, [0, 1] * 30
    model = LogisticRegression(C=2).fit(X, y)
    for settings in ({"alpha": 3}, {"C": 0.01}):
        fresh = LogisticRegression(**settings).fit(X, y)
        assert model.refit(**settings).get_params() == fresh.get_params()
        assert model.release_.params.tobytes() == fresh.release_.params.tobytes()
    with pytest.raises(ValueError, match="not both"):
        model.refit(C=2, alpha=3)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("cells", "parser"), [([1, 2], "to_numeric"), (list(pd.date_range("2020", periods=2)), "to_datetime")]
)
def test_a_string_for_a_quantity_names_its_column_and_a_parser(cells, parser, library):
    model = Ridge().fit(library({"age": [3, 4], "x": cells}), [0, 1])
    with pytest.raises(ValueError, match=f"column 'x'.*{parser}") as error:
        model.add(library({"age": [3], "x": ["secret"]}), [1])
    assert "secret" not in str(error.value)
