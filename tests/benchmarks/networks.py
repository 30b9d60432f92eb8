"""Training speed in `empirical`, beside plain PyTorch loops."""

import copy
import time

import numpy as np
import torch
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

import empirical
from empirical import attacks, data, networks
from empirical.engine import devices
from tests.benchmarks.timing import mnist_path, side_by_side

DEVICE = devices.choose(None)


def plain_epoch(model, loader):
    optimiser = torch.optim.SGD(model.parameters(), lr=0.05)
    for rows, labels in loader:
        optimiser.zero_grad()
        functional.cross_entropy(model(rows.to(DEVICE)), labels.to(DEVICE)).backward()
        optimiser.step()


def loader(X, y):
    return DataLoader(TensorDataset(torch.tensor(X), torch.tensor(y)), 64, shuffle=True)


def plain_round(server, loaders):
    """FedAvg as it is usually written."""
    states = []
    for each in loaders:
        plain_epoch(client := copy.deepcopy(server), each)
        states.append(client.state_dict())
    server.load_state_dict({name: sum(state[name] for state in states) / len(states) for name in states[0]})
    return next(server.parameters()).cpu()  # waits for a GPU


def compare(what, rounds, **contenders):
    (first, ours), (second, theirs) = side_by_side(contenders, rounds, 1).items()
    print(f"{what}: {first} {ours:,.0f} ms, {second} {theirs:,.0f} ms, ratio {theirs / ours:.2f}", flush=True)


def federated(what, network, X, y, clients, rounds):
    owners = data.iid(y, clients)
    model = empirical.FedAvg(network, rounds=0).fit(X, y, clients=owners)
    server, loaders = (
        copy.deepcopy(network).to(DEVICE),
        [loader(X[owners == k], y[owners == k]) for k in range(clients)],
    )
    compare(f"One round, {what}", rounds, ours=model.train, plain=lambda: plain_round(server, loaders))
    return model


def removal(model):
    model.train()
    one_round, times = model.cost_.seconds, []
    for _ in range(5 if one_round < 5 else 1):
        leaving = empirical.SFU.from_model(model)
        leaving.delete([0])
        times.append(leaving.cost_.seconds)
    print(f"  SFU's removal: {1e3 * np.median(times):,.0f} ms, {np.median(times) / one_round:.2f} rounds", flush=True)


def shadows(X, y, hidden):
    network, halves = (
        networks.mlp(X.shape[1:], 10, hidden),
        [np.random.default_rng(k).permutation(len(y))[::2] for k in range(64)],
    )

    def plain():
        for half in halves:
            model, batches = copy.deepcopy(network).to(DEVICE), loader(X[half], y[half])
            for _ in range(3):
                plain_epoch(model, batches)

    def together():
        attacks.Shadows.train(network, X, y, epochs=3)

    def in_turn():
        for half in halves:
            empirical.Retrain(network, epochs=3).fit(X[half], y[half])

    what = f"64 shadows, {X[0].size} inputs, hidden {hidden}"
    compare(what, 3, together=together, plain=plain)
    compare(what, 3, together=together, our_loop_in_turn=in_turn)


def logging(what, network, X, y, rounds):
    def fit(method):
        return lambda: method(network, epochs=1).fit(X, y)

    compare(f"Logging every batch, {what}", rounds, without=fit(empirical.Retrain), logged=fit(empirical.Amnesiac))


def main():
    if path := mnist_path(__doc__):
        images = data.load(path)
        X, y = images.X, images.y
    else:
        X, y = np.random.default_rng(0).random((60_000, 1, 28, 28), np.float32), np.arange(60_000) % 10
    started, shape = time.perf_counter(), X.shape[1:]
    removal(federated("MLP, 10 clients", networks.mlp(shape, 10), X, y, 10, 9))
    federated("MLP, 100 clients", networks.mlp(shape, 10), X, y, 100, 3)
    removal(federated("CNN, 10 clients", networks.cnn(shape, 10), X, y, 10, 1))
    digits = data.load()
    shadows(digits.X, digits.y, [32])
    shadows(X[:4000], y[:4000], [32])
    shadows(X[:4000], y[:4000], [200, 100])
    logging("MLP", networks.mlp(shape, 10), X, y, 7)
    logging("MLP, 64 inputs", networks.mlp([64], 10), X.reshape(len(X), -1)[:, 360:424], y, 7)
    logging("CNN", networks.cnn(shape, 10), X[:3200], y[:3200], 3)
    print(f"{time.perf_counter() - started:.0f} s on {DEVICE}")


if __name__ == "__main__":
    main()
