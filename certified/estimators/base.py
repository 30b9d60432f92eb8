"""What the estimators share: inputs, requests and saving."""

import copy
import dataclasses
import time
from abc import abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from certified.errors import CertificationError, NotFittedError, flag, optional_seed, real
from certified.estimators.encoding.reading import read_labels
from certified.estimators.encoding.schema import Schema
from certified.estimators.engine import Engine
from certified.estimators.proof.losses.base import Loss
from certified.estimators.proof.prover import Settings
from certified.estimators.publishing import EstimatorCentre, publish, starting_point
from certified.estimators.records import Batch, Edit, SlottedRecords
from certified.estimators.release import LinearRelease
from certified.estimators.scikit_learn import BaseEstimator, EstimatorNotFittedError
from certified.estimators.weights import ClassWeight, checked_class_weight, read_weights
from certified.lifecycle.base import Keeper, Outcome
from certified.lifecycle.files import SeenFiles, Snapshot
from certified.lifecycle.frames import Names, as_frame, is_frame
from certified.lifecycle.inputs import Array, Id, Ids, Matrix, features
from certified.lifecycle.lock import Guard, exclusive
from certified.lifecycle.shipping import saved_certificate
from certified.lifecycle.state import State, saved_state, snapshot_of
from certified.lifecycle.subjects import Subjects

MAX_PARAMETERS = 2**26
MAX_SCORES = 2**28  # records × classes, since a few arrays of that size are kept

_NOT_SETTINGS = ("_state", "_journal", "_guard", "_seen", "observer")
_FORMAT_1_SETTINGS = ("epsilon", "delta", "window")


class Plan(NamedTuple):
    """The settings of the last fit."""

    given: dict[str, Any]
    checked: Settings
    class_weight: ClassWeight


type EstimatorState = State[Schema, Plan, LinearRelease, Engine | None, SlottedRecords]


