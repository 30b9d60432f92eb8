"""The sum of records' gradients, each clipped."""

import torch
from torch import Tensor
from torch.func import functional_call, vjp, vmap

from empirical.engine import batched_mlp
from empirical.engine.devices import double
from empirical.engine.flat_network import Network
from empirical.engine.losses import Slope


def sensitivity(clip: float, records: int, parameters: int) -> float:
    """Bound how far replacing a record moves `clipped_sum`: twice `clip`, and the rounding of the norms and the sum."""
    return 2 * clip * (1 + 1e-6 + 2.0**-51 * (records * (records + 8) + parameters))


@torch.no_grad()
def clipped_sum(network: Network, weights: Tensor, rows: Tensor, labels: Tensor, slope: Slope, clip: float) -> Tensor:
    """Sum the records' gradients in float64, each clipped to the length `clip`.

    No record's gradient depends on another record, and one that is not finite counts as zero.
    """
    total = double(torch.zeros_like(weights[: network.size]))
    if network.chain:
        add = _add_chain
        chunk = 512
    else:
        add = _add_any
        chunk = max(2**24 // network.size, 1)
    for chunk_rows, chunk_labels in zip(rows.split(chunk), labels.split(chunk), strict=True):
        add(total, network, weights, chunk_rows, chunk_labels, slope, clip)
    network.gradients += len(rows)
    return total


def _squared_lengths(vectors: Tensor, axis: int) -> Tensor:
    return torch.linalg.vector_norm(vectors, dim=axis).square() + 1e-290  # The constant covers what underflows.


def _clipping_scales(squared_lengths: Tensor, clip: float) -> Tensor:
    return (clip / squared_lengths.sqrt()).clamp(max=1).nan_to_num(0)


def _finite(values: Tensor) -> Tensor:
    """Zero what is not finite, since an infinity times a scale of zero would spoil the sum."""
    return values.nan_to_num(nan=0, posinf=0, neginf=0)


def _add_chain(
    total: Tensor, network: Network, weights: Tensor, rows: Tensor, labels: Tensor, slope: Slope, clip: float
) -> None:
    """Add a chain's clipped gradients. A layer's is an outer product, so its length is known without forming it."""
    assert network.chain is not None
    parameters = network.split(weights[None])
    values = batched_mlp.forward(network.chain, parameters, rows.flatten(1).T[None])
    logit_slopes = slope(values[-1].mT, labels[None]).mT
    gradient = [
        factors._replace(inputs=double(factors.inputs[0]), slopes=double(factors.slopes[0]))
        for factors in batched_mlp.backward(network.chain, parameters, values, logit_slopes)
    ]
    by_layer = []
    for factors in gradient:
        has_bias = factors.layer.bias is not None
        by_layer.append(_squared_lengths(factors.slopes, 0) * (_squared_lengths(factors.inputs, 0) + has_bias))
    scales = _clipping_scales(torch.stack(by_layer).sum(0), clip)
    totals = network.split(total)
    for factors in gradient:
        if not scales.all():
            factors = factors._replace(inputs=_finite(factors.inputs), slopes=_finite(factors.slopes))
        clipped = factors.slopes * scales
        totals[factors.layer.weight].addmm_(clipped, factors.inputs.T)
        if factors.layer.bias is not None:
            totals[factors.layer.bias] += clipped.sum(1)


def _add_any(
    total: Tensor, network: Network, weights: Tensor, rows: Tensor, labels: Tensor, slope: Slope, clip: float
) -> None:
    """Add any network's clipped gradients, by forming each record's."""
    module = network.load(weights)
    names = [name for name, parameter in module.named_parameters() if parameter.requires_grad]

    def gradient(row: Tensor, label: Tensor) -> Tensor:
        def forward(flat: Tensor) -> Tensor:
            parameters = dict(zip(names, network.split(flat), strict=True))
            return functional_call(module, parameters, row[None])[0]

        logits, backward, *_ = vjp(forward, weights)
        (of_weights,) = backward(slope(logits, label))
        return of_weights[: network.size]

    gradients = double(vmap(gradient)(rows, labels))
    total += _clipping_scales(_squared_lengths(gradients, 1), clip) @ _finite(gradients)
