"""An estimator's secret state: the rows that it fits, and the engine that follows them.

Records of plain numbers are fitted where they are kept. Others are encoded into a second table. All of this can be
made again from the records, so a request that fails or is interrupted just drops it.
"""

from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np

from certified.estimators.crowd import Crowd
from certified.estimators.encoding.advice import column_advice
from certified.estimators.encoding.encoder import Encoder
from certified.estimators.encoding.penalties import inverse_frequencies, standardising
from certified.estimators.encoding.schema import Schema
from certified.estimators.engine import Engine
from certified.estimators.layout import choose_layout
from certified.estimators.plan import Plan
from certified.estimators.proof.losses.base import Loss
from certified.estimators.proof.table import Table
from certified.estimators.publishing import starting_point
from certified.estimators.records import Edit, SlottedRecords, is_mostly_empty, overwrite
from certified.estimators.release import LinearRelease
from certified.lifecycle.inputs import Array, Id, Matrix

MAX_PARAMETERS = 2**26
MAX_SCORES = 2**28  # records × classes, since a few arrays of that size are kept


def check_size(schema: Schema, loss: Loss, records: int) -> None:
    """Refuse a problem that is past the limits, before anything of its size is made."""
    outputs = schema.several_targets or loss.outputs
    if (schema.columns + schema.intercept) * outputs > MAX_PARAMETERS:
        raise ValueError(
            f"{schema.columns:,} columns and {outputs:,} outputs make more than {MAX_PARAMETERS:,} parameters"
        )
    if records * outputs > MAX_SCORES:
        raise ValueError(f"the number of records times that of classes is above {MAX_SCORES:,}")


