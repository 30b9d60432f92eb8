"""Recognise a chain of linear layers from one forward pass, however the network's class is written."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from empirical.engine.batched_mlp import RELU, TANH, Activation, Layer

_ACTIVATIONS: dict[Any, Activation] = {
    functional.relu: RELU,
    torch.relu: RELU,
    Tensor.relu: RELU,
    torch.tanh: TANH,
    Tensor.tanh: TANH,
}
_RESHAPES = (torch.flatten, Tensor.flatten, torch.reshape, Tensor.reshape, Tensor.view)
_SHAPE_QUERIES = (Tensor.size, Tensor.dim, Tensor.__len__)


class _Call(NamedTuple):
    function: Any
    args: tuple[Any, ...]
    result: Any


class Recorder(TorchFunctionMode):
    """While it is entered, it notes every call to torch that does more than ask for a shape."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: list[_Call] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        asks_for_shape = func in _SHAPE_QUERIES or isinstance(result, torch.Size)
        if isinstance(result, Tensor) or not asks_for_shape:
            # Gradients are off inside a custom autograd function, whose backward pass may be anything.
            function = func if torch.is_grad_enabled() else None
            self._calls.append(_Call(function, args, result))
        return result

    def chain(self, batch: Tensor, logits: Tensor, parameters: list[nn.Parameter]) -> list[Layer] | None:
        """Return the layers, if the pass was a chain that used each trainable parameter once and did nothing else."""
        unused = {id(parameter): position for position, parameter in enumerate(parameters)}
        layers: list[Layer] = []
        value = batch
        for call in self._calls:
            continues_chain = bool(call.args) and call.args[0] is value
            if not continues_chain or getattr(call.result, "dtype", None) != value.dtype:
                return None
            if call.function is functional.linear and value.ndim == 2 and len(call.args) == 3:
                _, weight, bias = call.args
                if id(weight) not in unused or (bias is not None and id(bias) not in unused):
                    return None
                layers.append(Layer(weight=unused.pop(id(weight)), bias=unused.pop(id(bias), None)))
            elif call.function in _ACTIVATIONS and layers and layers[-1].activation is None:
                layers[-1] = layers[-1]._replace(activation=_ACTIVATIONS[call.function])
            elif not _flattens_records(call, value):
                return None
            value = call.result
        if value is not logits or unused:
            return None
        return layers


def _flattens_records(call: _Call, batch: Tensor) -> bool:
    return call.function in _RESHAPES and call.result.shape == (len(batch), batch[0].numel())
