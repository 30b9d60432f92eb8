"""The benchmarks' data. `folder` holds mnist.npz, adult.data, adult.test, bank.csv, winequality-red.csv and
SMSSpamCollection, as their publishers distribute them.
"""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import normalize

ADULT = "age work weight education years marital job relation race sex gain loss hours country label".split()  # noqa: SIM905


def _split(X, y):
    return train_test_split(X, y, test_size=0.2, random_state=0)


def mnist(folder, task, unit=True):
    with np.load(Path(folder, "mnist.npz")) as file:
        parts = [(file[f"x_{part}"].reshape(-1, 784), file[f"y_{part}"]) for part in ("train", "test")]
    if task == "3v8":
        parts = [(X[np.isin(y, (3, 8))], y[np.isin(y, (3, 8))]) for X, y in parts]
    (X, y), (X_test, y_test) = (
        (normalize(X * 1.0) if unit else X * 1.0, y % 2 if task == "parity" else y) for X, y in parts
    )
    return X, X_test, y, y_test


def adult(folder):
    train, test = (
        pd.read_csv(Path(folder, name), names=ADULT, skipinitialspace=True, skiprows=skip)
        for name, skip in (("adult.data", 0), ("adult.test", 1))
    )
    return (
        train.iloc[:, :-1],
        test.iloc[:, :-1],
        train["label"].to_numpy(str),
        test["label"].str.rstrip(".").to_numpy(str),
    )


def table(folder, name):
    frame = pd.read_csv(Path(folder, name), sep=";")
    return _split(frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy())


def messages(folder):
    path = Path(folder, "SMSSpamCollection")
    frame = pd.read_csv(path, sep="\t", names=["label", "message"], quoting=csv.QUOTE_NONE)
    return _split(frame[["message"]], frame["label"].to_numpy(str))


def sms(folder):
    X, X_test, y, y_test = messages(folder)
    hashed = HashingVectorizer(n_features=2**18).transform
    return hashed(X["message"]), hashed(X_test["message"]), y, y_test


def synthetic(size, width, regression=False):
    rng = np.random.default_rng(0)
    X = normalize(rng.normal(size=(size + 2000, width)), copy=False)
    scores = X @ rng.normal(size=width) * 3
    y = scores + rng.normal(size=len(X)) if regression else (scores + rng.logistic(size=len(X)) > 0).astype(int)
    return X[:size], X[size:], y[:size], y[size:]


def cancer():
    X, y = load_breast_cancer(return_X_y=True)
    return _split(normalize(X), y)