class CertifiedEstimator(Keeper[LinearRelease], BaseEstimator):
    """A scikit-learn estimator that implements `certified.Unlearner`.

    The settings of the last `fit` stay in force until the next, whatever `set_params` does in between.
    """

    _task: str  # see `Schema.empty`
    _several_targets = False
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
        given = copy.deepcopy({name: getattr(self, name) for name in self._setting_names})
        return Plan(given, checked, checked_class_weight(given.get("class_weight")))

    def _not_fitted(self) -> NotFittedError:
        return EstimatorNotFittedError(*super()._not_fitted().args)

    def _blank(self) -> Self:
        return type(self)(**self.get_params(deep=False) | self._current().plan.given)

    def _column_names(self, state: EstimatorState) -> Names | None:
        return state.schema.names

    @exclusive
    def fit(self, X: Any, y: Any, ids: Ids | None = None, subjects: Any = None, sample_weight: Any = None) -> Self:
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
        sample_weight : array of shape (records,), optional
            A record of weight 2 counts as two copies of it. Of a record of weight 0, only the id is kept.

        Returns
        -------
        Self
        """
        started = time.perf_counter()
        plan = self._make_plan()
        table = X if is_frame(X) else features(X)
        blank = Schema.empty(table, bool(self.fit_intercept), self._task)
        schema, batch, weighed = self._parse(blank, plan, table, y, sample_weight, held=None)
        count = len(batch.targets if weighed is None else weighed)
        arrivals = self._arrivals(X, y, ids, subjects, count)
        if not arrivals.ids or len(arrivals.ids) != count:
            raise ValueError(
                f"fit needs at least one record, and one id for each: there are {count} and {len(arrivals.ids)}"
            )
        if not len(batch.targets):
            raise ValueError("every record's weight is zero, so there is nothing to fit")
        if isinstance(plan.class_weight, dict):
            classes = set(schema.classes or ())
            named = {label for label, weight in plan.class_weight.items() if weight}
            if named - classes and classes - named:
                raise ValueError("class_weight names a class that y lacks, and lacks one that y has; check its keys")
        state: EstimatorState = State(
            records=SlottedRecords(schema, lambda: [batch], arrivals.ids, weighed),
            index_labels=arrivals.labels,
            subjects=Subjects.of(arrivals),
            next_id=arrivals.next_id,
            schema=schema,
            plan=plan,
        )
        self._start(state, started)
        return self

    @exclusive
    def add(
        self, X: Any, y: Any, ids: Ids | None = None, subjects: Any = None, sample_weight: Any = None
    ) -> LinearRelease:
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
        sample_weight : array of shape (records,), optional
            As for `fit`.

        Returns
        -------
        LinearRelease
            The new release, which is also `release_`.
        """
        started = time.perf_counter()
        state = self._current()
        schema, batch, weighed = self._parse(state.schema, state.plan, X, y, sample_weight, held=len(state.records))
        arrivals = self._arrivals(X, y, ids, subjects, len(batch.targets if weighed is None else weighed), state)
        if schema is not state.schema or not state.records.table.admits(batch.matrix):
            state = state._replace(records=state.records.copy(schema, batch.matrix), schema=schema, secret=None)
        edit = state.records.addition(batch, arrivals.ids, weighed)
        return self._serve(state, edit, started, arrivals)

    @exclusive
    def purge(self) -> None:
        """Drop the secret state from memory. The next request rebuilds it, starting from the last release."""
        state = self._current()
        # The table remembers which columns its deleted records had, and how large they were.
        self._state = state._replace(records=state.records.copy(), secret=None)

    def _parse(
        self, schema: Schema, plan: Plan, X: Any, y: Any, sample_weight: Any, held: int | None
    ) -> tuple[Schema, Batch, Any]:
        """The schema with any new categories and classes, and the records of positive weight as it encodes them.

        The last says which those are, if not all. `held` is the number of current records, and None in a fit.
        """
        labels = read_labels(y, schema.classes, self._several_targets)
        count = len(labels if schema.classes is None else labels[1])
        weights = read_weights(sample_weight, count)
        if isinstance(plan.class_weight, dict) and not all(plan.class_weight.values()):
            counted = np.array([plan.class_weight.get(label, 1) > 0 for label in labels[0]], bool)
            weights = counted[labels[1]] * (1.0 if weights is None else weights)
        weighed = None
        if weights is not None and not weights.all():
            weighed = weights > 0
            weights = weights[weighed]
            X = _some_rows(X, weighed)
            labels = labels[weighed] if schema.classes is None else _some_labels(labels, weighed)
        if schema.classes is None:
            several = labels.shape[1] if labels.ndim == 2 else 0
            if held is None:
                schema = dataclasses.replace(schema, several_targets=several)
            elif several != schema.several_targets and count:
                raise ValueError(f"y must have {schema.several_targets or 1} target(s) for each record, as in fit")
            if schema.log_link and (labels < 0).any():
                raise ValueError("y has a negative value, but counts and rates cannot be negative")
        table = schema.read(X)
        schema = schema.including(table, labels)
        targets = schema.targets(labels)
        outputs = schema.several_targets or self._loss(schema).outputs
        if (schema.columns + schema.intercept) * outputs > MAX_PARAMETERS:
            raise ValueError(
                f"{schema.columns:,} columns and {outputs:,} outputs make more than {MAX_PARAMETERS:,} parameters"
            )
        if ((held or 0) + len(targets)) * outputs > MAX_SCORES:
            raise ValueError(f"the number of records times that of classes is above {MAX_SCORES:,}")
        matrix = schema.matrix(table)
        if matrix.shape[0] != len(targets):
            raise ValueError(f"X and y have different lengths: {matrix.shape[0]}, {len(targets)}")
        return schema, Batch(matrix, targets, weights), weighed

    def _new_engine(self, state: EstimatorState, warm: bool) -> Engine:
        """With `warm`, it starts from the last release, if that has the same columns and classes."""
        schema = state.schema
        table = state.records.table
        start = None
        if warm and state.release is not None and state.release.schema == schema:
            start = starting_point(state.release, table)
        return Engine(table, self._loss(schema), schema.classes, state.plan.checked, state.plan.class_weight, start)

    def _arrange(self, state: EstimatorState, edit: Edit) -> EstimatorState:
        engine = state.secret
        table = state.records.table
        if engine is None:
            engine = self._new_engine(state, warm=True)
            state = state._replace(secret=engine)
            emptied = True
        else:
            emptied = engine.edit(edit.slots, 1 if edit.added else -1)
        schema = state.schema
        if emptied and edit.removed:
            schema = schema.only(table.columns[engine.tally.sums[:-2, 1] != 0], engine.tally.class_counts)
        # Passes read the empty slots too, so there are never more of them than of records.
        if schema is not state.schema or table.used > 2 * table.count + 64:
            state = state._replace(records=state.records.copy(schema), schema=schema)
            state = state._replace(secret=self._new_engine(state, warm=True))
        return state

    def _unlearn(self, state: EstimatorState, edit: Edit) -> Outcome:
        engine = state.secret
        assert engine is not None
        refit = engine.solvers[0].cold
        if engine.solve():
            return self._outcome(state, engine, refit)
        state.records.table.remeasure()  # what deleted records left in the engine or the table may be the cause
        return self._learn(state, "request")

    def _learn(self, state: EstimatorState, purpose: str) -> Outcome:
        engine = self._new_engine(state, warm=False)
        if not engine.solve():
            raise CertificationError(
                "the optimum could not be located precisely enough to round it. Strengthen the penalty, drop columns "
                "that repeat others, or divide columns of very large values by a constant"
            )
        return self._outcome(state, engine, refit=True)

    def _outcome(self, state: EstimatorState, engine: Engine, refit: bool) -> Outcome:
        release = publish([prover.rounded for prover in engine.provers], state.records, state.request)  # type: ignore[misc]
        centre = None
        if self.observer is not None:
            centre = EstimatorCentre.of(engine.provers, state.records, release, state.plan.checked.alpha)
        return Outcome(release, centre, engine, engine.take_gradients(), refit)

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
        settings = snapshot.header["settings"]
        if isinstance(settings.get("class_weight"), list):
            settings = settings | {"class_weight": dict(settings["class_weight"])}
        return cls(**settings)

    def _current_snapshot(self) -> Snapshot | None:
        if self._state is None:
            return None
        snapshot = snapshot_of(self._state)
        snapshot.header["schema"] = self._state.schema.to_json()
        settings = self._state.plan.given
        snapshot.header["settings"] = {name: np.asarray(value).tolist() for name, value in settings.items()}
        if isinstance(class_weight := self._state.plan.class_weight, dict):  # JSON's keys are all text
            snapshot.header["settings"]["class_weight"] = [list(pair) for pair in class_weight.items()]
        weights = self._state.records.weights()
        if (weights != 1).any():
            snapshot.arrays["weights"] = weights
        return snapshot

    def _open(self, snapshot: Snapshot) -> None:
        header, arrays = snapshot
        schema = Schema.from_json(header["schema"])
        plan = self._unfitted(snapshot)._make_plan()  # a pickle's own settings may have been changed since the fit
        release = None
        if (certificate := saved_certificate(snapshot)) is not None:
            release = LinearRelease.of_arrays(arrays, schema, certificate)

        def records(rows: Matrix, targets: Array, ids: list[Id]) -> SlottedRecords:
            weights = arrays["weights"] if "weights" in arrays else np.ones(len(ids))
            weighed = weights > 0
            batch = Batch(rows[:, : schema.columns], targets, weights[weighed])
            return SlottedRecords(schema, lambda: [batch], ids, None if weighed.all() else weighed)

        self._state = saved_state(snapshot, schema, plan, release, records)

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._several_targets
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


def _some_rows(X: Any, kept: Any) -> Any:
    rows = as_frame(X) if is_frame(X) else features(X)
    if rows.shape[0] != len(kept):
        raise ValueError(f"X and y have different lengths: {rows.shape[0]}, {len(kept)}")
    return rows[np.flatnonzero(kept), :]


def _some_labels(labels: tuple[list[Any], Any], kept: Any) -> tuple[list[Any], Any]:
    names, positions = labels
    used, positions = np.unique(positions[kept], return_inverse=True)
    return [names[place] for place in used], positions


def _without_format_1(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in _FORMAT_1_SETTINGS}
