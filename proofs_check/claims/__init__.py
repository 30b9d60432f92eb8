"""The catalogue. To add claims, put a `CLAIMS` list in a new module here and name the module below."""

from proofs_check.claims import interface
from proofs_check.claims.empirical import networks, private
from proofs_check.claims.errata import descent_to_delete as errata
from proofs_check.claims.errata import fl_mac_rdp as mac_proof
from proofs_check.claims.estimators import window as estimators
from proofs_check.claims.paper import declared, numerics, optimisation, reservoir, streams, worst_case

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
