"""What every empirical unlearner shares: its settings, all-or-nothing requests, and saving."""

import secrets
import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import nn

from certified.errors import NotFittedError, choice, integer, optional_seed, real
from certified.interface import Cost
from certified.lifecycle import files as storage
from certified.lifecycle.inputs import Id, Ids, aligned, column_names
from certified.lifecycle.lock import Guard, exclusive
from empirical.engine import devices
from empirical.engine.flat_network import Network, describe, private_copy
from empirical.engine.losses import SLOPES, Slope
from empirical.lifecycle import inputs
from empirical.lifecycle.checkpoint import Checkpoint
from empirical.lifecycle.records import Records
from empirical.lifecycle.state import State, part, restore_initial
from empirical.release import Release

MAX_PASSES = 10**6
_TRAINING = (
    "network",
    "learning_rate",
    "batch_size",
    "loss",
    "device",
    "random_state",
    "epochs",
    "rounds",
    "participation",
    "local_epochs",
)
File = str | PathLike[str]


class Committed(NamedTuple):
    state: State
    release: Release
    cost: Cost | None


@dataclass(eq=False, kw_only=True)
class Learner(storage.Loadable):
    """Implements `certified.Unlearner`. Training is plain SGD from `network`'s weights, on a copy of it.

    Each deletion is followed by `recovery` rounds or epochs on the records that remain.
    """

    network: nn.Module = field(kw_only=False)
    learning_rate: float = 0.05
    batch_size: int = 64
    loss: str = "cross-entropy"
    recovery: int = 0
    device: str | None = None
    random_state: int | None = None

    unit: ClassVar[str]  # what `delete` takes: "record" or "client"
    _remembers: ClassVar[bool] = False  # whether deleting needs something that only this method keeps in training
    _retrains: ClassVar[bool] = False
    _fixed: ClassVar[tuple[str, ...]] = ()  # settings that what it remembers rests on
    _local: ClassVar[tuple[str, ...]] = "network", "device"  # settings that are not saved, and that `load` takes

    @torch.inference_mode(False)
    def __post_init__(self) -> None:
        self.network = private_copy(self.network)
        self.learning_rate = real("learning_rate", self.learning_rate)
        self.batch_size = integer("batch_size", self.batch_size, 1, 10**9)
        choice("loss", self.loss, tuple(SLOPES))
        self.recovery = integer("recovery", self.recovery, 0, MAX_PASSES)
        self.random_state = optional_seed(self.random_state)
        self._device = devices.choose(self.device)
        self._check_settings()
        self._now: Committed | None = None
        self._touched: list[Records] = []
        self._guard = Guard()

    def __setattr__(self, name: str, value: object) -> None:
        if name in self.__dataclass_fields__ and "_guard" in self.__dict__:
            raise AttributeError(f"{name} cannot change; make a new model, or continue this one with from_model")
        self.__dict__[name] = value

    @abstractmethod
    def _check_settings(self) -> None: ...

    @property
    @abstractmethod
    def _passes(self) -> int:
        """The rounds or epochs of a fit."""

    @abstractmethod
    def _pass(self, state: State) -> State:
        """One round or epoch, on one record or more."""

    def _forget(self, state: State, gone: Records) -> State:
        """`state` has the records that remain, and the old weights. This default retrains."""
        return self._advance(state._replace(weights=state.network.initial, passes=0), self._passes)

    def _check_network(self, network: Network) -> None:
        for name in () if self._retrains else network.buffers:
            if (owner := name.rpartition(".")[0]) not in network.normalisers:
                raise ValueError(
                    f"{type(self).__name__} cannot handle {describe(owner, network.module.get_submodule(owner))}: "
                    f"training changes its buffer {name!r}, which cannot be rebuilt from the remaining records"
                )

    @property
    def _slope(self) -> Slope:
        return SLOPES[self.loss]

    def _advance(self, state: State, passes: int, checkpoint: Checkpoint | None = None) -> State:
        for _ in range(passes if len(state.records) else 0):
            state = self._pass(state)._replace(passes=state.passes + 1)
            if checkpoint is not None:
                checkpoint.reached(state)
        return state

    def _read(self, X: Any, y: Any, keys: Sequence[Id] | None, network: Network, first: int) -> Records:
        rows = inputs.rows(X, network)
        keys = range(first, first + len(rows)) if keys is None else keys
        if len(keys) != len(rows):
            raise ValueError(f"X has {len(rows)} records, but there are {len(keys)} ids or clients")
        return Records.of(rows, inputs.labels(y, len(rows), network.classes), keys)

    @exclusive
    @torch.inference_mode(False)
    def _fit(self, /, X: Any, y: Any, keys: Sequence[Id] | None, checkpoint: File | None, **marks: Any) -> Self:
        started, names, X = time.perf_counter(), column_names(X), inputs.array("X", X)
        network = Network(self.network, inputs.record_shape(X), self._device)
        self._check_network(network)
        records = self._read(X, y, keys, network, 0)
        state = self._welcome(
            State(network, records, network.initial, self._seed(), names, records.count), records.units, **marks
        )
        if checkpoint is None:
            self._commit(self._advance(state, self._passes), started, 0, refit=True)
            return self
        with Checkpoint(checkpoint, type(self), self._snapshot, self._restore, started) as saved:
            state = saved.resume(state)
            self._commit(self._advance(state, self._passes - state.passes, saved), saved.started, 0, refit=True)
        return self

    def _welcome(self, state: State, new: dict[Id, int], **marks: Any) -> State:
        """Take note of units that have just joined `state`, before any training on them."""
        return state

    @exclusive
    def _add(self, /, X: Any, y: Any, keys: Sequence[Id] | None, **marks: Any) -> Release:
        def add(state: State) -> State:
            new = self._read(aligned(X, state.names), y, keys, state.network, state.next_id)
            self._touched.append(records := state.records.plus(new, self.unit))
            state = self._welcome(
                state._replace(records=records, next_id=state.next_id + new.count),
                {key: records.units[key] for key in new.units},
                **marks,
            )
            return self._advance(state, min(len(new), 1))

        return self._serve(add)

    @exclusive
    def delete(self, ids: Ids) -> Release:
        """Delete records, or clients in a federated method, in one request. An empty request counts too."""
        return self._delete(inputs.ids(ids), self._forget)

    def _delete(self, ids: list[Id], forget: Callable[[State, Records], State]) -> Release:
        def delete(state: State) -> State:
            rest, gone = state.records.minus(ids, self.unit)
            if not ids:
                return state
            state = forget(state._replace(records=rest), gone)
            state.network.renew()
            return self._advance(state, self.recovery) if len(rest) else state._replace(weights=state.network.initial)

        return self._serve(delete, refit=self._retrains and bool(ids))

    @exclusive
    def train(self, passes: int = 1) -> Release:
        """Go on training on the current records, for this many rounds or epochs."""
        return self._serve(lambda state: self._advance(state, integer("passes", passes, 0, MAX_PASSES)))

    @torch.inference_mode(False)
    def _serve(self, change: Callable[[State], State], *, refit: bool = False) -> Release:
        started, old = time.perf_counter(), self._current().state
        gradients = old.network.gradients
        try:
            self._touched.append(old.records)
            return self._commit(change(old._replace(request=old.request + 1)), started, gradients, refit=refit)
        finally:
            self._settle()

    def _commit(self, state: State, started: float, gradients: int, *, refit: bool) -> Release:
        if not state.weights.sum().isfinite():
            raise ValueError(
                "the weights overflowed, so the request is refused; lower learning_rate, or scale the features"
            )
        release = _publish(state)
        self._now = Committed(
            state, release, Cost(state.network.gradients - gradients, time.perf_counter() - started, refit)
        )
        return release

    def _settle(self) -> None:
        """Overwrite the rows that the last request deleted or, if it failed, was adding. Safe to repeat."""
        while self._touched:
            self._current().state.records.overwrite(self._touched[-1])
            self._touched.pop()

    def _current(self) -> Committed:
        if self._now is None:
            raise NotFittedError(f"this {type(self).__name__} is not fitted; call fit first")
        return self._now

    @exclusive
    @torch.inference_mode(False)
    def retrained(self) -> Self:
        """A new model, fitted on the current records from the same initial weights, under the same seed."""
        started, old, model = time.perf_counter(), self._current().state, type(self)(**self._settings())
        network, records = Network(model.network, old.network.shape, self._device), old.records.afresh()
        state = State(network, records, network.initial, old.seed, old.names, old.next_id)
        state = model._welcome(state, records.units, **self._marks(old))
        model._commit(model._advance(state, self._passes), started, 0, refit=True)
        return model

    def _marks(self, state: State) -> dict[str, Any]:
        """What `_welcome` needs to take the current units in again."""
        return {}

    def predict(self, X: Any) -> Any:
        """With the latest release."""
        return self.release_.predict(X)

    @property
    def release_(self) -> Release:
        return self._current().release

    @property
    def cost_(self) -> Cost:
        cost = self._current().cost
        if cost is None:
            raise AttributeError("there is no cost_ until the next request: costs are not saved or copied")
        return cost

    @property
    def ids_(self) -> list[Id]:
        """The current records or clients, in the order they came."""
        return list(self._current().state.records.units)

    def _settings(self) -> dict[str, Any]:
        return {setting.name: getattr(self, setting.name) for setting in fields(self)}

    @classmethod
    def from_model(cls, trained: "Learner", **settings: Any) -> Self:
        """A copy of a fitted model that deletes by this method. It keeps the settings for training."""
        if not isinstance(trained, cls if cls._remembers else Learner) or trained.unit != cls.unit:
            needed = cls.__name__ if cls._remembers else f"a method that deletes {cls.unit}s"
            raise ValueError(f"{cls.__name__} can only continue a model that was trained as {needed}")
        if fixed := settings.keys() & {"network", *cls._fixed}:
            raise ValueError(f"{cls.__name__}.from_model keeps the trained model's {min(fixed)}")
        known = {each.name for each in fields(cls) if isinstance(trained, cls) or each.name in _TRAINING}
        model = cls(**{name: value for name, value in trained._settings().items() if name in known} | settings)
        trained._hand_over(model)
        return model

    @exclusive
    def _hand_over(self, heir: "Learner") -> None:
        state = self._current().state
        if heir.random_state != self.random_state:
            state = state._replace(seed=heir._seed())
        heir._open(self._snapshot(state) if heir._remembers else state._replace(memory={}).snapshot())

    def _seed(self) -> int:
        return secrets.randbits(64) if self.random_state is None else self.random_state

    def _snapshot(self, state: State) -> storage.Snapshot:
        header, arrays = snapshot = state.snapshot()
        header["settings"] = {}
        for name, value in self._settings().items():
            if isinstance(value, np.ndarray):
                arrays[f"setting.{name}"] = value
            elif name not in self._local:
                header["settings"][name] = value
        return snapshot

    def _restore(self, snapshot: storage.Snapshot) -> State:
        return State.restore(snapshot, self.network, self._device)

    @torch.inference_mode(False)
    def _open(self, snapshot: storage.Snapshot) -> None:
        state = self._restore(snapshot)
        self._check_network(state.network)
        self._now = Committed(state, _publish(state), None)

    @exclusive
    def save(self, path: File) -> None:
        """Write the settings, the current records, the initial and current weights, and what deleting needs."""
        storage.write(path, type(self), self._snapshot(self._current().state))

    @classmethod
    def _load(cls, snapshot: storage.Snapshot, *, network: nn.Module | None = None, **local: Any) -> Self:
        if network is None:
            raise ValueError("no code is read from a saved file, so pass the network again: load(path, network=...)")
        settings = snapshot.header["settings"] | part(snapshot.arrays, "setting.")
        model = cls(network, **settings, **local)
        restore_initial(snapshot, model.network)
        model._open(snapshot)
        return model

    @exclusive
    def __getstate__(self) -> tuple[dict[str, Any], storage.Snapshot | None]:
        if self._now is None:
            return self._settings(), None
        header, arrays = self._snapshot(self._now.state)
        return self._settings(), storage.Snapshot(header, {name: np.asarray(each) for name, each in arrays.items()})

    def __setstate__(self, saved: tuple[dict[str, Any], storage.Snapshot | None]) -> None:
        self.__dict__.update(saved[0])
        self.__post_init__()
        if saved[1] is not None:
            self._open(saved[1])


def _publish(state: State) -> Release:
    network = state.network
    return Release(
        state.weights.cpu().numpy(), network.size, network.shape, state.names, network.template, network.device
    )
