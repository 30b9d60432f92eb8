"""What the unlearners on a declared loss share: fixed settings, their inputs, and saving."""

import time
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self

import numpy as np

from certified.descent.constants import MAX_PARAMETERS
from certified.descent.objective import Objective
from certified.descent.release import DescentRelease
from certified.errors import FeatureBoundWarning, optional_seed
from certified.lifecycle.base import Keeper
from certified.lifecycle.files import SeenFiles, Snapshot
from certified.lifecycle.frames import Names, aligned, column_names, saved_names
from certified.lifecycle.inputs import Array, Ids, Matrix, features, row_lengths
from certified.lifecycle.lock import Guard, exclusive
from certified.lifecycle.records import Edit, Records
from certified.lifecycle.shipping import saved_certificate
from certified.lifecycle.state import State, saved_state, snapshot_of
from certified.lifecycle.subjects import Subjects
from certified.losses import Loss
from certified.losses.description import describe, rebuild

type DescentState[SecretT] = State[Names | None, None, DescentRelease, SecretT | None, Records]


class Centre(NamedTuple):
    """A release before its noise. `params` is within `bound` of the mean of the optima of `objectives()`."""

    params: Array
    bound: float
    objectives: Callable[[], Iterable[Objective]]


@dataclass(eq=False, kw_only=True)
class ConvexUnlearner(Keeper[DescentRelease]):
    """Implements `certified.Unlearner`. The dataclass's fields are the settings, and cannot be changed."""

    loss: Loss = field(kw_only=False)
    random_state: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.loss, Loss):
            raise ValueError(f"loss must be an instance of certified.losses.Loss, not {self.loss!r}")
        self.random_state = optional_seed(self.random_state)
        self._check_settings()
        self._seen = SeenFiles()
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

    def _arrange(self, state: DescentState[Any], edit: Edit) -> DescentState[Any]:
        if self._outgrown(edit.patch.size, state.initial_size):
            return state._replace(initial_size=edit.patch.size, release=None, secret=None)
        return state

    @exclusive
    def fit(self, X: Any, y: Any, ids: Ids | None = None, subjects: Any = None) -> Self:
        """Learn from scratch, and keep a copy of the records.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (records, features)
            Numbers. A row longer than the loss's `feature_bound` is scaled down to it. The columns of a pandas,
            polars or Arrow frame are matched by name from then on.
        y : array of shape (records,)
            Labels or targets that the loss declares.
        ids : iterable of int, str or uuid.UUID, optional
            A distinct id for each record. By default they are the row numbers, and never a frame's index.
        subjects : iterable of int, str or uuid.UUID, optional
            The person whose each record is, for `forget`. A record with None is its own subject.

        Returns
        -------
        Self

        Warns
        -----
        FeatureBoundWarning
            If most rows are longer than `feature_bound`.
        """
        started = time.perf_counter()
        matrix = features(X)
        rows = self.loss.rows(matrix)
        size = rows.shape[0]
        if rows.shape[1] * self.loss.outputs > MAX_PARAMETERS:
            raise ValueError(f"the model would have more than {MAX_PARAMETERS:,} parameters")
        _warn_if_mostly_scaled(matrix, self.loss.feature_bound)
        del matrix
        arrivals = self._arrivals(X, y, ids, subjects, size)
        state: DescentState[Any] = State(
            records=Records(rows, self.loss.encode(y), list(arrivals.ids)),
            index_labels=arrivals.labels,
            subjects=Subjects.of(arrivals),
            next_id=arrivals.next_id,
            schema=column_names(X),
            plan=None,
            initial_size=size,
        )
        del rows  # learning should not hold a second copy of the records
        self._start(state, started)
        return self

    @exclusive
    def add(self, X: Any, y: Any, ids: Ids | None = None, subjects: Any = None) -> DescentRelease:
        """Add records, in one request with one release. A bad batch leaves the model as it was.

        Parameters
        ----------
        X, y
            As for `fit`.
        ids : iterable of int, str or uuid.UUID, optional
            Ids that no current record has. By default they continue the row numbers, past every integer id that the
            model has ever held.
        subjects : iterable of int, str or uuid.UUID, optional
            As for `fit`. They may have records already.

        Returns
        -------
        DescentRelease
            The new release, which is also `release_`.
        """
        started = time.perf_counter()
        state = self._current()
        rows = self.loss.rows(aligned(X, state.schema), state.records.columns - self.loss.fit_intercept)
        arrivals = self._arrivals(X, y, ids, subjects, rows.shape[0], state)
        edit = state.records.addition(rows, self.loss.encode(y), list(arrivals.ids))
        return self._serve(state, edit, started, arrivals)

    def _column_names(self, state: DescentState[Any]) -> Names | None:
        return state.schema

    def _settings(self) -> dict[str, Any]:
        return {
            setting.name: getattr(self, setting.name)
            for setting in fields(self)
            if setting.metadata.get("setting", True)
        }

    def _blank(self) -> Self:
        return type(self)(**self._settings())

    def _configure(self, settings: dict[str, Any]) -> None:
        self.__dict__.update(settings)
        self.__post_init__()

    @classmethod
    def _unfitted(cls, snapshot: Snapshot, *, loss: Loss | None = None) -> Self:  # type: ignore[override]
        settings = snapshot.header["settings"]
        model = cls.__new__(cls)
        model._configure(settings | {"loss": rebuild(settings["loss"], loss)})
        return model

    def _current_snapshot(self) -> Snapshot | None:
        if self._state is None:
            return None
        snapshot = snapshot_of(self._state)
        snapshot.header["schema"] = self._state.schema
        snapshot.header["settings"] = self._settings() | {"loss": describe(self.loss)}
        return snapshot

    def _open(self, snapshot: Snapshot) -> None:
        names = saved_names(snapshot.header["schema"])
        release = None
        if (certificate := saved_certificate(snapshot)) is not None:
            release = DescentRelease(snapshot.arrays["params"], self.loss, certificate, names)
        self._state = saved_state(snapshot, names, None, release)


def _warn_if_mostly_scaled(X: Matrix, bound: float) -> None:
    # Rows that the caller normalised in a lower precision are a little too long, and lose nothing.
    too_long = np.count_nonzero(row_lengths(X) > 1.01 * bound)
    if 2 * too_long > X.shape[0]:
        warnings.warn(
            f"most rows of X are longer than feature_bound={bound:g} and are scaled down to it, so only their "
            "directions count. Divide the columns by constants that do not come from the records, or raise "
            "feature_bound, or use certified.LogisticRegression or certified.Ridge, which take raw columns",
            FeatureBoundWarning,
            stacklevel=4,  # past `fit` and its lock
        )
