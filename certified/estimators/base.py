"""What the estimators share: inputs, requests and saving."""

import time
from abc import abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from certified.errors import CertificationError, NotFittedError, flag, optional_seed, real
from certified.estimators.encoding.reading import read_labels
from certified.estimators.encoding.schema import Schema
from certified.estimators.proof.losses.base import Loss
from certified.estimators.proof.prover import Prover, Settings
from certified.estimators.publishing import EstimatorCentre, publish, starting_point
from certified.estimators.records import Edit, SlottedRecords
from certified.estimators.release import LinearRelease
from certified.estimators.scikit_learn import BaseEstimator, EstimatorNotFittedError
from certified.estimators.search.solver import Solver
from certified.lifecycle.base import Keeper, Outcome
from certified.lifecycle.files import SeenFiles, Snapshot
from certified.lifecycle.frames import Names, is_frame
from certified.lifecycle.inputs import Array, Id, Ids, Matrix, features
from certified.lifecycle.lock import Guard, exclusive
from certified.lifecycle.state import State, saved_certificate, saved_state, snapshot_of
from certified.lifecycle.subjects import Subjects

MAX_PARAMETERS = 2**26
MAX_SCORES = 2**28  # records × classes, since a few arrays of that size are kept

_NOT_SETTINGS = ("_state", "_journal", "_guard", "_seen", "observer")
_FORMAT_1_SETTINGS = ("epsilon", "delta", "window")


class Plan(NamedTuple):
    """The settings of the last fit."""

    given: dict[str, Any]
    checked: Settings


type EstimatorState = State[Schema, Plan, LinearRelease, Solver | None, SlottedRecords]


