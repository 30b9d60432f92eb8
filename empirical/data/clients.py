"""Share records out among clients."""

from typing import Any

import numpy as np

from certified.errors import integer, real


def iid(y: Any, clients: int, seed: int = 0) -> Any:
    """Share the records out at random, in equal numbers.

    Parameters
    ----------
    y : array of shape (records,)
        The labels, of which only the number matters.
    clients : int
        The number of clients.
    seed : int, default=0
        It draws the shares.

    Returns
    -------
    ndarray of shape (records,)
        Each record's client, from 0 to `clients` − 1.

    Examples
    --------
    >>> from empirical import data
    >>> sorted(data.iid([0, 1, 0, 1], clients=2).tolist())
    [0, 0, 1, 1]
    """
    clients = integer("clients", clients, 1, len(y))
    return np.random.default_rng(seed).permutation(len(y)) % clients


def dirichlet(y: Any, clients: int, beta: float, seed: int = 0) -> Any:
    """Share each class out in proportions drawn from a Dirichlet distribution.

    Parameters
    ----------
    y : array of shape (records,)
        The labels.
    clients : int
        The number of clients. Each gets at least one record.
    beta : float
        The concentration β, from 1e-3 to 1e6. The smaller it is, the fewer classes a client has.
    seed : int, default=0
        It draws the shares.

    Returns
    -------
    ndarray of shape (records,)
        Each record's client, from 0 to `clients` − 1.

    Examples
    --------
    >>> from empirical import data
    >>> set(data.dirichlet([0, 1] * 50, clients=3, beta=0.5).tolist())
    {0, 1, 2}
    """
    y = np.asarray(y)
    clients = integer("clients", clients, 1, len(y))
    beta = real("beta", beta, 1e-3, 1e6, closed=True)
    rng = np.random.default_rng(seed)
    owners = np.empty(len(y), np.int64)
    for label in np.unique(y):
        members = rng.permutation(np.flatnonzero(y == label))
        counts = rng.multinomial(len(members), rng.dirichlet([beta] * clients))
        owners[members] = np.repeat(np.arange(clients), counts)
    # A client that is left with nothing takes a record from the largest.
    for empty in np.flatnonzero(np.bincount(owners, minlength=clients) == 0):
        largest = np.bincount(owners).argmax()
        owners[rng.choice(np.flatnonzero(owners == largest))] = empty
    return owners
