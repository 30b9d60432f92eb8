"""Everything that a fitted empirical unlearner holds, and its saved form (docs/saving.md)."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from certified.lifecycle.files import Snapshot
from empirical.engine import devices
from empirical.engine.flat_network import Network
from empirical.lifecycle import inputs
from empirical.lifecycle.records import Records

_COUNTERS = "seed", "next_id", "passes", "request"


class State(NamedTuple):
    """Replaced whole by each request."""

    network: Network
    records: Records
    weights: Tensor
    seed: int
    names: tuple[str, ...] | None = None
    next_id: int = 0
    passes: int = 0  # rounds or epochs so far
    request: int = 0
    memory: Mapping[str, Any] = {}  # the method's own arrays, which are never changed either
    log: Any = None  # Amnesiac's

    def generator(self, *key: object) -> np.random.Generator:
        return devices.generator(self.seed, *key)

    def remembering(self, arrays: Mapping[str, Any]) -> "State":
        return self._replace(memory={**self.memory, **arrays})

    def renormalised(self) -> "State":
        """Running statistics are averages over records too, so they are taken again from those that remain."""
        if not self.network.normalisers:
            return self
        rows, _ = self.records.sample(2048, self.generator("statistics", self.request))
        return self._replace(weights=self.network.renormalised(self.weights, rows))

    def snapshot(self) -> Snapshot:
        records = self.records
        header = {
            **{name: getattr(self, name) for name in _COUNTERS},
            "ids": list(records.units),
            "serials": records.count,
            "names": self.names,
            "trainable": _trainable(self.network.template),
        }
        arrays = {
            "rows": records.rows(),
            "labels": records.labels,
            "owners": records.owners,
            "params": self.weights,
            **{f"initial.{name}": value for name, value in _tensors(self.network.template).items()},
            **{f"memory.{name}": value for name, value in self.memory.items()},
        }
        return Snapshot(
            header,
            {name: inputs.from_tensor(each) if isinstance(each, Tensor) else each for name, each in arrays.items()},
        )

    @classmethod
    def restore(cls, snapshot: Snapshot, template: nn.Module, device: torch.device) -> "State":
        """Takes the snapshot's rows as its store."""
        header, arrays = snapshot
        rows, owners = torch.from_numpy(arrays["rows"]).to(device), arrays["owners"]
        network = Network(template, tuple(rows.shape[1:]), device)
        weights = torch.tensor(arrays["params"], device=device)
        if (weights.shape, weights.dtype, header["trainable"]) != (
            network.initial.shape,
            network.dtype,
            _trainable(template),
        ):
            raise ValueError("the network differs from the saved one in its dtype or in which parameters are trainable")
        units = dict(zip(header["ids"], np.unique(owners).tolist(), strict=True))
        records = Records(rows, np.arange(len(rows)), arrays["labels"], owners, units, header["serials"])
        names = header["names"] and tuple(header["names"])
        counters = {name: header[name] for name in _COUNTERS}
        return cls(network, records, weights, names=names, memory=part(arrays, "memory."), **counters)


def part(arrays: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    """Unlike `state_dict`, with the buffers that are not persistent: one may have been drawn at random."""
    return dict(module.named_parameters()) | dict(module.named_buffers())


def _trainable(module: nn.Module) -> list[str]:
    return [name for name, each in module.named_parameters() if each.requires_grad]


@torch.no_grad()
def restore_initial(snapshot: Snapshot, template: nn.Module) -> None:
    """Give `template` the initial weights that the saved model had."""
    saved, own = part(snapshot.arrays, "initial."), _tensors(template)
    for name in saved | own:
        if name not in saved or name not in own or saved[name].shape != own[name].shape:
            raise ValueError(f"the network differs from the saved one at {name!r}")
        own[name].copy_(torch.tensor(saved[name]))
