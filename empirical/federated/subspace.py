"""The subspace of each layer's inputs on the remaining clients' records, and projecting a change away from it."""

from collections import Counter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from empirical.engine.devices import double
from empirical.engine.flat_network import Network
from empirical.engine.modules import NORMALISERS, describe, watching
from empirical.federated.patches import patches_of

LINEAR = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)


def linear_layers(module: nn.Module) -> dict[str, Any]:
    """Return the trained linear and convolutional layers by name. Any other trained layer but a normaliser is refused."""
    owners: Counter[int] = Counter()
    for layer in module.modules():
        owners.update(_trained_ids(layer))
    layers = {}
    for name, layer in module.named_modules():
        trained = _trained_ids(layer)
        if not trained or type(layer) in NORMALISERS:
            continue
        if type(layer) not in LINEAR or not trained <= {id(layer.weight), id(layer.bias)}:
            raise ValueError(
                f"SFU cannot handle {describe(name, layer)}: it projects linear and convolutional layers only; freeze it"
            )
        if any(owners[key] > 1 for key in trained):
            raise ValueError(f"SFU cannot handle {describe(name, layer)}: another layer shares its weights")
        layers[name] = layer
    return layers


def _trained_ids(layer: nn.Module) -> set[int]:
    return {id(parameter) for parameter in layer.parameters(recurse=False) if parameter.requires_grad}


def check_called(network: Network) -> None:
    """Refuse a layer whose weights are used without calling it, since its inputs are seen only when it is called."""
    layers = linear_layers(network.module)
    called = set()
    with watching(layers.values(), lambda layer, *_: called.add(layer)):
        network.logits(network.initial, network.example)
    for name, layer in layers.items():
        if layer not in called:
            raise ValueError(f"SFU cannot handle {describe(name, layer)}: the network does not call it; freeze it")


class Subspace:
    """For each layer, the leading left singular vectors U of R that hold a share `energy` of ‖R‖².

    R has a column for each input, or each patch that a convolution sees, with a 1 for the bias. Each column is scaled
    by a random factor within `spread` of 1. Only R Rᵀ is kept, whose size does not depend on the number of columns.

    Attributes
    ----------
    bases : dict
        U for each layer, with shape (groups, length of a column, vectors). A layer that no record reached cannot be
        shown to be safe to change, so it has no entry and stays as it is.
    """

    def __init__(
        self, network: Network, weights: Tensor, rows: Tensor, energy: float, spread: float, rng: np.random.Generator
    ) -> None:
        self._network = network
        self._spread = spread
        self._rng = rng
        self._grams: dict[nn.Module, Tensor] = {}
        with watching(linear_layers(network.module).values(), self._record, with_kwargs=True):
            network.logits(weights, rows)
        self.bases = {layer: _leading(self._grams.pop(layer), energy) for layer in list(self._grams)}

    def _record(self, layer: Any, args: tuple[Tensor, ...], kwargs: dict[str, Tensor]) -> None:
        """Add a call's inputs to the layer's R Rᵀ."""
        batch = args[0] if args else kwargs["input"]
        for patches in patches_of(layer, batch):
            inputs_of = {id(layer.weight): patches, id(layer.bias): torch.ones_like(patches[..., :1])}
            columns = double(torch.cat([inputs_of[id(parameter)] for parameter in _trained(layer)], -1))
            groups, count, length = columns.shape
            factors = self._rng.uniform(1 - self._spread, 1 + self._spread, (count, 1))
            columns *= columns.new_tensor(factors)
            if layer not in self._grams:
                self._grams[layer] = columns.new_zeros(groups, length, length)
            self._grams[layer].baddbmm_(columns.mT, columns)

    def project(self, change: Tensor) -> Tensor:
        """Return D − D U Uᵀ. Normalisation layers get no change, as each channel's inputs span all that it could use."""
        projected = torch.zeros_like(change)
        sources = self._by_parameter(change)
        destinations = self._by_parameter(projected)
        for layer, basis in self.bases.items():
            groups = len(basis)
            keys = [id(parameter) for parameter in _trained(layer)]
            # The weight's change and the bias's lie side by side, with a row for each output of a group.
            blocks = [sources[key].reshape(groups, len(sources[key]) // groups, -1) for key in keys]
            whole = double(torch.cat(blocks, -1))
            outside = whole - whole @ basis @ basis.mT
            widths = [block.shape[-1] for block in blocks]
            for key, block in zip(keys, outside.split(widths, -1), strict=True):
                destinations[key].copy_(block.reshape(destinations[key].shape))
        return projected

    def _by_parameter(self, vector: Tensor) -> dict[int, Tensor]:
        """Return views of a vector, under the `id` of the parameter that each belongs to."""
        return dict(zip(map(id, self._network.parameters), self._network.split(vector), strict=True))


def _trained(layer: Any) -> list[Tensor]:
    return [parameter for parameter in (layer.weight, layer.bias) if parameter is not None and parameter.requires_grad]


def _leading(gram: Tensor, energy: float) -> Tensor:
    """Return U for each group of channels. Vectors that one group needs and another does not are zero in the other."""
    values, vectors = torch.linalg.eigh(gram)  # The values rise.
    dropped = values.clamp(min=0).cumsum(-1) <= (1 - energy) * values.sum(-1, keepdim=True)
    above_rounding = values > 1e-14 * values[:, -1:]
    kept = ~dropped & above_rounding
    unused_by_all = int((~kept).sum(-1).min())
    return (vectors * kept[:, None, :])[..., unused_by_all:]
