"""PartitionedDescent's cost against n, in the caller and on two workers of each kind."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import distributed
import numpy as np
from threadpoolctl import threadpool_limits

import certified
from certified import losses
from tests.benchmarks.datasets import synthetic

CASES = [(l2, size) for l2 in (0.1, 0.001) for size in (1_000, 10_000, 100_000, 1_000_000)]


def main():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    pool = ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), threadpool_limits, (1,))
    with distributed.Client(**settings) as client, pool:
        executors = {"caller": None, "processes": pool, "Dask": client.get_executor(pure=False)}
        for l2, size in (CASES[0], *CASES):  # the first warms the workers
            X, _, y, _ = synthetic(size, 50)
            loss = losses.Logistic(l2=l2, feature_bound=1.0, radius=30.0)
            models = {
                name: certified.PartitionedDescent(loss, executor=each, random_state=0).fit(X, y)
                for name, each in executors.items()
            }
            fits, times = {name: model.cost_.seconds for name, model in models.items()}, {name: [] for name in models}
            for key in range(12):
                for name, model in models.items():
                    started = time.perf_counter()
                    model.delete([key])
                    times[name].append(time.perf_counter() - started)
            print(
                f"l2 = {l2}, n = {size:,}.",
                *(f"{name}: fit {fits[name]:.2f} s, request {1e3 * np.mean(times[name]):.0f} ms;" for name in models),
                flush=True,
            )


if __name__ == "__main__":
    main()
