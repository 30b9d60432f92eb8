"""The catalogue. To add claims, put a `CLAIMS` list in a new module here and name the module below."""

from proofs_check.claims import (
    declared,
    errata,
    estimators,
    interface,
    mac_proof,
    networks,
    numerics,
    optimisation,
    private,
    reservoir,
    streams,
    worst_case,
)

_MODULES = (
    declared,
    optimisation,
    worst_case,
    numerics,
    streams,
    reservoir,
    interface,
    estimators,
    errata,
    networks,
    private,
    mac_proof,
)
CATALOGUE = tuple(each for module in _MODULES for each in module.CLAIMS)
