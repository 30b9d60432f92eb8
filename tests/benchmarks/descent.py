"""Speed and memory of the paper's unlearners: python -m tests.benchmarks.descent [--mnist FILE]"""

import itertools
import os
import time
import tracemalloc
from pathlib import Path
from unittest import mock

import numpy as np
from scipy import sparse

import certified
from certified import losses
from certified.descent import solver
from certified.descent.objective import Objective
from proofs_check.datasets import sources as datasets
from proofs_check.experiments.stream.requests import Stream
from tests.benchmarks.timing import mnist_path, side_by_side

LOSS = losses.Logistic(l2=0.01, feature_bound=1.0, radius=10.0)
RNG = np.random.default_rng(0)


def one_step(name, X, y, loss=LOSS):
    objective = Objective.of(loss, X, y)
    params = 0.01 * RNG.normal(size=objective.shape)
    weights, residuals = params[:-1].copy(), RNG.normal(size=(len(y), *params.shape[1:]))
    ms = side_by_side({"step": lambda: solver.step(objective, params), "bare": lambda: (X @ weights, X.T @ residuals)})
    print(f"  {name:34} step {ms['step']:7.2f} ms   two bare products {ms['bare']:7.2f} ms")


def overhead(name, X):
    """A request with its descent taken out, and the same after a real descent, which empties the CPU's caches."""
    y = RNG.integers(2, size=X.shape[0])
    model, inside, descend = certified.PerturbedDescent(LOSS, steps=1).fit(X, y), [0.0], solver.descend

    def timed(*arguments):
        started = time.perf_counter()
        params = descend(*arguments)
        inside[0] = time.perf_counter() - started
        return params

    def outside(request, *arguments):
        started = time.perf_counter()
        request(*arguments)
        return 1e6 * (time.perf_counter() - started - inside[0])

    def medians(stand_in):
        inside[0], times = 0.0, []
        with mock.patch.object(solver, "descend", stand_in):
            for i in RNG.permutation(len(y))[:200].tolist():
                times.append((outside(model.delete, [i]), outside(model.add, X[i : i + 1], y[i : i + 1], [i])))
        return "{:4.0f} /{:4.0f}".format(*np.median(times, axis=0))

    after, alone = medians(timed), medians(lambda _, params, *__: params)
    model.fit(X, y)
    tracemalloc.start()
    model.delete([0])
    model.add(X[:1], y[:1], [0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"  {name:34} alone {alone}   after a descent {after}   peak allocation {peak / 1e3:7.0f} kB")


def resident_megabytes():
    statm = Path("/proc/self/statm")
    return int(statm.read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6 if statm.exists() else np.nan


def long_stream():
    data = datasets.load()
    stream = Stream.over(data, "mixed", LOSS, 0)
    model = certified.PerturbedDescent(LOSS, steps=10).fit(data.X[stream.initial], data.y[stream.initial])
    started = time.perf_counter()
    for number, (key, row) in enumerate(itertools.islice(stream, 100_000), 1):
        model.delete([key]) if row is None else model.add(data.X[row : row + 1], data.y[row : row + 1], [key])
        if number in (1_000, 10_000, 100_000):
            print(f"  {number:7,} requests {time.perf_counter() - started:6.1f} s   {resident_megabytes():6.1f} MB")


def unit_rows(n, d):
    X = RNG.normal(size=(n, d))
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def sparse_rows(n, d, entries=15):
    indptr = entries * np.arange(n + 1)
    return sparse.csr_array((np.full(n * entries, 0.1), RNG.integers(d, size=n * entries), indptr), shape=(n, d))


def main():
    path = mnist_path(__doc__)
    print("One descent step")
    if path:
        pair, digits = datasets.load(path, [3, 8]), datasets.load(path)
        one_step("MNIST 3 v 8, 11,982 × 784", pair.X, pair.y)
        softmax = losses.Multinomial(l2=0.01, feature_bound=1.0, radius=10.0, classes=range(10))
        one_step("MNIST, ten classes, 60,000 × 784", digits.X, digits.y, softmax)
        del digits
    for n, d in [(11_982, 784), (1_000_000, 50)]:
        one_step(f"random, {n:,} × {d}", unit_rows(n, d), RNG.integers(2, size=n))
    print("A request outside its optimisation (median µs to delete / add)")
    for n, d in [(1_000, 50), (100_000, 50), (1_000_000, 50), (11_982, 784), (60_000, 784)]:
        overhead(f"dense, {n:,} × {d}", unit_rows(n, d))
    for n in (10_000, 1_000_000):
        overhead(f"CSR, {n:,} × 1,000", sparse_rows(n, 1_000))
    print("The default data, secret state, 10 steps a request")
    long_stream()


if __name__ == "__main__":
    main()
