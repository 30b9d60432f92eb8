"""Minibatch SGD over records that one party holds, which every record-level method here trains with."""

import itertools
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from certified.errors import integer
from certified.lifecycle.inputs import Ids
from certified.lifecycle.lock import exclusive
from empirical.engine.training import Batches, Log, train
from empirical.lifecycle import inputs
from empirical.lifecycle.base import MAX_PASSES, File, Learner
from empirical.lifecycle.records import Records
from empirical.lifecycle.state import State
from empirical.release import Release


@dataclass(eq=False, kw_only=True)
class Central(Learner):
    """The base of the methods that add and delete single records."""

    epochs: int = 10

    unit: ClassVar[str] = "record"

    def _check_settings(self) -> None:
        self.epochs = integer("epochs", self.epochs, 0, MAX_PASSES)

    @property
    def _passes(self) -> int:
        return self.epochs

    def fit(self, X: Any, y: Any, ids: Ids | None = None, *, checkpoint: File | None = None) -> Self:
        """Train for `epochs` from the network's initial weights, and keep a copy of the records.

        Parameters
        ----------
        X : array, tensor or frame of shape (records, ...)
            The records, which are copied.
        y : array of shape (records,)
            Their class numbers, from 0.
        ids : iterable of int, str or uuid.UUID, optional
            A distinct id for each record. By default they are the row numbers, and never a frame's index.
        checkpoint : str or path, optional
            A file from which the same call resumes after an interrupt or a kill. It holds the records, and is removed
            at the end. Build the network under a seed, so that it starts the same.

        Returns
        -------
        Self
        """
        return self._fit(X, y, inputs.record_ids(ids, X, y), checkpoint)

    def add(self, X: Any, y: Any, ids: Ids | None = None) -> Release:
        """Add records, and train on all the records for one more epoch.

        Parameters
        ----------
        X : array, tensor or frame of shape (records, ...)
            The records, which are copied.
        y : array of shape (records,)
            Their class numbers, from 0.
        ids : iterable of int, str or uuid.UUID, optional
            An unused id for each record. By default the model numbers them, and `ids_` shows how.

        Returns
        -------
        Release
        """
        return self._add(X, y, inputs.record_ids(ids, X, y))

    @exclusive
    def delete_class(self, label: int) -> Release:
        """Delete every record of a class, in one request. The network keeps its output for the class.

        Parameters
        ----------
        label : int
            The class's number. Some current record must have it.

        Returns
        -------
        Release
        """
        state = self._current().state
        records = state.records
        label = integer("label", label, 0, state.network.classes - 1)
        ids = list(itertools.compress(records.units, records.labels == label))
        if not ids:
            raise ValueError(f"no current record is of class {label}")
        return self._delete(ids, self._forget_class)

    def _forget_class(self, state: State, gone: Records) -> State:
        return self._forget(state, gone)

    def _batches(self, state: State, labels: Any) -> Batches:
        """Draw the batches of `state`'s next epoch, as positions among records with these labels."""
        rng = state.generator("batches", state.passes)
        return Batches.shuffled(np.arange(len(labels)), labels, self.batch_size, rng)

    def _train_on(self, state: State, batches: Batches, slots: Any, log: Log | None = None) -> State:
        """Take a step on each batch. `slots` has the row of the store for each position in the batches."""
        stored = batches._replace(rows=slots[batches.rows])
        (models,) = train(state.network, state.weights, state.records.X, [stored], self.learning_rate, self._slope, log)
        return state._replace(weights=models[0])

    def _pass(self, state: State) -> State:
        batches = self._batches(state, state.records.labels)
        return self._train_on(state, batches, state.records.slots)
