"""What every certified unlearner shares: its records, all-or-nothing requests, and what it hands out."""

import time
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from certified.errors import CertificationError, NotFittedError
from certified.interface import Cost
from certified.lifecycle import files as storage
from certified.lifecycle.inputs import Id, Ids, distinct_ids
from certified.lifecycle.lock import exclusive
from certified.lifecycle.records import Edit, Records
from certified.lifecycle.state import State

R = TypeVar("R")


class Outcome(NamedTuple):
    release: Any
    centre: Any  # for the observer
    secret: Any
    gradients: int
    refit: bool


class Keeper(storage.Loadable, Generic[R]):
    """For checks and measurements, set `observer` to a function. It is called with each release's centre, which is
    secret and valid until the next request. It may read `release_` and `cost_`, and nothing else.
    """

    observer: Callable[[Any], None] | None = None
    _state: State | None = None
    _journal: tuple[Records, Edit, int] | None = None

    @abstractmethod
    def _learn(self, state: State, purpose: str) -> Outcome:
        """Learn from scratch. `purpose` keys seeded randomness."""

    @abstractmethod
    def _arrange(self, state: State, edit: Edit) -> State:
        """Bring all that does not need a certificate up to date with the edit, which is already applied."""

    @abstractmethod
    def _unlearn(self, state: State, edit: Edit) -> Outcome:
        """Serve a request. `state` has the new records and count, and the old release and secret."""

    @abstractmethod
    def _blank(self) -> Any:
        """An unfitted model with the same settings."""

    @exclusive
    def delete(self, ids: Ids) -> R:
        """Delete records by id, in one request with one release. An empty request counts too."""
        started, state = time.perf_counter(), self._current()
        return self._serve(state, state.records.removal(distinct_ids(ids)), started)

    @exclusive
    def retrained(self) -> Any:
        """A new model, fitted from scratch on the current records with the same public values."""
        started, state, model = time.perf_counter(), self._current(), self._blank()
        if self.observer is not None:
            model.observer = self.observer
        model._start(State(Records.gather(state.records.chunks()), *state[1:6]), started)
        return model

    @exclusive
    def purge(self) -> None:
        """Drop the secret state. The next request rebuilds it, at the cost of a fit."""
        self._state = self._current()._replace(secret=None)

    def predict(self, X: Any) -> Any:
        """With the latest release."""
        return self.release_.predict(X)  # type: ignore[attr-defined]

    @property
    def release_(self) -> R:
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

    @staticmethod
    def _new_ids(ids: Ids | None, first: int, count: int) -> list[Id]:
        return list(range(first, first + count)) if ids is None else distinct_ids(ids)

    def _start(self, state: State, started: float) -> None:
        self._commit(state, self._learn(state, "fit"), started)

    def _commit(self, state: State, outcome: Outcome, started: float) -> None:
        cost = Cost(outcome.gradients, time.perf_counter() - started, outcome.refit)
        self._state = State(*state[:6], outcome.release, cost, outcome.secret)
        if self.observer is not None:
            self.observer(outcome.centre)

    def _serve(self, old: State, edit: Edit, started: float) -> R:
        state = State(old.records, old.request + 1, old.next_id + len(edit.added), *old[3:])
        try:
            self._journal = (old.records, edit, old.request)
            old.records.apply(edit)
            state = self._arrange(state, edit)
            try:
                outcome = self._unlearn(state, edit)
            except CertificationError as error:
                if not edit.removed:
                    raise
                self._state = State(*state[:6])
                raise CertificationError(
                    f"the records are erased and the old release is withdrawn, but there is no new one: {error}"
                ) from error
            self._commit(state, outcome, started)
            return outcome.release
        finally:
            self._settle()

    def _settle(self) -> None:
        """Finish the last request's edit if it was committed, and otherwise undo it. Safe to repeat."""
        if self._journal is None or self._state is None:
            return
        records, edit, request = self._journal
        if self._state.request == request:
            self._state = self._state._replace(secret=None)  # it may be half updated
            records.undo(edit)
        else:
            records.finish(edit)
        self._journal = None
