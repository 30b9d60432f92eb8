"""Subspace-based federated unlearning (Li, Shen, Sun, Hu, Hu and Tao 2023)."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from certified.errors import integer, real
from empirical.engine.flat_network import Network
from empirical.federated.ascent import Ascending, Referee, even_sample
from empirical.federated.subspace import Subspace, check_called, linear_layers
from empirical.lifecycle.records import Records
from empirical.lifecycle.state import State

LENGTHS = 2 ** np.arange(-7, 2.1, 0.5)  # of the step, over that of the parameters


@dataclass(eq=False, kw_only=True)
class SFU(Ascending):
    """The ascent's change is projected away from the inputs that each layer gets on the remaining clients' records.

    Those clients give `samples` records in all, scaled by random factors within `factor_spread` of 1, and the
    subspace holds a share `energy` of them. The referee then picks the projected change's length.
    """

    energy: float = 0.99
    samples: int = 1000
    factor_spread: float = 0.5

    def _check_settings(self) -> None:
        super()._check_settings()
        self.energy = real("energy", self.energy, 0.01, 1, closed=True)
        self.samples = integer("samples", self.samples, 1, 10**9)
        self.factor_spread = real("factor_spread", self.factor_spread, 0, 0.99, closed=True)
        linear_layers(self.network)

    def _check_network(self, network: Network) -> None:
        super()._check_network(network)
        check_called(network)

    def _forget(self, state: State, gone: Records) -> State:
        state, network = state.renormalised(), state.network
        rng = state.generator("subspace", state.request)
        rows = even_sample(state.records, self.samples, rng)
        (change,) = deque(self._ascent(state, gone), 1)
        direction = Subspace(network, state.weights, rows, self.energy, self.factor_spread, rng).project(change)
        length, scales = float(direction.norm()), [1.0]  # the paper's step
        if length > 1e-6 * change.norm():  # or only rounding is left, which must not be magnified
            scales += [each for each in LENGTHS * float(state.weights[: network.size].norm()) / length if each > 1]
        path = (network.moved(state.weights, direction * scale) for scale in scales)
        return state._replace(weights=Referee(state, gone, self.caution, self.harm_limit).choose(path))
