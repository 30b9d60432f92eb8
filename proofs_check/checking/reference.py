"""How far noise-free parameters really are from their optimum, for either kind of centre."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit, logsumexp, softmax
from sklearn import linear_model

from certified.descent import solver
from certified.descent.base import Centre
from certified.lifecycle.inputs import Array


class Measured(NamedTuple):
    distance: float
    precision: float


def true_distance(centre: Any, tolerance: float = 0.0) -> Measured:
    if isinstance(centre, Centre):
        optima, errors = zip(
            *(solver.minimise(each, tolerance, centre.params) for each in centre.objectives()), strict=True
        )
        return Measured(float(np.linalg.norm(centre.params - np.mean(optima, axis=0))), float(np.mean(errors)))
    if centre.model.certificate.sigma == 0:  # a constant model
        return Measured(0.0, 0.0)
    # scikit-learn proves nothing of its precision, so a small share of the rounding's size is allowed for it.
    return Measured(centre.distance(scikit_learn_optimum(centre)), centre.model.certificate.sigma / 10_000)


def refined_distance(centre: Any) -> Measured:
    """An estimator's `true_distance`, as finely as float64 allows, by Newton steps from scikit-learn's optimum.

    The precision is an estimate, not a proof. Once Newton's method has converged its steps are rounding errors, so ten
    times the last one is allowed, along with the rounding of the parameters themselves.
    """
    if centre.model.certificate.sigma == 0:  # a constant model
        return Measured(0.0, 0.0)
    optimum = scikit_learn_optimum(centre)
    for _ in range(3):
        step = _newton_step(centre, optimum)
        optimum = optimum - step
    error = 10 * (np.abs(step) + np.spacing(np.abs(optimum)))
    return Measured(centre.distance(optimum), centre.distance(centre.params + error))


def _newton_step(centre: Any, params: Array) -> Array:
    """The inverse Hessian times the gradient, for an estimator's objective. The Hessian is never formed."""
    rows, targets = centre.data()
    schema = centre.model.schema
    penalty = np.zeros(params.shape)
    penalty[: schema.columns] = centre.alpha
    scores = rows @ params
    multinomial = schema.classes is not None and params.ndim == 2
    if multinomial:
        means = softmax(scores, axis=1)
        targets = targets[:, None] == np.arange(params.shape[1])
    else:
        means = scores if schema.classes is None else expit(scores)

    def hessian_times(flat: Array) -> Array:
        direction = flat.reshape(params.shape)
        change = rows @ direction
        if multinomial:
            change = means * (change - (means * change).sum(axis=1, keepdims=True))
        elif schema.classes is not None:
            change = means * (1 - means) * change
        return np.ravel(rows.T @ change + penalty * direction)

    gradient = rows.T @ (means - targets) + penalty * params
    if multinomial:  # the Hessian is singular along a shift that all classes share
        gradient -= gradient.mean(axis=1, keepdims=True)
    hessian = LinearOperator((params.size, params.size), hessian_times, dtype=float)
    step, _ = cg(hessian, gradient.ravel(), rtol=1e-6)
    return np.reshape(step, params.shape)


def proved_distance(centre: Any, certificate: Any) -> float:
    """The bound on `true_distance`. An estimator's certificate is about its release, so the bound is its centre's."""
    return float(certificate.distance if isinstance(centre, Centre) else centre.bound)


def relative_distance(ours: Any, theirs: Any) -> float:
    """Between two releases' parameters, over the length of the second's. A network's running statistics are left out."""
    if np.shape(ours.params) != np.shape(theirs.params):
        return np.nan
    one, other = (np.ravel(each.params)[: getattr(each, "size", None)] for each in (ours, theirs))
    return float(np.linalg.norm(one - other) / np.linalg.norm(other))


def scikit_learn_optimum(centre: Any) -> Array:
    """An estimator's optimum, in the shape of its `params`."""
    rows, targets = centre.data()
    schema = centre.model.schema
    rows = rows[:, : schema.columns]
    small = centre.params.size <= 2500
    shared = {"alpha": centre.alpha, "fit_intercept": schema.intercept, "tol": 1e-14}
    if schema.classes is None:
        if small and sparse.issparse(rows):
            rows = rows.toarray()
        model = linear_model.Ridge(solver="sparse_cg" if sparse.issparse(rows) else "svd", **shared)
    else:
        model = linear_model.LogisticRegression(
            solver="newton-cholesky" if small else "newton-cg", max_iter=200, warm_start=not small, **shared
        )
        model.coef_ = centre.model.coef.copy()
        model.intercept_ = centre.model.intercept.copy()
    with warnings.catch_warnings(action="ignore"):  # it is asked for more than float64 has, and says so
        model.fit(rows, targets)
    found = np.atleast_2d(model.coef_).T
    if schema.intercept:
        found = np.vstack([found, model.intercept_])
    if centre.params.ndim == 1:
        return found[:, 0]
    # The optimum has no shift that all classes share, but on columns of large values scikit-learn leaves one.
    return found - found.mean(axis=1, keepdims=True)


def estimator_risk(centre: Any, params: Array) -> float:
    """An estimator's objective, scaled to a mean over the records."""
    rows, targets = centre.data()
    schema = centre.model.schema
    scores = rows @ params
    if schema.classes is None:
        losses = (scores - targets) ** 2 / 2
    else:
        scores = scores if scores.ndim == 2 else np.outer(scores, [0, 1])
        losses = logsumexp(scores, axis=1) - scores[np.arange(len(scores)), targets.astype(int)]
    coefficients = params[: schema.columns]
    return float((losses.sum() + centre.alpha * np.vdot(coefficients, coefficients) / 2) / len(targets))