class CertifiedEstimator(Keeper[LinearRelease], BaseEstimator):
    """A scikit-learn estimator that implements `certified.Unlearner`.

    The settings of the last `fit` stay in force until the next, whatever `set_params` does in between.
    """

    _classification: bool
    _setting_names: tuple[str, ...]
    fit_intercept: bool
    noise: float
    random_state: int | None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        model = super().__new__(cls)
        # scikit-learn's rules leave __init__ to the settings alone.
        model._guard = Guard()
        model._seen = SeenFiles()
        return model

    @abstractmethod
    def _alpha(self) -> float:
        """The penalty's strength, checked."""

    @abstractmethod
    def _loss(self, schema: Schema) -> Loss: ...

    def _make_plan(self) -> Plan:
        checked = Settings(
            alpha=self._alpha(),
            intercept=flag("fit_intercept", self.fit_intercept),
            noise=real("noise", self.noise, 1e-12, 1e6, closed=True),
            seed=optional_seed(self.random_state),
        )
        return Plan({name: getattr(self, name) for name in self._setting_names}, checked)

    def _not_fitted(self) -> NotFittedError:
        return EstimatorNotFittedError(*super()._not_fitted().args)

    def _blank(self) -> Self:
        return type(self)(**self.get_params(deep=False) | self._current().plan.given)

    def _column_names(self, state: EstimatorState) -> Names | None:
        return state.schema.names

    @exclusive
    def fit(self, X: Any, y: Any, ids: Ids | None = None, subjects: Any = None) -> Self:
        """Learn from scratch, and keep a copy of the records.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (records, features)
            The columns of a pandas, polars or Arrow frame are matched by name from then on, and its text and
            categorical columns are one-hot encoded.
        y : array of shape (records,)
            Labels or targets.
        ids : iterable of int, str or uuid.UUID, optional
            A distinct id for each record. By default they are the row numbers, and never a frame's index.
        subjects : iterable of int, str or uuid.UUID, optional
            The person whose each record is, for `forget`. A record with None is its own subject.

        Returns
        -------
        Self
        """
        started = time.perf_counter()
        plan = self._make_plan()
        table = X if is_frame(X) else features(X)
        blank = Schema.empty(table, bool(self.fit_intercept), self._classification)
        schema, matrix, targets = self._parse(blank, table, y, held=0)
        arrivals = self._arrivals(X, y, ids, subjects, len(targets))
        if not arrivals.ids or len(arrivals.ids) != len(targets):
            raise ValueError(
                f"fit needs at least one record, and one id for each: there are {len(targets)} and {len(arrivals.ids)}"
            )
        state: EstimatorState = State(
            records=SlottedRecords(schema, lambda: [(matrix, targets)], arrivals.ids),
            index_labels=arrivals.labels,
            subjects=Subjects.of(arrivals),
            next_id=arrivals.next_id,
            schema=schema,
            plan=plan,
        )
        self._start(state, started)
        return self

    @exclusive
    def add(self, X: Any, y: Any, ids: Ids | None = None, subjects: Any = None) -> LinearRelease:
        """Add records, in one request with one release. A bad batch leaves the model as it was.

        Parameters
        ----------
        X, y
            As for `fit`. They may bring new categories and classes.
        ids : iterable of int, str or uuid.UUID, optional
            Ids that no current record has. By default they continue the row numbers, past every integer id that the
            model has ever held.
        subjects : iterable of int, str or uuid.UUID, optional
            As for `fit`. They may have records already.

        Returns
        -------
        LinearRelease
            The new release, which is also `release_`.
        """
        started = time.perf_counter()
        state = self._current()
        schema, matrix, targets = self._parse(state.schema, X, y, held=len(state.records))
        arrivals = self._arrivals(X, y, ids, subjects, len(targets), state)
        if schema is not state.schema or not state.records.table.admits(matrix):
            state = state._replace(records=state.records.copy(schema, matrix), schema=schema, secret=None)
        edit = state.records.addition(matrix, targets, arrivals.ids)
        return self._serve(state, edit, started, arrivals)

    @exclusive
    def purge(self) -> None:
        """Drop the secret state from memory. The next request rebuilds it, starting from the last release."""
        state = self._current()
        # The table remembers which columns its deleted records had, and how large they were.
        self._state = state._replace(records=state.records.copy(), secret=None)

    def _parse(self, schema: Schema, X: Any, y: Any, held: int) -> tuple[Schema, Matrix, Array]:
        """The schema with any new categories and classes, and the records as it encodes them."""
        labels = read_labels(y, schema.classes)
        table = schema.read(X)
        schema = schema.including(table, labels)
        targets = schema.targets(labels)
        outputs = self._loss(schema).outputs
        if (schema.columns + schema.intercept) * outputs > MAX_PARAMETERS:
            raise ValueError(
                f"{schema.columns:,} columns and {outputs:,} outputs make more than {MAX_PARAMETERS:,} parameters"
            )
        if (held + len(targets)) * outputs > MAX_SCORES:
            raise ValueError(f"the number of records times that of classes is above {MAX_SCORES:,}")
        matrix = schema.matrix(table)
        if matrix.shape[0] != len(targets):
            raise ValueError(f"X and y have different lengths: {matrix.shape[0]}, {len(targets)}")
        return schema, matrix, targets

    def _new_solver(self, state: EstimatorState, warm: bool) -> Solver:
        """With `warm`, it starts from the last release, if that has the same columns and classes."""
        schema = state.schema
        table = state.records.table
        classes = None if schema.classes is None else len(schema.classes)
        prover = Prover(table, self._loss(schema), classes, state.plan.checked)
        if warm and state.release is not None and state.release.schema == schema:
            return Solver(prover, starting_point(state.release, table))
        return Solver(prover)

    def _arrange(self, state: EstimatorState, edit: Edit) -> EstimatorState:
        solver = state.secret
        table = state.records.table
        if solver is None:
            solver = self._new_solver(state, warm=True)
            state = state._replace(secret=solver)
            emptied = True
        else:
            emptied = solver.edit(edit.slots, 1 if edit.added else -1)
        schema = state.schema
        if emptied and edit.removed:
            tally = solver.prover.tally
            schema = schema.only(table.layout.columns[tally.sums[:-1, 1] != 0], tally.class_counts)
        # Passes read the empty slots too, so there are never more of them than of records.
        if schema is not state.schema or table.used > 2 * table.count + 64:
            state = state._replace(records=state.records.copy(schema), schema=schema)
            state = state._replace(secret=self._new_solver(state, warm=True))
        return state

    def _unlearn(self, state: EstimatorState, edit: Edit) -> Outcome:
        solver = state.secret
        assert solver is not None
        refit = solver.cold
        solver.solve()
        if solver.prover.rounded is None:  # what deleted records left in the solver or the table may be the cause
            state.records.table.remeasure()
            return self._learn(state, "request")
        return self._outcome(state, solver, refit)

    def _learn(self, state: EstimatorState, purpose: str) -> Outcome:
        solver = self._new_solver(state, warm=False)
        solver.solve()
        return self._outcome(state, solver, refit=True)

    def _outcome(self, state: EstimatorState, solver: Solver, refit: bool) -> Outcome:
        prover = solver.prover
        if prover.rounded is None:
            raise CertificationError(
                "the optimum could not be located precisely enough to round it. Strengthen the penalty, drop columns "
                "that repeat others, or divide columns of very large values by a constant"
            )
        release = publish(prover.rounded, state.records, state.request)
        centre = None if self.observer is None else EstimatorCentre.of(prover, state.records, release)
        gradients = prover.gradients
        prover.gradients = 0
        return Outcome(release, centre, solver, gradients, refit)

    def _settings(self) -> dict[str, Any]:
        # With the attributes that scikit-learn or a caller has set, as scikit-learn's own pickles have.
        return {name: value for name, value in vars(self).items() if name not in _NOT_SETTINGS}

    def _configure(self, settings: dict[str, Any]) -> None:
        self.__dict__.update(type(self)().get_params() | _without_format_1(settings))

    @classmethod
    def _from_format_1(cls, snapshot: Snapshot) -> Snapshot:
        header, arrays = super()._from_format_1(snapshot)
        return Snapshot(header | {"settings": _without_format_1(header["settings"])}, arrays)

    @classmethod
    def _unfitted(cls, snapshot: Snapshot) -> Self:  # type: ignore[override]
        return cls(**snapshot.header["settings"])

    def _current_snapshot(self) -> Snapshot | None:
        if self._state is None:
            return None
        snapshot = snapshot_of(self._state)
        snapshot.header["schema"] = self._state.schema.to_json()
        settings = self._state.plan.given
        snapshot.header["settings"] = {name: np.asarray(value).tolist() for name, value in settings.items()}
        return snapshot

    def _open(self, snapshot: Snapshot) -> None:
        header, arrays = snapshot
        schema = Schema.from_json(header["schema"])
        plan = self._unfitted(snapshot)._make_plan()  # a pickle's own settings may have been changed since the fit
        release = None
        if (certificate := saved_certificate(snapshot)) is not None:
            release = LinearRelease(arrays["params"], arrays["scales"], arrays.get("active"), schema, certificate)

        def records(rows: Matrix, targets: Array, ids: list[Id]) -> SlottedRecords:
            return SlottedRecords(schema, lambda: [(rows[:, : schema.columns], targets)], ids)

        self._state = saved_state(snapshot, schema, plan, release, records)

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def coef_(self) -> Array:
        """The latest release's coefficients, in scikit-learn's shape."""
        return self.release_.coef

    @property
    def intercept_(self) -> Any:
        """The latest release's intercept, in scikit-learn's shape."""
        return self.release_.intercept

    @property
    def n_features_in_(self) -> int:
        """The number of columns that `fit` was given."""
        return self._current().schema.width

    @property
    def feature_names_in_(self) -> Any:
        """The names of the fitted frame's columns, if they are all strings."""
        names = self._current().schema.names
        if names is None or not all(isinstance(name, str) for name in names):
            raise AttributeError("the model was not fitted on a frame whose columns' names are all strings")
        return np.array(names, dtype=object)

    @property
    def encoded_feature_names_(self) -> Any:
        """The name of each coefficient: a column's, or "column=category"."""
        return np.array(self._current().schema.feature_names, dtype=object)


def _without_format_1(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in _FORMAT_1_SETTINGS}
