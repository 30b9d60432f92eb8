"""What the unlearners on a declared loss share: fixed settings, their inputs, and saving."""

import time
from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import Any, NamedTuple, Self

from certified.descent.constants import MAX_PARAMETERS
from certified.descent.objective import Objective
from certified.errors import optional_seed
from certified.lifecycle import files as storage
from certified.lifecycle.base import Keeper
from certified.lifecycle.inputs import Array, Ids, aligned, column_names
from certified.lifecycle.lock import Guard, exclusive
from certified.lifecycle.records import Edit, Records
from certified.lifecycle.state import State
from certified.losses import Loss
from certified.losses.description import describe, rebuild
from certified.release import Release


class Centre(NamedTuple):
    """A release before its noise. `params` is within `bound` of the mean of the optima of `objectives()`."""

    params: Array
    bound: float
    objectives: Callable[[], Iterable[Objective]]


@dataclass(eq=False, kw_only=True)
class ConvexUnlearner(Keeper[Release]):
    """Implements `certified.Unlearner`. The dataclass's fields are the settings, and cannot be changed."""

    loss: Loss = field(kw_only=False)
    random_state: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.loss, Loss):
            raise ValueError(f"loss must be an instance of certified.losses.Loss, not {self.loss!r}")
        self.random_state = optional_seed(self.random_state)
        self._check_settings()
        self._guard = Guard()

    def __setattr__(self, name: str, value: object) -> None:
        if name in self.__dataclass_fields__ and "_guard" in self.__dict__ and name in self._settings():
            raise AttributeError(f"{name} cannot change, since certificates rest on it; make and fit a new model")
        self.__dict__[name] = value

    @abstractmethod
    def _check_settings(self) -> None: ...

    def _outgrown(self, size: int, initial_size: int) -> bool:
        """Whether to start again with this size as the initial one (the paper's Assumption 2.6)."""
        return 2 * size < initial_size or initial_size == 0

    def _arrange(self, state: State, edit: Edit) -> State:
        if self._outgrown(edit.patch.size, state.initial_size):
            return state._replace(initial_size=edit.patch.size, release=None, secret=None)
        return state

    @exclusive
    def fit(self, X: Any, y: Any, ids: Ids | None = None) -> Self:
        started = time.perf_counter()
        rows = self.loss.rows(X)
        size = rows.shape[0]
        if rows.shape[1] * self.loss.outputs > MAX_PARAMETERS:
            raise ValueError(f"the model would have more than {MAX_PARAMETERS:,} parameters")
        records = Records(rows, self.loss.encode(y), self._new_ids(ids, 0, size))
        del rows
        self._start(State(records, request=0, next_id=size, initial_size=size, schema=column_names(X)), started)
        return self

    @exclusive
    def add(self, X: Any, y: Any, ids: Ids | None = None) -> Release:
        started, state = time.perf_counter(), self._current()
        rows = self.loss.rows(aligned(X, state.schema), state.records.columns - self.loss.fit_intercept)
        keys = self._new_ids(ids, state.next_id, rows.shape[0])
        return self._serve(state, state.records.addition(rows, self.loss.encode(y), keys), started)

    def _settings(self) -> dict[str, Any]:
        return {
            setting.name: getattr(self, setting.name)
            for setting in fields(self)
            if setting.metadata.get("setting", True)
        }

    def _blank(self) -> Self:
        return type(self)(**self._settings())

    @exclusive
    def save(self, path: str | PathLike[str]) -> None:
        """Write the settings, the current records, the counters and the last release. No secret is saved."""
        snapshot = self._current().snapshot()
        snapshot.header["settings"] = self._settings() | {"loss": describe(self.loss)}
        storage.write(path, type(self), snapshot)

    @classmethod
    def _load(cls, snapshot: storage.Snapshot, *, loss: Loss | None = None) -> Self:
        settings = snapshot.header["settings"]
        model: Self = cls.__new__(cls)
        model.__setstate__((settings | {"loss": rebuild(settings["loss"], loss)}, snapshot))
        return model

    @exclusive
    def __getstate__(self) -> tuple[dict[str, Any], storage.Snapshot | None]:
        return self._settings(), None if self._state is None else self._state.snapshot()

    def __setstate__(self, saved: tuple[dict[str, Any], storage.Snapshot | None]) -> None:
        settings, snapshot = saved
        self.__dict__.update(settings)
        self.__post_init__()
        if snapshot is not None:
            names = snapshot.header["schema"] and tuple(snapshot.header["schema"])
            state = State.restore(snapshot, lambda params, promise: Release(params, self.loss, promise, names))
            self._state = state._replace(schema=names)
