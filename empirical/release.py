"""What an empirical unlearner publishes."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import nn

import certified
from certified.lifecycle.frames import Names, aligned
from certified.release import frozen
from empirical.engine.flat_network import Network
from empirical.lifecycle import inputs


@dataclass(frozen=True, eq=False)
class Release(certified.Release):
    """An immutable network that holds no record, though its weights may still show deleted ones.

    Attributes
    ----------
    params : numpy.ndarray
        The trainable parameters as one vector, and then any running statistics.
    size : int
        The number of trainable parameters.
    shape : tuple of int
        The shape of one record.
    names : tuple or None
        The columns' names, if the model was fitted on a frame.
    certificate : None
        No empirical method promises anything.
    """

    params: Any
    size: int
    shape: tuple[int, ...]
    names: Names | None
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
        """The logits of the rows of `X`. A frame's columns are matched by name."""
        rows = inputs.rows(aligned(X, self.names), self._own)
        return self._own.logits(None, rows).cpu().numpy()

    def predict_proba(self, X: Any) -> Any:
        """The probabilities, with a column for each class."""
        return torch.from_numpy(self.decision_function(X)).softmax(1).numpy()

    def predict(self, X: Any) -> Any:
        """The number of the likeliest class for each row of `X`."""
        return self.decision_function(X).argmax(axis=1)
