"""scikit-learn's fastest way to the same objective and the same precision."""

import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn import linear_model


class Task(NamedTuple):
    """Encoded rows with the intercept's column, as the estimator stores them. Preparing them is not timed."""

    rows: object
    targets: np.ndarray
    optimum: np.ndarray
    start: np.ndarray | None
    miss: Callable  # the distance from the optimum, over the certified one


def _fit(task, regression, solver, tol):
    """Seconds, and the distance from the optimum over the certified one."""
    if regression:
        rows = task.rows[:, :-1] if sparse.issparse(task.rows) else np.ascontiguousarray(task.rows[:, :-1])
        model = linear_model.Ridge(solver=solver, tol=tol, max_iter=5000)
    else:
        rows, warm = task.rows, task.start is not None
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
    """(seconds, description), each solver at the loosest tolerance that comes within twice the certified distance.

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
                if runs[0][1] > 30 or runs[0][0] > 2 * best[0]:
                    break
            seconds, miss = np.median(runs, axis=0)
            if miss <= 2 and far is not None:
                miss = _fit(far, regression, solver, tol)[1]
            if miss <= 2:
                if seconds < 0.05:  # short runs are noisy
                    seconds = np.median([_fit(task, regression, solver, tol)[0] for task in tasks * 5])
                best = min(best, (seconds, f"{solver}, tol {tol:g}"))
            if miss <= 2 or seconds > best[0]:
                break
    return best


def default_refit(task, regression):
    model = linear_model.Ridge() if regression else linear_model.LogisticRegression()
    rows = task.rows[:, :-1].copy()
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model.fit(rows, task.targets)
    return time.perf_counter() - started
