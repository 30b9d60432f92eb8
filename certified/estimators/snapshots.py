"""An estimator's state as plain data, and back. docs/reference/file-format.md describes it."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from certified.estimators.encoding.schema import Schema
from certified.estimators.encoding.terms import Marks, grouped, terms_from_json, terms_to_json
from certified.estimators.plan import Plan
from certified.estimators.records import Batch, SlottedRecords
from certified.estimators.release import LinearRelease
from certified.lifecycle.files import Snapshot
from certified.lifecycle.inputs import Array, Id, Matrix
from certified.lifecycle.shipping import saved_certificate
from certified.lifecycle.state import State, saved_state, snapshot_of

_FORMAT_1_SETTINGS = ("epsilon", "delta", "window")


def estimator_snapshot(state: State) -> Snapshot:
    header, arrays = snapshot_of(state)
    records: SlottedRecords = state.records
    header["schema"] = (state.schema if state.release is None else state.release.schema).to_json()
    header["settings"] = state.plan.to_json()
    weights = records.weights()
    if (weights != 1).any():
        arrays["weights"] = weights
    if records.marks:
        marks = records.marks_of(np.flatnonzero(records.table.rows.live).tolist())
        held = list(chain.from_iterable(marks))
        numbers = {term: number for number, term in enumerate(sorted(set(held)))}
        header["cells"] = terms_to_json(numbers)
        arrays["cells"] = np.fromiter(map(numbers.__getitem__, held), np.int64, len(held))
        arrays["cell_starts"] = np.cumsum([0, *map(len, marks)], dtype=np.int64)
    return Snapshot(header, arrays)


def estimator_state(snapshot: Snapshot, plan: Plan) -> State:
    header, arrays = snapshot
    schema = Schema.from_json(header["schema"])
    bare = schema.bare()
    release = None
    if (certificate := saved_certificate(snapshot)) is not None:
        release = LinearRelease.of_arrays(arrays, schema, certificate)

    def records(rows: Matrix, targets: Array, ids: list[Id]) -> SlottedRecords:
        weights = arrays["weights"] if "weights" in arrays else np.ones(len(ids))
        weighed = weights > 0
        marks: Sequence[Marks] | None
        if "categories" in header["schema"] and schema.wordy:
            numbers, marks = _decoded(rows, schema)
        else:
            numbers, marks = rows[:, : schema.width], _saved_marks(snapshot)
        batch = Batch(numbers, targets, weights[weighed], marks)
        return SlottedRecords(bare, lambda: [batch], ids, None if weighed.all() else weighed)

    return saved_state(snapshot, bare, plan, release, records)


def _saved_marks(snapshot: Snapshot) -> Sequence[Marks] | None:
    header, arrays = snapshot
    if "cells" not in header:
        return None
    terms = terms_from_json(header["cells"])
    return grouped(map(terms.__getitem__, arrays["cells"].tolist()), arrays["cell_starts"])


def _decoded(rows: Matrix, schema: Schema) -> tuple[Array, Sequence[Marks]]:
    """The cells of format 1, which kept rows that were already encoded, with a column for every category."""
    design = sparse.csr_array(rows)
    numbers = np.zeros((design.shape[0], schema.width))
    numbers[:, schema.number_columns] = design[:, schema.number_places].toarray()
    held = design[:, list(schema.places.values())].sorted_indices()
    return numbers, grouped(map(schema.terms.__getitem__, held.indices.tolist()), held.indptr)


def without_format_1(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in _FORMAT_1_SETTINGS}
