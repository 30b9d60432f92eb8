"""The current records, on the device, grouped in the units that come and go: single records, or clients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from certified.lifecycle.inputs import Id
from certified.lifecycle.records import unknown_id


@dataclass(frozen=True, eq=False)
class Records:
    """Never changed, so that a request takes effect in one assignment. Successive versions share `X`."""

    X: Tensor
    slots: Any  # each record's row of X. This and the next two are in the order that the records came
    labels: Any
    owners: Any  # each record's unit, by its serial number
    units: dict[Id, int]  # id → serial number, rising
    count: int  # of the units ever added

    @classmethod
    def of(cls, rows: Tensor, labels: Any, keys: Sequence[Id]) -> "Records":
        """`keys` has each record's unit. `rows` becomes the store."""
        units = {key: serial for serial, key in enumerate(dict.fromkeys(keys))}
        owners = np.fromiter(map(units.__getitem__, keys), np.int64, len(keys))
        return cls(rows, np.arange(len(keys)), labels, owners, units, len(units))

    def __len__(self) -> int:
        return len(self.slots)

    def rows(self, positions: Any = slice(None)) -> Tensor:
        return self.X.index_select(0, torch.as_tensor(self.slots[positions], device=self.X.device))

    def sample(self, size: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """The rows and labels of up to `size` records, in random order."""
        positions = rng.choice(len(self), min(size, len(self)), replace=False)
        return self.rows(positions), torch.as_tensor(self.labels[positions], device=self.X.device)

    @cached_property
    def members(self) -> dict[Id, Any]:
        """The positions of each unit's records."""
        order = np.argsort(self.owners, kind="stable")
        starts = np.searchsorted(self.owners[order], list(self.units.values()))
        return dict(zip(self.units, np.split(order, starts)[1:], strict=True))

    def afresh(self) -> "Records":
        """A copy that is as a fit on these records would make it."""
        keys = {serial: key for key, serial in self.units.items()}
        return Records.of(self.rows(), self.labels, [keys[serial] for serial in self.owners.tolist()])

    def plus(self, new: "Records", unit: str) -> "Records":
        """Writes only to rows of `X` that these records do not use."""
        if not self.units.keys().isdisjoint(new.units):
            place = next(place for place, key in enumerate(new.units) if key in self.units)
            raise ValueError(f"new {unit} number {place} has the id of a current one; give it an unused id")
        X = self.X
        size = len(self) + len(new)
        if size > len(X):
            X = X.new_zeros((size + size // 4, *X.shape[1:]))
            X[: len(self.X)] = self.X
        free = np.ones(len(X), dtype=bool)
        free[self.slots] = False
        slots = np.flatnonzero(free)[: len(new)]
        X[torch.as_tensor(slots, device=X.device)] = new.X
        return Records(
            X=X,
            slots=np.r_[self.slots, slots],
            labels=np.r_[self.labels, new.labels],
            owners=np.r_[self.owners, new.owners + self.count],
            units=self.units | {key: serial + self.count for key, serial in new.units.items()},
            count=self.count + new.count,
        )

    def minus(self, ids: list[Id], unit: str) -> tuple["Records", "Records"]:
        """The records that stay, and those that go."""
        rest = self.units.copy()
        serials = [rest.pop(key, -1) for key in ids]
        if -1 in serials:
            raise unknown_id(ids, serials.index(-1), self.units, f"an unknown {unit}")
        going = np.isin(self.owners, serials)
        gone = {key: self.units[key] for key in sorted(ids, key=self.units.__getitem__)}
        return self._only(~going, rest), self._only(going, gone)

    def _only(self, kept: Any, units: dict[Id, int]) -> "Records":
        return replace(self, slots=self.slots[kept], labels=self.labels[kept], owners=self.owners[kept], units=units)

    def overwrite(self, other: "Records") -> None:
        """Overwrite what `other`, an earlier version or an abandoned one, holds and this does not. Safe to repeat."""
        if other.X is not self.X:
            other.X.zero_()
        elif other is not self:
            gone = other.slots[~np.isin(other.slots, self.slots, kind="table")]
            self.X[torch.as_tensor(gone, device=self.X.device)] = 0
