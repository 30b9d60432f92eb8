import copy
import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import empirical
from empirical import data, networks
from empirical.engine import losses
from empirical.engine.flat_network import Network, flatten
from empirical.private import accounting, clipping
from empirical.private.channel import Channel
from tests.empirical.support import DIGITS, accuracy, blobs, built, small

X, Y = blobs(60)
OWNERS = np.arange(60) % 3


@pytest.mark.parametrize(("ranges", "levels"), [((1, 50), [4, 21]), ((50, 50), [10, 10]), ((1000, 50), [33, 3])])
def test_the_levels_of_the_two_client_example(ranges, levels):
    assert Channel([80, 20], 2).best_levels(ranges).tolist() == levels


def test_many_clients_get_feasible_levels_that_beat_equal_ones():
    channel = Channel(np.geomspace(0.1, 1000, 300), 150)
    ranges = np.geomspace(1, 3, 300)
    chosen = channel.best_levels(ranges)
    equal = channel.equal_levels()
    assert channel.carries(chosen)
    assert not channel.carries(equal + 1)
    assert ((ranges / (chosen - 1)) ** 2).sum() < 0.9 * ((ranges / (equal - 1)) ** 2).sum()
    assert not channel.carries(chosen + np.eye(300)).any()
    with pytest.raises(ValueError, match="cannot carry even two levels"):
        Channel([80, 0.5], 2)


def test_the_accountant():
    assert accounting.epsilon(10, 100, 1e-5) == pytest.approx(4.73, abs=0.005)
    assert 0.9999 < accounting.epsilon(accounting.noise_multiplier(1, 50, 1e-5), 50, 1e-5) <= 1


@pytest.mark.parametrize("module", [small(), built(nn.Linear(20, 6), nn.LayerNorm(6), nn.Dropout(), nn.Linear(6, 3))])
def test_each_records_gradient_is_clipped(module):
    gradients = torch.stack(
        [
            flatten(
                torch.autograd.grad(functional.cross_entropy(module.eval()(row[None])[0], label), module.parameters())
            )
            for row, label in zip(torch.tensor(X), torch.tensor(Y), strict=True)
        ]
    )
    clip = float(gradients.norm(dim=1).median())
    network = Network(module, (20,), torch.device("cpu"))
    found = clipping.clipped_sum(network, network.initial, torch.tensor(X), torch.tensor(Y), losses.cross_entropy, clip)
    torch.testing.assert_close(found.float(), gradients.renorm(2, 0, clip).sum(0), atol=1e-4, rtol=0)


def test_each_client_adds_fresh_noise_of_the_accounted_size():
    network = networks.mlp([20], 3, [500])
    model = empirical.FLMACRDP(network, rounds=0, noise_multiplier=7, clip=0.5, levels="unlimited").fit(
        X, Y, clients=OWNERS
    )
    difference = copy.deepcopy(model).train().params - model.train().params
    # 12,003 draws: 4% is six standard errors.
    assert difference.std() == pytest.approx(math.sqrt(2 * 3) * 7 * 2 * 0.5 / 60, rel=0.04)


def test_each_client_is_charged_for_its_own_rounds_and_for_retraining():
    def rounds(model):
        return {
            client: next(count for count in range(99) if accounting.epsilon(10, count, 1e-5) > spent - 1e-3)
            for client, spent in model.privacy_.items()
        }

    model = empirical.FLMACRDP(small(), rounds=4).fit(X, Y, clients=OWNERS)
    model.add(X[:2], Y[:2], clients=["late"] * 2)
    assert rounds(model) == {0: 5, 1: 5, 2: 5, "late": 1}
    model.delete([0])
    assert rounds(model) == {1: 9, 2: 9, "late": 5}
    assert model.privacy_[1] > accounting.epsilon(10, 9, 1e-5)
    louder = empirical.FLMACRDP.from_model(model, noise_multiplier=5)
    louder.train()
    assert rounds(louder) == {1: 13, 2: 13, "late": 9}
    assert (
        sum(rounds(empirical.FLMACRDP(small(), rounds=20, participation=1 / 3).fit(X, Y, clients=OWNERS)).values())
        == 20
    )


def test_rounds_that_were_sent_count_though_their_request_fails(monkeypatch):
    model = empirical.FLMACRDP(small(), rounds=0).fit(X, Y, clients=OWNERS)
    before = model.release_
    monkeypatch.setattr(model, "_commit", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.train(3)
    assert (model.release_, model.privacy_[0]) == (before, pytest.approx(accounting.epsilon(10, 3, 1e-5), abs=1e-4))


def test_the_channel_is_checked_for_its_worst_round_so_that_no_deletion_fails_on_it():
    model = empirical.FLMACRDP(small(), rounds=1, uses=3).fit(X, Y, clients=OWNERS, power={0: 0.8, 1: 100, 2: 100})
    model.delete([1, 2])
    assert model.ids_ == [0]
    with pytest.raises(ValueError, match="cannot carry"):
        empirical.FLMACRDP(small(), rounds=0, uses=3, participation=0.4).fit(
            X, Y, clients=OWNERS, power={0: 0.1, 1: 9, 2: 9}
        )


def test_seeded_noise_promises_nothing_ever_after():
    model = empirical.FLMACRDP(small(), rounds=1, random_state=0).fit(X, Y, clients=OWNERS)
    later = empirical.FLMACRDP.from_model(model, random_state=None)
    later.delete([0])
    assert set(model.privacy_.values()) == set(later.privacy_.values()) == {math.inf}


def test_running_statistics_are_refused_by_name():
    with pytest.raises(ValueError, match=r"layer '0' \(BatchNorm1d\)"):
        empirical.FLMACRDP(nn.Sequential(nn.BatchNorm1d(20), nn.Linear(20, 3))).fit(X, Y)


def test_it_learns_and_chosen_levels_distort_less():
    def fit(levels):
        model = empirical.FLMACRDP(
            networks.mlp(DIGITS.shape, 10, ()), rounds=30, noise_multiplier=1, uses=3, levels=levels, random_state=0
        )
        return model.fit(
            DIGITS.X, DIGITS.y, clients=data.iid(DIGITS.y, 10), power={k: 1 if k < 2 else 1000 for k in range(10)}
        ).release_

    exact, chosen, equal = map(fit, ("unlimited", "chosen", "equal"))
    assert accuracy(chosen) > 0.8
    assert np.linalg.norm(chosen.params - exact.params) < 0.7 * np.linalg.norm(equal.params - exact.params)
