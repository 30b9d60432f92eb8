"""What each kind of column becomes, and what a release shows of it."""

import datetime as dt
import io
import pickle
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from certified import LogisticRegression, Ridge

NOON = dt.datetime(2021, 3, 4, 12)
DAYS = 18690  # from 1970 to that date


def in_pandas(cell, dtype=None):
    return lambda size: pd.DataFrame({"x": pd.Series([cell, None] * size, dtype=dtype)})


def in_polars(cell, dtype=None):
    return lambda size: pl.DataFrame({"x": pl.Series([cell, None] * size, dtype=dtype)})


def in_arrow(cell, dtype=None):
    return lambda size: pa.table({"x": pa.array([cell, None] * size, dtype)})


def everywhere(cell, arrow_type):
    return [
        in_pandas(cell, object),
        in_pandas(cell, pd.ArrowDtype(arrow_type)),
        in_polars(cell),
        in_arrow(cell, arrow_type),
    ]


IN_TOKYO = pd.Timestamp(NOON, tz="UTC").tz_convert("Asia/Tokyo").to_pydatetime()
QUANTITIES = {
    DAYS + 0.5: [
        *everywhere(NOON, pa.timestamp("s")),
        *everywhere(IN_TOKYO, pa.timestamp("ns", "Asia/Tokyo")),
        *(in_pandas(NOON, f"datetime64[{unit}]") for unit in ("s", "ms", "us", "ns")),
        in_pandas(IN_TOKYO, "datetime64[ns, Asia/Tokyo]"),
        in_polars(NOON, pl.Datetime("ns")),
        in_pandas(pd.Period(NOON, "h"), "period[h]"),
    ],
    DAYS: [
        *everywhere(NOON.date(), pa.date32()),
        in_arrow(NOON.date(), pa.date64()),
        in_pandas(pd.Period(NOON, "D"), "period[D]"),
    ],
    -1.25: [
        *everywhere(dt.timedelta(hours=-30), pa.duration("ms")),
        *(in_pandas(dt.timedelta(hours=-30), f"timedelta64[{unit}]") for unit in ("s", "ns")),
    ],
    9.75: [*everywhere(dt.time(9, 45), pa.time64("ns")), in_arrow(dt.time(9, 45), pa.time32("s"))],
    1234.57: [*everywhere(Decimal("1234.57"), pa.decimal128(9, 2)), in_pandas(1234.57, "Float64")],
    7: [*everywhere(7, pa.int8()), in_pandas(7, "Int64"), in_pandas(7, "float32"), in_pandas(7, "Sparse[float]")],
    1: [in_pandas(True, "boolean"), in_polars(True), in_arrow(True)],
}


@pytest.mark.parametrize(
    ("number", "make"), [(number, make) for number, makers in QUANTITIES.items() for make in makers]
)
def test_a_quantity_is_the_same_number_in_every_library_and_length(number, make):
    schema = Ridge().fit(make(10), np.arange(20)).release_.schema
    assert schema.feature_names == ["x", "x=None"]
    for size in (1, 20):
        cells = schema.read(make(size))
        assert sparse.csr_array(cells.numbers).toarray().ravel().tolist() == [number, 0] * size
        assert list(map(len, cells.marks)) == [0, 1] * size


@pytest.mark.parametrize(
    "cells",
    [
        pd.Categorical([3, 1, None] * 10),
        pd.Categorical([0.1, 2.0, None] * 10),
        pd.Series([True, False, None] * 10, dtype=object),
        pd.cut([1, 5, np.nan] * 10, [0, 2, 9]),
        pd.arrays.IntervalArray.from_tuples([(0, 1), (1, 2), None] * 10),
        pd.Categorical(pd.to_datetime(["2020-01-01", "2021-01-01", None] * 10)),
        pd.array(["a", "", None] * 10, "string"),
    ],
)
def test_a_category_has_the_same_name_in_a_long_frame_and_a_short_one(cells):
    X = pd.DataFrame({"x": cells})
    model = Ridge(alpha=1e-6).fit(X, [1, 2, 3] * 10)
    assert len(model.encoded_feature_names_) == 3
    assert model.encoded_feature_names_[-1] == "x=None"
    np.testing.assert_allclose([model.predict(X[row : row + 1])[0] for row in range(3)], [1, 2, 3], atol=1e-3)


@pytest.mark.parametrize("size", [1, 30])
@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("age", "secret"),
        ("age", NOON),
        ("age", np.inf),
        ("age", 10**309),
        ("joined", 3),
        ("joined", "secret"),
        ("town", ["secret"]),
    ],
)
def test_a_cell_of_the_wrong_kind_is_refused_by_its_columns_name(column, cell, size):
    X = pd.DataFrame({"age": range(30), "joined": pd.date_range("2020", periods=30), "town": "Oslo"})
    model = Ridge().fit(X, range(30))
    bad = X[:size].assign(**{column: pd.Series([cell] * size, dtype=object)})
    with pytest.raises(ValueError, match=column) as error:
        model.add(bad, range(size))
    assert "secret" not in str(error.value)
    assert len(model.ids_) == 30


