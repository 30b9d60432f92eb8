import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import empirical
from empirical import data, networks
from empirical.engine.flat_network import Network, flatten
from empirical.federated import patches, subspace
from proofs_check import audit
from tests.empirical.support import DIGITS, accuracy, blobs, built, small

X, Y = blobs(60)
OWNERS = np.repeat([0, 1, 2], [10, 20, 30])


def test_a_round_of_whole_batches_is_a_step_on_all_the_records():
    network = small()
    functional.cross_entropy(network(torch.tensor(X)), torch.tensor(Y)).backward()
    expected = flatten(each - 0.05 * each.grad for each in network.parameters())
    np.testing.assert_allclose(
        empirical.FedAvg(network, rounds=1).fit(X, Y, clients=OWNERS).release_.params, expected, atol=1e-7
    )


def test_a_clients_leaving_disturbs_neither_the_others_batches_nor_their_turns():
    settings = {"rounds": 1, "batch_size": 4, "random_state": 3}
    alone = [
        empirical.FedAvg(small(), **settings).fit(X[k == OWNERS], Y[k == OWNERS], clients=OWNERS[k == OWNERS])
        for k in (1, 2)
    ]
    both = empirical.FedAvg(small(), **settings).fit(X, Y, clients=OWNERS).delete([0])
    np.testing.assert_allclose(both.params, 0.4 * alone[0].release_.params + 0.6 * alone[1].release_.params, atol=1e-7)

    model = empirical.FedAvg(small(), participation=0.1, rounds=5, random_state=0).fit(X, Y)
    assert model.cost_.gradients == 5 * 6
    state = model._now.state
    fewer = state._replace(records=state.records.minus([7], "client")[0])
    turns = [
        [set(model._participants(each._replace(passes=number))) for each in (state, fewer)] for number in range(100)
    ]
    assert all(before - after <= {7} for before, after in turns)
    assert len(set().union(*(before for before, _ in turns))) == 60


def test_ul_subtracts_each_clients_weighted_updates_once():
    model = empirical.UL(small(), rounds=4, distillation_epochs=0).fit(X, Y, clients=OWNERS)
    model.add(X[:2], Y[:2], clients=["late"] * 2)
    model.delete([0])
    model.delete([1, 2])
    left = model.release_.params - flatten(small().parameters()).numpy()
    np.testing.assert_allclose(left, model._now.state.memory["3"], atol=1e-6)
    assert list(model._now.state.memory) == ["3"]


@pytest.fixture(scope="module")
def backdoored():
    owners = data.iid(DIGITS.y, 10)
    rows, labels = data.plant_backdoor(DIGITS.X, DIGITS.y, owners == 0)
    rows, labels = data.plant_backdoor(rows, labels, owners == 1, seed=1)
    return empirical.UL(networks.mlp(DIGITS.shape, 10), learning_rate=0.1, batch_size=16, random_state=0).fit(
        rows, labels, clients=owners
    )


def attack(release):
    return accuracy(release, data.with_trigger(DIGITS.X_test[DIGITS.y_test != 9]), 9)


@pytest.mark.parametrize(
    ("method", "loses", "returns"), [("SFU", 0.02, False), ("UL", 0.06, False), ("GradientAscent", 0.4, True)]
)
def test_clients_leave_one_after_another_and_take_their_backdoor(backdoored, method, loses, returns):
    assert attack(backdoored.release_) > 0.9
    model = getattr(empirical, method).from_model(backdoored)
    model.delete([0])
    assert attack(release := model.delete([1])) < 0.1
    assert accuracy(release) > accuracy(backdoored.release_) - loses
    assert (attack(model.train(10)) > 0.1) == returns
    assert accuracy(model.release_) > 0.94


@pytest.mark.parametrize("method", ["SFU", "GradientAscent"])
def test_an_honest_client_gets_at_least_the_papers_step(backdoored, method):
    after = getattr(empirical, method).from_model(backdoored, harm_limit=0).delete([5])
    assert not np.array_equal(after.params, backdoored.release_.params)


@pytest.mark.parametrize("method", ["SFU", "GradientAscent"])
def test_an_honest_clients_leaving_does_not_ruin_the_model(backdoored, method):
    for client in range(2, 10):
        after = getattr(empirical, method).from_model(backdoored).delete([client])
        assert accuracy(after) > accuracy(backdoored.release_) - 0.1, client


