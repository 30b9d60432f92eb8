"""Every unlearner reads every library's frames, and matches their columns by name."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import certified
from tests.lifecycle.support import X, Y, load, stored_rows

LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
NAMES = {
    "mixed": ["earned", "spent", 2024],
    "numbers": [0, 1, 2],
    "a number and its text": ["1", 1, 1.5],
    "two levels": [("earned", 2023), ("earned", 2024), ("spent", 2024)],
    "dates": list(pd.date_range("2020-01-01", periods=3)),
}


def table(library, names, order=(0, 1, 2)):
    return library({names[column]: X[:, column] for column in order})


def check_matching(model, reordered, folder):
    model.save(folder / "model")
    for each in (model, load(folder / "model"), pickle.loads(pickle.dumps(model))):
        added = each.add(reordered, Y)
        for release in (added, pickle.loads(pickle.dumps(added))):
            np.testing.assert_allclose(release.decision_function(reordered), release.decision_function(X), atol=1e-6)
        np.testing.assert_array_equal(stored_rows(each)[12:], stored_rows(each)[:12])


@pytest.mark.parametrize("later", LIBRARIES.values(), ids=LIBRARIES)
@pytest.mark.parametrize("first", LIBRARIES.values(), ids=LIBRARIES)
def test_columns_are_matched_by_name_across_libraries(make, first, later, tmp_path):
    model = make().fit(table(first, "abc"), Y)
    check_matching(model, table(later, "abc", [2, 0, 1]), tmp_path)
    with pytest.raises(ValueError, match=r"fitted with, but it lacks \['c'\] and also has \['z'\]"):
        model.predict(table(later, "abz"))


@pytest.mark.parametrize("names", NAMES.values(), ids=NAMES)
def test_names_need_not_be_strings(make, names, tmp_path):
    model = make().fit(table(pd.DataFrame, names), Y)
    check_matching(model, table(pd.DataFrame, names, [2, 0, 1]), tmp_path)


def test_an_estimator_names_its_coefficients_whatever_the_columns_are_called():
    for names, expected in [(NAMES["mixed"], ["earned", "spent", "2024"]), (NAMES["numbers"], ["x0", "x1", "x2"])]:
        model = certified.Ridge().fit(table(pd.DataFrame, names), Y)
        assert list(model.encoded_feature_names_) == expected
        assert not hasattr(model, "feature_names_in_")  # which scikit-learn has only for strings


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (pd.DataFrame(X, columns=list("aab")), "two columns of the same name"),
        (pa.table(list(X.T), names=list("aab")), "two columns of the same name"),
        (pl.LazyFrame(X), "collect it"),
        (pa.record_batch({"a": X[:, 0]}), "collect it"),
        (pd.DataFrame(index=range(12)), "0 feature"),
        (pl.DataFrame({"a": X[:, 0], "tags": [[1, 2]] * 12}), "column 'tags'"),
        (pd.DataFrame({"a": X[:, 0], "tags": [[1, 2]] * 12}), "column 'tags'"),
        (pl.DataFrame(), "0 feature"),
        (pa.table({"a": X[:, 0], "tags": [{"x": 1}] * 12}), "column 'tags'"),
    ],
)
def test_a_frame_that_cannot_be_read_by_name_is_refused(make, bad, message):
    with pytest.raises(ValueError, match=message):
        make().fit(bad, Y)


@pytest.mark.parametrize(
    "dated",
    [
        pd.DataFrame({"a": X[:, 0], "when": pd.date_range("2020", periods=12)}),
        pl.DataFrame({"a": X[:, 0], "when": np.arange(12).astype("datetime64[D]")}),
        pd.DataFrame({"when": pd.to_timedelta(range(12))}),
    ],
)
def test_only_the_estimators_take_dates(make, dated):
    model = make()
    if isinstance(model, certified.LogisticRegression):
        assert model.fit(dated, Y).encoded_feature_names_[-1] == "when"
    else:
        with pytest.raises(ValueError, match="'when' has dates"):
            model.fit(dated, Y)


@pytest.mark.parametrize(
    "gappy",
    [
        pd.DataFrame({"a": pd.array([1] * 11 + [None])}),
        pd.DataFrame({"a": pd.array([True] * 11 + [None])}),
        pd.DataFrame({"a": pd.Categorical([1] * 11 + [None]), "b": 1}),
        pa.table({"a": pa.array([1] * 11 + [None]).dictionary_encode()}),
        pl.DataFrame({"a": [True] * 11 + [None]}),
        pa.table({"a": [1] * 11 + [None]}),
    ],
)
def test_a_missing_number_is_never_read_as_one(gappy):
    model = certified.Retrain(certified.losses.Logistic(l2=0.2, feature_bound=2.0, radius=10.0))
    with pytest.raises(ValueError, match="row 11 of X has a NaN"):
        model.fit(gappy, Y)


PLANS = ["basic", "plus", None] * 4
TEXT_COLUMNS = {
    "pandas objects": (pd.DataFrame, pd.Series(PLANS, dtype=object)),
    "pandas nullable": (pd.DataFrame, pd.array(PLANS, "string")),
    "pandas categories": (pd.DataFrame, pd.Categorical(PLANS, ["unused", "plus", "basic"])),
    "polars strings": (pl.DataFrame, PLANS),
    "polars categories": (pl.DataFrame, pl.Series(PLANS, dtype=pl.Categorical)),
    "polars enum": (pl.DataFrame, pl.Series(PLANS, dtype=pl.Enum(["unused", "plus", "basic"]))),
    "arrow strings": (pa.table, PLANS),
    "arrow dictionary": (pa.table, pa.array(PLANS).dictionary_encode()),
}


@pytest.mark.parametrize(("library", "plans"), TEXT_COLUMNS.values(), ids=TEXT_COLUMNS)
def test_an_estimator_encodes_text_alike_in_every_library(library, plans):
    plain = pd.DataFrame({"age": X[:, 0], "plan": PLANS})
    expected = certified.LogisticRegression(min_frequency=4).fit(plain, Y)
    model = certified.LogisticRegression(min_frequency=4).fit(library({"age": X[:, 0], "plan": plans}), Y)
    assert list(model.encoded_feature_names_) == ["age", "plan=basic", "plan=plus", "plan=None"]
    np.testing.assert_array_equal(model.coef_, expected.coef_)
    reordered = library({"plan": plans, "age": X[:, 0]})
    np.testing.assert_array_equal(model.decision_function(reordered), expected.decision_function(plain))


@pytest.mark.parametrize("library", LIBRARIES.values(), ids=LIBRARIES)
def test_decimals_are_numbers(library):
    bills = pa.array([Decimal(cents) / 100 for cents in range(12)], pa.decimal128(9, 2))
    column = pd.arrays.ArrowExtensionArray(bills) if library is pd.DataFrame else bills
    model = certified.Ridge(alpha=1e-9).fit(library({"bill": column}), np.arange(12))
    np.testing.assert_allclose(model.coef_, [100], rtol=0.05)
