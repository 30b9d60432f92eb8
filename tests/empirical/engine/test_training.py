"""The training loops against PyTorch's own optimiser and autograd."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

import empirical
from empirical import networks
from empirical.engine import losses
from empirical.engine.flat_network import Network, flatten
from empirical.engine.training import Batches, train
from tests.empirical.support import DIGITS, accuracy, built

CPU = torch.device("cpu")


class Written(nn.Module):
    """A network as people write them."""

    def __init__(self, forward):
        super().__init__()
        self.one = nn.Linear(64, 64)
        self.two = nn.Linear(64, 10, bias=False)
        self.body = forward

    def forward(self, x):
        return self.body(self, x.view(x.size(0), -1))


class Viewing(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(1, 3, 3)
        self.head = nn.Linear(108, 10)

    def forward(self, x):
        return self.head(self.convolution(x).view(len(x), -1))


def frozen():
    network = networks.mlp(DIGITS.shape, 10)
    network[1].requires_grad_(False)
    return network


def hooked():
    network = networks.mlp(DIGITS.shape, 10)
    network[1].register_forward_hook(lambda _, inputs, output: 2 * output)
    return network


class StraightThrough(torch.autograd.Function):
    forward = staticmethod(lambda context, x: functional.relu(x))
    backward = staticmethod(lambda context, slope: slope)


NETWORKS = {
    "custom backward": (lambda: Written(lambda self, x: self.two(StraightThrough.apply(self.one(x)))), False),
    "mlp": (lambda: networks.mlp(DIGITS.shape, 10), True),
    "functional": (lambda: Written(lambda self, x: self.two(functional.relu(self.one(x), inplace=True))), True),
    "tanh": (lambda: Written(lambda self, x: self.two(self.one(x).tanh()).tanh()), True),
    "skip": (lambda: Written(lambda self, x: self.two(x + self.one(x))), False),
    "reused": (lambda: Written(lambda self, x: self.two(self.one(self.one(x)))), False),
    "unused": (lambda: Written(lambda self, x: self.two(x)), False),
    "branching": (lambda: Written(lambda self, x: self.two(self.one(x) if x.min() > 0 else self.one(x).relu())), False),
    "frozen": (frozen, False),
    "hooked": (hooked, False),
    "viewing": (Viewing, False),
    "cnn": (lambda: networks.cnn(DIGITS.shape, 10), False),
    "resnet": (lambda: networks.resnet(DIGITS.shape, 10, 4), False),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_training_is_pytorchs_sgd(name):
    module = NETWORKS[name][0]().double()
    X = torch.tensor(DIGITS.X[:60]).double()
    rng = np.random.default_rng(0)
    network = Network(module, DIGITS.shape, CPU)
    assert (network.chain is not None) == NETWORKS[name][1]
    models = [Batches.shuffled(np.arange(size), DIGITS.y[:size], 16, rng, 2) for size in (5, 60, 19)]
    found = torch.cat(list(train(network, network.initial, X, models, 0.05, losses.cross_entropy)))
    assert network.gradients == 2 * 84
    for batches, weights in zip(models, found, strict=True):
        model = copy.deepcopy(module)
        optimiser = torch.optim.SGD(model.parameters(), lr=0.05)
        for rows, shares in zip(batches.rows, batches.shares, strict=True):
            optimiser.zero_grad()
            functional.cross_entropy(model(X[rows[shares > 0]]), torch.tensor(DIGITS.y[rows[shares > 0]])).backward()
            optimiser.step()
        expected = flatten(
            [*(each for each in model.parameters() if each.requires_grad), *map(model.get_buffer, network.buffers)]
        )
        torch.testing.assert_close(weights, expected, atol=1e-8, rtol=0)


@given(st.integers(1, 200), st.integers(1, 70))
def test_an_epoch_has_each_record_once_in_even_batches(count, batch_size):
    batches = Batches.shuffled(np.arange(count), np.arange(count), batch_size, np.random.default_rng(0))
    sizes = (batches.shares > 0).sum(axis=1)
    assert sorted(batches.rows[batches.shares > 0]) == list(range(count))
    assert (len(sizes), sizes.max() <= batch_size, np.ptp(sizes) <= 1) == (-(-count // batch_size), True, True)
    np.testing.assert_allclose(batches.shares.sum(axis=1), 1)


def test_the_slopes_are_the_losses_derivatives():
    logits, teacher = torch.tensor(np.random.default_rng(0).normal(size=(2, 5, 4)))
    logits = logits.requires_grad_()
    labels = torch.arange(5) % 4
    entropy = functional.cross_entropy(logits, labels, reduction="sum")
    for slope, value in [
        (losses.cross_entropy(logits, labels), entropy),
        (losses.doubt(logits, labels), (1 - logits.softmax(1)[range(5), labels]).log().sum()),
        (losses.squared(logits, labels), (logits - functional.one_hot(labels)).square().sum() / 2),
        (
            losses.with_deviation(losses.cross_entropy, 3)(logits, labels),
            entropy + 3 * logits.std(1, correction=0).sum(),
        ),
        (
            losses.distillation(2)(logits, teacher),
            4 * functional.cross_entropy(logits / 2, (teacher / 2).softmax(1), reduction="sum"),
        ),
    ]:
        torch.testing.assert_close(slope, torch.autograd.grad(value, logits, retain_graph=True)[0])


def test_the_papers_networks_have_their_sizes():
    count = lambda network: sum(each.numel() for each in network.parameters())  # noqa: E731
    assert count(networks.mlp((1, 28, 28), 10)) == 785 * 200 + 201 * 100 + 1010
    assert count(networks.cnn((1, 28, 28), 10)) == 26 * 64 + 1601 * 64 + 1025 * 800 + 801 * 500 + 5010
    assert count(networks.resnet((3, 32, 32), 10, 64)) == 11_173_962


def test_tokens_reach_an_embedding():
    tokens = np.random.default_rng(0).integers(4, size=(200, 3))
    network = built(nn.Embedding(4, 8), nn.Flatten(), nn.Linear(24, 4))
    model = empirical.FineTune(network, learning_rate=0.5, batch_size=16, random_state=0).fit(tokens, tokens[:, 1])
    assert accuracy(model.delete([0]), tokens, tokens[:, 1]) == 1
    with pytest.raises(ValueError, match=r"^a record has a token outside an embedding's 0 to 3$"):
        model.add([[0, 1, 31337]], [0])


def test_a_narrow_resnet_trains_in_float32():
    """In channels-last layout, this ends the process."""
    model = empirical.Retrain(networks.resnet(DIGITS.shape, 10, 4), epochs=1, batch_size=16).fit(
        DIGITS.X[:200], DIGITS.y[:200]
    )
    assert model.cost_.gradients == 200


def test_a_transformers_curvature_is_measured():
    network = nn.Sequential(
        nn.Flatten(1, 2), nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), nn.Flatten(), nn.Linear(64, 10)
    )
    assert (
        empirical.UnrollingSGD(network, epochs=1, batch_size=8).fit(DIGITS.X[:16], DIGITS.y[:16]).unlearning_error() > 0
    )
