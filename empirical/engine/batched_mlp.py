"""The passes of a chain of linear layers, written out so that many models can run as one.

Each parameter has a leading axis for the models, and each layer's values have shape (models, width, records).
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Activation(NamedTuple):
    """`apply` works in place, and `slope` gives the derivative from the activation's output."""

    apply: Callable[[Tensor], Tensor]
    slope: Callable[[Tensor], Tensor]


RELU = Activation(apply=Tensor.relu_, slope=Tensor.sign)
TANH = Activation(apply=Tensor.tanh_, slope=lambda output: 1 - output * output)


class Layer(NamedTuple):
    """A linear layer. `weight` and `bias` are positions in the list of parameters."""

    weight: int
    bias: int | None
    activation: Activation | None = None


class Factors(NamedTuple):
    """A layer's gradient is the product of the loss's slopes at its outputs with its inputs."""

    layer: Layer
    inputs: Tensor
    slopes: Tensor


def forward(chain: list[Layer], parameters: list[Tensor], rows: Tensor) -> list[Tensor]:
    """Return each layer's inputs, and then the logits."""
    values = [rows]
    for layer in chain:
        value = torch.bmm(parameters[layer.weight], values[-1])
        if layer.bias is not None:
            value += parameters[layer.bias][..., None]
        if layer.activation is not None:
            value = layer.activation.apply(value)
        values.append(value)
    return values


def backward(chain: list[Layer], parameters: list[Tensor], values: list[Tensor], slopes: Tensor) -> Iterator[Factors]:
    """Yield the gradient's factors, from the last layer to the first. The caller may change a layer once it has them."""
    for depth in reversed(range(len(chain))):
        layer = chain[depth]
        if layer.activation is not None:
            slopes = slopes * layer.activation.slope(values[depth + 1])
        factors = Factors(layer, values[depth], slopes)
        if depth > 0:
            slopes = torch.bmm(parameters[layer.weight].mT, slopes)
        yield factors


def add_update(update: Iterable[Factors], parameters: list[Tensor]) -> list[Tensor]:
    """Add the factors' products to the parameters.

    Returns each layer's slopes and inputs in turn, but for the first layer's inputs, which are the records themselves.
    """
    kept = []
    for factors in update:
        parameters[factors.layer.weight].baddbmm_(factors.slopes, factors.inputs.mT)
        if factors.layer.bias is not None:
            parameters[factors.layer.bias] += factors.slopes.sum(-1)
        kept += [factors.slopes, factors.inputs]
    return kept[:-1]


def restore_update(chain: list[Layer], kept: Sequence[Tensor], rows: Tensor) -> Iterator[Factors]:
    """Yield the factors again, from what `add_update` returned and the records that it left out."""
    slopes = kept[::2]
    inputs = [*kept[1::2], rows]
    return map(Factors, reversed(chain), inputs, slopes)


def factor_widths(chain: list[Layer], parameters: Sequence[Tensor]) -> list[int]:
    """Return the width of each tensor that `add_update` returns."""
    widths: list[int] = []
    for layer in reversed(chain):
        outputs, inputs = parameters[layer.weight].shape[-2:]
        widths += [outputs, inputs]
    return widths[:-1]
