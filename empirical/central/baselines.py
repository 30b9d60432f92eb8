"""Retraining, and the two methods of Graves, Nagisetty and Ganesh (2021) that need no log."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from certified.errors import integer
from empirical.central.sgd import Central
from empirical.lifecycle.base import MAX_PASSES
from empirical.lifecycle.records import Records
from empirical.lifecycle.state import State


@dataclass(eq=False, kw_only=True)
class Retrain(Central):
    """The reference: a deletion trains from the initial weights again."""

    _retrains: ClassVar[bool] = True


@dataclass(eq=False, kw_only=True)
class FineTune(Central):
    """Only go on training on the rest, for `recovery` epochs. The paper calls this naive retraining."""

    recovery: int = 1

    def _forget(self, state: State, gone: Records) -> State:
        return state.renormalised()


@dataclass(eq=False, kw_only=True)
class Relabel(Central):
    """Train for `relabel_epochs` on the rest and on `copies` of each deleted record, with random wrong labels.

    A deleted class is relabelled once. The copies last for the request alone.
    """

    copies: int = 5
    relabel_epochs: int = 1

    def _check_settings(self) -> None:
        super()._check_settings()
        self.copies = integer("copies", self.copies, 1, 1000)
        self.relabel_epochs = integer("relabel_epochs", self.relabel_epochs, 1, MAX_PASSES)

    def _forget(self, state: State, gone: Records) -> State:
        return self._mislead(state, gone, self.copies)

    def _forget_class(self, state: State, gone: Records) -> State:
        return self._mislead(state, gone, 1)

    def _mislead(self, state: State, gone: Records, copies: int) -> State:
        classes, rng = state.network.classes, state.generator("labels", state.request)
        wrong = (np.tile(gone.labels, copies) + rng.integers(1, classes, copies * len(gone))) % classes
        labels, slots = np.r_[state.records.labels, wrong], np.r_[state.records.slots, np.tile(gone.slots, copies)]
        for _ in range(self.relabel_epochs):
            state = self._study(state, self._lesson(state, labels), slots)._replace(passes=state.passes + 1)
        return state.renormalised()
