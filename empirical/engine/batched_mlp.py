"""Networks that are a chain of linear layers, whose passes are written out so that many can run as one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class Activation(NamedTuple):
    apply: Callable[[Tensor], Tensor]  # in place
    slope: Callable[[Tensor], Tensor]  # from its output


_ACTIVATIONS: dict[Any, Activation] = {
    **dict.fromkeys([functional.relu, torch.relu, Tensor.relu], Activation(Tensor.relu_, Tensor.sign)),
    **dict.fromkeys([torch.tanh, Tensor.tanh], Activation(Tensor.tanh_, lambda output: 1 - output * output)),
}
_RESHAPES = torch.flatten, Tensor.flatten, torch.reshape, Tensor.reshape, Tensor.view


class Link(NamedTuple):
    """A layer. `weight` and `bias` are positions in the list of parameters."""

    weight: int
    bias: int | None
    activation: Activation | None = None


class Recorder(TorchFunctionMode):
    """Notes what a forward pass does, so that a chain is recognised however its class is written."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[Any, tuple[Any, ...], Any]] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor) or not (
            func in (Tensor.size, Tensor.dim, Tensor.__len__) or isinstance(result, torch.Size)
        ):
            # Gradients are off inside a custom autograd function, whose backward pass may be anything.
            self.calls.append((func if torch.is_grad_enabled() else None, args, result))
        return result

    def chain(self, batch: Tensor, logits: Tensor, parameters: list[nn.Parameter]) -> list[Link] | None:
        """The layers, if the pass was a chain that used each trainable parameter once and did nothing else."""
        unused = {id(parameter): place for place, parameter in enumerate(parameters)}
        links: list[Link] = []
        for func, args, result in self.calls:
            if not args or args[0] is not batch or getattr(result, "dtype", None) != batch.dtype:
                return None
            if func is functional.linear and batch.ndim == 2 and len(args) == 3:
                if any(each is not None and id(each) not in unused for each in args[1:]):
                    return None
                links.append(Link(unused.pop(id(args[1])), unused.pop(id(args[2]), None)))
            elif func in _ACTIVATIONS and links and links[-1].activation is None:
                links[-1] = links[-1]._replace(activation=_ACTIVATIONS[func])
            elif not (func in _RESHAPES and result.shape == (len(batch), batch[0].numel())):
                return None
            batch = result
        return links if batch is logits and not unused else None


def forward(chain: list[Link], parameters: list[Tensor], rows: Tensor) -> list[Tensor]:
    """Each layer's inputs, then the logits. All have shape (models, width, records), like `rows`."""
    values = [rows]
    for weight, bias, activation in chain:
        value = torch.bmm(parameters[weight], values[-1])
        if bias is not None:
            value += parameters[bias][..., None]
        values.append(value if activation is None else activation.apply(value))
    return values


def backward(
    chain: list[Link], parameters: list[Tensor], values: list[Tensor], slopes: Tensor
) -> Iterator[tuple[Link, Tensor, Tensor]]:
    """From the last layer to the first: its inputs, and the slopes at its outputs. The caller may then change it."""
    for depth in reversed(range(len(chain))):
        link = chain[depth]
        if link.activation is not None:
            slopes = slopes * link.activation.slope(values[depth + 1])
        earlier = torch.bmm(parameters[link.weight].mT, slopes) if depth else slopes
        yield link, values[depth], slopes
        slopes = earlier


def descend(passed: Iterable[tuple[Link, Tensor, Tensor]], parameters: list[Tensor]) -> list[Tensor]:
    """Add the update that a `backward` pass gives. Returns its factors, but for the records themselves."""
    factors = []
    for link, inputs, slopes in passed:
        parameters[link.weight].baddbmm_(slopes, inputs.mT)
        if link.bias is not None:
            parameters[link.bias] += slopes.sum(-1)
        factors += [slopes, inputs]
    return factors[:-1]


def factor_widths(chain: list[Link], parameters: Sequence[Tensor]) -> list[int]:
    """Of each of the factors that `descend` returns."""
    return [width for link in reversed(chain) for width in parameters[link.weight].shape[-2:]][:-1]
