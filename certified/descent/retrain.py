"""Retraining after every request, which is the exact baseline."""

from dataclasses import dataclass

from certified.descent import solver
from certified.descent.base import Centre, ConvexUnlearner
from certified.descent.objective import Objective
from certified.descent.release import DescentRelease
from certified.lifecycle.base import Outcome
from certified.lifecycle.records import Edit
from certified.lifecycle.state import State
from certified.release import Certificate

_COVERS = (
    "Every release from a record's deletion onward: each is a function of the current records alone, in their "
    "order. The settings, the choice of dense or sparse storage, the number of requests and the sizes of the data "
    "are public. Earlier releases are not covered."
)


@dataclass(eq=False, kw_only=True)
class Retrain(ConvexUnlearner):
    """Learn from scratch after every request, with no noise, so that ε = δ = 0.

    Each release minimises the loss's mean over the current records, to rounding error. It is a function of those
    records alone, and a request costs one fit.

    Parameters
    ----------
    loss : certified.losses.Loss
        The loss and its declared bounds. It needs ``l2 > 0``.
    random_state : int, optional
        It has no effect, since nothing is drawn. Every unlearner takes it.

    Examples
    --------
    >>> import certified
    >>> loss = certified.losses.Logistic(l2=0.1, feature_bound=1.0, radius=10.0)
    >>> model = certified.Retrain(loss).fit([[-1.0], [-0.5], [0.5], [1.0]], [0, 0, 1, 1])
    >>> model.delete([0]).certificate.epsilon
    0.0
    """

    def _check_settings(self) -> None:
        if self.loss.l2 == 0:
            raise ValueError("Retrain needs a loss with l2 > 0")

    def _learn(self, state: State, purpose: str) -> Outcome:
        records = state.records
        # Deletions reorder the stored rows, and the order of a sum shows in its last bits.
        records.sort()
        objective = Objective.over(self.loss, records)
        params, bound = solver.minimise(objective)
        certificate = Certificate(
            epsilon=0.0,
            delta=0.0,
            sigma=0.0,
            distance=2 * objective.rounding,
            sensitivity=0.0,
            request=state.request,
            size=len(records),
            initial_size=state.initial_size,
            covers=_COVERS,
            theorem="Exact retraining",
        )
        return Outcome(
            release=DescentRelease(params, self.loss, certificate, state.schema),
            centre=Centre(params=params, bound=bound, objectives=lambda: [objective]),
            secret=None,
            gradients=objective.gradients,
            refit=True,
        )

    def _unlearn(self, state: State, edit: Edit) -> Outcome:
        return self._learn(state, "request")
