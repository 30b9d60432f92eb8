"""One unlearner of each lifecycle, for the rules that `certified` and `empirical` share."""

import numpy as np

import certified
import empirical
from empirical import networks
from tests.support import LOSS, data

X, Y = data(12)


def network():
    return networks.mlp([3], 2, [4], seed=0)


KINDS = {
    "descent": lambda: certified.PerturbedDescent(LOSS, steps=5),
    "estimator": lambda: certified.LogisticRegression(),
    "central": lambda: empirical.FineTune(network(), epochs=1),
    "federated": lambda: empirical.FedAvg(network(), rounds=1),
}


def load(path):
    """Whichever kind the file holds."""
    with np.load(path) as file:
        is_empirical = b'"class": "empirical.' in file["header"].tobytes()
    return certified.load(path, network=network()) if is_empirical else certified.load(path)


def stored_rows(model):
    """The current records' features, as a saved file would have them."""
    _, arrays = model.__getstate__()[1]
    return arrays["rows"][:, :3]
