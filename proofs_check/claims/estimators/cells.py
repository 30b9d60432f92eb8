"""The estimators release the cells of the 50-digit optimum, however near it lies to a boundary."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from certified.estimators.proof import balls, rounding
from certified.estimators.proof.grid import MAX_HALVINGS
from certified.estimators.proof.prover import Prover
from certified.lifecycle.inputs import Array
from proofs_check.checking.claim import Comparison, Inconclusive, must
from proofs_check.claims.estimators.precise import ESTIMATORS, MP, Precise, due_release, exact, is_due, positions
from proofs_check.claims.estimators.problem import Problem, Random, sampled, targets

_GAPS = 1e-7, 1e-13, 1e-25  # from the optimum to a boundary, in steps
_STEP = 2**MAX_HALVINGS  # in finest cells


class _Records(NamedTuple):
    kind: str
    X: Array
    y: Array
    weights: Array

    def fitted(self, layout: Any = np.asarray, **settings: Any) -> Any:
        model = ESTIMATORS[self.kind](**settings)
        return model.fit(layout(self.X), self.y, sample_weight=self.weights)

    def with_copies(self, count: int) -> _Records:
        """With the first records again at the end, the other way round and with other rows."""
        again = slice(count - 1, None, -1)
        X = np.vstack([self.X, 1.1 * self.X[again]])
        return _Records(self.kind, X, np.concatenate([self.y, self.y[again]]), np.append(self.weights, [1.0] * count))

    def unlearned(self, layout: Any = np.asarray, **settings: Any) -> Any:
        """A model that holds these records after deleting others."""
        model = self.with_copies(2).fitted(layout, **settings)
        model.delete(len(self.y))
        model.delete(len(self.y) + 1)
        return model

    def precise(self, prover: Prover, target: int = 0) -> Precise:
        columns = prover.objective.table.columns
        y = self.y.reshape(len(self.y), -1)[:, target]
        return Precise.of(self.kind, self.X[:, columns] * (columns >= 0), y, self.weights, prover)


def _provers(model: Any) -> list[Prover]:
    return model._state.secret.engine.provers


def against_the_optimum(kind: str, rng: Random) -> Iterator[Comparison]:
    first, second = rng.normal(size=(2, 9))
    tables = {
        "ordinary columns": np.c_[first, np.maximum(second, 0)],
        "a year": np.c_[2000 + np.rint(5 * first)],
        "a large column and its copy": np.c_[1e6 * first, 1e6 * first],
        "an outlier": np.c_[np.append(first[1:], 1e6)],
    }
    for what, X in tables.items():
        y = targets(kind, rng, len(X))
        if kind == "ridge":  # the second target is nearly fitted, so its steps are halved
            y = np.c_[y, first + 1e-3 * y]
        records = _Records(kind, X, y, rng.choice(np.array([1.0, 1.0, 0.3, 7.0]), len(X)))
        settings = {
            "alpha": rng.choice([1e-3, 1.0, 100.0]),
            "fit_intercept": bool(rng.random() < 0.7),
            "noise": rng.choice([1e-2, 1e-6, 1e-12]),
        }
        model = records.unlearned(sparse.csr_array if rng.integers(2) else np.asarray, **settings)
        for target, prover in enumerate(_provers(model)):
            precise = records.precise(prover, target)
            yield must(is_due(prover, precise, precise.optimum()), f"{model!r} on {what} has the optimum's cells")


class _Tie:
    """Records whose first coefficient can be put at any small distance from a boundary.

    One record's value is moved until the coefficient is as near to the boundary as a float can bring it. Another's
    was 0, where floats are far denser, and takes it the rest of the way.
    """

    def __init__(self, kind: str, rng: Random) -> None:
        X = rng.normal(size=(8, 1))
        X[1] = 0
        self.records = _Records(kind, X, targets(kind, rng, len(X)), np.ones(len(X)))
        self.settings = {"noise": 1e-4, "random_state": int(rng.integers(1000))}
        (self._prover,) = _provers(self.records.fitted(**self.settings))
        self.optimum = self.records.precise(self._prover).optimum()
        # A boundary of the first steps stays one however often they are halved.
        self._boundary = MP.nint(positions(self._prover.grid, self.optimum)[0, 0] / _STEP)
        self._move(0, 0.0)

    def _gap(self) -> Any:
        self.optimum = self.records.precise(self._prover).optimum(self.optimum)
        return positions(self._prover.grid, self.optimum)[0, 0] / _STEP - self._boundary

    def _move(self, record: int, gap: float) -> None:
        """By Newton's method with a fixed slope, until the gap is within 1% or the value stops changing."""
        X = self.records.X
        before = self._gap()
        value = X[record, 0]
        X[record, 0] += 1e-9
        slope = (self._gap() - before) / (X[record, 0] - value)
        X[record, 0] = value
        for _ in range(30):
            missed = self._gap() - gap
            better = float(X[record, 0] - missed / slope)
            if abs(missed) <= abs(gap) / 100 or abs(better - X[record, 0]) <= 2 * np.spacing(abs(better)):
                return
            X[record, 0] = better
        raise Inconclusive("the optimum could not be brought near a boundary")

    def place(self, gap: float) -> None:
        self._move(1, gap)

    def keeps_its_grid(self, prover: Prover) -> bool:
        ours, theirs = self._prover.grid, prover.grid
        return ours.step == theirs.step and ours.spreads[0] == theirs.spreads[0]


