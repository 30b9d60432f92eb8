"""UL: subtract a client's past updates, then distil (Wu, Zhu and Mitra 2022)."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from certified.errors import integer, real
from empirical.engine import losses
from empirical.engine.flat_network import Network
from empirical.engine.training import Lesson, train
from empirical.federated.fedavg import Averaging
from empirical.lifecycle import inputs
from empirical.lifecycle.records import Records
from empirical.lifecycle.state import State

TUTORS, SAMPLE = 32, 4096  # the most clients and records in an epoch of distillation without server data


@dataclass(eq=False, kw_only=True)
class UL(Averaging):
    """The server keeps one running sum of weighted updates for each client, and subtracts the leaving client's.

    The old model then teaches the new one for `distillation_epochs` on `server_data`, unlabelled records that belong
    to no client. Without them, the remaining clients distil in turn on their own inputs, which adds to their sums.
    """

    server_data: Any = None
    distillation_epochs: int = 5
    temperature: float = 1.0

    _remembers: ClassVar[bool] = True

    def _check_settings(self) -> None:
        super()._check_settings()
        self.distillation_epochs = integer("distillation_epochs", self.distillation_epochs, 0, 1000)
        self.temperature = real("temperature", self.temperature)
        if self.server_data is not None:
            self.server_data = np.array(inputs.array("server_data", self.server_data))

    def _check_network(self, network: Network) -> None:
        super()._check_network(network)
        if self.server_data is not None:
            inputs.rows(self.server_data, network, "server_data")

    def _pass(self, state: State) -> State:
        total, sums = torch.zeros_like(state.weights), dict(state.memory)
        for clients, changes in self._changes(state):
            total += changes.sum(0)
            for client, change in zip(clients, changes[:, : state.network.size], strict=True):
                name = str(state.records.units[client])
                sums[name] = change + self._sum(state, name)
        return state._replace(weights=state.weights + total, memory=sums)

    @staticmethod
    def _sum(state: State, name: str) -> Any:
        return torch.as_tensor(state.memory.get(name, 0), device=state.weights.device)

    def _forget(self, state: State, gone: Records) -> State:
        network, teacher, names = state.network, state.weights, [str(serial) for serial in gone.units.values()]
        state = state._replace(
            weights=network.moved(teacher, -sum((self._sum(state, name) for name in names), teacher.new_zeros(()))),
            memory={name: each for name, each in state.memory.items() if name not in names},
        ).renormalised()
        rng = state.generator("distillation", state.request)
        if self.server_data is not None:
            rows = inputs.rows(self.server_data, network)
            return self._distil(state, teacher, rows, rng, self.distillation_epochs)
        records, clients = state.records, list(state.records.units)
        for _ in range(self.distillation_epochs):
            for place in (tutors := rng.permutation(len(clients))[:TUTORS]):
                rows = records.rows(rng.permutation(records.members[clients[place]])[: SAMPLE // len(tutors)])
                name, before = str(records.units[clients[place]]), state.weights
                state = self._distil(state, teacher, rows, rng, 1)
                state = state.remembering({name: (state.weights - before)[: network.size] + self._sum(state, name)})
        return state.renormalised()

    def _distil(self, state: State, teacher: Tensor, rows: Tensor, rng: np.random.Generator, epochs: int) -> State:
        if len(rows) == 0 or epochs == 0:
            return state
        answers = state.network.logits(teacher, rows).cpu().numpy()
        lesson = Lesson.shuffled(np.arange(len(rows)), answers, self.batch_size, rng, epochs)
        rate = self.learning_rate * min(len(rows) / self.batch_size, 1)  # a few records make a noisy step
        (student,) = train(state.network, state.weights, rows, [lesson], rate, losses.distillation(self.temperature))
        return state._replace(weights=student[0])
