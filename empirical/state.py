"""Everything that a fitted empirical unlearner holds, and its saved form (docs/saving.md)."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from certified.storage import Snapshot
from empirical import devices
from empirical.network import Network
from empirical.records import Records


class State(NamedTuple):
    """Replaced whole by each request."""

    network: Network
    records: Records
    weights: Tensor
    seed: int
    names: tuple[str, ...] | None = None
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
            **{name: getattr(self, name) for name in ("seed", "names", "passes", "request")},
            "ids": list(records.units),
            "next_id": records.count,
        }
        arrays = {
            "rows": records.rows(),
            "labels": records.labels,
            "owners": records.owners,
            "params": self.weights,
            **{f"initial.{name}": value for name, value in self.network.template.state_dict().items()},
            **{f"memory.{name}": value for name, value in self.memory.items()},
        }
        return Snapshot(
            header, {name: each.cpu().numpy() if isinstance(each, Tensor) else each for name, each in arrays.items()}
        )

    @classmethod
    def restore(cls, snapshot: Snapshot, template: nn.Module, device: torch.device) -> "State":
        """Takes the snapshot's rows as its store."""
        header, arrays = snapshot
        rows, owners = torch.from_numpy(arrays["rows"]).to(device), arrays["owners"]
        network = Network(template, tuple(rows.shape[1:]), device)
        weights = torch.tensor(arrays["params"], device=device)
        if (weights.shape, weights.dtype) != (network.initial.shape, network.dtype):
            raise ValueError("the network differs from the saved one in its dtype or in which parameters are trainable")
        units = dict(zip(header["ids"], np.unique(owners).tolist(), strict=True))
        records = Records(rows, np.arange(len(rows)), arrays["labels"], owners, units, header["next_id"])
        names = header["names"] and tuple(header["names"])
        return cls(
            network,
            records,
            weights,
            header["seed"],
            names,
            header["passes"],
            header["request"],
            part(arrays, "memory."),
        )


def part(arrays: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def saved_template(snapshot: Snapshot, network: nn.Module) -> nn.Module:
    """A copy of the user's `network`, with the initial weights that the saved model had."""
    template = copy.deepcopy(network)
    try:
        template.load_state_dict({name: torch.tensor(each) for name, each in part(snapshot.arrays, "initial.").items()})
    except RuntimeError as error:
        raise ValueError(f"the network differs from the saved one: {error}") from error
    return template
