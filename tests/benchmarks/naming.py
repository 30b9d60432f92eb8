"""How often the difference of two releases names the deleted record: python -m tests.benchmarks.naming FOLDER

The outsider has both releases and 1,000 candidates, one of which was deleted. They lack the other records, and estimate
the Hessian from the test set. They pick the candidate whose Newton step explains the difference best, given each
release's `noise_scale`. The script uses public names only, so it also runs in a checkout of an earlier version.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit

import certified
from tests.benchmarks import datasets

CANDIDATES = 1000


def one_hot_adult(folder):
    X, X_test, y, y_test = datasets.adult(folder)
    both = pd.get_dummies(pd.concat([X, X_test]), dtype=float).to_numpy()
    return both[: len(X)], both[len(X) :], y, y_test


CASES = {
    "Adult": one_hot_adult,
    "MNIST 3 v 8": lambda folder: datasets.mnist(folder, "3v8"),
    "20,000 × 300": lambda _: datasets.synthetic(20_000, 300),
}


def hit_rate(model, X, y, public, trials):
    rng = np.random.default_rng(0)
    order = rng.permutation(len(y))
    y = y == y.max() if y.dtype.kind in "iu" else y == y[0]
    before = model.fit(X, y).release_
    rows = np.c_[X, np.ones(len(X))]
    public = np.c_[public, np.ones(len(public))]
    chances = expit(public @ before.params)
    hessian = (public.T * (chances * (1 - chances))) @ public * len(X) / len(public) + np.eye(rows.shape[1])
    inverse = np.linalg.inv(hessian)
    hits = 0
    for trial in range(trials):
        after = model.delete(int(order[trial]))
        candidates = np.append(rng.choice(order[trials:], CANDIDATES - 1, replace=False), order[trial])
        residuals = expit(rows[candidates] @ before.params) - y[candidates]
        steps = (rows[candidates] * residuals[:, None]) @ inverse
        noisy = np.flatnonzero((before.noise_scale[:-1] > 0) & (after.noise_scale[:-1] > 0))
        misfit = (steps - (after.params - before.params))[:, noisy] / after.noise_scale[noisy]
        hits += np.square(misfit).sum(axis=1).argmin() == CANDIDATES - 1
        before = after
    return hits / trials


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--noise", type=float, nargs="+", default=[0.01, 1e-5])
    options = parser.parse_args()
    for name, load in CASES.items():
        X, X_test, y, _ = load(options.folder)
        for noise in options.noise:
            rate = hit_rate(certified.LogisticRegression(noise=noise), X, y, X_test, options.trials)
            print(f"{name}, noise {noise:g}: {rate:.1%}", flush=True)