@pytest.mark.parametrize("size", [1, 30])
@pytest.mark.parametrize("blank", [None, np.nan, pd.NaT])
def test_a_column_of_blanks_may_have_any_dtype(blank, size):
    X = pd.DataFrame({"age": range(30), "joined": pd.date_range("2020", periods=30), "town": "Oslo"})
    model = Ridge(standardize=True).fit(X, range(30))
    blanks = pd.DataFrame(dict.fromkeys(X, [blank] * size))
    np.testing.assert_allclose(model.predict(blanks), 14.5, atol=2)  # no column had a blank, and each takes its mean
    assert model.add(blanks, range(size)).certificate.size == 30 + size


@pytest.mark.parametrize("shape", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_blank_numbers_are_fitted_as_by_an_imputer_with_flags(shape):
    rng = np.random.default_rng(0)
    X = rng.normal([0, 1e6, 5], [1, 1e3, 1e-3], size=(400, 3))
    y = (X - X.mean(axis=0)) @ [1, 1e-3, 1e3]
    X[::10, 1] = X[::200, 2] = np.nan
    given = X.copy()
    model = Ridge(standardize=True).fit(shape(given), y + np.isnan(X[:, 1]))
    peer = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler(), linear_model.Ridge())
    peer.fit(X, y + np.isnan(X[:, 1]))
    assert model.encoded_feature_names_.tolist() == ["x0", "x1", "x1=None", "x2"]  # two blanks get no flag
    complete = ~np.isnan(X[:, 2])
    np.testing.assert_allclose(model.predict(shape(X))[complete], peer.predict(X)[complete], atol=0.1)
    np.testing.assert_array_equal(given, X)


@pytest.mark.parametrize("shape", [np.asarray, sparse.csr_array])
def test_standardising_is_scikit_learns(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 5)) * [1e-9, 0.3, 1, 1e9, 0]
    y = X @ [1e9, 3, 1, 1e-9, 0]
    peer = make_pipeline(StandardScaler(), linear_model.Ridge(alpha=500)).fit(X, y)
    ours = Ridge(alpha=500, standardize=True).fit(shape(X), y).coef_
    np.testing.assert_allclose(ours, peer[1].coef_ / peer[0].scale_, rtol=0.02)


def test_text_is_fitted_much_as_by_tf_idf():
    rng = np.random.default_rng(0)
    chances = 1 / np.arange(1, 61)
    counts = rng.multinomial(8, chances / chances.sum(), 800)
    notes = [", ".join(f"Wörd{word}" for word in np.repeat(range(60), row)) for row in counts]
    y = counts @ rng.normal(size=60)
    model = Ridge(alpha=10, text="note").fit(pl.DataFrame({"note": notes}), y)
    peer = make_pipeline(TfidfVectorizer(), linear_model.Ridge(alpha=10)).fit(notes, y)
    assert model.encoded_feature_names_.tolist() == [f"note={word}" for word in peer[0].get_feature_names_out()]
    ours, theirs = model.predict(pd.DataFrame({"note": notes})), peer.predict(notes)
    assert np.std(ours - theirs) < 0.25 * np.std(theirs)
    plain = make_pipeline(TfidfVectorizer(use_idf=False), linear_model.Ridge(alpha=10)).fit(notes, y).predict(notes)
    assert np.std(ours - theirs) < np.std(plain - theirs)


@pytest.mark.parametrize(
    "cells",
    [
        [f"user{number}@example.com" for number in range(60)],
        [f"{number:06}" for number in range(60)],
        [f"my own words, number {number}" for number in range(60)],
        pd.date_range("2020", periods=60).astype(str).tolist(),
    ],
    ids=["addresses", "customer ids", "free text", "dates"],
)
def test_a_release_lists_nobodys_value_however_many_rows_they_have(cells):
    X = pd.DataFrame({"private": cells * 6, "age": np.arange(360)})
    with pytest.warns(UserWarning, match="no value of column 'private'") as warned:
        model = LogisticRegression().fit(X, np.arange(360) % 2, subjects=list(range(60)) * 6)
    assert model.encoded_feature_names_.tolist() == ["age"]
    shown = pickle.dumps(model.release_) + str(warned[0].message).encode()
    assert not [cell for cell in cells if cell.encode() in shown]
    assert warned[0].filename == __file__


@pytest.mark.parametrize(
    ("fifth", "listed"),
    [({}, True), ({"subjects": [4]}, True), ({"subjects": [3]}, False), ({"sample_weight": [0]}, False)],
)
def test_min_frequency_counts_subjects_who_have_weight(fifth, listed):
    X = pd.DataFrame({"town": ["Suva"] * 4 + ["Oslo"] * 6})
    model = Ridge().fit(X, range(10), subjects=range(10))
    model.add(X[:1], [1], **{"subjects": [None]} | fifth)
    assert ("town=Suva" in model.encoded_feature_names_) == listed


