"""Federated averaging (McMahan et al. 2017), which every federated method here trains with."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from certified.errors import integer, real
from certified.lifecycle.inputs import Id, Ids
from certified.mechanism import sampler as noise
from empirical.engine.training import Lesson, train
from empirical.lifecycle import inputs
from empirical.lifecycle.base import MAX_PASSES, File, Learner
from empirical.lifecycle.state import State
from empirical.release import Release


@dataclass(eq=False, kw_only=True)
class Federated(Learner):
    """Clients are the unit that is added and deleted. Each round, a share `participation` of them takes part."""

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
        """`clients` has each record's client. Without it, each record is a client, known by its id."""
        return self._fit(X, y, client_keys(ids, clients), checkpoint)

    def add(self, X: Any, y: Any, ids: Ids | None = None, *, clients: Any = None) -> Release:
        """New clients join, and training continues for one round."""
        return self._add(X, y, client_keys(ids, clients))

    def _participants(self, state: State) -> list[Id]:
        """By lots that each client draws alone, so that one's leaving changes a round by at most that client's seat."""
        clients = list(state.records.units)
        count = max(round(self.participation * len(clients)), 1)
        if count == len(clients):
            return clients
        return sorted(clients, key=lambda client: noise.entropy(state.seed, "lot", state.passes, client)(8))[:count]


def client_keys(ids: Ids | None, clients: Any) -> list[Id] | None:
    records = None if ids is None else inputs.ids(ids)
    if clients is None:
        return records
    keys = inputs.clients(clients)
    if records is not None and len(records) != len(keys):
        raise ValueError(f"there are {len(records)} ids, but {len(keys)} entries in clients")
    return keys


@dataclass(eq=False, kw_only=True)
class Averaging(Federated):
    """Clients train for `local_epochs`, and the server averages their models, weighted by their numbers of records."""

    local_epochs: int = 1

    def _check_settings(self) -> None:
        super()._check_settings()
        self.local_epochs = integer("local_epochs", self.local_epochs, 1, 1000)

    def _pass(self, state: State) -> State:
        return state._replace(weights=state.weights + sum(changes.sum(0) for _, changes in self._changes(state)))

    def _changes(self, state: State) -> Iterator[tuple[list[Id], Tensor]]:
        """Some of the round's clients at a time, and their weighted changes to the model."""
        records, clients = state.records, self._participants(state)
        members = [records.members[client] for client in clients]
        sizes = torch.tensor([len(each) for each in members]).to(state.weights)
        shares, first = (sizes / sizes.sum())[:, None], 0
        lessons = (
            Lesson.shuffled(
                records.slots[own],
                records.labels[own],
                self.batch_size,
                state.generator("batches", state.passes, client),
                self.local_epochs,
            )
            for client, own in zip(clients, members, strict=True)
        )
        for trained in train(state.network, state.weights, records.X, lessons, self.learning_rate, self._slope):
            some = slice(first, first := first + len(trained))
            yield clients[some], trained.sub_(state.weights).mul_(shares[some])


@dataclass(eq=False, kw_only=True)
class FedAvg(Averaging):
    """The reference: a deletion retrains from the initial weights, on the same batches of the other clients."""

    _retrains: ClassVar[bool] = True
