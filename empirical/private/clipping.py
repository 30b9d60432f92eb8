"""The sum of records' gradients, each clipped."""

import torch
from torch import Tensor
from torch.func import functional_call, vjp, vmap

from empirical.engine import batched_mlp as chain
from empirical.engine.devices import double
from empirical.engine.flat_network import Network
from empirical.engine.losses import Slope


def sensitivity(clip: float, records: int, parameters: int) -> float:
    """How far replacing a record can move `clipped_sum`: twice `clip`, and the rounding of the norms and the sum."""
    return 2 * clip * (1 + 1e-6 + 2.0**-51 * (records * (records + 8) + parameters))


@torch.no_grad()
def clipped_sum(network: Network, weights: Tensor, rows: Tensor, labels: Tensor, slope: Slope, clip: float) -> Tensor:
    """In float64. No record's gradient depends on another record, and one that is not finite counts as zero."""
    total = double(torch.zeros_like(weights[: network.size]))
    size = 512 if network.chain else max(2**24 // network.size, 1)
    for some, targets in zip(rows.split(size), labels.split(size), strict=True):
        (_add_chain if network.chain else _add_any)(total, network, weights, some, targets, slope, clip)
    network.gradients += len(rows)
    return total


def _square(vectors: Tensor, axis: int) -> Tensor:
    return torch.linalg.vector_norm(vectors, dim=axis).square() + 1e-290  # for what underflows


def _factors(squares: Tensor, clip: float) -> Tensor:
    return (clip / squares.sqrt()).clamp(max=1).nan_to_num(0)


def _add_chain(
    total: Tensor, network: Network, weights: Tensor, rows: Tensor, labels: Tensor, slope: Slope, clip: float
) -> None:
    """A layer's gradient is an outer product, so its norm is known without forming it."""
    assert network.chain is not None
    parameters = network.split(weights[None])
    values = chain.forward(network.chain, parameters, rows.flatten(1).T[None])
    passed = chain.backward(network.chain, parameters, values, slope(values[-1].mT, labels[None]).mT)
    layers = [(link, double(inputs[0]), double(outputs[0])) for link, inputs, outputs in passed]
    squares = [_square(outputs, 0) * (_square(inputs, 0) + (link.bias is not None)) for link, inputs, outputs in layers]
    factors, into = _factors(torch.stack(squares).sum(0), clip), network.split(total)
    for link, inputs, outputs in layers:
        if not factors.all():  # or an infinity times zero would spoil the sum
            inputs, outputs = inputs.nan_to_num(0, 0, 0), outputs.nan_to_num(0, 0, 0)
        into[link.weight].addmm_(scaled := outputs * factors, inputs.T)
        if link.bias is not None:
            into[link.bias] += scaled.sum(1)


def _add_any(
    total: Tensor, network: Network, weights: Tensor, rows: Tensor, labels: Tensor, slope: Slope, clip: float
) -> None:
    module = network.load(weights)
    names = [name for name, parameter in module.named_parameters() if parameter.requires_grad]

    def gradient(row: Tensor, label: Tensor) -> Tensor:
        def logits(flat: Tensor) -> Tensor:
            return functional_call(module, dict(zip(names, network.split(flat), strict=True)), row[None])[0]

        found, pull = vjp(logits, weights)[:2]
        return pull(slope(found, label))[0][: network.size]

    gradients = double(vmap(gradient)(rows, labels))
    total += _factors(_square(gradients, 1), clip) @ gradients.nan_to_num(0, 0, 0)
