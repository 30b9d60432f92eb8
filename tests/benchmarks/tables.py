"""Raw tables and text, beside scikit-learn's usual pipeline: the test score, and the time to forget a person.

Run as `python -m tests.benchmarks.tables FOLDER`, where the folder is as `datasets` describes it.
"""

import argparse
import time

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import certified
from tests.benchmarks import datasets
from tests.benchmarks.timing import side_by_side

BLANK_SHARE = 0.05
ROWS_A_SUBJECT = 4
ROUNDS = 5


def blanked(X, X_test, y, y_test):
    rng = np.random.default_rng(0)
    X, X_test = (frame.mask(rng.random(frame.shape) < BLANK_SHARE) for frame in (X, X_test))
    return X, X_test, y, y_test


def problems(folder):
    """Each one's name, data, estimator and settings."""
    bank = blanked(*datasets.table(folder, "bank.csv"))
    yield "Adult", blanked(*datasets.adult(folder)), "LogisticRegression", {}
    yield "Bank", bank, "LogisticRegression", {}
    yield "Bank, balanced", bank, "LogisticRegression", {"class_weight": "balanced"}
    yield "Wine", blanked(*datasets.table(folder, "winequality-red.csv")), "Ridge", {}
    yield "SMS", datasets.messages(folder), "LogisticRegression", {}


def usual_pipeline(X, head):
    if "message" in X:
        return make_pipeline(make_column_transformer((TfidfVectorizer(), "message")), head)
    numbers = list(X.select_dtypes("number"))
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore"), list(X.columns.difference(numbers))),
    )
    return make_pipeline(columns, head)


def seconds(function, *args, **kwargs):
    started = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - started


def compare(data, estimator, settings, requests):
    X, X_test, y, y_test = data
    subjects = np.arange(len(X)) // ROWS_A_SUBJECT
    theirs = usual_pipeline(X, getattr(linear_model, estimator)(max_iter=1000, **settings))
    ours = getattr(certified, estimator)(standardize=True, text=list(X.columns.intersection(["message"])), **settings)
    ours.fit(X, y, subjects=subjects).forget([0])  # so that compiling is not timed
    fit = seconds(ours.fit, X, y, subjects=subjects)
    scores = [100 * model.score(X_test, y_test) for model in (ours, theirs.fit(X, y))]
    leaving = np.random.default_rng(0).permutation(subjects[-1])[: min(requests, subjects[-1] // 4)]
    forgets = []
    refits = []
    for some in np.array_split(leaving, ROUNDS):
        forgets += [seconds(ours.forget, subject) for subject in some.tolist()]
        refits.append(seconds(theirs.fit, X, y))
    kept = ~np.isin(subjects, leaving)
    released = ours.release_.params.tobytes()
    if released != ours.fit(X[kept], y[kept], subjects=subjects[kept]).release_.params.tobytes():
        raise SystemExit("the last release is not that of a fresh fit")
    return {
        "Score": scores[0],
        "scikit-learn's": scores[1],
        "Fit, ms": 1e3 * fit,
        "Forget, mean ms": 1e3 * np.mean(forgets),
        "median": 1e3 * np.median(forgets),
        "Their refit, ms": 1e3 * np.median(refits),
        "Times faster": np.median(refits) / np.mean(forgets),
    }


def reading(folder):
    """Milliseconds for one row of Adult, from each library's frame, and as an array that is already encoded."""
    X, _, y, _ = datasets.adult(folder)
    encoded = pd.get_dummies(X).to_numpy(float)
    on_arrays = certified.LogisticRegression().fit(encoded, y)
    on_frames = certified.LogisticRegression().fit(X, y)
    cells = X[:1].to_dict("list")
    cases = {
        "Array": (on_arrays, encoded[:1]),
        "pandas": (on_frames, X[:1]),
        "polars": (on_frames, pl.DataFrame(cells)),
        "Arrow": (on_frames, pa.table(cells)),
    }

    def add_and_delete(model, row):
        model.add(row, y[:1], ids=["new"])
        model.delete("new")

    actions = {"Predict, ms": lambda model, row: model.predict(row), "Add and delete, ms": add_and_delete}
    return {
        title: side_by_side({name: lambda case=case, action=action: action(*case) for name, case in cases.items()})
        for title, action in actions.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--requests", type=int, default=200, help="how many subjects to forget, one at a time")
    arguments = parser.parse_args()
    rows = {name: compare(*problem, arguments.requests) for name, *problem in problems(arguments.folder)}
    print(pd.DataFrame(rows).T.to_string(float_format="{:.2f}".format))
    print(pd.DataFrame(reading(arguments.folder)).to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
