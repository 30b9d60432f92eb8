"""What the estimators share: fitting, requests, and scikit-learn's attributes."""

import time
import warnings
from abc import abstractmethod
from typing import Any, Self

import numpy as np

from certified.errors import CertificationError, NotFittedError
from certified.estimators.batches import Reading, read_records
from certified.estimators.design import Design, check_size
from certified.estimators.encoding.quantities import Kind
from certified.estimators.encoding.schema import Schema
from certified.estimators.plan import Plan, settings_from_json
from certified.estimators.proof.losses.base import Loss
from certified.estimators.publishing import EstimatorCentre, publish
from certified.estimators.records import Edit, SlottedRecords, is_mostly_empty
from certified.estimators.release import LinearRelease
from certified.estimators.scikit_learn import BaseEstimator, EstimatorNotFittedError
from certified.estimators.snapshots import estimator_snapshot, estimator_state, without_format_1
from certified.lifecycle.base import Keeper, Outcome
from certified.lifecycle.files import SeenFiles, Snapshot
from certified.lifecycle.frames import Names, is_frame
from certified.lifecycle.index import Arrivals
from certified.lifecycle.inputs import Array, Ids, features
from certified.lifecycle.lock import Guard, exclusive
from certified.lifecycle.state import State
from certified.lifecycle.subjects import Subjects

_NOT_SETTINGS = ("_state", "_journal", "_guard", "_seen", "observer")
SHARED_SETTINGS = "fit_intercept", "noise", "standardize", "text", "min_frequency", "random_state"

# The state's own schema is bare. The terms and fill values are the design's, and each release's.
type EstimatorState = State[Schema, Plan, LinearRelease, Design | None, SlottedRecords]


