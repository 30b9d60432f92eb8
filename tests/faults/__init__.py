"""Planted faults. Each patches the shipped code, and names the claims that must then fail."""

from tests.faults import descent, empirical, errata, estimators, mechanism, optimisation, proof_terms, reservoir
from tests.faults.planting import FAULTS

__all__ = [
    "FAULTS",
    "descent",
    "empirical",
    "errata",
    "estimators",
    "mechanism",
    "optimisation",
    "proof_terms",
    "reservoir",
]
