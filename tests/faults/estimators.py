"""Faults that let an estimator remember a deleted record. `proof_terms` has those of its bounds."""

from certified.estimators.encoding.census import Census
from certified.estimators.encoding.schema import Schema
from certified.estimators.proof import plain
from certified.estimators.proof.prover import Prover
from certified.estimators.proof.tally import Tally
from tests.faults.planting import fault, rewritten, wrap


@fault(
    *(f"{kind}/{name}" for kind in ("noise", "audit", "planted-distance") for name in ("logistic-regression", "ridge")),
    "estimator-history",
    "estimator-cells/optimum",
    "estimator-sabotage",
)
def a_gradient_that_misses_the_request(patch):
    patch.setattr(plain, "edit", lambda *_: None)


@fault("estimator-history", "estimator-crossing/grid", "noise/logistic-regression", "noise/ridge")
def a_grid_that_remembers_a_deleted_record(patch):
    wrap(patch, Tally, "update", lambda original, self, slots, sign: sign > 0 and original(self, slots, sign))


@fault("estimator-crossing/categories")
def categories_that_outlive_their_records(patch):
    wrap(patch, Census, "leave", lambda original, self, slots: original(self, slots) & set())


@fault("estimator-crossing/classes", "estimator-history/binary")
def classes_that_outlive_their_records(patch):
    patch.setattr(Schema, "only", lambda self, *_: self)


rewritten(
    "a_grid_that_is_kept",
    Prover.edit,
    "self._forget_results()",
    "self.rounded = None; self._moved()",
    "estimator-crossing/grid",
)
rewritten(
    "a_mean_loss_that_keeps_the_first_size", Prover.edit, "self._follow_penalty()", "pass", "estimator-history/poisson"
)
