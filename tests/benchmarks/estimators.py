"""The estimators against scikit-learn: python -m tests.benchmarks.estimators FOLDER [CASE ...]

FOLDER has the files that datasets.py names. The synthetic cases and `cancer` do not read it.
"""

import argparse
import pickle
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
    """The peers' fit, and then their problem after each deletion. The optima are ours before a very fine rounding."""
    model = cls()
    centres = []
    model.observer = centres.append
    model.fit(X, y)
    rows, targets = centres[-1].data()
    if sparse.issparse(rows):
        rows.indices, rows.indptr = sparse.safely_cast_index_arrays(rows)
    noise = model.noise * (targets.std() if cls is Ridge else 1)
    precise = cls(noise=model.noise / 10_000, fit_intercept=cls is Ridge)
    precise.observer = centres.append
    precise.fit(rows[:, :-1] if cls is Ridge else rows, targets)
    found = [peers.Task(rows, targets, centres[-1].params, None, noise)]
    for key in gone:
        precise.delete(key)
        optimum = centres[-1].params
        found.append(peers.Task(rows[precise.ids_], targets[precise.ids_], optimum, found[-1].optimum, noise))
    return found


def score_gaps(cls, X, y, X_test, y_test, seeds):
    """The optimum's test score, and that of a release less it: by default, and the worst over some seeds."""
    optimum = cls(noise=cls().noise / 10_000).fit(X, y).score(X_test, y_test)
    gaps = [cls(random_state=seed).fit(X, y).score(X_test, y_test) - optimum for seed in [None, *range(seeds)]]
    return f"{optimum:.4f}, default {gaps[0]:+.4f}, worst of {len(gaps)} {min(gaps):+.4f}"


def run(name, folder, requests):
    cls, load = CASES[name]
    X, X_test, y, y_test = load(folder)
    size = X.shape[0]
    rows = getattr(X, "iloc", X)
    rng = np.random.default_rng(0)
    order = rng.permutation(size).tolist()
    slow = name == "mnist-ten"
    first, *later, far = tasks(cls, X, y, [*order[: 1 if slow else 3], order[3:35]])
    warm, solver = peers.fastest(later, cls is Ridge, far)
    cold, cold_solver = peers.fastest([first], cls is Ridge)
    data = first.rows.data.nbytes + first.rows.indices.nbytes if sparse.issparse(first.rows) else first.rows.nbytes
    del first, later, far
    time.sleep(0.5)  # lets the peer's threads stop spinning

    model = cls()
    fit = np.median([timed(model.fit, X, y) for _ in range(1 if slow else 3)])
    loaded = pickle.loads(pickle.dumps(model))
    after_load = timed(loaded.delete, order[0])
    del loaded
    time.sleep(0.5)
    deletions = []
    passless = []
    additions = []
    # Small data would run out, so there each deleted record comes straight back.
    back = size < 2 * requests
    for number in range(requests):
        key = order[number % size]
        deletions.append(timed(model.delete, key))
        if model.cost_.gradients == 1:
            passless.append(deletions[-1])
        if back:
            additions.append(timed(model.add, rows[key : key + 1], y[key : key + 1], [key]))
    kept = np.array(model.ids_)[::-1]
    equal = model.release_.params.tobytes() == cls().fit(rows[kept], y[kept]).release_.params.tobytes()
    time.sleep(0.5)
    for key in () if back else order[: requests // (32 if slow else 4)]:
        additions.append(timed(model.add, rows[key : key + 1], y[key : key + 1], [key]))
    ids = rng.permutation(model.ids_).tolist()
    batches = [timed(model.delete, ids[start:end]) for start, end in ((0, 100), (100, 100 + size // 10))]
    del model

    tracemalloc.start()
    model = cls().fit(X, y)
    for key in order[:8]:
        model.delete(key)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    ms = 1e3 * np.array([np.mean(deletions), np.median(deletions), max(deletions), np.mean(additions)])
    no_pass = (
        f"{len(passless) / requests:.0%} with no pass, at {1e3 * np.mean(passless):.3g} ms"
        if passless
        else "all with a pass"
    )
    print(
        f"{name}: {warm / np.mean(deletions):.1f}× scikit-learn's {1e3 * warm:.4g} ms ({solver}); equal to a fresh fit: {equal}\n"
        f"  delete mean {ms[0]:.3g}, median {ms[1]:.3g}, slowest {ms[2]:.4g} ms; {no_pass}; add mean {ms[3]:.3g} ms\n"
        f"  fit {1e3 * fit:.4g} ms, {fit / cold:.2f} of scikit-learn's {1e3 * cold:.4g} ms ({cold_solver}); "
        f"first request after loading {after_load / fit:.2f} of a fit\n"
        f"  batch of 100 {1e3 * batches[0]:.4g} ms, of a tenth {1e3 * batches[1]:.4g} ms; peak {peak / 1e6:.1f} MB for {data / 1e6:.1f} MB\n"
        f"  score {score_gaps(cls, X, y, X_test, y_test, 0 if slow or size > 200_000 else 4)}",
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
