"""A release is the same in every process, with any threads, and in every version that reads its file."""

import hashlib
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
from scipy import sparse

import certified
from certified import LogisticRegression, Ridge
from certified.estimators import threads
from tests.support import assert_same

ROOT = Path(__file__).parents[3]
SAVED = ROOT / "tests" / "saved"


def table(size, width, classes):
    """Made by integer arithmetic alone, so that it is the same with every NumPy."""
    cells = np.arange(size * (width + 1), dtype=np.int64).reshape(size, width + 1)
    values = (cells * cells * 7919 + cells * 104_729) % 1009 - 504
    X = values[:, :width] / 64
    score = values[:, 0] + values[:, width] // 2
    return X, (score + 756) * classes // 1513 if classes else score / 8


def digests():
    """Of streams that are large enough for their passes to be shared among threads."""
    found = []
    for size, width, classes, layout in [
        (40_000, 40, 2, np.asarray),
        (8000, 40, 3, np.asarray),
        (40_000, 40, 0, sparse.csr_array),
    ]:
        X, y = table(size, width, classes)
        model = (LogisticRegression if classes else Ridge)().fit(layout(X), y)
        releases = [model.release_, model.delete(0), model.delete(range(1, size // 4))]
        found.append(hashlib.sha256(b"".join(each.params.tobytes() for each in releases)).hexdigest())
    return found


@pytest.fixture(scope="module")
def expected():
    return digests()


@pytest.mark.parametrize(
    "variables",
    [
        {"NUMBA_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "OPENBLAS_CORETYPE": "Nehalem", "PYTHONHASHSEED": "1"},
        {"NUMBA_NUM_THREADS": "3", "OPENBLAS_NUM_THREADS": "2", "PYTHONHASHSEED": "2"},
    ],
    ids=["another BLAS kernel", "more threads"],
)
def test_another_process_gives_the_same_bytes(variables, expected):
    code = "from tests.certified.estimators.test_same_everywhere import digests; print(*digests())"
    found = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT, env=os.environ | variables)
    assert found.split() == expected


@pytest.fixture
def threaded(monkeypatch):
    """Every pass is shared among three threads."""
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 3)
    monkeypatch.setattr(threads, "WORK_FOR_A_THREAD", 10)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_models_in_threads_and_in_a_fork_after_threaded_passes(classes, request, tmp_path):
    X, y = table(3000, 4, classes)
    estimator = LogisticRegression if classes else Ridge
    expected = estimator().fit(X[500:], y[500:]).release_
    request.getfixturevalue("threaded")
    with ThreadPoolExecutor(3) as pool:
        models = list(pool.map(lambda _: estimator().fit(X, y), range(4)))
        for release in pool.map(lambda model: model.delete(range(500)), models[1:]):
            assert_same(release, expected)
    if (child := os.fork()) == 0:
        try:
            (tmp_path / "fork").write_bytes(pickle.dumps(models[0].delete(range(500))))
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert_same(pickle.loads((tmp_path / "fork").read_bytes()), expected)


PINNED = {
    "binary": (LogisticRegression(), 2, "6b5f65b945e31a5e"),
    "salted": (LogisticRegression(random_state=7), 2, "056feae8805db6b8"),
    "small coefficients": (LogisticRegression(C=1e-5), 2, "20185f7f1fbb2c6e"),
    "multinomial": (LogisticRegression(fit_intercept=False), 3, "ca0574d241a0b1c6"),
    "ridge": (Ridge(), 0, "cefef041046be305"),
}


@pytest.mark.parametrize("name", PINNED)
def test_the_grid_and_the_mask_have_not_changed(name):
    """Users check old releases by fitting again, so a change here needs an upgrade step in the changelog."""
    model, classes, pinned = PINNED[name]
    params = model.fit(*table(50, 2, classes)).release_.params
    assert hashlib.sha256(params.astype("<f8").tobytes()).hexdigest()[:16] == pinned


@pytest.mark.parametrize(
    "path",
    [
        path
        for path in sorted(SAVED.glob("1-*"))
        if path.name.startswith(("1-logistic", "1-ridge")) and "release" not in path.name
    ],
    ids=lambda path: path.name,
)
def test_a_model_of_format_1_keeps_its_noisy_release_and_is_exact_from_the_next_request(path):
    model = certified.load(path) if path.suffix == ".npz" else pickle.loads(path.read_bytes())
    assert model.release_.certificate.epsilon > 0
    assert model.release_.certificate.size == len(model.ids_) == 11
    assert not {"epsilon", "delta", "window"} & vars(model).keys()
    release = model.delete([0])
    assert (release.certificate.epsilon, release.certificate.delta, release.certificate.size) == (0, 0, 10)
    assert_same(release, model.retrained().release_)


def test_a_model_of_format_1_goes_on_as_a_fresh_fit_on_its_records_would():
    with np.load(SAVED / "1-ridge.npz") as file:
        fresh = Ridge().fit(file["rows"][1:, :-1], file["targets"][1:])
    assert_same(certified.load(SAVED / "1-ridge.npz").delete([0]), fresh.release_)