class Design:
    """`table` has the current records as `schema` encodes them."""

    def __init__(
        self, records: SlottedRecords, subjects: Mapping[Id, Id], plan: Plan, loss: Loss, guide: LinearRelease | None
    ) -> None:
        """`subjects` are by id. The search starts from `guide`, if that has the same classes."""
        self._records = records
        self._plan = plan
        self._loss = loss
        self._crowd = Crowd(records, plan.min_frequency)
        self._encoder: Encoder | None = None
        self._is_number: Any = None  # for each column of the design and for a spare, once it is needed
        self.schema = records.schema
        if not records.marks and not self.schema.wordy:
            self._start(records.table, guide)
            return
        self._encoder = Encoder(self.schema, plan.min_frequency, lambda slots: records.table.take(_array(slots)))
        ids, slots = records.current()
        self._enter(list(compress(ids, slots >= 0)), slots[slots >= 0].tolist(), subjects)
        self._encode_all(guide)

    def can_follow(self, edit: Edit) -> bool:
        """A design of plain numbers cannot take its first blank."""
        return self._encoder is not None or edit.batch is None or edit.batch.marks is None

    def follow(self, edit: Edit, subjects: Mapping[Id, Id], guide: LinearRelease | None) -> bool:
        """Follow an edit that the records have applied. Returns False only if no class can have become empty."""
        self._crowd.follow(edit)
        encoder = self._encoder
        if encoder is None:
            return self.engine.edit(edit.slots, 1 if edit.added else -1)
        slots = edit.slots.tolist()
        if edit.added:
            ids = edit.added if edit.weighed is None else compress(edit.added, edit.weighed)
            stale = self._enter(list(ids), slots, subjects)
            leaving, coming = stale, stale + slots
        else:
            stale = encoder.leave(slots)
            leaving, coming = stale + slots, stale
        self._remove(leaving)
        if encoder.schema.terms is not self.schema.terms:
            self.table.relabel(encoder.schema.new_places(self.schema), encoder.schema.columns)
            self._is_number = None
        self.schema = encoder.schema
        rows = encoder.rows(coming) if coming else None
        if is_mostly_empty(self.table) or (coming and not self.table.admits(rows)):
            self._encode_all(guide)
        elif coming:
            self.engine.edit(self._append(self.table, coming, rows), 1)
        return True

    def solve(self) -> bool:
        """Returns whether every target has its result."""
        if self._plan.standardize or self.schema.text:
            self.engine.repenalise(self._penalty_factors())
        return self.engine.solve()

    def is_crowded(self, subjects: Mapping[Id, Id]) -> bool:
        """Whether the columns' means are far from being anybody's values, and so may be published."""
        return self._crowd.is_present(subjects, self.table.class_weights, self.engine.tally.weight)

    def advice(self, has_subjects: bool) -> list[str]:
        """What a fit should warn of."""
        if self._encoder is None:
            return []
        return list(column_advice(self.schema, self._encoder.census, has_subjects))

    def everything(self) -> tuple[Matrix, Array]:
        """The rows, with the intercept's column, and the targets, in the order they came."""
        if self._encoder is None:
            return self._records.everything()
        slots = list(self._encoder.census.held)
        return self.schema.rows(self._encoder.rows(slots)), self._records.batch(_array(slots)).targets

    def _start(self, table: Table, guide: LinearRelease | None) -> None:
        plan = self._plan
        start = None if guide is None else starting_point(guide, self.schema, table)
        self.table = table
        self.engine = Engine(table, self._loss, self.schema.classes, plan.checked, plan.class_weight, start)

    def _enter(self, ids: list[Id], slots: list[int], subjects: Mapping[Id, Id]) -> list[int]:
        assert self._encoder is not None
        owners = list(map(subjects.get, ids)) if subjects else None
        stale = self._encoder.enter(slots, self._records.marks_of(slots), owners)
        check_size(self._encoder.schema, self._loss, 0)
        return stale

    def _encode_all(self, guide: LinearRelease | None) -> None:
        assert self._encoder is not None
        schema = self.schema = self._encoder.schema
        self._is_number = None
        slots = list(self._encoder.census.held)
        rows = self._encoder.rows(slots)
        layout, entries = choose_layout(
            lambda: [rows], schema.columns, shifted=schema.intercept, spares=len(schema.terms) // 32 + 4
        )
        # A record that is encoded again takes a new slot, so there is more room than additions alone would need.
        size = len(slots) + len(slots) // 2 + 64
        entries = size * (entries // max(len(slots), 1) + 2)
        table = Table(layout, schema.columns, size, entries, schema.several_targets or 1)
        self._places = np.full(len(self._records.table.rows.live), -1)  # each record's slot in `table`
        self._append(table, slots, rows)
        self._start(table, guide)

    def _append(self, table: Table, slots: list[int], rows: Matrix) -> Any:
        """Returns their slots in `table`."""
        source = self._records.table
        places = np.arange(table.used, table.used + len(slots))
        table.append(rows, source.targets[:, slots].T, source.sample_weights[slots])
        self._places[slots] = places
        return places

    def _remove(self, slots: list[int]) -> None:
        table = self.table
        places = self._places[slots]
        table.rows.live[places] = 0
        table.count -= len(slots)
        self.engine.edit(places, -1)
        overwrite(table, places)

    def _penalty_factors(self) -> Array:
        """For each stored column."""
        schema = self.schema
        columns = self.table.columns
        if self._encoder is None:
            return standardising(self.engine.tally.moments()[1][:-1])
        factors = np.ones(len(columns))
        if schema.text:
            by_design = inverse_frequencies(schema, self._encoder.census)
            # A spare column, whose number is −1, will most likely be taken by a rare word.
            factors = np.append(by_design, by_design.min(initial=1.0))[columns]
        if not self._plan.standardize or len(schema.wordy) == schema.width:
            return factors
        if self._is_number is None:
            self._is_number = np.zeros(schema.columns + 1, bool)
            self._is_number[schema.number_places] = True
        return np.where(self._is_number[columns], standardising(self.engine.tally.moments()[1][:-1]), factors)


def _array(slots: list[int]) -> Any:
    return np.array(slots, np.intp)
