"""What the estimators share: inputs, requests, the window's refit and saving."""

import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator

from certified.errors import CertificationError, NotFittedError, flag
from certified.estimators.links import Link
from certified.estimators.publishing import Engine, Plan, publish
from certified.estimators.reading import read_labels
from certified.estimators.release import LinearRelease
from certified.estimators.scales import Tally
from certified.estimators.schema import Schema
from certified.lifecycle import files as storage
from certified.lifecycle.base import Keeper, Outcome
from certified.lifecycle.inputs import Array, Ids, Matrix, features, is_frame
from certified.lifecycle.lock import Guard, exclusive
from certified.lifecycle.records import Edit, Records
from certified.lifecycle.state import State


class _NotFitted(NotFittedError, exceptions.NotFittedError):  # type: ignore[misc]
    pass


class CertifiedEstimator(Keeper[LinearRelease], BaseEstimator):  # type: ignore[misc]
    _classification: bool
    _settings: tuple[str, ...]
    fit_intercept: bool
    epsilon: float
    delta: float
    noise: float
    window: int
    random_state: int | None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        model = super().__new__(cls)
        model._guard = Guard()  # scikit-learn's rules leave __init__ to the settings alone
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
        return Plan.checked(
            self._given(), self._weight(), self.epsilon, self.delta, self.noise, self.window, self.random_state
        )

    def _given(self) -> tuple[Any, ...]:
        return tuple(map(self.__dict__.__getitem__, self._settings))

    def _current(self) -> State:
        state = self._state
        if state is None:
            raise _NotFitted(f"this {type(self).__name__} is not fitted; call fit first")
        if self._given() != state.plan.given:
            name = next(
                name for name, old in zip(self._settings, state.plan.given, strict=True) if getattr(self, name) != old
            )
            raise ValueError(f"{name} has changed since fit, and certificates rest on it; set it back, or call fit")
        return state

    def _blank(self) -> Self:
        return type(self)(**self.get_params())

    @exclusive
    def fit(self, X: Any, y: Any, ids: Ids | None = None) -> Self:
        """Learn from scratch. `X` is an array, a sparse matrix or a DataFrame; `ids` are row numbers if omitted."""
        started, plan = time.perf_counter(), self._make_plan()
        X = X if is_frame(X) and X.shape[1] else features(X)
        schema, matrix, targets = _parse(Schema.empty(X, bool(self.fit_intercept), self._classification), X, y)
        keys = self._new_ids(ids, 0, len(targets))
        if not keys or len(keys) != len(targets):
            raise ValueError(
                f"fit needs at least one record, and one id for each: there are {len(targets)} and {len(keys)}"
            )
        records, engine = self._gather(schema.chunks(matrix, targets, keys), schema)
        self._start(State(records, 0, len(keys), schema=schema, plan=plan, secret=engine), started)
        return self

    @exclusive
    def add(self, X: Any, y: Any, ids: Ids | None = None) -> LinearRelease:
        """Add records, in one request with one release. Omitted ids continue the row numbers."""
        started, state = time.perf_counter(), self._current()
        schema, matrix, targets = _parse(state.schema, X, y)
        keys = self._new_ids(ids, state.next_id, len(targets))
        if schema is not state.schema:
            state = self._reshaped(state, schema)
        return self._serve(state, state.records.addition(schema.rows(matrix), targets, keys), started)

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

    def _snapshot(self, state: State) -> storage.Snapshot:
        header, _ = snapshot = state.snapshot()
        header["settings"] = {
            name: np.asarray(value).tolist() for name, value in zip(self._settings, state.plan.given, strict=True)
        }
        return snapshot

    @exclusive
    def save(self, path: str | PathLike[str]) -> None:
        """Write the settings, the current records, the counters and the last release. No secret is saved."""
        storage.write(path, type(self), self._snapshot(self._current()))

    @classmethod
    def _load(cls, snapshot: storage.Snapshot) -> Self:
        model, schema = cls(**snapshot.header["settings"]), Schema.from_json(snapshot.header["schema"])
        state = State.restore(
            snapshot,
            lambda params, promise: LinearRelease(
                params, snapshot.arrays["scales"], snapshot.arrays.get("active"), schema, promise
            ),
        )
        model._state = state._replace(schema=schema, plan=model._make_plan())
        return model

    @exclusive
    def __getstate__(self) -> tuple[dict[str, Any], storage.Snapshot | None]:
        kept = {
            name: value
            for name, value in vars(self).items()
            if name not in ("_state", "_journal", "_guard", "observer")
        }
        return kept, None if self._state is None else self._snapshot(self._state)

    def __setstate__(self, saved: tuple[dict[str, Any], storage.Snapshot | None]) -> None:
        self.__dict__.update(saved[0])
        if saved[1] is not None:
            self._state = self._load(saved[1])._state

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def coef_(self) -> Array:
        return self.release_.coef

    @property
    def intercept_(self) -> Any:
        return self.release_.intercept

    @property
    def n_features_in_(self) -> int:
        return self._current().schema.width

    @property
    def feature_names_in_(self) -> Any:
        if (names := self._current().schema.names) is None:
            raise AttributeError("the model was not fitted on a DataFrame with named columns")
        return np.array(names, dtype=object)

    @property
    def encoded_feature_names_(self) -> Any:
        """The name of each coefficient: a column's, or "column=category"."""
        return np.array(self._current().schema.feature_names, dtype=object)


def _parse(schema: Schema, X: Any, y: Any) -> tuple[Schema, Matrix, Array]:
    labels, table = read_labels(y, schema.classes), schema.read(X)
    schema = schema.including(table, labels)
    matrix, targets = schema.matrix(table), schema.targets(labels)
    if matrix.shape[0] != len(targets):
        raise ValueError(f"X and y have different lengths: {matrix.shape[0]}, {len(targets)}")
    return schema, matrix, targets
