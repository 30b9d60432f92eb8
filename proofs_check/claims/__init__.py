"""The catalogue. To add claims, put a `CLAIMS` list in a new module and name the module below."""

from proofs_check.claims.empirical import networks, private
from proofs_check.claims.errata import descent_to_delete, fl_mac_rdp
from proofs_check.claims.estimators import cells, curvatures, enclosures, gradients, histories, inequalities, interface
from proofs_check.claims.paper import declared, numerics, optimisation, reservoir, streams, unlearners, worst_case

_MODULES = (
    declared,
    optimisation,
    worst_case,
    numerics,
    streams,
    reservoir,
    unlearners,
    interface,
    histories,
    cells,
    enclosures,
    inequalities,
    gradients,
    curvatures,
    descent_to_delete,
    networks,
    private,
    fl_mac_rdp,
)
CATALOGUE = tuple(claim for module in _MODULES for claim in module.CLAIMS)
