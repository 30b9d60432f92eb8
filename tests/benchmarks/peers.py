"""scikit-learn's fastest way to a refit.

For logistic regression the intercept is a column of ones, and so is penalised. That is a slightly easier problem than
ours, and lets liblinear compete, which is by far the fastest on sparse text.
"""

import time
import warnings
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn import linear_model

# The peers need not round correctly. They must come this close, which is all that version 0.2.0 asked of them: twice the
# distance that kept 1,024 releases with this `noise` within ε = 1 and δ = 1e-6.
SHARE_OF_NOISE = 0.0074


class Task(NamedTuple):
    """Encoded rows with the intercept's column. Preparing them is not timed."""

    rows: object
    targets: np.ndarray
    optimum: np.ndarray  # with the intercept last
    start: np.ndarray | None
    noise: float  # in the scores

    def miss(self, params):
        """The distance from the optimum, over the one allowed. Columns of large values count in proportion."""
        squares = self.rows.power(2) if sparse.issparse(self.rows) else np.square(self.rows)
        mean_squares = np.asarray(squares.mean(axis=0)).ravel()
        scales = np.ldexp(1.0, np.maximum(np.frexp(mean_squares)[1], 0) // 2)
        allowed = SHARE_OF_NOISE * self.noise / np.sqrt((mean_squares / scales**2).sum())
        error = params - self.optimum
        if error.ndim == 2:  # a shift that all classes share changes nothing
            error = error - error.mean(axis=1, keepdims=True)
        return np.linalg.norm(error.T * scales) / allowed


def _fit(task, regression, solver, tol):
    """Seconds, and the distance from the optimum over the one allowed."""
    if regression:
        rows = task.rows[:, :-1] if sparse.issparse(task.rows) else np.ascontiguousarray(task.rows[:, :-1])
        model = linear_model.Ridge(solver=solver, tol=tol, max_iter=5000)
    else:
        rows = task.rows
        warm = task.start is not None
        model = linear_model.LogisticRegression(
            solver=solver, tol=tol, fit_intercept=False, warm_start=warm, max_iter=500
        )
        if warm:
            model.coef_ = np.atleast_2d(task.start.T).copy()
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model.fit(rows, task.targets)
    seconds = time.perf_counter() - started
    found = np.append(model.coef_, model.intercept_) if regression else model.coef_.T.reshape(task.optimum.shape)
    return seconds, task.miss(found)


def fastest(tasks, regression, far=None):
    """(seconds, description), each solver at the loosest tolerance that comes close enough.

    `far` is a start after many deletions. It is not timed, but it keeps a solver from passing by never moving.
    """
    rows, outputs = tasks[0].rows, tasks[0].optimum[0].size
    if regression:
        solvers = ["lsqr", "sparse_cg"] if sparse.issparse(rows) else ["cholesky", "lsqr", "sparse_cg"]
    else:
        small = rows.shape[1] * outputs <= 1000
        solvers = ["newton-cholesky"] * small + ["newton-cg", "lbfgs"] + ["liblinear"] * (outputs == 1)
    best = (np.inf, "none reached the precision")
    for solver in solvers:
        for tol in 10.0 ** -np.arange(4, 15):
            runs = []
            for task in tasks:
                runs.append(_fit(task, regression, solver, tol))
                if runs[0][1] > 15 or runs[0][0] > 2 * best[0]:
                    break
            seconds, miss = np.median(runs, axis=0)
            if miss <= 1 and far is not None:
                miss = _fit(far, regression, solver, tol)[1]
            if miss <= 1:
                if seconds < 0.05:  # short runs are noisy
                    seconds = np.median([_fit(task, regression, solver, tol)[0] for task in tasks * 5])
                best = min(best, (seconds, f"{solver}, tol {tol:g}"))
            if miss <= 1 or seconds > best[0]:
                break
    return best
