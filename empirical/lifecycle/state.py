"""Everything that a fitted empirical unlearner holds, and its saved form."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from certified.lifecycle.files import Snapshot
from certified.lifecycle.frames import Names, saved_names
from certified.lifecycle.ids import ids_from_json, ids_to_json
from certified.lifecycle.index import IndexLabels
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
    index_labels: IndexLabels  # a request that changes them works on a copy
    names: Names | None = None  # of the fitted frame's columns
    next_id: int = 0  # for the next record that comes without an id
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
        """The state as plain data. The settings are the caller's to add."""
        records = self.records
        ids = list(records.units)
        header = {
            **{name: getattr(self, name) for name in _COUNTERS},
            "ids": ids_to_json(ids),
            "index": self.index_labels.to_json(ids),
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
        for name, array in arrays.items():
            if isinstance(array, Tensor):
                arrays[name] = inputs.from_tensor(array)
        return Snapshot(header, arrays)

    @classmethod
    def restore(cls, snapshot: Snapshot, template: nn.Module, device: torch.device) -> "State":
        """Takes the snapshot's rows as its store."""
        header, arrays = snapshot
        rows = torch.from_numpy(arrays["rows"]).to(device)
        network = Network(template, tuple(rows.shape[1:]), device)
        weights = torch.tensor(arrays["params"], device=device)
        if (
            weights.shape != network.initial.shape
            or weights.dtype != network.dtype
            or header["trainable"] != _trainable(template)
        ):
            raise ValueError("the network differs from the saved one in its dtype or in which parameters are trainable")
        ids = ids_from_json(header["ids"])
        owners = arrays["owners"]
        records = Records(
            X=rows,
            slots=np.arange(len(rows)),
            labels=arrays["labels"],
            owners=owners,
            units=dict(zip(ids, np.unique(owners).tolist(), strict=True)),
            count=header["serials"],
        )
        return cls(
            network=network,
            records=records,
            weights=weights,
            index_labels=IndexLabels.from_json(header["index"], ids),
            names=saved_names(header["names"]),
            memory=part(arrays, "memory."),
            **{name: header[name] for name in _COUNTERS},
        )


def part(arrays: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """The arrays whose names have this prefix, without it."""
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    """Unlike `state_dict`, with the buffers that are not persistent: one may have been drawn at random."""
    return dict(module.named_parameters()) | dict(module.named_buffers())


def _trainable(module: nn.Module) -> list[str]:
    return [name for name, each in module.named_parameters() if each.requires_grad]


@torch.no_grad()
def restore_initial(snapshot: Snapshot, template: nn.Module) -> None:
    """Give `template` the initial weights that the saved model had."""
    saved = part(snapshot.arrays, "initial.")
    own = _tensors(template)
    for name in saved | own:
        if name not in saved or name not in own or saved[name].shape != own[name].shape:
            raise ValueError(f"the network differs from the saved one at {name!r}")
        own[name].copy_(torch.tensor(saved[name]))
