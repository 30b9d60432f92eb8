"""What every empirical unlearner shares: its settings, all-or-nothing requests, and saving."""

import secrets
import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import nn

from certified.errors import choice, integer, optional_seed, real
from certified.interface import Cost
from certified.lifecycle.files import File as File
from certified.lifecycle.files import SeenFiles, Snapshot
from certified.lifecycle.frames import Label, aligned, column_names
from certified.lifecycle.index import Arrivals, By, Labels, refuse_row
from certified.lifecycle.inputs import Id, Ids
from certified.lifecycle.lock import Guard, exclusive
from certified.lifecycle.saving import Saveable
from empirical.engine import devices
from empirical.engine.flat_network import Network
from empirical.engine.losses import SLOPES, Slope
from empirical.engine.modules import describe, private_copy
from empirical.lifecycle import inputs
from empirical.lifecycle.checkpoint import Checkpoint
from empirical.lifecycle.records import Records
from empirical.lifecycle.state import State, part, restore_initial
from empirical.release import Release

MAX_PASSES = 10**6
# The settings that `from_model` carries over from one method to another.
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


class Committed(NamedTuple):
    """What a fit or a request leaves, in one assignment."""

    state: State
    release: Release
    cost: Cost | None


@dataclass(eq=False, kw_only=True)
class Learner(Saveable):
    """Implements `certified.Unlearner`. Training is plain SGD from `network`'s weights, on a copy of it.

    Parameters
    ----------
    network : torch.nn.Module
        A classifier with one output for each class. Its weights are the initial ones, and it is never changed.
    learning_rate : float
        The step size of SGD.
    batch_size : int
        The records in each step.
    loss : str
        The training loss, by name.
    recovery : int
        The rounds or epochs on the remaining records that follow each deletion.
    device : str, optional
        Where to train. By default, on an accelerator if there is one.
    random_state : int, optional
        Makes runs repeat, on one device with one number of threads.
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
        self._seen = SeenFiles()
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

    @staticmethod
    def _read(
        X: Any, y: Any, rows: torch.Tensor, keys: Sequence[Id] | None, classes: int, state: State | None = None
    ) -> tuple[Records, Arrivals]:
        """The records of a fit, or of an addition to `state`. `rows` is `X` as numbers; `keys` has each one's unit."""
        if keys is not None and len(keys) != len(rows):
            raise ValueError(f"X has {len(rows)} records, but there are {len(keys)} ids or clients")
        labels = inputs.labels(y, len(rows), classes)
        units = None if keys is None else list(dict.fromkeys(keys))
        if state is None:
            arrivals = Arrivals.of(X, y, units, len(rows))
        else:
            arrivals = Arrivals.of(X, y, units, len(rows), state.next_id, state.index_labels)
        return Records.of(rows, labels, arrivals.ids if keys is None else keys), arrivals

    @exclusive
    @torch.inference_mode(False)
    def _fit(self, /, X: Any, y: Any, keys: Sequence[Id] | None, checkpoint: File | None, **marks: Any) -> Self:
        started = time.perf_counter()
        numbers = inputs.array("X", X)
        network = Network(self.network, inputs.record_shape(numbers), self._device)
        self._check_network(network)
        records, arrivals = self._read(X, y, inputs.rows(numbers, network), keys, network.classes)
        state = State(
            network=network,
            records=records,
            weights=network.initial,
            seed=self._seed(),
            index_labels=arrivals.labels,
            names=column_names(X),
            next_id=arrivals.next_id,
        )
        state = self._welcome(state, records.units, **marks)
        if checkpoint is None:
            self._commit(self._advance(state, self._passes), started, 0, refit=True)
        else:
            with Checkpoint(checkpoint, type(self), self._snapshot, self._resumed, started) as saved:
                state = saved.resume(state)
                self._commit(self._advance(state, self._passes - state.passes, saved), saved.started, 0, refit=True)
        self._seen = SeenFiles()  # the new model owes nothing to any file, and may replace one
        return self

    def _resumed(self, checkpoint: Snapshot) -> State:
        return self._restore(self._upgraded(checkpoint))

    def _welcome(self, state: State, new: dict[Id, int], **marks: Any) -> State:
        """Take note of units that have just joined `state`, before any training on them."""
        return state

    @exclusive
    def _add(self, /, X: Any, y: Any, keys: Sequence[Id] | None, **marks: Any) -> Release:
        def add(state: State) -> State:
            rows = inputs.rows(aligned(X, state.names), state.network)
            new, arrivals = self._read(X, y, rows, keys, state.network.classes, state)
            records = state.records.plus(new, self.unit)
            self._touched.append(records)
            index_labels = state.index_labels.copy()
            index_labels.update(arrivals.labels.by_id)
            state = state._replace(records=records, index_labels=index_labels, next_id=arrivals.next_id)
            state = self._welcome(state, {key: records.units[key] for key in new.units}, **marks)
            return self._advance(state, min(len(new), 1))

        return self._serve(add)

    @exclusive
    def delete(self, ids: Ids | Labels, *, by: By = None) -> Release:
        """Delete records, or clients in a federated method, in one request. An empty request counts too.

        Parameters
        ----------
        ids : int, str, uuid.UUID or an iterable of them
            The records or clients, as `ids_` lists them.
        by : {"label", "position", "id"}, optional
            Needed only for records that came with a pandas index, and with no ids or clients. "label" reads `ids` as
            labels of that index. "position" reads them as the row numbers in `ids_`, which no deletion shifts.
            If `fit` was given ids or clients, "position" is refused, and "id" reads `ids_`.

        Returns
        -------
        Release
            The new release, which is also `release_`.

        Raises
        ------
        ValueError
            If an id is unknown, is repeated, or could be a label or a position. Nothing is deleted.
        """
        state = self._current().state
        refuse_row(ids, state.names)
        keys = state.index_labels.resolve(inputs.untensored(ids), by, lambda: list(state.records.units))
        return self._delete(keys, self._forget)

    def _delete(self, ids: list[Id], forget: Callable[[State, Records], State]) -> Release:
        def delete(state: State) -> State:
            rest, gone = state.records.minus(ids, self.unit)
            if not ids:
                return state
            index_labels = state.index_labels.copy()
            index_labels.drop(ids)
            state = forget(state._replace(records=rest, index_labels=index_labels), gone)
            state.network.renew()
            if not len(rest):
                return state._replace(weights=state.network.initial)
            return self._advance(state, self.recovery)

        return self._serve(delete, refit=self._retrains and bool(ids))

    @exclusive
    def train(self, passes: int = 1) -> Release:
        """Go on training on the current records, for this many rounds or epochs."""
        return self._serve(lambda state: self._advance(state, integer("passes", passes, 0, MAX_PASSES)))

    @torch.inference_mode(False)
    def _serve(self, change: Callable[[State], State], *, refit: bool = False) -> Release:
        started = time.perf_counter()
        old = self._current().state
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
        cost = Cost(state.network.gradients - gradients, time.perf_counter() - started, refit)
        self._now = Committed(state, release, cost)
        return release

    def _settle(self) -> None:
        """Overwrite the rows that the last request deleted or, if it failed, was adding. Safe to repeat."""
        while self._touched:
            self._current().state.records.overwrite(self._touched[-1])
            self._touched.pop()

    def _current(self) -> Committed:
        if self._now is None:
            raise self._not_fitted()
        return self._now

    @exclusive
    @torch.inference_mode(False)
    def retrained(self) -> Self:
        """A new model, fitted on the current records from the same initial weights, under the same seed."""
        started = time.perf_counter()
        old = self._current().state
        model = type(self)(**self._settings())
        model._seen = self._seen.copy()  # its records are as old as this model's
        network = Network(model.network, old.network.shape, self._device)
        records = old.records.afresh()
        state = State(
            network=network,
            records=records,
            weights=network.initial,
            seed=old.seed,
            index_labels=old.index_labels.copy(),
            names=old.names,
            next_id=old.next_id,
        )
        state = model._welcome(state, records.units, **self._marks(old))
        model._commit(model._advance(state, self._passes), started, 0, refit=True)
        return model

    def _marks(self, state: State) -> dict[str, Any]:
        """What `_welcome` needs to take the current units in again."""
        return {}

    def predict(self, X: Any) -> Any:
        """The latest release's predicted class for each row of `X`."""
        return self.release_.predict(X)

    @property
    def release_(self) -> Release:
        """The latest release. Ship this, and not the model, which holds the records."""
        return self._current().release

    @property
    def cost_(self) -> Cost:
        """The cost of the latest fit or request. A loaded or copied model has none until its next request."""
        cost = self._current().cost
        if cost is None:
            raise AttributeError("there is no cost_ until the next request: costs are not saved or copied")
        return cost

    @property
    def ids_(self) -> list[Id]:
        """The current records or clients, in the order they came."""
        return list(self._current().state.records.units)

    @property
    def index_labels_(self) -> dict[Id, Label]:
        """By id, the label of each record that came with no id and a pandas index other than the row numbers."""
        return self._current().state.index_labels.by_id.copy()

    def _settings(self) -> dict[str, Any]:
        return {setting.name: getattr(self, setting.name) for setting in fields(self)}

    @classmethod
    def from_model(cls, trained: "Learner", **settings: Any) -> Self:
        """A copy of a fitted model that deletes by this method. It keeps the settings for training.

        Parameters
        ----------
        trained : Learner
            A fitted model that deletes the same unit, records or clients. A method that deletes by what it noted in
            training takes only a model of its own class.
        **settings
            This method's own settings, and any of the training settings that should change.

        Returns
        -------
        Self
        """
        if not isinstance(trained, cls if cls._remembers else Learner) or trained.unit != cls.unit:
            needed = cls.__name__ if cls._remembers else f"a method that deletes {cls.unit}s"
            raise ValueError(f"{cls.__name__} can only continue a model that was trained as {needed}")
        if fixed := settings.keys() & {"network", *cls._fixed}:
            raise ValueError(f"{cls.__name__}.from_model keeps the trained model's {min(fixed)}")
        known = {each.name for each in fields(cls) if isinstance(trained, cls) or each.name in _TRAINING}
        kept = {name: value for name, value in trained._settings().items() if name in known}
        model = cls(**kept | settings)
        trained._hand_over(model)
        return model

    @exclusive
    def _hand_over(self, heir: "Learner") -> None:
        state = self._current().state
        if heir.random_state != self.random_state:
            state = state._replace(seed=heir._seed())
        heir._open(self._snapshot(state) if heir._remembers else state._replace(memory={}).snapshot())
        heir._seen = self._seen.copy()

    def _seed(self) -> int:
        return secrets.randbits(64) if self.random_state is None else self.random_state

    def _snapshot(self, state: State) -> Snapshot:
        header, arrays = snapshot = state.snapshot()
        header["settings"] = {}
        for name, value in self._settings().items():
            if isinstance(value, np.ndarray):
                arrays[f"setting.{name}"] = value
            elif name not in self._local:
                header["settings"][name] = value
        return snapshot

    def _restore(self, snapshot: Snapshot) -> State:
        return State.restore(snapshot, self.network, self._device)

    @torch.inference_mode(False)
    def _open(self, snapshot: Snapshot) -> None:
        state = self._restore(snapshot)
        self._check_network(state.network)
        self._now = Committed(state, _publish(state), None)

    def _current_snapshot(self) -> Snapshot | None:
        return None if self._now is None else self._snapshot(self._now.state)

    def _configure(self, settings: dict[str, Any]) -> None:
        self.__dict__.update(settings)
        self.__post_init__()

    @classmethod
    def _unfitted(cls, snapshot: Snapshot, *, network: nn.Module | None = None, **local: Any) -> Self:
        if network is None:
            raise ValueError("no code is read from a saved file, so pass the network again: load(path, network=...)")
        settings = snapshot.header["settings"] | part(snapshot.arrays, "setting.")
        model = cls(network, **settings, **local)
        restore_initial(snapshot, model.network)
        return model


def _publish(state: State) -> Release:
    network = state.network
    return Release(
        state.weights.cpu().numpy(), network.size, network.shape, state.names, network.template, network.device
    )
