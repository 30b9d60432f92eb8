"""Convex unlearners whose releases carry an (ε, δ) certificate."""

from certified import losses
from certified.errors import CertificationError, NotFittedError
from certified.gaussian import gaussian_sigma
from certified.interface import Cost, Unlearner
from certified.partitioned import PartitionedDescent
from certified.perturbed import PerturbedDescent
from certified.release import Certificate, Release
from certified.retrain import Retrain
from certified.storage import load

__all__ = [
    "Certificate",
    "CertificationError",
    "Cost",
    "NotFittedError",
    "PartitionedDescent",
    "PerturbedDescent",
    "Release",
    "Retrain",
    "Unlearner",
    "gaussian_sigma",
    "load",
    "losses",
]
