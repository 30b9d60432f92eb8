"""FL-MAC-RDP, as docs/private.md puts it together."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import torch

from certified.errors import choice, real
from certified.lifecycle.inputs import Id, Ids
from certified.mechanism import sampler as noise
from certified.mechanism.calibration import SAMPLER_ERROR
from empirical.engine.flat_network import Network, describe
from empirical.federated.fedavg import Federated, client_keys
from empirical.lifecycle.base import File
from empirical.lifecycle.records import Records
from empirical.lifecycle.state import State
from empirical.private import accounting, clipping
from empirical.private.channel import Channel
from empirical.private.quantiser import quantise
from empirical.release import Release

Powers = float | Mapping[Id, float]


@dataclass(eq=False, kw_only=True)
class FLMACRDP(Federated):
    """Each round, a client sums its records' gradients, each clipped to `clip`, adds noise, and then quantises.

    The noise is `noise_multiplier` times the sum's sensitivity, 2 × `clip`. The channel has `uses` uses for each
    parameter in a round, and `levels` are "chosen" to fit it best, "equal", or "unlimited".
    `privacy_` has what each client has spent. A deletion retrains, which spends the others' privacy again.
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
        for name in network.buffers:
            owner = name.rpartition(".")[0]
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
        """`power` is the signal-to-noise ratio of every client, or a mapping from each client to its own."""
        if checkpoint is not None:
            raise ValueError(
                "FLMACRDP takes no checkpoint, as rounds lost in a crash would go uncounted; call train and save"
            )
        return self._fit(X, y, client_keys(ids, clients), None, power=power)

    def add(self, X: Any, y: Any, ids: Ids | None = None, *, clients: Any = None, power: Powers = 100.0) -> Release:
        return self._add(X, y, client_keys(ids, clients), power=power)

    @property
    def privacy_(self) -> dict[Id, float]:
        """Each client's ε at `delta`, for replacing one of its records, over all that it has sent since it joined.

        It is infinite if any of that noise was seeded.
        """
        state = self._current().state
        return {
            client: self._epsilon(state.network.size, *state.memory["spent"][serial].tolist())
            for client, serial in state.records.units.items()
        }

    def _epsilon(self, parameters: int, precision: float, rounds: float) -> float:
        if precision in (0, math.inf):
            return precision
        # Gaussian rounds compose to one Gaussian. The sampler's rounding is paid for as in `certified.mechanism.calibration`.
        error = rounds * parameters * SAMPLER_ERROR
        spent = (
            accounting.epsilon((precision * (1 + 1e-9)) ** -0.5, 1, self.delta * math.exp(-min(error, 400))) + 2 * error
        )
        return spent if spent <= 800 else math.inf

    def _welcome(self, state: State, new: dict[Id, int], power: Powers = 100.0, **marks: Any) -> State:
        given = power if isinstance(power, Mapping) else dict.fromkeys(new, power)
        powers = [real("each client's power", given.get(client), 0, 1e100) for client in new]
        # By serial number. `spent` has Σ 1/multiplier² over a client's rounds, and their number.
        spent = np.vstack([state.memory.get("spent", np.empty((0, 2))), np.zeros((len(new), 2))])
        state = state.remembering({"power": np.r_[state.memory.get("power", []), powers], "spent": spent})
        if self.levels != "unlimited" and len(state.records):  # the worst round, so that no deletion can fail on it
            Channel(
                np.sort(state.memory["power"][list(state.records.units.values())])[: len(self._participants(state))],
                self.uses,
            )
        return state

    def _marks(self, state: State) -> dict[str, Any]:
        return {"power": {client: state.memory["power"][serial] for client, serial in state.records.units.items()}}

    def _forget(self, state: State, gone: Records) -> State:
        memory = {name: each.copy() for name, each in state.memory.items()}
        for each in memory.values():
            each[list(gone.units.values())] = 0
        return super()._forget(state._replace(memory=memory), gone)

    def _pass(self, state: State) -> State:
        clients = self._participants(state)
        serials = [state.records.units[client] for client in clients]
        channel = None if self.levels == "unlimited" else Channel(state.memory["power"][serials], self.uses)
        if (now := self._now) is not None and now.state.network is state.network:
            self._now = now._replace(state=self._charged(now.state, serials))  # even if the request then fails
        sent: Iterable[Any] = (self._noisy_sum(state, client) for client in clients)
        if channel is not None:
            if self.levels == "chosen":  # which needs every client's range first
                sent = list(sent)
                levels = channel.best_levels([2 * np.abs(each).max() for each in sent])
            else:
                levels = channel.equal_levels()
            sent = map(partial(quantise, rng=state.generator("quantiser", state.request, state.passes)), sent, levels)
        mean = sum(sent) / sum(len(state.records.members[client]) for client in clients)
        weights = state.weights - torch.from_numpy(self.learning_rate * mean).to(state.weights)
        return self._charged(state, serials)._replace(weights=weights)

    def _charged(self, state: State, serials: list[int]) -> State:
        spent = state.memory["spent"].copy()
        spent[np.isin(np.arange(len(spent)), serials)] += (
            self.noise_multiplier**-2 if self.random_state is None else math.inf,
            1,
        )
        return state.remembering({"spent": spent})

    def _noisy_sum(self, state: State, client: Id) -> Any:
        records, own = state.records, state.records.members[client]
        labels = torch.as_tensor(records.labels[own], device=self._device)
        total = clipping.clipped_sum(state.network, state.weights, records.rows(own), labels, self._slope, self.clip)
        sigma = self.noise_multiplier * clipping.sensitivity(self.clip, len(own), state.network.size)
        # Never `state.seed`, which is saved.
        return noise.perturb(
            total.cpu().numpy(), sigma, noise.entropy(self.random_state, "noise", state.request, state.passes, client)
        )
