"""What the unlearners on a declared loss share: records, all-or-nothing requests, and what is kept."""

import time
from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import Any, NamedTuple, Self

from certified import storage
from certified.constants import MAX_PARAMETERS
from certified.errors import CertificationError, NotFittedError, integer
from certified.exclusive import Guard, exclusive
from certified.inputs import Array, Id, Ids, distinct_ids
from certified.interface import Cost
from certified.losses import Loss
from certified.losses.description import describe, rebuild
from certified.objective import Objective
from certified.records import Edit, Records
from certified.release import Release
from certified.state import State


class Centre(NamedTuple):
    """A release before its noise. `params` is within `bound` of the mean of the optima of `objectives()`."""

    params: Array
    bound: float
    objectives: Callable[[], Iterable[Objective]]


class Outcome(NamedTuple):
    release: Release
    centre: Centre
    secret: Any
    gradients: int
    refit: bool


@dataclass(eq=False, kw_only=True)
class ConvexUnlearner(storage.Loadable):
    """Implements `certified.Unlearner`. The dataclass's fields are the settings, and cannot be changed.

    For checks and measurements, set `observer` to a function: it is called with each release's `Centre`,
    which is secret and valid until the next request. It may read `release_` and `cost_`, and nothing else.
    """

    loss: Loss = field(kw_only=False)
    random_state: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.loss, Loss):
            raise ValueError(f"loss must be an instance of certified.losses.Loss, not {self.loss!r}")
        if self.random_state is not None:
            self.random_state = integer("random_state", self.random_state, 0, 2**64)
        self._check_settings()
        self._state: State | None = None
        self._journal: tuple[Edit, int] | None = None
        self.observer: Callable[[Centre], None] | None = None
        self._guard = Guard()

    def __setattr__(self, name: str, value: object) -> None:
        if name in self.__dataclass_fields__ and "_guard" in self.__dict__:
            raise AttributeError(f"{name} cannot change, since certificates rest on it; make and fit a new model")
        self.__dict__[name] = value

    @abstractmethod
    def _check_settings(self) -> None: ...

    @abstractmethod
    def _learn(self, state: State, purpose: str) -> Outcome:
        """Learn from scratch. `purpose` keys seeded randomness."""

    @abstractmethod
    def _unlearn(self, state: State, edit: Edit) -> Outcome:
        """Serve a request. `state` has the new records and count, and the old release and secret."""

    def _outgrown(self, size: int, initial_size: int) -> bool:
        """Whether to start again with this size as the initial one (the paper's Assumption 2.6)."""
        return 2 * size < initial_size or initial_size == 0

    @exclusive
    def fit(self, X: Any, y: Any, ids: Ids | None = None) -> Self:
        started = time.perf_counter()
        rows = self.loss.rows(X)
        size = rows.shape[0]
        if rows.shape[1] * self.loss.outputs > MAX_PARAMETERS:
            raise ValueError(f"the model would have more than {MAX_PARAMETERS:,} parameters")
        records = Records(rows, self.loss.encode(y), list(range(size)) if ids is None else distinct_ids(ids))
        del rows
        self._start(State(records, 0, size, size), started)
        return self

    @exclusive
    def add(self, X: Any, y: Any, ids: Ids | None = None) -> Release:
        started, state = time.perf_counter(), self._current()
        rows = self.loss.rows(X, state.records.columns - self.loss.fit_intercept)
        keys = distinct_ids(range(state.next_id, state.next_id + rows.shape[0]) if ids is None else ids)
        return self._serve(state, state.records.addition(rows, self.loss.encode(y), keys), started)

    @exclusive
    def delete(self, ids: Ids) -> Release:
        started, state = time.perf_counter(), self._current()
        return self._serve(state, state.records.removal(distinct_ids(ids)), started)

    @exclusive
    def retrained(self) -> Self:
        started, state = time.perf_counter(), self._current()
        model = type(self)(**self._settings())
        model.observer = self.observer
        model._start(State(state.records.copy(), state.request, state.initial_size, state.next_id), started)
        return model

    @exclusive
    def purge(self) -> None:
        """Drop the secret state. The next request rebuilds it, at the cost of a fit."""
        self._state = self._current()._replace(secret=None)

    @property
    def release_(self) -> Release:
        release = self._current().release
        if release is None:
            raise CertificationError("the release was withdrawn after a deletion that could not be certified")
        return release

    @property
    def cost_(self) -> Cost:
        cost = self._current().cost
        if cost is None:
            raise AttributeError("there is no cost_ until the next request: costs are not saved or copied")
        return cost

    @property
    @exclusive
    def ids_(self) -> list[Id]:
        """The current records' ids, in the order they came."""
        return self._current().records.ids

    def _current(self) -> State:
        if self._state is None:
            raise NotFittedError(f"this {type(self).__name__} is not fitted; call fit first")
        return self._state

    def _start(self, state: State, started: float) -> None:
        self._commit(state, self._learn(state, "fit"), started)

    def _commit(self, state: State, outcome: Outcome, started: float) -> None:
        cost = Cost(outcome.gradients, time.perf_counter() - started, outcome.refit)
        self._state = State(*state[:4], outcome.release, cost, outcome.secret)
        if self.observer is not None:
            self.observer(outcome.centre)

    def _serve(self, old: State, edit: Edit, started: float) -> Release:
        size = edit.after.size
        outgrown = self._outgrown(size, old.initial_size)
        initial_size = size if outgrown else old.initial_size
        state = State(old.records, old.request + 1, initial_size, old.next_id + len(edit.added), *old[4:])
        try:
            self._journal = (edit, old.request)
            old.records.apply(edit)
            outcome = self._learn(state, "request") if outgrown else self._unlearn(state, edit)
            self._commit(state, outcome, started)
            return outcome.release
        except CertificationError as error:
            if not edit.removed or self._state is not old:
                raise
            self._state = State(*state[:4])
            raise CertificationError(
                f"the records are erased and the old release is withdrawn, but there is no new one: {error}"
            ) from error
        finally:
            self._settle()

    def _settle(self) -> None:
        """Finish the last request's edit if it was committed, and otherwise undo it. Safe to repeat."""
        if self._journal is None:
            return
        (edit, request), state = self._journal, self._current()
        if state.request == request:
            self._state = state._replace(secret=None)  # it may be half updated
            state.records.undo(edit)
        else:
            state.records.finish(edit)
        self._journal = None

    def _settings(self) -> dict[str, Any]:
        return {setting.name: getattr(self, setting.name) for setting in fields(self)}

    @exclusive
    def save(self, path: str | PathLike[str]) -> None:
        """Write the settings, the current records, the counters and the last release. No secret is saved."""
        snapshot = self._current().snapshot()
        snapshot.header["settings"] = self._settings() | {"loss": describe(self.loss)}
        storage.write(path, type(self), snapshot)

    @classmethod
    def _load(cls, snapshot: storage.Snapshot, *, loss: Loss | None = None) -> Self:
        settings = snapshot.header["settings"]
        model = cls(**settings | {"loss": rebuild(settings["loss"], loss)})
        model._state = State.restore(snapshot, model.loss)
        return model

    @exclusive
    def __getstate__(self) -> tuple[dict[str, Any], storage.Snapshot | None]:
        return self._settings(), None if self._state is None else self._state.snapshot()

    def __setstate__(self, saved: tuple[dict[str, Any], storage.Snapshot | None]) -> None:
        settings, snapshot = saved
        self.__dict__.update(settings)
        self.__post_init__()
        if snapshot is not None:
            self._state = State.restore(snapshot, self.loss)
