"""What the estimators share: inputs, requests, the window's refit and saving."""

import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np

from certified.errors import CertificationError, NotFittedError, flag
from certified.estimators.links import Link
from certified.estimators.publishing import Engine, Plan, publish
from certified.estimators.reading import read_labels
from certified.estimators.release import LinearRelease
from certified.estimators.scales import Tally
from certified.estimators.schema import Schema
from certified.estimators.scikit_learn import BaseEstimator, EstimatorNotFittedError
from certified.lifecycle.base import Keeper, Outcome
from certified.lifecycle.files import SeenFiles, Snapshot
from certified.lifecycle.frames import Names, is_frame
from certified.lifecycle.inputs import Array, Ids, Matrix, features
from certified.lifecycle.lock import Guard, exclusive
from certified.lifecycle.records import Edit, Records
from certified.lifecycle.state import State, saved_certificate, saved_state, snapshot_of

type EstimatorState = State[Schema, Plan, LinearRelease, Engine | None]

_NOT_SETTINGS = ("_state", "_journal", "_guard", "_seen", "observer")


class CertifiedEstimator(Keeper[LinearRelease], BaseEstimator):
    """A scikit-learn estimator that implements `certified.Unlearner`.

    The settings of the last `fit` stay in force until the next, whatever `set_params` does in between.
    """

    _classification: bool
    _setting_names: tuple[str, ...]
    fit_intercept: bool
    epsilon: float
    delta: float
    noise: float
    window: int
    random_state: int | None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        model = super().__new__(cls)
        # scikit-learn's rules leave __init__ to the settings alone.
        model._guard = Guard()
        model._seen = SeenFiles()
        return model

    @abstractmethod
    def _weight(self) -> float:
        """C, checked."""

    @abstractmethod
    def _link(self, schema: Schema) -> Link: ...

    @abstractmethod
    def _spread(self, tally: Tally, schema: Schema) -> tuple[float, float]:
        """The targets' mean, and the size of a typical score: 0 if the model is that mean, or one class."""

    def _make_plan(self) -> Plan:
        flag("fit_intercept", self.fit_intercept)
        given = tuple(getattr(self, name) for name in self._setting_names)
        return Plan.checked(given, self._weight(), self.epsilon, self.delta, self.noise, self.window, self.random_state)

    def _fitted_settings(self, state: EstimatorState) -> dict[str, Any]:
        return dict(zip(self._setting_names, state.plan.given, strict=True))

    def _not_fitted(self) -> NotFittedError:
        return EstimatorNotFittedError(*super()._not_fitted().args)

    def _blank(self) -> Self:
        return type(self)(**self.get_params(deep=False) | self._fitted_settings(self._current()))

    def _column_names(self, state: EstimatorState) -> Names | None:
        return state.schema.names

    @exclusive
    def fit(self, X: Any, y: Any, ids: Ids | None = None) -> Self:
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

        Returns
        -------
        Self
        """
        started = time.perf_counter()
        plan = self._make_plan()
        table = X if is_frame(X) else features(X)
        blank = Schema.empty(table, bool(self.fit_intercept), self._classification)
        schema, matrix, targets = _parse(blank, table, y)
        arrivals = self._arrivals(X, y, ids, len(targets))
        if not arrivals.ids or len(arrivals.ids) != len(targets):
            raise ValueError(
                f"fit needs at least one record, and one id for each: there are {len(targets)} and {len(arrivals.ids)}"
            )
        records, engine = self._gather(schema.chunks(matrix, targets, arrivals.ids), schema)
        state: EstimatorState = State(
            records=records,
            index_labels=arrivals.labels,
            next_id=arrivals.next_id,
            schema=schema,
            plan=plan,
            secret=engine,
        )
        self._start(state, started)
        return self

    @exclusive
    def add(self, X: Any, y: Any, ids: Ids | None = None) -> LinearRelease:
        """Add records, in one request with one release. A bad batch leaves the model as it was.

        Parameters
        ----------
        X, y
            As for `fit`. They may bring new categories and classes.
        ids : iterable of int, str or uuid.UUID, optional
            Ids that no current record has. By default they continue the row numbers, past every integer id that the
            model has ever held.

        Returns
        -------
        LinearRelease
            The new release, which is also `release_`.
        """
        started = time.perf_counter()
        state = self._current()
        schema, matrix, targets = _parse(state.schema, X, y)
        arrivals = self._arrivals(X, y, ids, len(targets), state)
        if schema is not state.schema:
            state = self._reshaped(state, schema)
        edit = state.records.addition(schema.rows(matrix), targets, arrivals.ids)
        return self._serve(state, edit, started, arrivals)

    def _gather(self, chunks: Iterable[tuple[Matrix, Array, Any]], schema: Schema) -> tuple[Records, Engine]:
        tally = Tally(schema.columns + schema.intercept, self._classification)

        def counted() -> Iterator[tuple[Matrix, Array, Any]]:
            for chunk in chunks:
                tally.update(*chunk[:2], 1)
                yield chunk

        return Records.gather(counted()), Engine(tally)

    def _reshaped(self, state: State, schema: Schema) -> State:
        """A category or a class has come or gone, so the records are encoded again."""
        chunks = ((*schema.convert(state.schema, rows, targets), ids) for rows, targets, ids in state.records.chunks())
        records, engine = self._gather(chunks, schema)
        return state._replace(records=records, schema=schema, secret=engine)

    def _engine(self, state: State) -> Engine:
        if state.secret is not None:
            return state.secret
        tally = Tally(state.records.columns, self._classification)
        for rows, targets, _ in state.records.blocks():
            tally.update(rows, targets, 1)
        return Engine(tally)

    def _arrange(self, state: State, edit: Edit) -> State:
        if state.secret is None:
            state = state._replace(secret=self._engine(state))
        elif len(edit.targets):
            state.secret.tally.update(edit.rows, edit.targets, 1 if edit.added else -1)
        schema, tally = state.schema, state.secret.tally
        if edit.removed:
            schema = schema.only(schema.categories and tally.bands[0], tally.classes)
        return state if schema is state.schema else self._reshaped(state, schema)

    def _unlearn(self, state: State, edit: Edit) -> Outcome:
        if state.request % state.plan.window == 0:
            state.secret.solver = None
            state.records.sort()
        elif state.secret.solver is not None:
            try:
                return self._solve(state, "request", edit)
            except CertificationError:  # what a deleted outlier left in the solver may be the cause
                state.secret.solver = None
        return self._learn(state, "request")

    def _learn(self, state: State, purpose: str) -> Outcome:
        return self._solve(state._replace(secret=self._engine(state)), purpose, None)

    def _solve(self, state: State, purpose: str, edit: Edit | None) -> Outcome:
        target = self._spread(state.secret.tally, state.schema)
        return publish(state, self._link(state.schema), *target, purpose, edit, observed=self.observer is not None)

    def _settings(self) -> dict[str, Any]:
        # With the attributes that scikit-learn or a caller has set, as scikit-learn's own pickles have.
        return {name: value for name, value in vars(self).items() if name not in _NOT_SETTINGS}

    def _configure(self, settings: dict[str, Any]) -> None:
        self.__dict__.update(settings)

    @classmethod
    def _unfitted(cls, snapshot: Snapshot) -> Self:  # type: ignore[override]
        return cls(**snapshot.header["settings"])

    def _current_snapshot(self) -> Snapshot | None:
        if self._state is None:
            return None
        snapshot = snapshot_of(self._state)
        snapshot.header["schema"] = self._state.schema.to_json()
        settings = self._fitted_settings(self._state)
        snapshot.header["settings"] = {name: np.asarray(value).tolist() for name, value in settings.items()}
        return snapshot

    def _open(self, snapshot: Snapshot) -> None:
        header, arrays = snapshot
        schema = Schema.from_json(header["schema"])
        plan = self._unfitted(snapshot)._make_plan()  # a pickle's own settings may have been changed since the fit
        release = None
        if (certificate := saved_certificate(snapshot)) is not None:
            release = LinearRelease(arrays["params"], arrays["scales"], arrays.get("active"), schema, certificate)
        self._state = saved_state(snapshot, schema, plan, release)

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


def _parse(schema: Schema, X: Any, y: Any) -> tuple[Schema, Matrix, Array]:
    """The schema with any new categories and classes, and the records as it encodes them."""
    labels = read_labels(y, schema.classes)
    table = schema.read(X)
    schema = schema.including(table, labels)
    matrix = schema.matrix(table)
    targets = schema.targets(labels)
    if matrix.shape[0] != len(targets):
        raise ValueError(f"X and y have different lengths: {matrix.shape[0]}, {len(targets)}")
    return schema, matrix, targets
