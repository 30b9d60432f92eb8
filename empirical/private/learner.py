"""FL-MAC-RDP: federated training with differential privacy, over a shared channel."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch

from certified.errors import choice, real
from certified.lifecycle.inputs import Id, Ids
from certified.mechanism import sampler
from certified.mechanism.calibration import SAMPLER_ERROR
from empirical.engine.flat_network import Network
from empirical.engine.modules import describe, owner_of
from empirical.federated.fedavg import Federated, client_keys
from empirical.lifecycle.base import File
from empirical.lifecycle.records import Records
from empirical.lifecycle.state import State
from empirical.private import accounting, clipping
from empirical.private.channel import Channel
from empirical.private.quantiser import quantise
from empirical.release import Release

Powers = float | Mapping[Id, float]

# By each client's serial number, `State.memory` has its "power", and a row of "spent" with these two columns.
_PRECISION = 0  # This is Σ 1/noise_multiplier² over the client's rounds.
_ROUNDS = 1


@dataclass(eq=False, kw_only=True)
class FLMACRDP(Federated):
    """Train federated with differential privacy, sending quantised gradients over a Gaussian channel.

    In a round, each client sums the clipped gradients of all its records, adds Gaussian noise, and quantises the
    result by QSGD. The server divides the total by the number of records, and takes a step. A deletion retrains, which
    spends the other clients' privacy again. `privacy_` has what each has spent, and is no unlearning certificate.

    Parameters
    ----------
    network : torch.nn.Module
        It maps a batch of records to logits. A copy of it is trained, from the weights that it has.
    clip : float, default=1.0
        The length to which each record's gradient is clipped.
    noise_multiplier : float, default=10.0
        The noise's standard deviation, over the sum's sensitivity 2 × `clip`. To get it from an ε, use
        `empirical.private.accounting.noise_multiplier`.
    delta : float, default=1e-5
        The δ at which `privacy_` states ε.
    uses : float, default=10.0
        The uses of the channel for each parameter in a round.
    levels : {"chosen", "equal", "unlimited"}, default="chosen"
        How many levels each client quantises to. "chosen" gives the least variance that the channel can carry,
        "equal" gives all clients the same number, and "unlimited" does not quantise.
    rounds : int, default=100
        The rounds of a fit.
    participation : float, default=1.0
        The share of the clients that takes part in a round.
    recovery : int, default=0
        The rounds of training after each deletion.
    learning_rate : float, default=1.0
        The step size of the server.
    batch_size : int, default=64
        It has no effect, since a client uses all its records in a round.
    loss : {"cross-entropy", "squared"}, default="cross-entropy"
        The training loss. The squared one is taken on one-hot labels.
    device : str, optional
        Where the records stay and training runs. The default is CUDA, then Apple's GPU, then the CPU.
    random_state : int, optional
        It makes runs repeat, on one device with one number of threads. It also makes ε infinite.

    Notes
    -----
    The network's initial weights, the settings and any preprocessing must not depend on the records. A layer with
    running statistics is refused by name. The model and its saved file hold the records, so ship the release.

    Examples
    --------
    >>> import empirical
    >>> from empirical import data, networks
    >>> digits = data.load("digits")
    >>> model = empirical.FLMACRDP(networks.mlp(digits.shape, 10, hidden=()), rounds=20)
    >>> model = model.fit(digits.X, digits.y, clients=data.iid(digits.y, 4))
    >>> round(model.privacy_[0], 1)
    1.9
    """

    learning_rate: float = 1.0
    clip: float = 1.0
    noise_multiplier: float = 10.0
    delta: float = 1e-5
    uses: float = 10.0
    levels: str = "chosen"

    _remembers: ClassVar[bool] = True
    _retrains: ClassVar[bool] = True

    def _check_settings(self) -> None:
        super()._check_settings()
        self.clip = real("clip", self.clip, 1e-3, 1e6, closed=True)
        self.noise_multiplier = real("noise_multiplier", self.noise_multiplier, 1e-6, 1e9, closed=True)
        self.delta = real("delta", self.delta, 1e-100, 1)
        self.uses = real("uses", self.uses)
        choice("levels", self.levels, ("chosen", "equal", "unlimited"))

    def _check_network(self, network: Network) -> None:
        if network.buffers:
            owner = owner_of(network.buffers[0])
            raise ValueError(
                f"FLMACRDP cannot handle {describe(owner, network.module.get_submodule(owner))}: its running statistics "
                "would be published without noise; use GroupNorm or LayerNorm"
            )

    def fit(
        self,
        X: Any,
        y: Any,
        ids: Ids | None = None,
        *,
        clients: Any = None,
        power: Powers = 100.0,
        checkpoint: File | None = None,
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
        power : float or mapping, default=100.0
            The signal-to-noise ratio of every client, or a mapping from each client to its own. Clients are refused if
            their weakest round could not carry two levels from each.
        checkpoint : None
            A file is refused, as rounds lost in a crash would go uncounted. Call `train` and `save` instead.

        Returns
        -------
        Self
        """
        if checkpoint is not None:
            raise ValueError(
                "FLMACRDP takes no checkpoint, as rounds lost in a crash would go uncounted; call train and save"
            )
        return self._fit(X, y, client_keys(X, y, ids, clients), None, power=power)

    def add(self, X: Any, y: Any, ids: Ids | None = None, *, clients: Any = None, power: Powers = 100.0) -> Release:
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
        power : float or mapping, default=100.0
            The signal-to-noise ratio of every client, or a mapping from each client to its own. Clients are refused if
            their weakest round could not carry two levels from each.

        Returns
        -------
        Release
        """
        return self._add(X, y, client_keys(X, y, ids, clients), power=power)

    @property
    def privacy_(self) -> dict[Id, float]:
        """Each client's ε at `delta`, for replacing one of its records, over all that it has sent since it joined.

        It is infinite if any of that noise was seeded.
        """
        state = self._current().state
        spent = state.memory["spent"].tolist()
        return {
            client: self._epsilon(state.network.size, spent[serial][_PRECISION], spent[serial][_ROUNDS])
            for client, serial in state.records.units.items()
        }

    def _epsilon(self, parameters: int, precision: float, rounds: float) -> float:
        if precision in (0, math.inf):
            return precision
        # Gaussian rounds compose to one Gaussian.
        multiplier = (precision * (1 + 1e-9)) ** -0.5
        # The sampler's rounding is paid for as in `certified.mechanism.calibration`, which needs ε to be moderate.
        sampler_error = rounds * parameters * SAMPLER_ERROR
        delta = self.delta * math.exp(-min(sampler_error, 400))
        epsilon = accounting.epsilon(multiplier, 1, delta) + 2 * sampler_error
        return epsilon if epsilon <= 800 else math.inf

    def _welcome(self, state: State, new: dict[Id, int], power: Powers = 100.0, **marks: Any) -> State:
        if not isinstance(power, Mapping):
            power = dict.fromkeys(new, power)
        new_powers = [real("each client's power", power.get(client), 0, 1e100) for client in new]
        powers = np.r_[state.memory.get("power", []), new_powers]
        spent = np.vstack([state.memory.get("spent", np.empty((0, 2))), np.zeros((len(new), 2))])
        state = state.remembering({"power": powers, "spent": spent})
        if self.levels != "unlimited" and len(state.records):
            # A channel refuses clients that it cannot carry. The weakest round is tried now, so no deletion fails on it.
            rising = np.sort(powers[list(state.records.units.values())])
            Channel(rising[: len(self._participants(state))], self.uses)
        return state

    def _marks(self, state: State) -> dict[str, Any]:
        return {"power": {client: state.memory["power"][serial] for client, serial in state.records.units.items()}}

    def _forget(self, state: State, gone: Records) -> State:
        memory = {name: array.copy() for name, array in state.memory.items()}
        for array in memory.values():
            array[list(gone.units.values())] = 0
        return super()._forget(state._replace(memory=memory), gone)

    def _pass(self, state: State) -> State:
        clients = self._participants(state)
        serials = [state.records.units[client] for client in clients]
        messages: Iterable[Any] = (self._noisy_sum(state, client) for client in clients)
        if self.levels != "unlimited":
            channel = Channel(state.memory["power"][serials], self.uses)
            messages = self._quantised(state, messages, channel)
        # The committed state is charged before any message is made, so that the round counts even if the request fails.
        if (now := self._now) is not None and now.state.network is state.network:
            self._now = now._replace(state=self._charged(now.state, serials))
        size = sum(len(state.records.members[client]) for client in clients)
        mean = sum(messages) / size
        weights = state.weights - torch.from_numpy(self.learning_rate * mean).to(state.weights)
        return self._charged(state, serials)._replace(weights=weights)

    def _quantised(self, state: State, sums: Iterable[Any], channel: Channel) -> Iterator[Any]:
        """Yield each client's noisy sum as the channel carries it."""
        if self.levels == "chosen":
            sums = list(sums)  # The choice needs every client's range first.
            levels = channel.best_levels([2 * np.abs(total).max() for total in sums])
        else:
            levels = channel.equal_levels()
        rng = state.generator("quantiser", state.request, state.passes)
        for total, count in zip(sums, levels, strict=True):
            yield quantise(total, count, rng)

    def _charged(self, state: State, serials: list[int]) -> State:
        """Count one more round for these clients. Seeded noise hides nothing, so its precision is infinite."""
        precision = self.noise_multiplier**-2 if self.random_state is None else math.inf
        spent = state.memory["spent"].copy()
        # The committed state has no row yet for a client that is joining.
        charged = np.isin(np.arange(len(spent)), serials)
        spent[charged, _PRECISION] += precision
        spent[charged, _ROUNDS] += 1
        return state.remembering({"spent": spent})

    def _noisy_sum(self, state: State, client: Id) -> Any:
        records = state.records
        own = records.members[client]
        labels = torch.as_tensor(records.labels[own], device=self._device)
        total = clipping.clipped_sum(state.network, state.weights, records.rows(own), labels, self._slope, self.clip)
        sigma = self.noise_multiplier * clipping.sensitivity(self.clip, len(own), state.network.size)
        # The noise must never come from `state.seed`, which is saved.
        source = sampler.entropy(self.random_state, "noise", state.request, state.passes, client)
        return sampler.perturb(total.cpu().numpy(), sigma, source)
