"""What an empirical unlearner publishes."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import nn

from certified.lifecycle.inputs import aligned
from certified.release import frozen
from empirical.engine.flat_network import Network
from empirical.lifecycle import inputs


@dataclass(frozen=True, eq=False)
class Release:
    """An immutable network that holds no record. `params` has `size` trainable parameters, then running statistics."""

    params: Any
    size: int
    shape: tuple[int, ...]  # of one record
    names: tuple[str, ...] | None  # of the columns, if the model was fitted on a DataFrame
    _template: nn.Module = field(repr=False)
    _device: torch.device = field(repr=False)
    certificate: ClassVar[None] = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "params", frozen(self.params))

    def __reduce__(self) -> tuple[Any, ...]:
        return Release, (self.params, self.size, self.shape, self.names, self._template, torch.device("cpu"))

    def _loaded(self) -> Network:
        network = Network(self._template, self.shape, self._device)
        network.load(torch.tensor(self.params, device=self._device))
        return network

    @cached_property
    def _own(self) -> Network:
        return self._loaded()

    def module(self) -> nn.Module:
        """A new copy of the network with these weights, in evaluation mode."""
        return self._loaded().module

    def decision_function(self, X: Any) -> Any:
        """The logits."""
        return self._own.logits(None, inputs.rows(aligned(X, self.names), self._own)).cpu().numpy()

    def predict_proba(self, X: Any) -> Any:
        return torch.from_numpy(self.decision_function(X)).softmax(1).numpy()

    def predict(self, X: Any) -> Any:
        return self.decision_function(X).argmax(axis=1)
