"""The subspace of each layer's inputs on the remaining clients' records, and projecting a change away from it."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from empirical.engine.devices import double
from empirical.engine.flat_network import NORMALISERS, Network, describe, watching

LINEAR = nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d
PIECE = 2**21  # numbers of the patch matrix that exist at a time


def linear_layers(module: nn.Module) -> dict[str, Any]:
    """Those that are trained. Any other trained layer is refused, but for normalisation layers."""
    owned = {
        name: [each for each in layer.parameters(recurse=False) if each.requires_grad]
        for name, layer in module.named_modules()
    }
    users, found = Counter(id(each) for own in owned.values() for each in own), {}
    for name, layer in module.named_modules():
        if not owned[name] or type(layer) in NORMALISERS:
            continue
        if type(layer) not in LINEAR or not {*map(id, owned[name])} <= {id(layer.weight), id(layer.bias)}:
            raise ValueError(
                f"SFU cannot handle {describe(name, layer)}: it projects linear and convolutional layers only; freeze it"
            )
        if any(users[id(each)] > 1 for each in owned[name]):
            raise ValueError(f"SFU cannot handle {describe(name, layer)}: another layer shares its weights")
        found[name] = layer
    return found


def check_called(network: Network) -> None:
    """A layer's inputs are seen when it is called, so its weights may not be used in any other way."""
    layers, called = linear_layers(network.module), set()
    with watching(layers.values(), lambda layer, *_: called.add(layer)):
        network.logits(network.initial, network.example)
    for name, layer in layers.items():
        if layer not in called:
            raise ValueError(f"SFU cannot handle {describe(name, layer)}: the network does not call it; freeze it")


class Subspace:
    """For each layer, the leading left singular vectors U of R that hold a share `energy` of |R|².

    R has a column for each input, or each patch that a convolution sees, with a 1 for the bias. Each column is scaled
    by a random factor within `spread` of 1. Only R Rᵀ is kept, whose size does not depend on the number of columns.
    """

    def __init__(
        self, network: Network, weights: Tensor, rows: Tensor, energy: float, spread: float, rng: np.random.Generator
    ) -> None:
        self.network, self.layers, self._spread, self._rng = network, linear_layers(network.module), spread, rng
        self._grams: dict[nn.Module, Tensor] = {}
        with watching(self.layers.values(), self._record, with_kwargs=True):
            network.logits(weights, rows)
        # A layer that no record reached cannot be shown to be safe to change, so it has no entry and stays as it is.
        self.bases = {layer: _leading(self._grams.pop(layer), energy) for layer in list(self._grams)}

    def _record(self, layer: Any, args: tuple[Tensor, ...], kwargs: dict[str, Tensor]) -> None:
        for patches in _patches(layer, args[0] if args else kwargs["input"]):
            parts = [patches if each is layer.weight else torch.ones_like(patches[..., :1]) for each in _trained(layer)]
            columns = double(torch.cat(parts, -1))
            columns *= columns.new_tensor(self._rng.uniform(1 - self._spread, 1 + self._spread, (columns.shape[1], 1)))
            if layer not in self._grams:
                self._grams[layer] = columns.new_zeros(len(columns), columns.shape[2], columns.shape[2])
            self._grams[layer].baddbmm_(columns.mT, columns)

    def project(self, change: Tensor) -> Tensor:
        """D − D U Uᵀ. Normalisation layers get no change: each channel's inputs span all that it could use."""
        projected = torch.zeros_like(change)
        given, result = (
            dict(zip(map(id, self.network.parameters), self.network.split(each), strict=True))
            for each in (change, projected)
        )
        for layer, basis in self.bases.items():
            keys = list(map(id, _trained(layer)))
            parts = [given[key].reshape(len(basis), len(given[key]) // len(basis), -1) for key in keys]
            whole = double(torch.cat(parts, -1))
            rest = whole - whole @ basis @ basis.mT
            for key, piece in zip(keys, rest.split([part.shape[-1] for part in parts], -1), strict=True):
                result[key].copy_(piece.reshape(result[key].shape))
        return projected


def _trained(layer: Any) -> list[Tensor]:
    return [each for each in (layer.weight, layer.bias) if each is not None and each.requires_grad]


def _leading(gram: Tensor, energy: float) -> Tensor:
    """For each group of channels. Vectors that one group needs and another does not are zero in the other."""
    values, vectors = torch.linalg.eigh(gram)  # rising
    dropped = values.clamp(min=0).cumsum(-1) <= (1 - energy) * values.sum(-1, keepdim=True)
    kept = ~dropped & (values > 1e-14 * values[:, -1:])  # the rest is rounding
    return (vectors * kept[:, None, :])[..., int((~kept).sum(-1).min()) :]


def _patches(layer: Any, batch: Tensor) -> Iterator[Tensor]:
    """Pieces of Rᵀ, of shape (groups, columns, length), with entries in the order of the layer's weights."""
    if isinstance(layer, nn.Linear):
        yield from batch.reshape(1, -1, layer.in_features).split(max(PIECE // layer.in_features, 1), 1)
        return
    axes = len(layer.kernel_size)
    reach = [gap * (size - 1) for gap, size in zip(layer.dilation, layer.kernel_size, strict=True)]
    if layer.padding == "same":
        margins = [(each // 2, each - each // 2) for each in reach]
    else:
        margins = [(0, 0)] * axes if layer.padding == "valid" else [(each, each) for each in layer.padding]
    mode = "constant" if layer.padding_mode == "zeros" else layer.padding_mode
    view = functional.pad(
        batch.reshape(-1, *batch.shape[-axes - 1 :]), [side for pair in margins[::-1] for side in pair], mode
    )
    for axis in range(axes):
        view = view.unfold(2 + axis, reach[axis] + 1, layer.stride[axis])[..., :: layer.dilation[axis]]
    length = layer.weight[0].numel()
    for piece in _pieces(view.movedim(1, 1 + axes), axes + 1):
        yield piece.reshape(-1, layer.groups, length).transpose(0, 1)


def _pieces(view: Tensor, axes: int) -> Iterator[Tensor]:
    """Views of at most PIECE numbers, cut along the first `axes` axes."""
    each = math.prod(view.shape[1:])
    if each <= PIECE or axes == 1:
        yield from view.split(max(PIECE // each, 1))
    else:
        for one in view:
            yield from _pieces(one, axes - 1)
