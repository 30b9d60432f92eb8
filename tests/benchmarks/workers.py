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

LOSS = losses.Logistic(l2=0.001, feature_bound=1.0, radius=30.0)
SHAPES = (1_000, 50), (10_000, 50), (100_000, 50), (1_000_000, 50), (100_000, 500)


def main():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    pool = ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), threadpool_limits, (1,))
    with distributed.Client(**settings) as client, pool:
        executors = {"caller": None, "processes": pool, "Dask": client.get_executor(pure=False)}
        for shape in (SHAPES[0], *SHAPES):  # the first warms the workers
            X, _, y, _ = synthetic(*shape)
            models = {
                name: certified.PartitionedDescent(LOSS, executor=each, random_state=0).fit(X, y)
                for name, each in executors.items()
            }
            fits, times = {name: model.cost_.seconds for name, model in models.items()}, {name: [] for name in models}
            for key in range(12):
                for name, model in models.items():
                    started = time.perf_counter()
                    model.delete([key])
                    times[name].append(time.perf_counter() - started)
            print(
                shape,
                *(f"{name}: fit {fits[name]:.2f} s, request {1e3 * np.mean(times[name]):.0f} ms;" for name in models),
                flush=True,
            )


if __name__ == "__main__":
    main()
