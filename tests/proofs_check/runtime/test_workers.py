"""Local processes, and a real Dask cluster of worker processes on loopback."""

import gc
import multiprocessing
import os
import pickle
import signal
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import distributed
import numpy as np
import pytest

import certified
from proofs_check import audit, sweep, verify
from proofs_check.runtime.workers import Workers
from tests.support import LOSS, contents, data


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def deadly_loss(marker):
    """The first worker to use it is killed in the middle of its task."""

    class Deadly(type(LOSS)):
        def derivative(self, scores, targets):
            die_once(marker)
            return super().derivative(scores, targets)

    parent = os.getpid()

    def die_once(marker):
        if os.getpid() != parent and marker.exists():
            marker.unlink(missing_ok=True)
            os.kill(os.getpid(), signal.SIGKILL)

    return Deadly(l2=LOSS.l2, feature_bound=1.0, radius=LOSS.radius)


def story(executor, loss=LOSS, then=lambda: None):
    X, y = data(100)
    model = certified.PartitionedDescent(loss, copies=2, random_state=0, executor=executor).fit(X, y)
    then()
    model.delete(range(10))
    model.add(X[:5], y[:5])
    return model


def same(one, other):
    return contents(one) == contents(other) and one.cost_.gradients == other.cost_.gradients


def test_parts_on_a_cluster_survive_a_killed_worker_and_leave_no_records(client, tmp_path):
    loss, before = deadly_loss(tmp_path / "armed"), set(client.run(os.getpid).values())
    assert same(story(client.get_executor(pure=False), loss, (tmp_path / "armed").touch), story(None, loss))
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != before

    def held(dask_worker):
        gc.collect()
        return len(dask_worker.state.tasks) + sum(type(each).__name__ == "Objective" for each in gc.get_objects())

    deadline = time.monotonic() + 20
    while left := sum(client.run(held).values()) + len(client.cluster.scheduler.tasks):
        assert time.monotonic() < deadline, left
        gc.collect()


def test_parts_on_threads_and_on_a_process_pool_that_breaks():
    with ThreadPoolExecutor(2) as threads:
        model = story(threads)
        assert same(model, story(None))
        assert (model.retrained().executor, pickle.loads(pickle.dumps(model)).executor) == (threads, None)
    assert same(story(threads), model)  # which are shut down
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool, pytest.raises(ValueError, match="forked"):
        model.executor = pool
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert same(story(pool, then=partial(os.kill, pool.submit(os.getpid).result(), signal.SIGKILL)), model)


def measurements(**where):
    points = sweep(["secret", "ridge"], sizes=[100], epsilons=[1], seeds=2, requests=20, l2=0.3, **where).points
    return (
        [{name: value for name, value in point.items() if name != "milliseconds"} for point in points],
        verify(["theorem-2.13/huber", "sampler"], effort="quick", **where).results,
        audit(
            lambda **seed: certified.PerturbedDescent(LOSS, steps=1, epsilon=60, **seed), trials=110, seed=1, **where
        ),
    )


def test_seeded_results_are_the_same_everywhere(client):
    here = measurements()
    assert here[2].gaussian_epsilon > 0
    assert measurements(jobs=2) == here
    seeds = iter(range(10**6))  # which each process gets a copy of
    with pytest.raises(ValueError, match="trials repeat"):
        audit(lambda: certified.PerturbedDescent(LOSS, steps=1, random_state=next(seeds)), trials=20, jobs=2)
    assert measurements(scheduler=client.scheduler.address) == here


def test_a_killed_workers_task_is_run_again(client, tmp_path):
    (tmp_path / "armed").touch()
    loss = deadly_loss(tmp_path / "armed")
    tasks = [partial(loss.derivative, np.zeros(1), np.array([sign])) for sign in (1, -1) * 3]
    assert Workers(scheduler=client.scheduler.address).map(tasks) == [-0.5, 0.5] * 3
    assert not (tmp_path / "armed").exists()
