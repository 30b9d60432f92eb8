"""Amnesiac unlearning (Graves, Nagisetty and Ganesh 2021)."""

import os
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch

from certified.errors import integer
from certified.lifecycle import files as storage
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


@dataclass(eq=False, kw_only=True)
class Amnesiac(Central):
    """Log the update of every batch that holds a removable record. A deletion subtracts those that held its records.

    The log takes `log_memory` bytes of memory, then a temporary file in `log_folder`, and `log_limit` bytes in all.
    """

    recovery: int = 1
    log_memory: int = 2**30
    log_limit: int = 2**35
    log_folder: str | None = None

    _remembers: ClassVar[bool] = True
    _fixed: ClassVar[tuple[str, ...]] = ("batch_size",)
    _local: ClassVar[tuple[str, ...]] = "network", "device", "log_folder"

    def _check_settings(self) -> None:
        super()._check_settings()
        self.log_memory = integer("log_memory", self.log_memory, 0, 2**62)
        self.log_limit = integer("log_limit", self.log_limit, 0, 2**62)
        if self.log_folder is not None and not os.path.isdir(self.log_folder):
            raise ValueError(f"log_folder must be an existing folder, not {self.log_folder!r}")

    def fit(
        self, X: Any, y: Any, ids: Ids | None = None, *, removable: Any = None, checkpoint: File | None = None
    ) -> Self:
        """`removable` is true for each record that may be deleted later. By default all may."""
        return self._fit(X, y, None if ids is None else inputs.ids(ids), checkpoint, removable=removable)

    def add(self, X: Any, y: Any, ids: Ids | None = None, *, removable: Any = None) -> Release:
        return self._add(X, y, None if ids is None else inputs.ids(ids), removable=removable)

    @property
    def logged_batches_(self) -> int:
        return len(self._current().state.memory["places"])

    def _new_log(self, network: Network) -> UpdateLog:
        return UpdateLog(network, self.batch_size, self.log_memory, self.log_limit, self.log_folder)

    def _welcome(self, state: State, new: dict[Id, int], removable: Any = None, **marks: Any) -> State:
        marked = np.ones(len(new), bool) if removable is None else inputs.array("removable", removable)
        if marked.shape != (len(new),) or (len(new) and marked.dtype != bool):
            raise ValueError(f"removable must be true or false for each of the {len(new)} records")
        if state.log is None:
            # The removable records' serial numbers; and for each logged batch, its place and its records' numbers, then −1s.
            none = np.empty(0, np.int64)
            state = state._replace(
                log=self._new_log(state.network), memory={"removable": none, "places": none, "batches": none[:, None]}
            )
        serials = np.fromiter(new.values(), np.int64)[marked.astype(bool)]
        return state.remembering({"removable": np.r_[state.memory["removable"], serials]})

    def _marks(self, state: State) -> dict[str, Any]:
        return {"removable": np.isin(state.records.owners, state.memory["removable"])}

    def _advance(self, state: State, passes: int, checkpoint: Checkpoint | None = None) -> State:
        state.log.require(passes * min(-(-len(state.records) // self.batch_size), len(state.memory["removable"])))
        return super()._advance(state, passes, checkpoint)

    def _pass(self, state: State) -> State:
        records = state.records
        lesson = self._lesson(state, records.labels)
        batches = np.where(lesson.shares > 0, records.owners[lesson.rows], -1)
        steps = np.flatnonzero(np.isin(batches, state.memory["removable"]).any(axis=1))
        places = np.array(state.log.reserve(len(steps)), np.int64)
        with state.log.recording(dict(zip(steps.tolist(), places.tolist(), strict=True))) as log:
            state = self._study(state, lesson, records.slots, log)
        parts = state.memory["batches"], batches[steps]
        width = max(part.shape[1] for part in parts)
        batches = np.vstack([np.pad(part, ((0, 0), (0, width - part.shape[1])), constant_values=-1) for part in parts])
        return state.remembering({"places": np.r_[state.memory["places"], places], "batches": batches})

    def _forget(self, state: State, gone: Records) -> State:
        removable, places, batches = (state.memory[name] for name in ("removable", "places", "batches"))
        if unmarked := np.count_nonzero(~np.isin(gone.owners, removable)):
            raise ValueError(
                f"{unmarked} of these records were not marked as removable, so their batches are not logged"
            )
        # A logged batch's records are all here still: it is subtracted when the first of them goes.
        slots = np.empty(state.records.count, np.int64)
        slots[state.records.owners], slots[gone.owners] = state.records.slots, gone.slots
        touched, total = (
            np.isin(batches, gone.owners).any(axis=1),
            torch.zeros_like(state.weights[: state.network.size]),
        )
        for place, batch in zip(places[touched].tolist(), batches[touched], strict=True):
            state.log.add_to(total, place, gone.X[torch.as_tensor(slots[batch[batch >= 0]], device=total.device)])
        memory = {
            "removable": removable[~np.isin(removable, gone.owners)],
            "places": places[~touched],
            "batches": batches[~touched],
        }
        return state._replace(weights=state.network.moved(state.weights, -total), memory=memory).renormalised()

    def _settle(self) -> None:
        super()._settle()
        if self._now is not None:
            self._now.state.log.keep(self._now.state.memory["places"])

    def _snapshot(self, state: State) -> storage.Snapshot:
        snapshot = super()._snapshot(state)
        snapshot.arrays.update({f"log.{place}": Logged(state.log, place) for place in state.memory["places"].tolist()})
        return snapshot

    def _restore(self, snapshot: storage.Snapshot) -> State:
        state = super()._restore(snapshot)
        log, saved = self._new_log(state.network), state.memory["places"]
        log.require(len(saved))
        places = np.array(log.reserve(len(saved)), np.int64)
        for place, old in zip(places.tolist(), saved.tolist(), strict=True):
            log.write(place, np.asarray(snapshot.arrays[f"log.{old}"]))
        return state._replace(log=log).remembering({"places": places})
