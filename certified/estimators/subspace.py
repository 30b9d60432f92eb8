"""A preconditioner for dense problems with many classes, where the whole Hessian would be too large."""

import numpy as np
from scipy.linalg import eigh
from scipy.linalg.blas import dgemm, dsymv, dsyrk
from scipy.linalg.lapack import dpotrf, dpotri

from certified.estimators import hessian
from certified.estimators.bounds import Singular
from certified.estimators.problem import Problem
from certified.lifecycle.inputs import Array

SUBSPACE = 1800  # parameters


class Subspace:
    """The Hessian along the data's leading directions, and one curvature for each of the others.

    It proves nothing, so it does not follow the requests.
    """

    def __init__(self, problem: Problem, params: Array) -> None:
        self.classes = classes = problem.link.outputs
        gram = np.zeros((problem.columns,) * 2, order="F")
        for rows, scores in hessian.pieces(problem, params):
            chances = problem.link.weights(scores)
            curvature = np.maximum(1 - np.einsum("ij,ij->i", chances, chances), 0) / (classes - 1)
            gram += dsyrk(problem.weight, (rows * np.sqrt(curvature)[:, None]).T)
        values, vectors = eigh(gram, lower=False, driver="evd")
        self.basis, self.curvatures = np.asfortranarray(vectors[:, ::-1]), 1 + np.maximum(values[::-1], 0)
        self.leading = min(SUBSPACE // classes, problem.columns)
        matrix = np.eye(self.leading * classes, order="F")
        for rows, scores in hessian.pieces(problem, params):
            matrix += hessian.gram(problem, problem.times(rows, self.basis[:, : self.leading]), scores)[0]
        factor, failed = dpotrf(matrix, overwrite_a=True)
        if failed:
            raise Singular
        self.inverse = dpotri(factor, overwrite_c=True)[0]

    def apply(self, vector: Array) -> Array:
        """About H⁻¹ × vector."""
        rotated = dgemm(1.0, self.basis, vector.reshape(self.classes, -1).T, trans_a=1)
        leading = dsymv(1.0, self.inverse, rotated[: self.leading].T.ravel())
        rotated /= self.curvatures[:, None]
        rotated[: self.leading] = leading.reshape(self.classes, -1).T
        rotated -= rotated.mean(axis=1, keepdims=True)  # the optimum has no shift that all classes share
        return dgemm(1.0, self.basis, rotated).T.ravel()
