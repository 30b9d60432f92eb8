"""Faults in the estimators."""

from certified.estimators.proof import plain
from tests.faults.planting import fault


@fault(
    *(f"{kind}/{name}" for kind in ("noise", "audit", "planted-distance") for name in ("logistic-regression", "ridge"))
)
def a_gradient_that_misses_the_request(patch):
    patch.setattr(plain, "edit", lambda *_: None)