def test_remembered_records_go_even_when_a_few_hard_ones_pull_the_other_way():
    network = nn.Linear(1, 2, bias=False)
    rows = np.ones((40, 1))
    network.weight.data = torch.tensor([[-4.0], [4.0]])
    model = empirical.FedAvg(network, rounds=0, random_state=0).fit(
        np.r_[rows, [[0]]], [1] * 38 + [0] * 3, clients=[0] * 40 + [1]
    )
    found = [
        empirical.GradientAscent.from_model(model, ascent_loss=loss).delete([0]).predict([[1]])
        for loss in ("doubt", "training")
    ]
    assert found == [0, 1]


def test_ul_distils_on_the_servers_data_and_saves_them(backdoored):
    models = [
        empirical.UL.from_model(backdoored, server_data=DIGITS.X_test, distillation_epochs=each) for each in (0, 20)
    ]
    wrecked, mended = (accuracy(copy.deepcopy(model).delete([0, 1])) for model in models)
    assert wrecked < 0.8 < 0.9 < mended


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Linear(5, 2), (3, 5)),
        (nn.Conv1d(4, 2, 4, padding="same", padding_mode="replicate", dilation=3), (4, 9)),
        (nn.Conv2d(4, 6, (2, 3), (2, 1), (0, 2), groups=2), (4, 7, 6)),
        (nn.Conv3d(2, 2, 2, padding="valid"), (2, 3, 4, 5)),
    ],
)
def test_patches_times_weights_are_the_layers_outputs_in_pieces_of_bounded_size(layer, shape, monkeypatch):
    monkeypatch.setattr(patches, "PIECE", 50)
    batch = torch.rand(3, *shape)
    pieces = list(patches.patches_of(layer, batch))
    assert max(piece.numel() for piece in pieces) <= 50
    matrix = torch.cat(pieces, 1)
    found = (matrix @ layer.weight.reshape(len(matrix), -1, matrix.shape[2]).mT).transpose(0, 1).flatten(1) + layer.bias
    outputs = layer(batch) if isinstance(layer, nn.Linear) else layer(batch).movedim(1, -1)
    torch.testing.assert_close(found, outputs.reshape(found.shape))


def test_the_subspace_is_the_leading_singular_vectors_and_the_factors_move_it():
    network = Network(nn.Linear(20, 3), (20,), torch.device("cpu"))
    rows = torch.tensor(X)
    vectors, values, _ = np.linalg.svd(np.c_[X, np.ones(60)].T)
    leading = vectors[:, : np.searchsorted(np.cumsum(values**2) / (values**2).sum(), 0.9) + 1]
    plain, scaled = (
        next(
            iter(
                subspace.Subspace(network, network.initial, rows, 0.9, spread, np.random.default_rng(0)).bases.values()
            )
        )[0]
        for spread in (0, 0.5)
    )
    np.testing.assert_allclose(plain @ plain.T, leading @ leading.T, atol=1e-6)
    assert (scaled @ scaled.T - plain @ plain.T).abs().max() > 0.01


def test_sfu_keeps_the_outputs_of_the_renormalised_network():
    network = built(nn.Linear(20, 30), nn.BatchNorm1d(30), nn.ReLU(), nn.Linear(30, 3)).double()
    trained = empirical.FedAvg(network, rounds=3, random_state=0).fit(X[:16], Y[:16], clients=OWNERS[:16])
    still, moved = (
        empirical.SFU.from_model(trained, energy=1, caution=each, harm_limit=each).delete([0]).decision_function(X[:16])
        for each in (0, 1)
    )
    np.testing.assert_allclose(moved[10:], still[10:], atol=1e-6)
    assert np.abs(moved[:10] - still[:10]).max() > 0.1


class Functional(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(20, 3)

    def forward(self, x):
        return x @ self.head.weight.T


def tied():
    network = nn.Sequential(nn.Linear(20, 20), nn.Linear(20, 20))
    network[1].weight = network[0].weight
    return network


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (nn.Sequential(nn.Linear(20, 3), nn.PReLU()), r"layer '1' \(PReLU\)"),
        (nn.Sequential(nn.ConvTranspose1d(1, 1, 1)), "ConvTranspose1d"),
        (tied(), "shares its weights"),
        (Functional(), "layer 'head'.*does not call it"),
    ],
)
def test_sfu_refuses_a_layer_by_name_before_training(network, message):
    with pytest.raises(ValueError, match=message):
        empirical.SFU(network).fit(X, Y)


def test_the_audit_tells_ul_from_retraining_and_not_fedavg():
    network = networks.mlp([2], 2, [4])
    found = [
        audit(lambda method=method: method(network, rounds=1, learning_rate=0.01), trials=20)
        for method in (empirical.FedAvg, empirical.UL)
    ]
    assert found[0].epsilon == 0 < found[1].epsilon
