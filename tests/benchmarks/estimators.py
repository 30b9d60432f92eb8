"""The estimators against scikit-learn: python -m tests.benchmarks.estimators FOLDER [CASE ...]

FOLDER has the files that datasets.py names. The synthetic cases and `cancer` do not read it.
"""

import argparse
import time
import tracemalloc

import numpy as np
from scipy import sparse

import certified
from tests.benchmarks import datasets, peers

Logistic, Ridge = certified.LogisticRegression, certified.Ridge
CASES = {
    "mnist-3v8": (Logistic, lambda folder: datasets.mnist(folder, "3v8")),
    "mnist-parity": (Logistic, lambda folder: datasets.mnist(folder, "parity")),
    "1000000x50": (Logistic, lambda _: datasets.synthetic(1_000_000, 50)),
    "100000x50": (Logistic, lambda _: datasets.synthetic(100_000, 50)),
    "20000x300": (Logistic, lambda _: datasets.synthetic(20_000, 300)),
    "10000x10": (Logistic, lambda _: datasets.synthetic(10_000, 10)),
    "adult": (Logistic, datasets.adult),
    "bank": (Logistic, lambda folder: datasets.table(folder, "bank.csv")),
    "sms": (Logistic, datasets.sms),
    "cancer": (Logistic, lambda _: datasets.cancer()),
    "ridge-1000000x50": (Ridge, lambda _: datasets.synthetic(1_000_000, 50, regression=True)),
    "ridge-mnist-3v8": (Ridge, lambda folder: datasets.mnist(folder, "3v8")),
    "ridge-10000x50": (Ridge, lambda _: datasets.synthetic(10_000, 50, regression=True)),
    "ridge-10000x10": (Ridge, lambda _: datasets.synthetic(10_000, 10, regression=True)),
    "ridge-wine": (Ridge, lambda folder: datasets.table(folder, "winequality-red.csv")),
    "mnist-ten": (Logistic, lambda folder: datasets.mnist(folder, "all")),
}


def timed(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def tasks(cls, X, y, gone):
    """The fit, and then the problem after each deletion, with optima from a model of a tenth of the noise."""
    model, centres, found = cls(noise=cls().noise / 10), [], []
    model.observer = centres.append
    for key in [None, *gone]:
        promise = (model.fit(X, y).release_ if key is None else model.delete(key)).certificate
        start = found[-1].optimum if found else None
        centre, limit = centres[-1], 10 * promise.distance
        found.append(
            peers.Task(*centre.data(), centre.params, start, lambda other, c=centre, r=limit: c.distance(other) / r)
        )
    return found


def score_gaps(model, X, y):
    """Over 30 releases, each one's test score less that of its noise-free centre."""
    centres, gaps = [], []
    model.observer = centres.append
    for _ in range(30):
        release = model.delete([])
        scores = [
            np.mean(found == y) if isinstance(model, Logistic) else 1 - np.mean((found - y) ** 2) / np.var(y)
            for found in (release.predict(X), centres[-1].model.predict(X))
        ]
        gaps.append(scores[0] - scores[1])
    model.observer = None
    return f"{scores[1]:.4f} {np.mean(gaps):+.4f} (worst {min(gaps):+.4f})"


def run(name, folder, requests):
    cls, load = CASES[name]
    X, X_test, y, y_test = load(folder)
    size, rng, rows = X.shape[0], np.random.default_rng(0), getattr(X, "iloc", X)
    order = rng.permutation(size).tolist()
    first, *later, far = tasks(cls, X, y, [*order[: 1 if name == "mnist-ten" else 3], order[3:35]])
    (warm, solver), (cold, cold_solver) = peers.fastest(later, cls is Ridge, far), peers.fastest([first], cls is Ridge)
    default = peers.default_refit(first, cls is Ridge)
    data = first.rows.data.nbytes + first.rows.indices.nbytes if sparse.issparse(first.rows) else first.rows.nbytes
    del first, later, far
    time.sleep(0.5)  # lets the peer's threads stop spinning

    model = cls()
    fit = timed(model.fit, X, y)
    at_start, deletions, additions = score_gaps(model, X_test, y_test), [], []
    # Small data would run out, so there each deleted record comes straight back.
    back = size < 2 * requests
    for number in range(requests):
        deletions.append(timed(model.delete, [key := order[number % size]]))
        if back:
            additions.append(timed(model.add, rows[key : key + 1], y[key : key + 1], [key]))
    at_end = score_gaps(model, X_test, y_test)
    for key in () if back else order[: requests // (32 if name == "mnist-ten" else 2)]:
        additions.append(timed(model.add, rows[key : key + 1], y[key : key + 1], [key]))
    ids = rng.permutation(model.ids_).tolist()
    batches = [timed(model.delete, ids[start:end]) for start, end in ((0, 100), (100, 100 + size // 10))]
    del model

    tracemalloc.start()
    model = cls(window=8).fit(X, y)
    for key in order[:9]:
        model.delete(key)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    ms = 1e3 * np.array([np.mean(deletions), np.median(deletions), max(deletions), np.mean(additions)])
    print(
        f"{name}: {warm / np.mean(deletions):.1f}× scikit-learn's {1e3 * warm:.4g} ms ({solver}); cold default {1e3 * default:.4g} ms\n"
        f"  delete mean {ms[0]:.3g}, median {ms[1]:.3g}, slowest {ms[2]:.4g} ms; add mean {ms[3]:.3g} ms\n"
        f"  fit {1e3 * fit:.4g} ms, {fit / cold:.2f} of scikit-learn's {1e3 * cold:.4g} ms ({cold_solver})\n"
        f"  batch of 100 {1e3 * batches[0]:.4g} ms, of a tenth {1e3 * batches[1]:.4g} ms; peak {peak / 1e6:.1f} MB for {data / 1e6:.1f} MB\n"
        f"  score and mean gap at the start {at_start}, at the end {at_end}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--requests", type=int, default=2048)
    options = parser.parse_args()
    for case in options.cases or CASES:
        run(case, options.folder, options.requests)
