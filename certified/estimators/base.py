"""What the estimators share: inputs, the window of releases, publishing and saving."""

import dataclasses
import math
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator

from certified import noise, storage
from certified.constants import MAX_PARAMETERS
from certified.errors import CertificationError, NotFittedError, integer, real
from certified.estimators.links import Link
from certified.estimators.newton import Solver, fits_hessian
from certified.estimators.problem import Problem
from certified.estimators.release import LinearRelease
from certified.estimators.scales import Tally
from certified.estimators.schema import Schema
from certified.exclusive import Guard, exclusive
from certified.gaussian import SAMPLER_ERROR, Mechanism
from certified.inputs import Array, Ids, Matrix, features, is_frame
from certified.keeper import Keeper, Outcome
from certified.records import Edit, Records
from certified.release import SEEDED, Certificate
from certified.state import State

COVERS = (
    "All releases from a record's deletion onward together, against those of the same stream without the record and "
    "with its requests left empty. The settings, the kinds of the columns and the number of requests are public. "
    "Earlier releases are not covered."
)
THEOREM = "The window theorem of docs/estimator-theory.md"


class Plan(NamedTuple):
    """The checked settings."""

    given: tuple[Any, ...]
    weight: float  # C
    noise: float
    promise: tuple[float, float]
    shift: float  # of one release, in units of σ
    capacity: int  # the parameters a release for which the sampler's error is paid
    window: int
    seed: int | None


@dataclasses.dataclass
class Engine:
    """The secret state."""

    tally: Tally
    solver: Solver | None = None


class EstimatorCentre(NamedTuple):
    """A release before its noise, which is within `bound` of the optimum in the norm of `distance`."""

    model: LinearRelease
    bound: float
    weight: float  # C, or 1/alpha
    data: Callable[[], tuple[Matrix, Array]]  # the encoded rows, with the intercept's column, and the targets

    @property
    def params(self) -> Array:
        return self.model.params

    def distance(self, other: Array) -> float:
        """|S(params − other)|, over the columns that are not all zero."""
        scales = np.where(np.isinf(self.model.scales), 0, self.model.scales)
        return float(
            np.linalg.norm((self.params - other) * self.model.shaped(np.broadcast_to(scales, self.model.values.shape)))
        )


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
        epsilon, delta = real("epsilon", self.epsilon, 0, 1e100), real("delta", self.delta, 0, 1)
        window = integer("window", self.window, 1, 2**20)
        if self.fit_intercept not in (True, False):
            raise ValueError(f"fit_intercept must be True or False, not {self.fit_intercept!r}")
        # An eighth of ε at most pays for the sampler's rounding, whatever the number of parameters turns out to be.
        capacity = min(int(min(epsilon, 1000) / (16 * SAMPLER_ERROR * window)), MAX_PARAMETERS)
        shift = Mechanism.calibrate(epsilon, delta, max(capacity, 1) * window).shift / math.sqrt(window)
        seed = None if self.random_state is None else integer("random_state", self.random_state, 0, 2**64)
        promise = (epsilon, delta) if seed is None else (math.inf, 1.0)
        return Plan(
            self._given(), self._weight(), real("noise", self.noise, 0, 1e30), promise, shift, capacity, window, seed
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
        """From the engine's solver if there is an edit for it to follow, and otherwise from zero."""
        engine, schema, plan, records = state.secret, state.schema, state.plan, state.records
        link, (mean, spread) = self._link(schema), self._spread(engine.tally, schema)
        scales = engine.tally.scales(not schema.dense and not fits_hessian(0, records.columns, link.outputs))
        if records.columns * link.outputs > MAX_PARAMETERS or len(scales.columns) * link.outputs > plan.capacity:
            raise CertificationError(
                f"there are too many parameters: at most {MAX_PARAMETERS:,}, and noise on {plan.capacity:,} at this "
                "epsilon and window. Lowering window raises the second limit"
            )
        sigma = plan.noise * spread / scales.row_length if scales.row_length else 0.0
        distance, bound, gradients, sizes = sigma * plan.shift / 2, 0.0, 0, scales.columns
        if sigma == 0:
            engine.solver, centre = None, np.zeros((link.outputs, len(sizes)))
            centre[:, len(sizes) - schema.intercept :] = mean
            values = centre
        else:
            if edit is None or scales.active is not None:
                old = None if edit is None else engine.solver
                free = schema.intercept and not self._classification
                engine.solver = Solver(Problem(records, link, plan.weight, free, scales, mean), scales, old)
            else:
                engine.solver.follow(edit, scales)
            centre, bound, gradients = engine.solver.certified(scales, distance)
            values = noise.perturb(centre * sizes, sigma, noise.entropy(plan.seed, "noise", purpose, state.request))
            if not scales.squares[scales.squares.argmin()]:
                sizes = np.where(scales.squares > 0, sizes, np.inf)
            values = values / sizes + 0.0
        (epsilon, delta), covers = plan.promise, COVERS if plan.seed is None else SEEDED
        promise = Certificate(
            epsilon, delta, sigma, distance, 2 * distance, state.request, len(records), None, covers, THEOREM
        )
        release, observed = LinearRelease(values, sizes, scales.active, schema, promise), None
        if self.observer is not None:
            exact = dataclasses.replace(release, values=centre)
            observed = EstimatorCentre(exact, bound, plan.weight, lambda: records.take(records.ids))
        return Outcome(release, observed, engine, gradients, edit is None)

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
        self.__dict__.update(saved[0], _guard=Guard())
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
    labels, table = schema.read_labels(y), schema.read(X)
    schema = schema.including(table, labels)
    matrix, targets = schema.matrix(table), schema.targets(labels)
    if matrix.shape[0] != len(targets):
        raise ValueError(f"X and y have different lengths: {matrix.shape[0]}, {len(targets)}")
    return schema, matrix, targets
