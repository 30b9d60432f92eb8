"""Convex unlearners whose releases carry an (ε, δ) certificate."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from certified import losses
from certified.descent.partitioned import PartitionedDescent
from certified.descent.perturbed import PerturbedDescent
from certified.descent.retrain import Retrain
from certified.errors import CertificationError, NotFittedError
from certified.interface import Cost, Unlearner
from certified.lifecycle.files import load
from certified.mechanism.calibration import gaussian_sigma
from certified.release import Certificate, Release

if TYPE_CHECKING:
    from certified.estimators.logistic import LogisticRegression
    from certified.estimators.ridge import Ridge

_ESTIMATORS = {"LogisticRegression": "logistic", "Ridge": "ridge"}

__all__ = [
    "Certificate",
    "CertificationError",
    "Cost",
    "LogisticRegression",
    "NotFittedError",
    "PartitionedDescent",
    "PerturbedDescent",
    "Release",
    "Retrain",
    "Ridge",
    "Unlearner",
    "gaussian_sigma",
    "load",
    "losses",
]


def __getattr__(name: str) -> Any:
    # The estimators load on first use, as scikit-learn takes a second to import.
    if name not in _ESTIMATORS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"certified.estimators.{_ESTIMATORS[name]}"), name)