@pytest.mark.parametrize("min_frequency", [1, 5])
@pytest.mark.parametrize("rows", [1, 20])
def test_a_fill_value_is_nobodys_value(rows, min_frequency):
    salary = np.r_[np.full(rows, 73_519.0), np.full(40, np.nan)]
    model = Ridge(standardize=True, min_frequency=min_frequency)
    release = model.fit(salary[:, None], np.arange(rows + 40), subjects=[0] * rows + list(range(1, 41))).release_
    assert release.schema.fills == ((0, 0.0),)
    assert np.frexp(release.scales[0])[0] == 0.5  # a power of two
    assert release.centres[0] % (release.scales[0] / 4) == 0


def test_a_fill_value_is_a_coarse_mean():
    values = np.random.default_rng(0).normal(1.7e9, 1000, 300)
    fills = set()
    for first in range(20):
        X = np.r_[values[first:], np.nan][:, None]
        ((_, fill),) = Ridge().fit(X, np.arange(len(X))).release_.schema.fills
        fills.add(fill)
        assert abs(fill - values[first:].mean()) < 250
    assert len(fills) <= 2


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "cells",
    [
        [*map(str, range(18, 80)), "unknown"],
        [" ", *(f"{17.31 * number:.2f}" for number in range(62))],
        [*(f"${number},000" for number in range(62)), "unknown"],
        [*pd.date_range("2020", periods=62, freq="7h").astype(str), "unknown"],
        [*pd.date_range("2020", periods=62).strftime("%d/%m/%Y"), "unknown"],
    ],
)
def test_numbers_or_dates_with_a_stray_word_are_refused(cells, library):
    with pytest.raises(ValueError, match=r"column 'paid' is text.*postcodes.*category dtype.*to_numeric") as error:
        Ridge().fit(library({"paid": cells}), range(63))
    assert "unknown" not in str(error.value)


def test_a_csv_file_with_a_space_for_a_blank_is_fitted_after_the_remedy():
    X = pd.read_csv(io.StringIO("paid,left\n ,0\n" + "".join(f"{17.31 * i:.2f},{i % 2}\n" for i in range(1, 500))))
    with pytest.raises(ValueError, match="'paid'"):
        LogisticRegression().fit(X[["paid"]], X["left"])
    model = LogisticRegression().fit(X[["paid"]].apply(pd.to_numeric, errors="coerce"), X["left"])
    assert model.encoded_feature_names_.tolist() == ["paid"]


@pytest.mark.filterwarnings("ignore:column .* has many rare values")
def test_no_request_is_refused_for_what_a_column_has_become():
    X = pd.DataFrame({"code": [*map(str, range(30)), *(f"k{number}" for number in range(30)), *["none"] * 5]})
    model = Ridge().fit(X, range(65))
    model.delete(range(30, 61))
    model.add(pd.DataFrame({"code": ["77"]}), [1])
    assert model.retrained().encoded_feature_names_.size == 0
    assert model.refit(min_frequency=4).encoded_feature_names_.tolist() == ["code=none"]


@pytest.mark.parametrize("blank", [False, True])
def test_without_an_intercept_a_column_far_from_zero_is_fitted_as_it_is(blank):
    X = np.c_[np.random.default_rng(0).normal(size=200), np.full(200, 2020.0)]
    y = 2 * X[:, 0] + 2000
    X[0, 0] = np.nan if blank else X[0, 0]
    assert Ridge(alpha=1e-6, fit_intercept=False).fit(X, y).score(X, y) > 0.99


@pytest.mark.parametrize("dummies", [False, True])
def test_thousands_of_categories_stay_sparse(dummies):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": pd.Categorical(rng.integers(0, 1500, 8000))})
    if dummies:
        X = pd.get_dummies(X, sparse=True, dtype=float)
    y = rng.integers(0, 2, 8000)
    model = LogisticRegression(min_frequency=1).fit(X, y)  # compiling takes memory too
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.coef_.size > 1400
    assert peak < 20 * 2**20


@pytest.mark.parametrize(
    ("settings", "X"),
    [
        ({"text": ["nothing"]}, pd.DataFrame({"a": ["x", "y"]})),
        ({"text": ["a"]}, pd.DataFrame({"a": [1, 2]})),
        ({"text": ["a"]}, [[0], [1]]),
        ({"text": None}, [[0], [1]]),
        ({"min_frequency": 0.5}, [[0], [1]]),
        ({"standardize": "yes"}, [[0], [1]]),
    ],
)
def test_a_bad_setting_is_named(settings, X):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Ridge(**settings).fit(X, [0, 1])


def test_numbers_mixed_with_words_are_refused():
    with pytest.raises(ValueError, match="column 'age' has objects that are not text"):
        Ridge().fit(pd.DataFrame({"age": [31, "unknown"]}), [0, 1])
