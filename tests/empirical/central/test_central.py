import os
import shutil
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import certified
import empirical
from empirical import networks
from empirical.engine import losses
from empirical.engine.curvature import top_singular_value
from empirical.engine.flat_network import Network, flatten
from tests.empirical.support import DIGITS, accuracy, blobs, built, small

X, Y = blobs(64)
LOGS = {
    "factors": (small, 4),
    "whole updates of a chain": (small, 16),
    "another network": (lambda: built(nn.Linear(20, 8), nn.Dropout(0.1), nn.Linear(8, 3)), 4),
}


@pytest.mark.parametrize("memory", [0, 3000, 2**20])
@pytest.mark.parametrize("kind", LOGS)
def test_subtracting_every_batch_once_leads_back_to_the_start(kind, memory):
    network, batch_size = LOGS[kind]
    model = empirical.Amnesiac(network(), epochs=3, batch_size=batch_size, recovery=0, log_memory=memory).fit(
        X[:61], Y[:61]
    )
    model.add(X[61:], Y[61:])
    counts = [model.logged_batches_]
    for ids in ([0], [1, 2], range(3, 63)):  # the last record has no batch to itself
        model.delete(ids)
        counts.append(model.logged_batches_)
    assert counts[:2] == [256 // batch_size, 256 // batch_size - 4]
    np.testing.assert_allclose(model.release_.params, flatten(network().parameters()), atol=2e-6)
    log = model._now.state.log
    assert (counts[-1], log.used, log._blocks) == (0, set(), {})
    assert log._file is None or os.fstat(log._file.fileno()).st_size == 0


@pytest.mark.parametrize("memory", [0, 2**20])
def test_subtracted_updates_are_overwritten(memory):
    model = empirical.Amnesiac(small(), epochs=3, batch_size=4, recovery=0, log_memory=memory, random_state=0).fit(X, Y)
    log = model._now.state.log
    before = set(model._now.state.log.used)
    model.delete([0])
    dropped = [place for place in before - log.used if place < max(log.used)]
    assert dropped
    assert not log._staging.any()
    assert not any(log.read(place).any() for place in dropped)


def test_only_the_batches_of_removable_records_are_logged():
    model = empirical.Amnesiac(small(), epochs=3, batch_size=4, recovery=0).fit(X, Y, removable=np.arange(64) == 5)
    assert model.logged_batches_ == model.retrained().logged_batches_ == 3
    with pytest.raises(ValueError, match="1 of these records were not marked"):
        model.delete([5, 6])
    model.delete([5])
    assert model.logged_batches_ == 0
    with pytest.raises(ValueError, match="true or false for each"):
        model.add(X[:2], Y[:2], removable=[0, 1])


def test_a_log_that_would_not_fit_is_refused_before_training(monkeypatch):
    model = empirical.Amnesiac(small(), epochs=10**6, log_limit=2**20)
    monkeypatch.setattr(model, "_pass", pytest.fail)
    with pytest.raises(ValueError, match=r"would take up to 1\.4 GiB, but log_limit is 1 MiB"):
        model.fit(X, Y)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(ValueError, match="the disk of log_folder has"):
        empirical.Amnesiac(small(), log_memory=0).fit(X, Y)


def test_a_log_on_disk_is_trained_saved_and_loaded_without_being_in_memory(tmp_path):
    network = networks.mlp([20], 3, [2000])
    model = empirical.Amnesiac(network, epochs=100, log_memory=2**20, log_folder=str(tmp_path))
    tracemalloc.start()
    model.fit(X, Y).save(tmp_path / "model")
    loaded = certified.load(tmp_path / "model", network=network)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "model").stat().st_size / 2
    assert loaded.logged_batches_ == 100


@pytest.fixture(scope="module")
def rare():
    rows = np.r_[np.flatnonzero(DIGITS.y == 3)[:30], np.flatnonzero(DIGITS.y != 3)]
    model = empirical.Amnesiac(networks.mlp(DIGITS.shape, 10), learning_rate=0.1, batch_size=16, random_state=0)
    return model.fit(DIGITS.X[rows], DIGITS.y[rows], removable=DIGITS.y[rows] == 3)


@pytest.mark.parametrize(("method", "low", "high"), [("Amnesiac", 0, 0), ("Relabel", 0, 0.15), ("FineTune", 0.2, 0.9)])
def test_a_class_is_forgotten_as_in_the_paper(rare, method, low, high):
    model = getattr(empirical, method).from_model(rare)
    threes = DIGITS.y_test == 3
    assert accuracy(model, DIGITS.X_test[threes], 3) > 0.7
    release = model.delete_class(3)
    assert low <= accuracy(release, DIGITS.X_test[threes], 3) <= high
    assert accuracy(release, DIGITS.X_test[~threes], DIGITS.y_test[~threes]) > 0.9
    assert model.ids_[0] == 30
    with pytest.raises(ValueError, match="no current record is of class 3"):
        model.delete_class(3)


def test_relabelling_records_trains_on_wrong_copies():
    model = empirical.Relabel(small(), epochs=30, batch_size=4, copies=20, relabel_epochs=5, random_state=0).fit(X, Y)
    before = model.release_.predict_proba(X)[0, Y[0]]
    assert model.delete([0]).predict_proba(X)[0, Y[0]] < 0.3 < 0.8 < before
    assert model.cost_.gradients == 5 * (63 + 20)


def test_single_gradient_unlearning_is_its_formula():
    network = small().double()
    model = empirical.UnrollingSGD(network, epochs=3, batch_size=8, sd_strength=0.5).fit(X, Y)
    before = model.release_.params
    logits = network(torch.tensor(X[5:7]).double())
    (
        functional.cross_entropy(logits, torch.tensor(Y[5:7]), reduction="sum")
        + 0.5 * logits.std(1, correction=0).sum()
    ).backward()
    expected = 0.05 * 3 / 8 * flatten(each.grad for each in network.parameters())
    np.testing.assert_allclose(model.delete([5, 6]).params - before, expected, atol=1e-10)


def test_the_verification_error_replays_the_history_and_is_second_order_in_the_rate():
    errors = []
    for rate in (1e-3, 1e-4):
        model = empirical.UnrollingSGD(
            small().double(), epochs=2, batch_size=8, learning_rate=rate, curvature_samples=3, random_state=0
        )
        model.fit(X[:50], Y[:50]).add(X[50:], Y[50:])
        assert model.verification_error() == 0
        model.delete([3, 55])
        model.train()
        model.delete([63])
        errors.append(model.verification_error())
    assert 50 < errors[0] / errors[1] < 200


def test_the_top_singular_value_and_the_proxy_against_the_whole_hessian():
    rows = torch.tensor(X).double()
    labels = torch.tensor(Y)
    network = Network(networks.mlp([20], 3, [4]).double(), (20,), torch.device("cpu"))

    def top(weights):
        def loss(flat):
            first, bias, second, last = network.split(flat)
            return functional.cross_entropy((rows @ first.T + bias).relu() @ second.T + last, labels)

        return float(torch.linalg.matrix_norm(torch.autograd.functional.hessian(loss, weights), 2))

    assert top_singular_value(network, network.initial, rows, labels, losses.cross_entropy) == pytest.approx(
        top(network.initial), rel=0.03
    )
    model = empirical.UnrollingSGD(network.template, epochs=0).fit(X, Y)
    path = [torch.tensor(model.train().params) for _ in range(3)]
    expected = 0.05**2 * (3 - 1) / 2 * float((path[-1] - network.initial).norm()) * np.mean(list(map(top, path)))
    assert model.unlearning_error() == pytest.approx(expected, rel=0.03)
