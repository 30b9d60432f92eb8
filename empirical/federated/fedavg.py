"""Federated averaging (McMahan et al. 2017), which every federated method here trains with."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor

from certified.errors import integer, real
from certified.lifecycle.index import refuse_misaligned
from certified.lifecycle.inputs import Id, Ids
from certified.mechanism import sampler
from empirical.engine.training import Batches, train
from empirical.lifecycle import inputs
from empirical.lifecycle.base import MAX_PASSES, File, Learner
from empirical.lifecycle.state import State
from empirical.release import Release


@dataclass(eq=False, kw_only=True)
class Federated(Learner):
    """The base of the methods that add and delete whole clients."""

    rounds: int = 100
    participation: float = 1.0

    unit: ClassVar[str] = "client"

    def _check_settings(self) -> None:
        self.rounds = integer("rounds", self.rounds, 0, MAX_PASSES)
        self.participation = real("participation", self.participation, 1e-9, 1, closed=True)

    @property
    def _passes(self) -> int:
        return self.rounds

    def fit(
        self, X: Any, y: Any, ids: Ids | None = None, *, clients: Any = None, checkpoint: File | None = None
    ) -> Self:
        """Train for `rounds` from the network's initial weights, and keep a copy of the records.

        Parameters
        ----------
        X : array, tensor or frame of shape (records, ...)
            The records, which are copied.
        y : array of shape (records,)
            Their class numbers, from 0.
        ids : iterable of int, str or uuid.UUID, optional
            A distinct id for each record. By default they are the row numbers, and never a frame's index.
        clients : array of shape (records,), optional
            Each record's client, which is what `delete` takes. Without it, each record is a client, known by its id.
        checkpoint : str or path, optional
            A file from which the same call resumes after an interrupt or a kill. It holds the records, and is removed
            at the end. Build the network under a seed, so that it starts the same.

        Returns
        -------
        Self
        """
        return self._fit(X, y, client_keys(X, y, ids, clients), checkpoint)

    def add(self, X: Any, y: Any, ids: Ids | None = None, *, clients: Any = None) -> Release:
        """Add clients, and train for one more round.

        Parameters
        ----------
        X : array, tensor or frame of shape (records, ...)
            The records, which are copied.
        y : array of shape (records,)
            Their class numbers, from 0.
        ids : iterable of int, str or uuid.UUID, optional
            An unused id for each record. By default the model numbers them, and `ids_` shows how.
        clients : array of shape (records,), optional
            Each record's client, which must be a new one. Without it, each record is a client, known by its id.

        Returns
        -------
        Release
        """
        return self._add(X, y, client_keys(X, y, ids, clients))

    def _participants(self, state: State) -> list[Id]:
        """Pick the round's clients. Each draws its lot alone, so that one's leaving changes at most its own seat."""
        clients = list(state.records.units)
        count = max(round(self.participation * len(clients)), 1)
        if count == len(clients):
            return clients

        def lot(client: Id) -> bytes:
            source = sampler.entropy(state.seed, "lot", state.passes, client)
            return source(8)

        return sorted(clients, key=lot)[:count]


def client_keys(X: Any, y: Any, ids: Ids | None, clients: Any) -> list[Id] | None:
    """Return each record's client, which is its id if no clients are given, or None if neither is."""
    records = inputs.record_ids(ids, X, y)
    refuse_misaligned("clients", clients, X, y)
    if clients is None:
        return records
    keys = inputs.clients(clients)
    if records is not None and len(records) != len(keys):
        raise ValueError(f"there are {len(records)} ids, but {len(keys)} entries in clients")
    return keys


class Updates(NamedTuple):
    """Some of a round's clients, and a row for each: its change to the weights, times its share of the records."""

    clients: list[Id]
    changes: Tensor


@dataclass(eq=False, kw_only=True)
class Averaging(Federated):
    """Clients train for `local_epochs`, and the server averages their models, weighted by their numbers of records."""

    local_epochs: int = 1

    def _check_settings(self) -> None:
        super()._check_settings()
        self.local_epochs = integer("local_epochs", self.local_epochs, 1, 1000)

    def _pass(self, state: State) -> State:
        total = sum(updates.changes.sum(0) for updates in self._updates(state))
        return state._replace(weights=state.weights + total)

    def _updates(self, state: State) -> Iterator[Updates]:
        """Train the round's clients, some at a time."""
        records = state.records
        clients = self._participants(state)
        sizes = torch.tensor([len(records.members[client]) for client in clients]).to(state.weights)
        shares = (sizes / sizes.sum())[:, None]
        batches = (self._local_batches(state, client) for client in clients)
        done = 0
        for models in train(state.network, state.weights, records.X, batches, self.learning_rate, self._slope):
            group = slice(done, done + len(models))
            done += len(models)
            yield Updates(clients=clients[group], changes=models.sub_(state.weights).mul_(shares[group]))

    def _local_batches(self, state: State, client: Id) -> Batches:
        records = state.records
        own = records.members[client]
        rng = state.generator("batches", state.passes, client)
        return Batches.shuffled(records.slots[own], records.labels[own], self.batch_size, rng, self.local_epochs)


@dataclass(eq=False, kw_only=True)
class FedAvg(Averaging):
    """Train by federated averaging, and from the initial weights again when a client leaves.

    In a round (McMahan et al. 2017), clients train on their own records, and the server averages their models with
    weights in proportion to their numbers of records. This is the reference for the other federated methods. Batches
    are drawn from the seed, the round and the client's id, so retraining gives the others the batches that they had.

    Parameters
    ----------
    network : torch.nn.Module
        It maps a batch of records to logits. A copy of it is trained, from the weights that it has.
    rounds : int, default=100
        The rounds of a fit.
    participation : float, default=1.0
        The share of the clients that takes part in a round.
    local_epochs : int, default=1
        The epochs that a client trains for in a round.
    recovery : int, default=0
        The rounds of training after each deletion.
    learning_rate : float, default=0.05
        The step size of plain SGD.
    batch_size : int, default=64
        The most records in a batch.
    loss : {"cross-entropy", "squared"}, default="cross-entropy"
        The training loss. The squared one is taken on one-hot labels.
    device : str, optional
        Where the records stay and training runs. The default is CUDA, then Apple's GPU, then the CPU.
    random_state : int, optional
        It makes runs repeat, on one device with one number of threads.

    Examples
    --------
    >>> import empirical
    >>> from empirical import data, networks
    >>> digits = data.load("digits")
    >>> model = empirical.FedAvg(networks.mlp(digits.shape, 10), rounds=2)
    >>> model = model.fit(digits.X, digits.y, clients=data.iid(digits.y, 3))
    >>> release = model.delete([0])
    >>> sorted(model.ids_)
    [1, 2]
    """

    _retrains: ClassVar[bool] = True
