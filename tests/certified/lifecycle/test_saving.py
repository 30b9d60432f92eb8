import dataclasses
import itertools
import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import certified
from certified import losses
from certified.lifecycle import files
from tests.support import EVERY, LOSS, contents, data, interrupted


@pytest.fixture
def path(tmp_path):
    certified.PerturbedDescent(LOSS, steps=5).fit(*data()).save(tmp_path / "model")
    return tmp_path / "model"


CONTINUE = """
import pickle, sys, certified
logs = []
for path in sys.argv[1:]:
    model = certified.load(path)
    logs.append([(model.delete(i).certificate, model.cost_.gradients) for i in range(10, 20)])
assert not {"torch", "cvxpy", "matplotlib"} & set(sys.modules)
sys.stdout.buffer.write(pickle.dumps(logs))
"""


def test_a_stream_continues_in_a_new_process_on_the_same_schedule(tmp_path):
    expected = []
    for name, make in EVERY.items():
        model = make(LOSS).fit(*data(60))
        for i in range(10):
            model.delete(i)
        model.save(tmp_path / name)
        expected.append([(model.delete(i).certificate, model.cost_.gradients) for i in range(10, 20)])
    command = [sys.executable, "-c", CONTINUE, *(tmp_path / name for name in EVERY)]
    found = pickle.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    for name, ours, theirs in zip(EVERY, expected, found, strict=True):
        assert ours[0][0] == theirs[0][0]
        # The first request rebuilds the secret state, and a redrawn sample changes other parts.
        columns = 1 if name.startswith(("partitioned", "logistic", "ridge")) else 2
        assert [entry[:columns] for entry in ours[1:]] == [entry[:columns] for entry in theirs[1:]]


def test_a_truncated_or_damaged_file_never_loads_as_something_else(path):
    whole, expected = path.read_bytes(), contents(certified.load(path))
    for size in (0, 3, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="truncated or damaged"):
            certified.load(path)
    refused = 0
    for place in range(0, len(whole), 7):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x21]) + whole[place + 1 :])
        try:
            assert contents(certified.load(path)) == expected
        except ValueError:
            refused += 1
    assert refused > len(whole) // 10


def test_a_newer_format_is_refused(path, monkeypatch):
    model = certified.load(path)
    with monkeypatch.context() as patch:
        patch.setattr(files, "VERSION", files.VERSION + 1)
        model.save(path)
    with pytest.raises(ValueError, match="upgrade convex-unlearning"):
        certified.load(path)


def test_loading_runs_no_code(path, tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    np.savez(tmp_path / "objects.npz", header=np.array([Marker()], dtype=object))
    path.write_bytes(pickle.dumps(Marker()))
    for file in (path, tmp_path / "objects.npz"):
        with pytest.raises(ValueError, match="not a saved model"):
            certified.load(file)
    assert not (tmp_path / "ran").exists()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupted_save_leaves_the_old_or_the_new_file(path):
    old = path.read_bytes()
    sizes = set()
    for line in itertools.count(1):
        path.write_bytes(old)
        model = certified.load(path)
        model.delete(0)
        if not interrupted(partial(model.save, path), line):
            break
        sizes.add(len(certified.load(path).ids_))
        model.save(path)  # the model never takes its own unfinished save for another's
    assert sizes == {30, 29}
    assert not any(file.stat().st_size for file in path.parent.iterdir() if file != path)


def test_saving_through_a_link_replaces_the_file_behind_it(path):
    link = path.with_name("latest")
    link.symlink_to(path)
    model = certified.load(link)
    model.delete(0)
    model.save(link)
    assert 0 not in certified.load(path).ids_


class LogCosh(losses.Regression):
    slope = curvature = 1.0

    def value(self, scores, targets):
        return np.logaddexp(scores - targets, targets - scores)

    def derivative(self, scores, targets):
        return np.tanh(scores - targets)


def test_a_users_loss_is_passed_in_again(path):
    loss = LogCosh(l2=0.2, feature_bound=1.0, radius=5.0)
    model = certified.PerturbedDescent(loss).fit(*data())
    model.save(path)
    assert contents(certified.load(path, loss=loss)) == contents(model)
    with pytest.raises(ValueError, match=r"load\(path, loss=LogCosh"):
        certified.load(path)
    with pytest.raises(ValueError, match="saved with another loss"):
        certified.load(path, loss=dataclasses.replace(loss, radius=6.0))


def test_the_perfect_variant_does_not_trust_a_release_made_under_a_users_loss_of_the_past(path):
    loss = LogCosh(l2=0.2, feature_bound=1.0, radius=5.0)
    model = certified.PerturbedDescent(loss, variant="perfect").fit(*data())
    model.save(path)
    for each, refit in ((model, False), (certified.load(path, loss=loss), True)):
        each.delete(0)
        assert each.cost_.refit == refit