def near_ties(kind: str, rng: Random) -> Iterator[Comparison]:
    tie = _Tie(kind, rng)
    records = tie.records
    for gap in _GAPS:
        sides = []
        for side in (gap, -gap):
            tie.place(side)
            models = records.fitted(**tie.settings), records.unlearned(sparse.csr_array, **tie.settings)
            for model in models:
                (prover,) = _provers(model)
                if not tie.keeps_its_grid(prover):  # which is rare, and leaves no tie to check
                    return
                due = is_due(prover, records.precise(prover), tie.optimum)
                yield must(due, f"{side:g} of a step from a boundary, the release has the optimum's cells")
                if gap == _GAPS[-1]:
                    yield must(prover.exact is not None, f"only the last tier decides {side:g} of a step")
            fresh, unlearned = (model.release_.params.tobytes() for model in models)
            yield must(fresh == unlearned, f"{side:g} of a step from a boundary, two histories agree")
            sides.append(fresh)
        yield must(sides[0] != sides[1], f"the two sides of a boundary, {gap:g} of a step from it, differ")


def margins(kind: str, rng: Random) -> Iterator[Comparison]:
    """An interval is put just beside a boundary, or just across it. Whatever is decided must hold at both its ends."""
    problem = Problem(kind, rng, rng.normal(size=(8, 1)) + 3)
    prover = problem.prover
    prover.settle_constant()
    grid = prover.grid
    shift = np.full(1, 2.5 * int(rng.integers(2)))
    for _ in range(12):
        row = int(rng.integers(2))
        width = grid.step / grid.spreads[row]
        params = exact(rng.uniform(2, 4, problem.shape))  # too large for the steps to be halved
        radius = width * rng.choice([1e-3, 1e-9, 1e-19])
        lengths = np.zeros(problem.shape)
        moving = int(rng.integers(row + 1))  # the intercept's cell also moves with the coefficient
        lengths[moving] = 1
        spread = radius * (abs(grid.centres[0] - shift[0]) if moving != row else 1)
        position = positions(grid, params)[row, 0] / _STEP
        params[row, 0] += (MP.nint(position) - position) * width + spread * rng.choice([0.9, -0.9, 1.2, -1.2])
        ends = {due_release(prover, params + side * _unshifted(exact(radius * lengths), shift)) for side in (1, -1)}

        stored = _unshifted(params, -shift)
        leading = stored.astype(float)
        point = np.array([leading, (stored - leading).astype(float)])
        still = np.zeros(problem.shape)
        for located in (
            rounding.recentre(point, still, lengths, radius, grid.centres, shift),
            balls.finest_cells(grid, shift, point, radius * lengths),
        ):
            found = None if located is None else rounding.rounded(grid, *located, 0, prover._key)
            if found is not None:
                yield must(ends == {found.params.tobytes()}, f"an interval of {radius / width:g} steps in row {row}")


def _unshifted(params: Any, shift: Array) -> Any:
    """From the parameters of the columns less `shift` to those of the columns themselves."""
    found = params.copy()
    found[-1] -= shift @ params[:-1]
    return found


def halvings(kind: str, rng: Random) -> Iterator[Comparison]:
    """A regression's residuals are put just beside the length at which its steps are halved."""
    X = rng.normal(size=(8, 1))
    errors = rng.normal(size=8)
    for side in (1 + 1e-6, 1 - 1e-6):
        size = 0.1
        for _ in range(6):
            problem = Problem(kind, rng, X, X[:, 0] + size * errors, alpha=1e-9, noise=0.5)
            problem.prover.settle_constant()
            precise = problem.precise()
            optimum = precise.optimum()
            size *= float(side * problem.prover.grid.target_norm / 16 / MP.sqrt(precise.residual_square(optimum)))
        for tier in range(3):
            for distance in (1e-3, 1e-12):
                for hidden in (False, True):
                    problem.prover.restart()
                    problem.evaluate(optimum + distance, tier)
                    problem.adopt(problem.whitening_basis())
                    anchor = problem.prover.anchor
                    assert anchor is not None
                    if hidden:  # an error as large as the stated one
                        anchor.residual_square_error += 1e-4 * anchor.residual_square
                        anchor.residual_square *= 1 - 99 * (side - 1)
                    problem.prover.try_step(problem.newton_step())
                    if problem.prover.rounded is not None:
                        yield must(is_due(problem.prover, precise, optimum), f"tier {tier}, {distance:g} away")


CLAIMS = [
    sampled("estimator-cells/optimum", "A release has the cells of the 50-digit optimum.", against_the_optimum, 2),
    sampled(
        "estimator-cells/ties", "A release has the optimum's cells even 1e-25 of a step from a boundary.", near_ties
    ),
    sampled("estimator-cells/margin", "A cell is decided only if the whole interval lies in it.", margins, 6),
    sampled("estimator-cells/halvings", "Ridge's steps follow the residuals of the optimum.", halvings, 1, ("ridge",)),
]
