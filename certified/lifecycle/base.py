"""What every certified unlearner shares: its records, all-or-nothing requests, and what it hands out."""

import time
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from certified.errors import CertificationError, flag
from certified.interface import Cost
from certified.lifecycle.files import SeenFiles
from certified.lifecycle.frames import Label, Names
from certified.lifecycle.ids import distinct_ids, plain_ids
from certified.lifecycle.index import Arrivals, By, Labels, refuse_misaligned, refuse_row
from certified.lifecycle.inputs import Id, Ids
from certified.lifecycle.lock import exclusive
from certified.lifecycle.saving import Saveable
from certified.lifecycle.state import State
from certified.lifecycle.subjects import read_subjects
from certified.release import Release


class Outcome(NamedTuple):
    """What an algorithm makes of a fit or a request."""

    release: Any
    centre: Any  # for the observer
    secret: Any
    gradients: int
    refit: bool


def _refuse_mask(names: list[Id], size: int) -> None:
    """Refuse zeros and ones that mark records. A mask of the source table may be longer or shorter than `size`."""
    distinct = set(names)
    if distinct <= {0, 1} and len(names) > len(distinct) and (len(distinct) == 2 or len(names) >= size):
        raise ValueError(
            "subjects has only zeros and ones, like a mask, so pass the subjects that it selects. If subject 0 or 1 "
            "is meant, list each once. Nobody was forgotten"
        )


