"""Repairs of the papers' errors. Each counterexample must vanish once its error is taken away."""

import math

from certified.descent import paper_formulas
from certified.descent.reservoir import Reservoir
from proofs_check.claims.empirical import networks
from proofs_check.claims.errata import descent_to_delete, fl_mac_rdp
from tests.faults.planting import fault, scale, wrap


@fault("erratum-1*", "erratum-3*")
def noise_that_hides_the_optimums_move(patch):
    scale(patch, paper_formulas, "secret_sigma", 1e5)


@fault("erratum-2*", "erratum-6-perfect-start")
def an_optimum_inside_the_ball(patch):
    wrap(patch, descent_to_delete, "_linear", lambda original, _: original(50))


@fault("erratum-4*")
def longer_learning(patch):
    scale(patch, paper_formulas, "partitioned_learning_steps", 1.5)


@fault("erratum-5*", "erratum-6-perfect-sigma")
def the_constants_that_the_proofs_need(patch):
    scale(patch, paper_formulas, "weak_sigma", 2.001)
    scale(patch, paper_formulas, "perfect_least_steps", 1.5)


@fault("erratum-7*")
def a_logarithmic_schedule(patch):
    patch.setattr(
        paper_formulas, "partitioned_passes", lambda c, n, steps, i, xi, delta: steps * math.log(2 * i / delta)
    )


@fault("erratum-8*")
def redrawing_every_slot(patch):
    patch.setattr(Reservoir, "delete", lambda self, _, rest, draws: self.__init__(len(self.slots), rest, draws))


@fault("erratum-mac")
def the_corrected_steps(patch):
    patch.setattr(fl_mac_rdp, "AS_PRINTED", False)


@fault("amnesiac-is-retraining")
def no_later_batch(patch):
    patch.setattr(networks, "LATER_BATCHES", 0)
