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
from certified.estimators.links import UNIT, Link
from certified.estimators.newton import Solver, fits_hessian
from certified.estimators.problem import Problem, length
from certified.estimators.release import LinearRelease
from certified.estimators.scales import Scales, Tally
from certified.estimators.schema import Schema
from certified.exclusive import Guard, exclusive
from certified.gaussian import SAMPLER_ERROR, Mechanism
from certified.inputs import Array, Ids, Matrix, features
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
    """A release before its noise: |scales × (params − the optimum)| ≤ bound, over the columns that are not all zero."""

    params: Array
    bound: float
    scales: Array
    weight: float  # C, or 1/alpha
    schema: Schema
    data: Callable[[], tuple[Matrix, Array]]  # the encoded rows, with the intercept's column, and the targets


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
        X = X if hasattr(X, "iloc") and X.ndim == 2 and X.shape[1] else features(X)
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
        distance, bound, before = sigma * plan.shift / 2, 0.0, 0
        if sigma == 0:
            engine.solver, centre = None, np.zeros(len(scales.columns) * link.outputs)
            centre[len(centre) - schema.intercept :] = mean
            params: Any = centre
        else:
            if edit is None or scales.active is not None:
                start = None if edit is None else _carried(engine.solver, scales, records.columns)
                problem = Problem(
                    records, link, plan.weight, schema.intercept and not self._classification, scales, mean
                )
                engine.solver = Solver(problem, scales, start)
            else:
                before = engine.solver.problem.gradients
                engine.solver.follow(edit, scales)
            centre, bound = _certified(engine.solver, scales, distance)
            source = noise.entropy(plan.seed, "noise", purpose, state.request)
            params = centre.reshape(link.outputs, -1) * scales.columns
            params = noise.perturb(params, sigma, source) / scales.columns
        present = scales.squares > 0
        sizes = _spread_out(np.where(present, scales.columns, np.inf), scales, records.columns, np.inf)
        params = np.where(present, params.reshape(link.outputs, -1), 0.0) if sigma else params.reshape(link.outputs, -1)
        (epsilon, delta), covers = plan.promise, COVERS if plan.seed is None else SEEDED
        certificate = Certificate(
            epsilon, delta, sigma, distance, 2 * distance, state.request, len(records), None, covers, THEOREM
        )
        release, observed = LinearRelease(_table(params, scales, records.columns), sizes, schema, certificate), None
        if self.observer is not None:
            table = _table(centre.reshape(link.outputs, -1), scales, records.columns)
            observed = EstimatorCentre(table, bound, sizes, plan.weight, schema, lambda: records.take(records.ids))
        gradients = engine.solver.problem.gradients - before if engine.solver else 0
        return Outcome(release, observed, engine, gradients, edit is None)

    def _snapshot(self, state: State) -> storage.Snapshot:
        header, arrays = snapshot = state.snapshot()
        header["schema"] = dataclasses.asdict(state.schema)
        header["settings"] = {
            name: np.asarray(value).tolist() for name, value in zip(self._settings, state.plan.given, strict=True)
        }
        if state.release is not None:
            arrays["scales"] = state.release.scales
        return snapshot

    @exclusive
    def save(self, path: str | PathLike[str]) -> None:
        """Write the settings, the current records, the counters and the last release. No secret is saved."""
        storage.write(path, type(self), self._snapshot(self._current()))

    @classmethod
    def _load(cls, snapshot: storage.Snapshot) -> Self:
        model, schema = cls(**snapshot.header["settings"]), Schema.from_json(snapshot.header["schema"])
        state = State.restore(
            snapshot, lambda params, promise: LinearRelease(params, snapshot.arrays["scales"], schema, promise)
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

    def predict(self, X: Any) -> Any:
        return self.release_.predict(X)


def _parse(schema: Schema, X: Any, y: Any) -> tuple[Schema, Matrix, Array]:
    labels, table = schema.read_labels(y), schema.read(X)
    schema = schema.including(table, labels)
    matrix, targets = schema.matrix(table), schema.targets(labels)
    if matrix.shape[0] != len(targets):
        raise ValueError(f"X and y have different lengths: {matrix.shape[0]}, {len(targets)}")
    return schema, matrix, targets


def _certified(solver: Solver, scales: Scales, distance: float) -> tuple[Array, float]:
    """Parameters within `distance` of the optimum. A sixteenth of it is left for their own rounding."""
    params, bound = solver.solve(scales, distance * (15 / 16))
    own = UNIT * length((params.reshape(-1, len(scales.columns)) * scales.columns).ravel())
    params, error = solver.problem.uncentre(params)
    bound = 1.001 * (bound + solver.problem.stretch(scales) * own + error)
    if not bound <= distance:
        raise CertificationError("float64 cannot hold the coefficients as precisely as this noise needs; raise noise")
    return params, bound


def _carried(solver: Solver, scales: Scales, columns: int) -> Array:
    """The solver's last point, on the columns that are active now."""
    full, outputs = np.zeros((solver.problem.link.outputs, columns)), solver.problem.link.outputs
    full[:, solver.problem.active] = solver.problem.uncentre(solver.point.params)[0].reshape(outputs, -1)
    return full[:, scales.active].ravel()


def _spread_out(values: Array, scales: Scales, columns: int, fill: float) -> Array:
    if scales.active is None:
        return values
    full = np.full((*values.shape[:-1], columns), fill)
    full[..., scales.active] = values
    return full


def _table(params: Array, scales: Scales, columns: int) -> Array:
    full = _spread_out(params, scales, columns, 0.0)
    return full[0] if len(full) == 1 else full.T
