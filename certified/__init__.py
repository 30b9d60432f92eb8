"""Convex unlearners whose releases carry an (ε, δ) certificate."""

# This comes before the imports, since each class in it takes its public path as it is defined.
__all__ = [
    "Certificate",
    "CertificationError",
    "ChangedFileError",
    "Cost",
    "DescentRelease",
    "FeatureBoundWarning",
    "LinearRelease",
    "LogisticRegression",
    "NotFittedError",
    "PartitionedDescent",
    "PerturbedDescent",
    "Pipeline",
    "PipelineRelease",
    "PoissonRegressor",
    "Release",
    "Retrain",
    "Ridge",
    "Unlearner",
    "gaussian_sigma",
    "load",
    "losses",
    "make_pipeline",
]

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from certified import losses
from certified.descent.partitioned import PartitionedDescent
from certified.descent.perturbed import PerturbedDescent
from certified.descent.release import DescentRelease
from certified.descent.retrain import Retrain
from certified.errors import CertificationError, ChangedFileError, FeatureBoundWarning, NotFittedError
from certified.interface import Cost, Unlearner
from certified.lifecycle.naming import OldPathFinder
from certified.lifecycle.saving import load
from certified.mechanism.calibration import gaussian_sigma
from certified.release import Certificate, Release

sys.meta_path.append(OldPathFinder())

# The estimators load on first use, as scikit-learn takes a second to import.
_LAZY = {
    "LinearRelease": "certified.estimators.release",
    "LogisticRegression": "certified.estimators.logistic",
    "Pipeline": "certified.estimators.pipeline.model",
    "PipelineRelease": "certified.estimators.pipeline.release",
    "PoissonRegressor": "certified.estimators.poisson",
    "Ridge": "certified.estimators.ridge",
    "make_pipeline": "certified.estimators.pipeline.model",
}

if TYPE_CHECKING:
    from certified.estimators.logistic import LogisticRegression
    from certified.estimators.pipeline.model import Pipeline, make_pipeline
    from certified.estimators.pipeline.release import PipelineRelease
    from certified.estimators.poisson import PoissonRegressor
    from certified.estimators.release import LinearRelease
    from certified.estimators.ridge import Ridge
else:  # a type checker that saw `__getattr__` would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return __all__
