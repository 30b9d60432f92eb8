"""How far noise-free parameters really are from their optimum, for either kind of centre."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logsumexp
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
    # scikit-learn proves nothing of its precision, so a thousandth of the certified distance is allowed for it.
    return Measured(centre.distance(scikit_learn_optimum(centre)), centre.model.certificate.distance / 1000)


def relative_distance(ours: Any, theirs: Any) -> float:
    """Between two releases' parameters, over the length of the second's. A network's running statistics are left out."""
    if np.shape(ours.params) != np.shape(theirs.params):
        return np.nan
    one, other = (np.ravel(each.params)[: getattr(each, "size", None)] for each in (ours, theirs))
    return float(np.linalg.norm(one - other) / np.linalg.norm(other))


def scikit_learn_optimum(centre: Any) -> Array:
    """An estimator's optimum, in the shape of its `params`."""
    (rows, targets), schema = centre.data(), centre.model.schema
    small = centre.params.size <= 2500
    with warnings.catch_warnings(action="ignore"):  # it is asked for more than float64 has, and says so
        if schema.classes is None:
            rows = rows.toarray() if small and sparse.issparse(rows) else rows
            method = "sparse_cg" if sparse.issparse(rows) else "svd"
            ridge = linear_model.Ridge(1 / centre.weight, fit_intercept=schema.intercept, solver=method, tol=1e-14)
            ridge.fit(rows[:, : schema.columns], targets)
            return np.append(ridge.coef_, [ridge.intercept_] * schema.intercept)
        method = "newton-cholesky" if small else "newton-cg"
        model = linear_model.LogisticRegression(
            alpha=1 / centre.weight, fit_intercept=False, solver=method, tol=1e-14, max_iter=200
        )
        model.warm_start = not small
        model.coef_ = np.atleast_2d(centre.params.T).copy()
        found = model.fit(rows, targets).coef_.T
    # The optimum has no shift that all classes share, but on columns of large values scikit-learn leaves one.
    return found[:, 0] if centre.params.ndim == 1 else found - found.mean(axis=1, keepdims=True)


def estimator_risk(centre: Any, params: Array) -> float:
    """An estimator's objective, scaled to a mean over the records."""
    (rows, targets), schema = centre.data(), centre.model.schema
    scores, penalised = rows @ params, params[: schema.columns] if schema.classes is None else params
    if schema.classes is None:
        losses = (scores - targets) ** 2 / 2
    else:
        scores = scores if scores.ndim == 2 else np.outer(scores, [0, 1])
        losses = logsumexp(scores, axis=1) - scores[np.arange(len(scores)), targets.astype(int)]
    return float((losses.sum() + np.vdot(penalised, penalised) / (2 * centre.weight)) / len(targets))