class CertifiedEstimator(Keeper[LinearRelease], BaseEstimator):
    """A scikit-learn estimator that implements `certified.Unlearner`.

    The settings of the last `fit` stay in force until the next, whatever `set_params` does in between.
    """

    _task: str  # see `Schema.empty`
    _several_targets = False
    _setting_names: tuple[str, ...]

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

    def _displaced_by(self, settings: dict[str, Any]) -> dict[str, Any]:
        """The defaults of the settings that cannot be given together with these."""
        return {}

    def _make_plan(self) -> Plan:
        return Plan.of({name: getattr(self, name) for name in self._setting_names}, self._alpha())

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
            The columns of a pandas, polars or Arrow frame are matched by name from then on. They may hold numbers,
            dates, times, durations, categories and text. Any cell may be blank, as a NaN in an array is.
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
        blank = Schema.empty(table, plan.checked.intercept, self._task, plan.text)
        reading = self._read(blank, plan, table, y, sample_weight, held=None)
        schema, batch, _, count = reading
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
        self._start(_first_state(plan, reading, arrivals), started)
        self._warn_of_columns()
        return self

    def _fit_again(
        self,
        X: Any,
        y: Any,
        kinds: tuple[Kind, ...],
        ids: Ids | None = None,
        subjects: Any = None,
        sample_weight: Any = None,
    ) -> None:
        """`fit` for what a pipeline's requests have left: the columns' kinds are given, and any records will do."""
        started = time.perf_counter()
        plan = self._make_plan()
        table = X if is_frame(X) else features(X)
        blank = Schema.empty(table, plan.checked.intercept, self._task, plan.text, kinds)
        reading = self._read(blank, plan, table, y, sample_weight, held=None)
        self._start(_first_state(plan, reading, self._arrivals(X, y, ids, subjects, reading.size)), started)

    @exclusive
    def add(
        self, X: Any, y: Any, ids: Ids | None = None, subjects: Any = None, sample_weight: Any = None
    ) -> LinearRelease:
        """Add records, in one request with one release. A bad batch leaves the model as it was.

        Parameters
        ----------
        X, y
            As for `fit`. They may bring new categories, words and classes.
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
        held = len(state.records)
        schema, batch, weighed, count = self._read(state.schema, state.plan, X, y, sample_weight, held)
        arrivals = self._arrivals(X, y, ids, subjects, count, state)
        if schema is not state.schema or not state.records.table.admits(batch.matrix):
            state = state._replace(records=state.records.copy(schema, batch.matrix), schema=schema, secret=None)
        edit = state.records.addition(batch, arrivals.ids, weighed)
        return self._serve(state, edit, started, arrivals)

    @exclusive
    def refit(self, /, **settings: Any) -> Self:
        """Fit the stored records again under new settings, with no need for the data that they came from.

        The ids, the subjects and the count of requests stay. After a bad setting the model is as it was.

        Parameters
        ----------
        **settings
            As for `set_params`, whose earlier changes take effect too. Either of `C` and `alpha` replaces the other.

        Returns
        -------
        Self
            Equal to a new model with these settings, fitted on the current records.
        """
        started = time.perf_counter()
        state = self._current()
        settings = self._displaced_by(settings) | settings
        plan = type(self)(**self.get_params(deep=False)).set_params(**settings)._make_plan()
        if plan.weightless_classes != state.plan.weightless_classes:
            raise ValueError(
                "refit cannot change which classes have a class_weight of 0, since their records are not kept"
            )
        schema = state.schema.under(plan.checked.intercept, plan.text)
        state = state._replace(records=state.records.copy(schema), schema=schema, plan=plan)
        self._commit(state, self._learn(state, "fit"), started)
        self.set_params(**settings)
        self._warn_of_columns()
        return self

    @exclusive
    def purge(self) -> None:
        """Drop the secret state from memory. The next request rebuilds it, starting from the last release."""
        state = self._current()
        # The table remembers which columns its deleted records had, and how large they were.
        self._state = state._replace(records=state.records.copy(), secret=None)

    def _read(self, schema: Schema, plan: Plan, X: Any, y: Any, sample_weight: Any, held: int | None) -> Reading:
        """`held` is the number of current records, and None in a fit."""
        several = self._several_targets
        reading = read_records(schema, plan, X, y, sample_weight, several_targets=several, fitting=held is None)
        check_size(reading.schema, self._loss(reading.schema), (held or 0) + len(reading.batch.targets))
        return reading

    def _warn_of_columns(self) -> None:
        state = self._current()
        assert state.secret is not None
        for message in state.secret.advice(has_subjects=bool(state.subjects.by_id)):
            warnings.warn(message, stacklevel=4)

    def _new_design(self, state: EstimatorState, warm: bool) -> Design:
        """With `warm`, the search starts from the last release."""
        guide = state.release if warm else None
        return Design(state.records, state.subjects.by_id, state.plan, self._loss(state.schema), guide)

    def _arrange(self, state: EstimatorState, edit: Edit) -> EstimatorState:
        design = state.secret
        if design is not None and design.can_follow(edit):
            emptied = design.follow(edit, state.subjects.by_id, state.release)
        else:
            design = self._new_design(state, warm=True)
            state = state._replace(secret=design)
            emptied = True
        schema = state.schema
        if emptied and edit.removed:
            schema = schema.only(design.engine.tally.class_counts)
        if schema is not state.schema or is_mostly_empty(state.records.table):
            state = state._replace(records=state.records.copy(schema), schema=schema)
            state = state._replace(secret=self._new_design(state, warm=True))
        return state

    def _unlearn(self, state: EstimatorState, edit: Edit) -> Outcome:
        design = state.secret
        assert design is not None
        refit = design.engine.solvers[0].cold
        if design.solve():
            return self._outcome(state, design, refit)
        state.records.table.remeasure()  # what deleted records left in the design or the table may be the cause
        return self._learn(state, "request")

    def _learn(self, state: EstimatorState, purpose: str) -> Outcome:
        design = self._new_design(state, warm=False)
        if not design.solve():
            raise CertificationError(
                "the optimum could not be located precisely enough to round it. Pass standardize=True, drop columns "
                "that repeat others, or divide columns of very large values by a constant"
            )
        return self._outcome(state, design, refit=True)

    def _outcome(self, state: EstimatorState, design: Design, refit: bool) -> Outcome:
        engine = design.engine
        results: list[Any] = [prover.rounded for prover in engine.provers]
        crowded = design.is_crowded(state.subjects.by_id)
        release = publish(results, engine, design.schema, len(state.records), state.request, crowded)
        centre = None
        if self.observer is not None:
            centre = EstimatorCentre.of(engine, release, state.plan.checked.alpha, design.everything)
        return Outcome(release, centre, design, engine.take_gradients(), refit)

    def _settings(self) -> dict[str, Any]:
        # With the attributes that scikit-learn or a caller has set, as scikit-learn's own pickles have.
        return {name: value for name, value in vars(self).items() if name not in _NOT_SETTINGS}

    def _configure(self, settings: dict[str, Any]) -> None:
        self.__dict__.update(type(self)().get_params() | without_format_1(settings))

    @classmethod
    def _from_format_1(cls, snapshot: Snapshot) -> Snapshot:
        header, arrays = super()._from_format_1(snapshot)
        return Snapshot(header | {"settings": without_format_1(header["settings"])}, arrays)

    @classmethod
    def _unfitted(cls, snapshot: Snapshot) -> Self:  # type: ignore[override]
        return cls(**settings_from_json(snapshot.header["settings"]))

    def _current_snapshot(self) -> Snapshot | None:
        return None if self._state is None else estimator_snapshot(self._state)

    def _open(self, snapshot: Snapshot) -> None:
        plan = self._unfitted(snapshot)._make_plan()  # a pickle's own settings may have been changed since the fit
        self._state = estimator_state(snapshot, plan)

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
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
        """The name of each coefficient: a column's, "column=category", "column=word", or "column=None" for blanks."""
        state = self._current()
        schema = state.schema if state.release is None else state.release.schema
        return np.array(schema.feature_names, dtype=object)


def _first_state(plan: Plan, reading: Reading, arrivals: Arrivals) -> EstimatorState:
    return State(
        records=SlottedRecords(reading.schema, lambda: [reading.batch], arrivals.ids, reading.weighed),
        index_labels=arrivals.labels,
        subjects=Subjects.of(arrivals),
        next_id=arrivals.next_id,
        schema=reading.schema,
        plan=plan,
    )
