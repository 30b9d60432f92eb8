"""What an empirical unlearner publishes."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import nn

from certified.inputs import aligned
from certified.release import frozen
from empirical import inputs
from empirical.network import Network


@dataclass(frozen=True, eq=False)
class Release:
    """An immutable network that holds no record. `params` has its trainable parameters, then its running statistics."""

    params: Any
    _network: Network
    names: tuple[str, ...] | None = None  # of the columns, if the model was fitted on a DataFrame
    certificate: ClassVar[None] = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "params", frozen(self.params))

    def __reduce__(self) -> tuple[Any, ...]:
        return Release, (self.params, self._network, self.names)

    @cached_property
    def _own(self) -> Network:
        """A copy, since the unlearner goes on training its own."""
        network = Network(self._network.template, self._network.shape, self._network.device)
        network.load(torch.tensor(self.params, device=network.device))
        return network

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one record."""
        return self._network.shape

    def module(self) -> nn.Module:
        """A new copy of the network with these weights, in evaluation mode."""
        return copy.deepcopy(self._own.module)

    def decision_function(self, X: Any) -> Any:
        """The logits."""
        return self._own.logits(None, inputs.rows(aligned(X, self.names), self._own)).cpu().numpy()

    def predict_proba(self, X: Any) -> Any:
        return torch.from_numpy(self.decision_function(X)).softmax(1).numpy()

    def predict(self, X: Any) -> Any:
        return self.decision_function(X).argmax(axis=1)