class Keeper[R: Release](Saveable):
    """The requests and attributes of every certified unlearner.

    Attributes
    ----------
    observer : callable or None
        For checks and measurements. It is called with each release's centre, which is secret and valid until the
        next request. It may read `release_` and `cost_`, and nothing else.
    """

    observer: Callable[[Any], None] | None = None
    _state: State[Any, Any, R, Any, Any] | None = None
    _journal: tuple[Any, Any, int] | None = None  # the running request's records and edit, and the count before

    @abstractmethod
    def _learn(self, state: State, purpose: str) -> Outcome:
        """Learn from scratch. `purpose` keys seeded randomness."""

    @abstractmethod
    def _arrange(self, state: State, edit: Any) -> State:
        """Bring all that does not need a certificate up to date with the edit, which is already applied."""

    @abstractmethod
    def _unlearn(self, state: State, edit: Any) -> Outcome:
        """Serve a request. `state` has the new records and count, and the old release and secret."""

    @abstractmethod
    def _blank(self) -> Self:
        """An unfitted model with the settings that are in force."""

    @abstractmethod
    def _column_names(self, state: State) -> Names | None:
        """Those of the frame that the model was fitted on."""

    @exclusive
    def delete(self, ids: Ids | Labels, *, by: By = None) -> R:
        """Delete records, in one request with one release. An empty request counts too.

        Parameters
        ----------
        ids : int, str, uuid.UUID or an iterable of them
            The records' ids, as `ids_` lists them.
        by : {"label", "position", "id"}, optional
            Needed only for records that came with no ids, and with a pandas index or integer subjects. "label" reads
            `ids` as labels of that index. "position" reads them as the row numbers in `ids_`, which no deletion shifts.
            If `fit` was given ids, "position" is refused, and "id" reads `ids_`.

        Returns
        -------
        Release
            The new release, which is also `release_`.

        Raises
        ------
        ValueError
            If an id is unknown, is repeated, or could be a label or a position. Nothing is deleted.
        CertificationError
            If the remaining records cannot be certified. The erasure stands, and the old release is withdrawn.
        """
        started = time.perf_counter()
        state = self._current()
        if type(ids) not in (int, str, list):
            refuse_row(ids, self._column_names(state))
        keys = state.index_labels.resolve(ids, by, lambda: state.records.ids)
        if by is None and state.subjects.kind is int and state.subjects.numbered and int in map(type, keys):
            raise ValueError(
                "a number could be a subject or a row number, since the subjects are integers and fit was given no "
                f"ids. Use `forget` for a subject, and delete(..., by='{state.index_labels.own_by}') for the row "
                "numbers in `ids_`"
            )
        try:
            edit = state.records.removal(keys)
        except ValueError as unknown:
            if state.subjects.kind is None:
                raise
            raise ValueError(f"{unknown}. To erase a subject, use `forget`") from None
        return self._serve(state, edit, started)

    @exclusive
    def forget(self, subjects: Ids, *, verbatim: bool = False) -> R:
        """Delete all the records of some people, in one request with one release.

        An unknown or repeated subject is no error, so a request is safe to repeat. `cost_.removed` is the number of
        records that went. A record that came with no subject is its own, under the id that you gave it.

        Parameters
        ----------
        subjects : int, str, uuid.UUID or an iterable of them
            The people, as `fit` and `add` were given them.
        verbatim : bool, default=False
            Take each name as it is written, although it resembles another subject, or a record's number or label.

        Returns
        -------
        Release
            The new release, which is also `release_`.

        Raises
        ------
        ValueError
            If a name is a near miss: it has the wrong type, differs from a subject only in its spelling, or could be
            a row number or a record's id. Nothing is deleted.
        CertificationError
            If the remaining records cannot be certified. The erasure stands, and the old release is withdrawn.
        """
        started = time.perf_counter()
        state = self._current()
        return self._serve(state, state.records.removal(self._ids_of(state, subjects, verbatim)), started)

    @exclusive
    def ids_of(self, subjects: Ids, *, verbatim: bool = False) -> list[Id]:
        """The ids of the records that `forget` would delete, given the same arguments. Nothing changes."""
        return self._ids_of(self._current(), subjects, verbatim)

    def _ids_of(self, state: State, subjects: Ids, verbatim: bool) -> list[Id]:
        if type(subjects) not in (int, str, list):
            refuse_row(subjects, self._column_names(state), "subjects")
        names = plain_ids(subjects, "subjects")
        _refuse_mask(names, len(state.records))
        return state.subjects.resolve(names, state.records, state.index_labels, flag("verbatim", verbatim))

    @exclusive
    def retrained(self) -> Self:
        """A new model, fitted from scratch on the current records with the same public values.

        This is the model that a certificate compares its release with.
        """
        started = time.perf_counter()
        state = self._current()
        model = self._blank()
        if self.observer is not None:
            model.observer = self.observer
        fresh = state._replace(
            records=state.records.copy(),
            index_labels=state.index_labels.copy(),
            subjects=state.subjects.copy(),
            release=None,
            cost=None,
            secret=None,
        )
        model._start(fresh, started)
        model._seen = self._seen.copy()  # its records are as old as this model's
        return model

    @exclusive
    def purge(self) -> None:
        """Drop the secret state from memory. The next request rebuilds it, at the cost of a fit."""
        self._state = self._current()._replace(secret=None)

    def predict(self, X: Any) -> Any:
        """The latest release's predicted class or value for each row of `X`."""
        return self.release_.predict(X)

    @property
    def release_(self) -> R:
        """The latest release. Ship this, and not the model, which holds the records."""
        release = self._current().release
        if release is None:
            raise CertificationError("the release was withdrawn after a deletion that could not be certified")
        return release

    @property
    def cost_(self) -> Cost:
        """The cost of the latest fit or request. A loaded or copied model has none until its next request."""
        cost = self._current().cost
        if cost is None:
            raise AttributeError("there is no cost_ until the next request: costs are not saved or copied")
        return cost

    @property
    @exclusive
    def ids_(self) -> list[Id]:
        """The current records' ids, in the order they came."""
        return self._current().records.ids

    @property
    @exclusive
    def index_labels_(self) -> dict[Id, Label]:
        """By id, the label of each record that came with no id and a pandas index other than the row numbers."""
        return self._current().index_labels.by_id.copy()

    @property
    @exclusive
    def subjects_(self) -> dict[Id, Id]:
        """By id, the subject of each current record that came with one."""
        return self._current().subjects.by_id.copy()

    def _current(self) -> State[Any, Any, R, Any, Any]:
        if self._state is None:
            raise self._not_fitted()
        return self._state

    @staticmethod
    def _arrivals(X: Any, y: Any, ids: Ids | None, subjects: Any, count: int, state: State | None = None) -> Arrivals:
        """Who the `count` records of a fit are, or those of an addition to `state`."""
        refuse_misaligned("ids", ids, X, y)
        keys = None if ids is None else distinct_ids(ids)
        if state is None:
            arrivals = Arrivals.of(X, y, keys, count)
        else:
            arrivals = Arrivals.of(X, y, keys, count, state.next_id, state.index_labels)
        if subjects is None:
            if count and state is not None and state.subjects.kind and len(state.subjects.by_id) == len(state.records):
                raise ValueError(
                    "every current record has a subject, and `forget` would miss these. Pass subjects=, with None for "
                    "a record that is nobody's"
                )
            return arrivals
        if len(arrivals.ids) != count:
            raise ValueError(f"there must be one id for each of the {count} records, but there are {len(arrivals.ids)}")
        kind = None if state is None else state.subjects.kind
        return arrivals._replace(subjects=read_subjects(subjects, X, y, count, kind))

    def _start(self, state: State, started: float) -> None:
        """Fit. The new model owes nothing to any file, and may replace one."""
        self._commit(state, self._learn(state, "fit"), started)
        self._seen = SeenFiles()

    def _commit(self, state: State, outcome: Outcome, started: float, removed: int = 0) -> None:
        cost = Cost(outcome.gradients, time.perf_counter() - started, outcome.refit, removed)
        self._state = state._replace(release=outcome.release, cost=cost, secret=outcome.secret)
        if self.observer is not None:
            self.observer(outcome.centre)

    def _serve(self, old: State, edit: Any, started: float, arrivals: Arrivals | None = None) -> R:
        """Make the edit and release, or leave the model as it was. An addition passes its `arrivals`.

        Each store of records has its own kind of edit, which lists the ids that are `added` and `removed`.
        """
        state = old._replace(request=old.request + 1)
        try:
            self._journal = (old.records, edit, old.request)
            old.records.apply(edit)
            if arrivals is not None:
                state = state._replace(next_id=arrivals.next_id, subjects=state.subjects.joined(arrivals))
                state.index_labels.update(arrivals.labels.by_id)
            state = self._arrange(state, edit)
            try:
                outcome = self._unlearn(state, edit)
            except CertificationError as error:
                if not edit.removed:
                    raise
                self._state = state._replace(release=None, cost=None, secret=None)
                raise CertificationError(
                    f"the records are erased and the old release is withdrawn, but there is no new one: {error}"
                ) from error
            self._commit(state, outcome, started, len(edit.removed))
            return outcome.release
        finally:
            self._settle()

    def _settle(self) -> None:
        """Finish the last request's edit if it was committed, and otherwise undo it. Safe to repeat."""
        state = self._state
        if self._journal is None or state is None:
            return
        records, edit, request = self._journal
        if state.request == request:
            self._state = state._replace(secret=None)  # it may be half updated
            records.undo(edit)
            gone = edit.added
        else:
            records.finish(edit)
            gone = edit.removed
        if state.index_labels.by_id:
            state.index_labels.drop(gone)
        state.subjects.drop(gone)
        self._journal = None
