"""Minibatch SGD over records that one party holds, which every record-level method here trains with."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from certified.errors import integer
from certified.lifecycle.inputs import Ids
from certified.lifecycle.lock import exclusive
from empirical.engine.training import Lesson, Log, train
from empirical.lifecycle import inputs
from empirical.lifecycle.base import MAX_PASSES, File, Learner
from empirical.lifecycle.records import Records
from empirical.lifecycle.state import State
from empirical.release import Release


@dataclass(eq=False, kw_only=True)
class Central(Learner):
    """Records are the unit that is added and deleted."""

    epochs: int = 10

    unit: ClassVar[str] = "record"

    def _check_settings(self) -> None:
        self.epochs = integer("epochs", self.epochs, 0, MAX_PASSES)

    @property
    def _passes(self) -> int:
        return self.epochs

    def fit(self, X: Any, y: Any, ids: Ids | None = None, *, checkpoint: File | None = None) -> Self:
        """`ids` are ints or strings, and row numbers when omitted."""
        return self._fit(X, y, None if ids is None else inputs.ids(ids), checkpoint)

    def add(self, X: Any, y: Any, ids: Ids | None = None) -> Release:
        """Add records, and continue training for one epoch."""
        return self._add(X, y, None if ids is None else inputs.ids(ids))

    @exclusive
    def delete_class(self, label: int) -> Release:
        """Delete every record of a class, in one request. The network keeps its output."""
        state = self._current().state
        records, label = state.records, integer("label", label, 0, state.network.classes - 1)
        ids = [key for key, each in zip(records.units, records.labels.tolist(), strict=True) if each == label]
        if not ids:
            raise ValueError(f"no current record is of class {label}")
        return self._delete(ids, self._forget_class)

    def _forget_class(self, state: State, gone: Records) -> State:
        return self._forget(state, gone)

    def _lesson(self, state: State, labels: Any) -> Lesson:
        """The batches of `state`'s next epoch, as positions among records with these labels."""
        return Lesson.shuffled(
            np.arange(len(labels)), labels, self.batch_size, state.generator("batches", state.passes)
        )

    def _study(self, state: State, lesson: Lesson, slots: Any, log: Log | None = None) -> State:
        lessons = [lesson._replace(rows=slots[lesson.rows])]
        (weights,) = train(state.network, state.weights, state.records.X, lessons, self.learning_rate, self._slope, log)
        return state._replace(weights=weights[0])

    def _pass(self, state: State) -> State:
        return self._study(state, self._lesson(state, state.records.labels), state.records.slots)
