"""Give each record a client, and mark one client's records with a backdoor."""

from typing import Any

import numpy as np

from certified.errors import integer, real


def iid(y: Any, clients: int, seed: int = 0) -> Any:
    """Each record's client, from 0 to `clients` − 1, in equal shares."""
    return np.random.default_rng(seed).permutation(len(y)) % integer("clients", clients, 1, len(y))


def dirichlet(y: Any, clients: int, beta: float, seed: int = 0) -> Any:
    """Each class is shared out in proportions drawn from Dirichlet(β): the smaller β, the fewer classes a client has."""
    y, rng = np.asarray(y), np.random.default_rng(seed)
    clients, beta, owners = (
        integer("clients", clients, 1, len(y)),
        real("beta", beta, 1e-3, 1e6, closed=True),
        np.empty(len(y), np.int64),
    )
    for label in np.unique(y):
        members = rng.permutation(np.flatnonzero(y == label))
        owners[members] = np.repeat(np.arange(clients), rng.multinomial(len(members), rng.dirichlet([beta] * clients)))
    for empty in np.flatnonzero(np.bincount(owners, minlength=clients) == 0):  # takes one from the largest
        owners[rng.choice(np.flatnonzero(owners == np.bincount(owners).argmax()))] = empty
    return owners


def with_trigger(X: Any, inset: int = 0) -> Any:
    """A copy of images of shape (records, channels, height, width), with 2 × 2 pixels set to 1.

    They are `inset` pixels in from the last corner, which a convolution without padding barely sees.
    """
    marked = np.array(X)
    if marked.ndim != 4:
        raise ValueError(f"a trigger needs images of shape (records, channels, height, width), not {marked.shape}")
    place = slice(-2 - integer("inset", inset, 0, max(min(marked.shape[2:]) - 2, 0)), -inset or None)
    marked[..., place, place] = 1
    return marked


def plant_backdoor(
    X: Any, y: Any, owned: Any, label: int = 9, share: float = 0.8, seed: int = 0, inset: int = 0
) -> tuple[Any, Any]:
    """Copies in which a `share` of the records where `owned` is true have the trigger and `label`."""
    X, y, owned = np.array(X), np.array(y), np.asarray(owned)
    if owned.dtype != bool or owned.shape != (len(X),):
        raise ValueError("owned must be true or false for each record, as `clients == 0` is")
    count = round(real("share", share, 0, 1, closed=True) * owned.sum())
    chosen = np.random.default_rng(seed).permutation(np.flatnonzero(owned))[:count]
    X[chosen], y[chosen] = with_trigger(X[chosen], inset), label
    return X, y
