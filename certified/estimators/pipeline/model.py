"""The pipeline's requests and saving."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn import clone, get_config, pipeline
from sklearn.base import is_classifier
from sklearn.utils.metaestimators import available_if

from certified.errors import CertificationError
from certified.estimators.base import CertifiedEstimator
from certified.estimators.pipeline.cells import in_python, pack, unpack
from certified.estimators.pipeline.description import describe, rebuild
from certified.estimators.pipeline.forms import Form, form_from_json, form_to_json
from certified.estimators.pipeline.head import HeadTypes
from certified.estimators.pipeline.listing import refuse_listed_people
from certified.estimators.pipeline.records import Edit, PackedRecords, Record
from certified.estimators.pipeline.release import PipelineRelease
from certified.estimators.pipeline.running import Transformers
from certified.estimators.pipeline.steps import opaque_parts, refuse_kept_rows, split
from certified.estimators.scikit_learn import BaseEstimator, EstimatorNotFittedError
from certified.estimators.weights import read_weights
from certified.lifecycle.base import Keeper, Outcome
from certified.lifecycle.files import SeenFiles, Snapshot
from certified.lifecycle.frames import Names, column_names, saved_names
from certified.lifecycle.ids import ids_from_json
from certified.lifecycle.inputs import Array, Id, Ids
from certified.lifecycle.lock import Guard, exclusive
from certified.lifecycle.state import State, header_of, state_around
from certified.lifecycle.subjects import Subjects

COVERS = (
    "Every release from a record's deletion onward, for any requests: all the steps are those of a fresh fit on the "
    "current raw records in the order they came, to the bit with the same libraries and hardware. The settings, the "
    "types of the columns and labels, and the number of requests are public. So is each frozen step, which must never "
    "have been fitted on these records. Earlier releases are not covered."
)

type NamedSteps = list[tuple[str, Any]]


class Plan(NamedTuple):
    """The settings of the last fit. Nothing in it is ever fitted."""

    steps: NamedSteps
    transformers: Transformers
    types: HeadTypes | None = None  # until the user's own fit has decided them

    @classmethod
    def of(cls, steps: NamedSteps, names: Names | None, output: str) -> Self:
        if not steps or not isinstance(steps[-1][1], CertifiedEstimator):
            raise ValueError("the last step must be one of this library's estimators, such as certified.Ridge")
        fixed, others = split([step for _, step in steps[:-1]])
        return cls(clone(list(steps), safe=False), Transformers(fixed, others, names, output))

    @property
    def head(self) -> Any:
        return self.steps[-1][1]


# The secret is the fitted last step. It is kept only if no other step is fitted, so that it can serve requests itself.
type PipelineState = State[Form, Plan, PipelineRelease, CertifiedEstimator | None, PackedRecords]


def _head_has(name: str) -> Any:
    return available_if(lambda model: hasattr(model._head, name))


class Pipeline(Keeper[PipelineRelease], BaseEstimator):
    """Transformers and a certified estimator, whose deletions equal fitting every step again. See `make_pipeline`.

    The settings of the last `fit` stay in force until the next, whatever `set_params` does in between.

    Parameters
    ----------
    steps : list of (str, estimator)
        The steps and their names. They stay unfitted: the fitted ones are in `release_`.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        model = super().__new__(cls)
        model._seen = SeenFiles()
        model._guard = Guard()
        return model

    def __init__(self, steps: NamedSteps) -> None:
        self.steps = steps

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The steps, and with `deep` each one's settings, as in "robustscaler__with_centering"."""
        if not deep:
            return {"steps": self.steps}
        theirs = pipeline.Pipeline(self.steps)
        unused = theirs.get_params(deep=False).keys() - {"steps"}
        return {name: value for name, value in theirs.get_params().items() if name not in unused}

    def set_params(self, **params: Any) -> Self:
        """Change steps or their settings, by the names that `get_params` gives, for the next `fit`."""
        theirs = pipeline.Pipeline(list(self.steps))
        if unused := sorted(params.keys() & theirs.get_params(deep=False).keys() - {"steps"}):
            raise ValueError(f"a certified pipeline has no setting {unused[0]!r}")
        self.steps = theirs.set_params(**params).steps
        return self

    @exclusive
    def fit(self, X: Any, y: Any, ids: Ids | None = None, subjects: Any = None, sample_weight: Any = None) -> Self:
        """Fit every step from scratch, and keep a copy of the records.

        Parameters
        ----------
        X : array, sparse matrix, frame, series or list
            The raw records, as the first step takes them. A frame's columns are matched by name from then on.
        y : array of shape (records,)
            Labels or targets, which the transformers are given too.
        ids : iterable of int, str or uuid.UUID, optional
            A distinct id for each record. By default they are the row numbers, and never a frame's index.
        subjects : iterable of int, str or uuid.UUID, optional
            The person whose each record is, for `forget`. A record with None is its own subject.
        sample_weight : array of shape (records,), optional
            For the last step alone.

        Returns
        -------
        Self

        Raises
        ------
        ValueError
            If a step keeps training rows, would list a column of people's own values, or is randomised and has no seed.
        """
        started = time.perf_counter()
        plan = Plan.of(self.steps, column_names(X), get_config()["transform_output"])
        table, labels = _read(plan, X, y)
        if not labels:
            raise ValueError("fit needs at least one record")
        arrivals = self._arrivals(X, y, ids, subjects, len(labels))
        form, records = _records(plan, table, labels, sample_weight, None)
        held = PackedRecords((), ())
        held.apply(held.addition(records, arrivals.ids))
        state: PipelineState = State(
            records=held,
            index_labels=arrivals.labels,
            subjects=Subjects.of(arrivals),
            next_id=arrivals.next_id,
            schema=form,
            plan=plan,
        )
        self._commit(*_judged_fit(state), started)
        self._seen = SeenFiles()
        return self

    @exclusive
    def refit(self, /, **settings: Any) -> Self:
        """Fit the stored records again under new settings, with no need for the data that they came from.

        The ids, the subjects and the count of requests stay. After a bad setting the pipeline is as it was.

        Parameters
        ----------
        **settings
            As for `set_params`, whose earlier changes take effect too.

        Returns
        -------
        Self
            Equal to a new pipeline with these settings, fitted on the current records.

        Raises
        ------
        ValueError
            If the fixed steps at the start would change, since only their output is kept. Otherwise as for `fit`.
        """
        started = time.perf_counter()
        state = self._current()
        old = state.plan.transformers
        steps = type(self)(clone(self.steps, safe=False)).set_params(**clone(settings, safe=False)).steps
        plan = Plan.of(steps, old.names, old.output)
        if not _same_steps(plan.transformers.fixed, old.fixed):
            raise ValueError("refit cannot change the fixed steps at the start, since only their output is kept")
        if not state.records or _same_steps(plan.transformers.others, old.others):
            plan = plan._replace(types=state.plan.types)
        self._commit(*_judged_fit(state._replace(plan=plan)), started)
        self.steps = steps
        return self

    @exclusive
    def add(
        self, X: Any, y: Any, ids: Ids | None = None, subjects: Any = None, sample_weight: Any = None
    ) -> PipelineRelease:
        """Add records, in one request with one release. A bad batch leaves the pipeline as it was.

        Parameters
        ----------
        X, y, subjects, sample_weight
            As for `fit`.
        ids : iterable of int, str or uuid.UUID, optional
            Ids that no current record has. By default they continue the row numbers.

        Returns
        -------
        PipelineRelease
            The new release, which is also `release_`.
        """
        started = time.perf_counter()
        state = self._current()
        table, labels = _read(state.plan, X, y)
        arrivals = self._arrivals(X, y, ids, subjects, len(labels), state)
        records: list[Record] = []
        if labels:
            if state.release is not None and is_classifier(state.plan.head):
                labels = _like(state.release.classes.tolist(), labels)
            _, records = _records(state.plan, table, labels, sample_weight, state.schema)
        return self._serve(state, state.records.addition(records, arrivals.ids), started, arrivals)

    def _arrange(self, state: PipelineState, edit: Edit) -> PipelineState:
        return state

    def _learn(self, state: PipelineState, purpose: str) -> Outcome:
        return _fit(state)

    def _unlearn(self, state: PipelineState, edit: Edit) -> Outcome:
        if not edit.records and state.release is not None:
            release = _release(state, state.release._transformers, state.release.head)
            return Outcome(release, release, state.secret, gradients=0, refit=False)
        try:
            return self._update(state, edit)
        except Exception as error:
            if edit.added or isinstance(error, CertificationError):
                raise
            # A deletion is never refused, whatever a step makes of the rest. The step's message may quote a record.
            raise CertificationError(
                f"a step raised {type(error).__name__} when it was fitted on the {len(state.records)} that remain"
            ) from error

    def _update(self, state: PipelineState, edit: Edit) -> Outcome:
        head = state.secret
        if head is None or not state.records:
            return self._learn(state, "request")
        if edit.added:
            table = state.schema.table([record.row for record in edit.records])
            head.add(table, _targets(edit.records), **_details(state, edit.added, edit.records))
        else:
            head.delete(list(edit.removed))
        return _outcome(state, state.plan.transformers, head, head.cost_.refit)

    def _blank(self) -> Self:
        return type(self)(clone(self._current().plan.steps, safe=False))

    def _column_names(self, state: PipelineState) -> Names | None:
        return state.plan.transformers.names

    def _not_fitted(self) -> EstimatorNotFittedError:
        return EstimatorNotFittedError("this Pipeline is not fitted; call fit first")

    def _settings(self) -> dict[str, Any]:
        settings = {name: value for name, value in vars(self).items() if name == "_metadata_request"}
        # A step that the caller fitted beforehand remembers its records, so only its settings travel.
        settings["steps"] = clone(self.steps, safe=False)
        if self._state is not None:
            settings["_steps_in_force"] = self._state.plan.steps
        return settings

    def _configure(self, settings: dict[str, Any]) -> None:
        self.__dict__.update(settings)

    @classmethod
    def _unfitted(cls, snapshot: Snapshot, *, steps: list[Any] | None = None) -> Self:  # type: ignore[override]
        return cls(clone(rebuild(snapshot.header["settings"]["steps"], steps), safe=False))

    def _current_snapshot(self) -> Snapshot | None:
        state = self._state
        if state is None:
            return None
        transformers = state.plan.transformers
        types = state.plan.types
        assert types is not None
        header = header_of(state, state.records.ids) | {
            "settings": {"steps": describe(state.plan.steps), "transform_output": transformers.output},
            "schema": {"names": transformers.names, "form": form_to_json(state.schema), "head": types.to_json()},
        }
        return Snapshot(header, state.records.arrays())

    def _open(self, snapshot: Snapshot) -> None:
        header, arrays = snapshot
        steps = self.__dict__.pop("_steps_in_force", self.steps)  # a pickle's own may have been changed since the fit
        plan = Plan.of(steps, saved_names(header["schema"]["names"]), header["settings"]["transform_output"])
        plan = plan._replace(types=HeadTypes.from_json(header["schema"]["head"]))
        ids = ids_from_json(header["ids"])
        form = form_from_json(header["schema"]["form"])
        state: PipelineState = state_around(header, ids, PackedRecords.of_arrays(ids, arrays), form, plan, None)
        # A fitted step cannot be saved without code, so it is fitted again. If it cannot be, erasure must still work.
        if "certificate" in header:
            with contextlib.suppress(CertificationError):
                outcome = self._unlearn(state, Edit((), (), ()))
                state = state._replace(release=outcome.release, secret=outcome.secret)
        self._state = state

    @property
    def _head(self) -> Any:
        return self.steps[-1][1] if self._state is None else self._state.plan.head

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __sklearn_tags__(self) -> Any:
        return pipeline.Pipeline(self.steps).__sklearn_tags__()

    @property
    def classes_(self) -> Any:
        """The classes that the current records have, in sorted order."""
        return self.release_.classes

    @_head_has("decision_function")  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Array:
        """The latest release's scores, for a classifier."""
        return self.release_.decision_function(X)

    @_head_has("predict_proba")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """The latest release's probabilities, for a classifier, with a column for each of `classes_`."""
        return self.release_.predict_proba(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The last step's own measure of the latest release's predictions, such as the accuracy or R²."""
        return type(self._head).score(self, X, y, sample_weight)


def make_pipeline(*steps: Any) -> Pipeline:
    """Join transformers and a certified estimator, so that a deletion reaches every step.

    Stateless and frozen steps at the start see each record once, and add nothing to a deletion's cost. Any other step
    is fitted again at each request, as are all the steps after it, and `cost_.refit` is then true.

    Parameters
    ----------
    *steps : estimator
        scikit-learn transformers, or ones like them, and then one of this library's estimators. They are copied
        unfitted, except for a `sklearn.frozen.FrozenEstimator`, which must never have been fitted on your records.

    Returns
    -------
    Pipeline
        Its steps are named as scikit-learn's `make_pipeline` names them.

    Examples
    --------
    >>> import certified
    >>> from sklearn.preprocessing import MaxAbsScaler
    >>> model = certified.make_pipeline(MaxAbsScaler(), certified.LogisticRegression())
    >>> release = model.fit([[1.0], [2.0], [4.0], [900.0]], [0, 1, 0, 1]).delete(3)
    >>> release.transformers[0].max_abs_
    array([4.])
    """
    return Pipeline(clone(pipeline.make_pipeline(*steps).steps, safe=False))


def _read(plan: Plan, X: Any, y: Any) -> tuple[Any, list[Any]]:
    """The caller's records as a table that can be sliced, and their labels."""
    if y is None:
        raise ValueError("the estimator requires y to be passed, but the target y is None")
    if isinstance(X, str | bytes | dict | set) or not (hasattr(X, "shape") or hasattr(X, "__len__")):
        raise ValueError(f"X must be an array, a sparse matrix, a frame or a list of records, not a {type(X).__name__}")
    table = X.tocsr() if sparse.issparse(X) else plan.transformers.ordered(X)
    labels = in_python(np.asarray(y) if hasattr(y, "__array__") else np.array(y, dtype=object))
    count = table.shape[0] if sparse.issparse(table) else len(table)
    if not isinstance(labels, list) or len(labels) != count:
        raise ValueError(f"y must have one label or target for each of the {count} records")
    return table, labels


def _records(plan: Plan, table: Any, labels: list[Any], weights: Any, form: Form | None) -> tuple[Form, list[Record]]:
    checked = read_weights(weights, len(labels))
    form, rows = plan.transformers.stored(table, len(labels), form)
    return form, list(map(Record, rows, pack(labels), [1.0] * len(rows) if checked is None else checked.tolist()))


def _fit(state: PipelineState, check: Callable[[Any, Any], None] | None = None) -> Outcome:
    """Fit every step but the fixed ones on the current records. See `Transformers.fitted` for `check`."""
    plan = state.plan
    ids = state.records.ids
    if plan.types is not None and not ids:
        return _outcome(state, plan.transformers, plan.types.constant(plan.head), refit=True)._replace(secret=None)
    records = state.records.take(ids)
    table = state.schema.table([record.row for record in records])
    fitted, table = plan.transformers.fitted(table, _targets(records), check)
    fit_head = clone(plan.head).fit if plan.types is None else partial(plan.types.fitted, plan.head)
    return _outcome(state, fitted, fit_head(table, _targets(records), **_details(state, ids, records)), refit=True)


def _judged_fit(state: PipelineState) -> tuple[PipelineState, Outcome]:
    """A fit that the user asked for. It alone refuses steps for what they learn, and decides the last step's types."""
    plan = state.plan
    ids = state.records.ids
    records = state.records.take(ids)
    if records:
        plan.transformers.check_repeatable(state.schema, [record.row for record in records], _targets(records))
    by_id = state.subjects.by_id
    numbers: dict[tuple[bool, Id], int] = {}  # an id and a subject may be equal by chance
    owners = [numbers.setdefault((key in by_id, by_id.get(key, key)), len(numbers)) for key in ids]

    def check(step: Any, table: Any) -> None:
        refuse_kept_rows([step])
        if plan.head.min_frequency != 1:
            refuse_listed_people(step, table, owners)

    outcome = _fit(state, check)
    types = plan.types or HeadTypes.of(outcome.release.head.schema)
    return state._replace(plan=plan._replace(types=types)), outcome


def _same_steps(steps: list[Any], others: list[Any]) -> bool:
    same_objects = list(map(id, opaque_parts(steps))) == list(map(id, opaque_parts(others)))
    return same_objects and describe(steps) == describe(others)


def _like(classes: list[Any], labels: list[Any]) -> list[Any]:
    """New labels in the type of the old, where they are equal: 1.0 must not turn the classes into floats."""
    kind = type(classes[0]) if classes else str
    if kind is str or not all(isinstance(label, int | float) and label % 1 == 0 for label in labels):
        return labels
    return [kind(label) if kind(label) == label else label for label in labels]


def _targets(records: Sequence[Record]) -> Any:
    labels = unpack(record.label for record in records)
    kinds = set(map(type, labels))
    return np.array(labels, dtype=object if str in kinds and len(kinds) > 1 else None)  # or NumPy would make all text


def _details(state: PipelineState, ids: Sequence[Id], records: Sequence[Record]) -> dict[str, Any]:
    """What the last step is told of these records, besides their rows and labels."""
    by_id = state.subjects.by_id
    return {
        "ids": list(ids),
        "subjects": [by_id.get(key) for key in ids] if by_id else None,
        "sample_weight": [each.weight for each in records] if any(each.weight != 1 for each in records) else None,
    }


def _outcome(state: PipelineState, fitted: Transformers, head: Any, refit: bool) -> Outcome:
    release = _release(state, fitted, head.release_)
    return Outcome(release, release, None if fitted.others else head, head.cost_.gradients, refit)


def _release(state: PipelineState, fitted: Transformers, last: Any) -> PipelineRelease:
    # The last step's own count of requests would show when it was last fitted.
    certificate = dataclasses.replace(last.certificate, request=state.request, size=len(state.records), covers=COVERS)
    return PipelineRelease(fitted, dataclasses.replace(last, certificate=certificate))
