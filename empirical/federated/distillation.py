"""UL: subtract a client's past updates, then distil (Wu, Zhu and Mitra 2022)."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from certified.errors import integer, real
from empirical.engine import losses
from empirical.engine.flat_network import Network
from empirical.engine.training import Batches, train
from empirical.federated.fedavg import Averaging
from empirical.lifecycle import inputs
from empirical.lifecycle.records import Records
from empirical.lifecycle.state import State

# An epoch of distillation without server data has at most this many clients, and this many records.
MAX_CLIENTS = 32
MAX_RECORDS = 4096


@dataclass(eq=False, kw_only=True)
class UL(Averaging):
    """Subtract a leaving client's past updates, and repair the model by distillation.

    The method is that of Wu, Zhu and Mitra (2022). Training is that of `FedAvg`, and the server keeps one running sum
    of weighted updates for each client. After subtracting a sum, it has the old model teach the new one. Nothing is
    proved about what it forgets.

    Parameters
    ----------
    network : torch.nn.Module
        It maps a batch of records to logits. A copy of it is trained, from the weights that it has.
    server_data : array of shape (records, ...), optional
        Unlabelled records that belong to no client, on which to distil. They are saved with the model. Without them,
        the remaining clients distil in turn on their own inputs. That is added to their sums, and leaves when they do.
    distillation_epochs : int, default=5
        The epochs of distillation after each deletion.
    temperature : float, default=1.0
        T, by which both models' logits are divided.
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
    >>> model = empirical.UL(networks.mlp(digits.shape, 10), rounds=2)
    >>> model = model.fit(digits.X, digits.y, clients=data.iid(digits.y, 3))
    >>> release = model.delete([0])
    >>> sorted(model.ids_)
    [1, 2]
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
        total = torch.zeros_like(state.weights)
        sums = dict(state.memory)
        for updates in self._updates(state):
            total += updates.changes.sum(0)
            for client, change in zip(updates.clients, updates.changes, strict=True):
                key = str(state.records.units[client])
                sums[key] = change[: state.network.size] + _running_sum(state, key)
        return state._replace(weights=state.weights + total, memory=sums)

    def _forget(self, state: State, gone: Records) -> State:
        teacher = state.weights
        leaving = [str(serial) for serial in gone.units.values()]
        contribution = sum((_running_sum(state, key) for key in leaving), teacher.new_zeros(()))
        sums = {key: total for key, total in state.memory.items() if key not in leaving}
        state = state._replace(weights=state.network.moved(teacher, -contribution), memory=sums)
        state = state.renormalised()
        rng = state.generator("distillation", state.request)
        if self.server_data is not None:
            rows = inputs.rows(self.server_data, state.network)
            return self._distil(state, teacher, rows, rng, self.distillation_epochs)
        for _ in range(self.distillation_epochs):
            state = self._distil_on_clients(state, teacher, rng)
        return state.renormalised()

    def _distil_on_clients(self, state: State, teacher: Tensor, rng: np.random.Generator) -> State:
        """Run one epoch, in which each client's change is added to its running sum."""
        records = state.records
        clients = list(records.units)
        chosen = [clients[position] for position in rng.permutation(len(clients))[:MAX_CLIENTS]]
        for client in chosen:
            sample = rng.permutation(records.members[client])[: MAX_RECORDS // len(chosen)]
            before = state.weights
            state = self._distil(state, teacher, records.rows(sample), rng, epochs=1)
            change = (state.weights - before)[: state.network.size]
            key = str(records.units[client])
            state = state.remembering({key: change + _running_sum(state, key)})
        return state

    def _distil(self, state: State, teacher: Tensor, rows: Tensor, rng: np.random.Generator, epochs: int) -> State:
        if len(rows) == 0 or epochs == 0:
            return state
        teacher_logits = state.network.logits(teacher, rows).cpu().numpy()
        batches = Batches.shuffled(np.arange(len(rows)), teacher_logits, self.batch_size, rng, epochs)
        # A few records make a noisy step, so they take a shorter one.
        rate = self.learning_rate * min(len(rows) / self.batch_size, 1)
        (students,) = train(state.network, state.weights, rows, [batches], rate, losses.distillation(self.temperature))
        return state._replace(weights=students[0])


def _running_sum(state: State, key: str) -> Tensor:
    """Return the sum of a client's updates. `State.memory` has it under the client's serial number, as a string."""
    return torch.as_tensor(state.memory.get(key, 0), device=state.weights.device)
