from functools import partial

import numpy as np
import torch
from torch import nn

import empirical
from empirical import data, networks

DIGITS = data.load()
RECORDS = {"epochs": 2, "batch_size": 8}
CLIENTS = {"rounds": 2, "batch_size": 8}
METHODS = {
    **{name: partial(getattr(empirical, name), **RECORDS) for name in ("Retrain", "FineTune", "Relabel", "Amnesiac")},
    "Amnesiac on disk": partial(empirical.Amnesiac, log_memory=2000, **RECORDS),
    "UnrollingSGD": partial(empirical.UnrollingSGD, curvature_samples=0, **RECORDS),
    **{name: partial(getattr(empirical, name), **CLIENTS) for name in ("FedAvg", "SFU", "UL")},
    "GradientAscent": partial(empirical.GradientAscent, ascent_steps=5, **CLIENTS),
    "FLMACRDP": partial(empirical.FLMACRDP, rounds=2, levels="equal"),
}


def blobs(n=24, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 3
    return (np.eye(3, 20)[y] + 0.3 * rng.normal(size=(n, 20))).astype(np.float32), y


def small(seed=0):
    return networks.mlp([20], 3, [16], seed=seed)


def built(*layers):
    """With the same weights in every run."""
    network = nn.Sequential(*layers)
    generator = torch.Generator().manual_seed(0)
    for parameter in network.parameters():
        if parameter.ndim > 1:
            nn.init.uniform_(parameter, -0.2, 0.2, generator)
        else:
            nn.init.constant_(parameter, 0.5)
    return network


def accuracy(release, X=DIGITS.X_test, y=DIGITS.y_test):
    return np.mean(release.predict(X) == y)
