"""Amnesiac unlearning (Graves, Nagisetty and Ganesh 2021)."""

import math
import os
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch

from certified.errors import integer
from certified.lifecycle.files import Snapshot
from certified.lifecycle.inputs import Id, Ids
from empirical.central.log import Logged, UpdateLog
from empirical.central.sgd import Central
from empirical.engine.flat_network import Network
from empirical.lifecycle import inputs
from empirical.lifecycle.base import File
from empirical.lifecycle.checkpoint import Checkpoint
from empirical.lifecycle.records import Records
from empirical.lifecycle.state import State
from empirical.release import Release

# `State.memory` has three arrays. "removable" has the serial numbers of the records that may be deleted. For each
# logged batch, "places" has its place in the log, and "batches" has its records' serial numbers, padded with this.
_PADDING = -1


@dataclass(eq=False, kw_only=True)
class Amnesiac(Central):
    """Log the updates of batches, and subtract those that held a deleted record.

    This is amnesiac unlearning (Graves, Nagisetty and Ganesh 2021). Subtraction is not retraining, because later
    batches saw the update, and nothing is proved about what it forgets. Only the batches that hold a record marked as
    `removable` are logged, so the method suits rare records.

    Parameters
    ----------
    network : torch.nn.Module
        It maps a batch of records to logits. A copy of it is trained, from the weights that it has.
    log_memory : int, default=2**30
        The bytes of the log that stay in memory. The rest goes to a nameless temporary file.
    log_limit : int, default=2**35
        The most bytes that the log may take in all. Training that would exceed this, or the free disk, is refused
        before it starts.
    log_folder : str, optional
        Where the file is, by default the system's temporary folder. It is not saved, and `certified.load` takes it.
    epochs : int, default=10
        The epochs of a fit.
    recovery : int, default=1
        The epochs of training after each deletion.
    learning_rate : float, default=0.05
        The step size of plain SGD.
    batch_size : int, default=64
        The most records in a batch.
    loss : {"cross-entropy", "squared"}, default="cross-entropy"
        The training loss. The squared one is taken on one-hot labels.
    device : str, optional
        Where the records stay and training runs. The default is CUDA, then Apple's GPU, then the CPU.
    random_state : int, optional
        It makes runs repeat, on one device with one number of threads.

    Notes
    -----
    Later training is logged too, `recovery` included. An update takes as many numbers as the network has parameters,
    or fewer for a chain of linear layers. A subtracted update is overwritten, and never subtracted again.

    Examples
    --------
    >>> import empirical
    >>> from empirical import data, networks
    >>> digits = data.load("digits")
    >>> model = empirical.Amnesiac(networks.mlp(digits.shape, 10), epochs=2)
    >>> model = model.fit(digits.X, digits.y, removable=digits.y == 3)
    >>> release = model.delete_class(3)
    >>> model.logged_batches_
    0
    """

    recovery: int = 1
    log_memory: int = 2**30
    log_limit: int = 2**35
    log_folder: str | None = None

    _remembers: ClassVar[bool] = True
    _fixed: ClassVar[tuple[str, ...]] = ("batch_size",)
    _local: ClassVar[tuple[str, ...]] = ("network", "device", "log_folder")

    def _check_settings(self) -> None:
        super()._check_settings()
        self.log_memory = integer("log_memory", self.log_memory, 0, 2**62)
        self.log_limit = integer("log_limit", self.log_limit, 0, 2**62)
        if self.log_folder is not None and not os.path.isdir(self.log_folder):
            raise ValueError(f"log_folder must be an existing folder, not {self.log_folder!r}")

    def fit(
        self, X: Any, y: Any, ids: Ids | None = None, *, removable: Any = None, checkpoint: File | None = None
    ) -> Self:
        """Train for `epochs` from the network's initial weights, and keep a copy of the records.

        Parameters
        ----------
        X : array, tensor or frame of shape (records, ...)
            The records, which are copied.
        y : array of shape (records,)
            Their class numbers, from 0.
        ids : iterable of int, str or uuid.UUID, optional
            A distinct id for each record. By default they are the row numbers, and never a frame's index.
        removable : array of shape (records,), optional
            True for each record that may be deleted later. By default all may. Deleting another is refused.
        checkpoint : str or path, optional
            A file from which the same call resumes after an interrupt or a kill. It holds the records, and is removed
            at the end. Build the network under a seed, so that it starts the same.

        Returns
        -------
        Self
        """
        return self._fit(X, y, inputs.record_ids(ids, X, y), checkpoint, removable=removable)

    def add(self, X: Any, y: Any, ids: Ids | None = None, *, removable: Any = None) -> Release:
        """Add records, and train on all the records for one more epoch.

        Parameters
        ----------
        X : array, tensor or frame of shape (records, ...)
            The records, which are copied.
        y : array of shape (records,)
            Their class numbers, from 0.
        ids : iterable of int, str or uuid.UUID, optional
            An unused id for each record. By default the model numbers them, and `ids_` shows how.
        removable : array of shape (records,), optional
            True for each record that may be deleted later. By default all may. Deleting another is refused.

        Returns
        -------
        Release
        """
        return self._add(X, y, inputs.record_ids(ids, X, y), removable=removable)

    @property
    def logged_batches_(self) -> int:
        """The number of batches whose updates are in the log."""
        return len(self._current().state.memory["places"])

    def _new_log(self, network: Network) -> UpdateLog:
        return UpdateLog(network, self.batch_size, self.log_memory, self.log_limit, self.log_folder)

    def _welcome(self, state: State, new: dict[Id, int], removable: Any = None, **marks: Any) -> State:
        marked = np.ones(len(new), bool) if removable is None else inputs.array("removable", removable)
        if marked.shape != (len(new),) or (len(new) and marked.dtype != bool):
            raise ValueError(f"removable must be true or false for each of the {len(new)} records")
        if state.log is None:
            empty = np.empty(0, np.int64)
            memory = {"removable": empty, "places": empty, "batches": empty[:, None]}
            state = state._replace(log=self._new_log(state.network), memory=memory)
        serials = np.fromiter(new.values(), np.int64)[marked.astype(bool)]
        return state.remembering({"removable": np.r_[state.memory["removable"], serials]})

    def _marks(self, state: State) -> dict[str, Any]:
        return {"removable": np.isin(state.records.owners, state.memory["removable"])}

    def _advance(self, state: State, passes: int, checkpoint: Checkpoint | None = None) -> State:
        steps = math.ceil(len(state.records) / self.batch_size)
        most_logged = min(steps, len(state.memory["removable"]))
        state.log.require(passes * most_logged)
        return super()._advance(state, passes, checkpoint)

    def _pass(self, state: State) -> State:
        records = state.records
        batches = self._batches(state, records.labels)
        serials = np.where(batches.shares > 0, records.owners[batches.rows], _PADDING)
        holds_removable = np.isin(serials, state.memory["removable"]).any(axis=1)
        steps = np.flatnonzero(holds_removable)
        places = state.log.reserve(len(steps))
        with state.log.recording(dict(zip(steps.tolist(), places, strict=True))) as log:
            state = self._train_on(state, batches, records.slots, log)
        return state.remembering(
            {
                "places": np.r_[state.memory["places"], np.array(places, np.int64)],
                "batches": _stack_padded(state.memory["batches"], serials[steps]),
            }
        )

    def _forget(self, state: State, gone: Records) -> State:
        removable = state.memory["removable"]
        places = state.memory["places"]
        batches = state.memory["batches"]
        if unmarked := np.count_nonzero(~np.isin(gone.owners, removable)):
            raise ValueError(
                f"{unmarked} of these records were not marked as removable, so their batches are not logged"
            )
        # A logged batch's records are all here still, since it is subtracted when the first of them goes.
        slot_of_serial = np.empty(state.records.count, np.int64)
        slot_of_serial[state.records.owners] = state.records.slots
        slot_of_serial[gone.owners] = gone.slots
        touched = np.isin(batches, gone.owners).any(axis=1)
        total = torch.zeros_like(state.weights[: state.network.size])
        for place, serials in zip(places[touched].tolist(), batches[touched], strict=True):
            slots = slot_of_serial[serials[serials != _PADDING]]
            rows = gone.X[torch.as_tensor(slots, device=total.device)]
            state.log.add_to(total, place, rows)
        memory = {
            "removable": removable[~np.isin(removable, gone.owners)],
            "places": places[~touched],
            "batches": batches[~touched],
        }
        weights = state.network.moved(state.weights, -total)
        return state._replace(weights=weights, memory=memory).renormalised()

    def _settle(self) -> None:
        super()._settle()
        if self._now is not None:
            self._now.state.log.keep(self._now.state.memory["places"])

    def _snapshot(self, state: State) -> Snapshot:
        snapshot = super()._snapshot(state)
        for place in state.memory["places"].tolist():
            snapshot.arrays[f"log.{place}"] = Logged(state.log, place)
        return snapshot

    def _restore(self, snapshot: Snapshot) -> State:
        state = super()._restore(snapshot)
        log = self._new_log(state.network)
        saved_places = state.memory["places"].tolist()
        log.require(len(saved_places))
        places = log.reserve(len(saved_places))
        for place, saved_place in zip(places, saved_places, strict=True):
            log.write(place, np.asarray(snapshot.arrays[f"log.{saved_place}"]))
        return state._replace(log=log).remembering({"places": np.array(places, np.int64)})


def _stack_padded(*tables: Any) -> Any:
    """Stack tables of batches, padding the narrower ones on the right."""
    width = max(table.shape[1] for table in tables)
    padded = [np.pad(table, ((0, 0), (0, width - table.shape[1])), constant_values=_PADDING) for table in tables]
    return np.vstack(padded)
