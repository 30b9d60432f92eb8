"""An estimator's secret state: a solver for each target, and the classes' weights."""

from typing import Any

import numpy as np

from certified.estimators.proof.losses.base import Loss
from certified.estimators.proof.prover import Prover, Settings
from certified.estimators.proof.table import Table
from certified.estimators.search.solver import Solver
from certified.estimators.weights import Balance, ClassWeight
from certified.lifecycle.inputs import Array


class Engine:
    """Each of several targets is fitted as if it were alone."""

    def __init__(
        self,
        table: Table,
        loss: Loss,
        classes: tuple[Any, ...] | None,
        settings: Settings,
        class_weight: ClassWeight,
        start: Array | None,
    ) -> None:
        """`start` has a column for each output of each target."""
        self.table = table
        self._balance = None
        if isinstance(class_weight, str):
            self._balance = Balance(len(classes or ()))
            self._count(np.flatnonzero(table.rows.live), 1)
            table.reweigh(self._balance.weights())
        elif class_weight is not None:
            table.reweigh(np.array([class_weight.get(label, 1.0) for label in classes or [None]]))
        self.solvers = []
        for target in range(len(table.targets)):
            prover = Prover(table, loss, None if classes is None else len(classes), settings, target)
            own_start = None if start is None else start[:, target * loss.outputs : (target + 1) * loss.outputs]
            self.solvers.append(Solver(prover, own_start))
        self.provers = [solver.prover for solver in self.solvers]
        self.tally = self.provers[0].tally

    def _count(self, slots: Any, sign: int) -> None:
        assert self._balance is not None
        self._balance.update(self.table.targets[0, slots], self.table.sample_weights[slots], sign)

    def edit(self, slots: Any, sign: int) -> bool:
        """Follow the table, where these slots have just been filled (1) or marked empty (−1).

        Returns whether a column or a class is now empty.
        """
        for solver in self.solvers:
            emptied = solver.prover.edit(slots, sign, solver.keeps_hessian(len(slots)))
        if self._balance is not None:
            self._count(slots, sign)
        return emptied

    def repenalise(self, factors: Array) -> None:
        """Multiply each stored column's penalty by its factor, in place of any earlier one."""
        for prover in self.provers:
            prover.repenalise(factors)

    def solve(self) -> bool:
        """Returns whether every target has its result."""
        if self._balance is not None:
            weights = self._balance.weights()
            if not np.array_equal(weights, self.table.class_weights):  # type: ignore[arg-type]
                self.table.reweigh(weights)
                self.provers[0].restart()
        for solver in self.solvers:
            solver.solve()
            if solver.prover.rounded is None:
                return False
        return True

    def take_gradients(self) -> int:
        """How many records were read since the last call."""
        total = 0
        for prover in self.provers:
            total += prover.gradients
            prover.gradients = 0
        return total
