"""The estimators' store of records behaves like a list, through edits that are finished or undone."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from certified import Ridge
from certified.estimators.records import Batch
from tests.support import reachable_bytes

WIDTH = 4
CELLS = st.sampled_from([0.0, 0.0, 1.0, -0.5])
YEARS = st.sampled_from([2001.0, 2020.0, 2020.0, 0.0])  # a column that is stored less a shift, while that is exact
RECORDS = st.lists(st.tuples(st.tuples(CELLS, CELLS, CELLS, YEARS), st.sampled_from([1.0, 1.0, 2.5, 0.0])), max_size=5)
EDITS = st.tuples(RECORDS | st.sets(st.integers(0, 20), max_size=4), st.sampled_from(["finish", "undo", "copy"]))


def target(number):
    """One that no other bytes will be mistaken for."""
    return np.float64(np.pi * (number + 1))


def columns(entries):
    """The rows, targets and weights of a list of (number, row, weight)."""
    rows = np.reshape([row for _, row, _ in entries], (-1, WIDTH))
    return rows, np.array([target(number) for number, _, _ in entries]), np.array([each[2] for each in entries])


def assert_holds(records, held):
    assert records.ids == list(held)
    assert len(records) == len(held)
    assert all(key in records for key in held)
    rows, targets, weights = columns(held.values())
    found_rows, found_targets = records.everything()
    np.testing.assert_array_equal(sparse.csr_array(found_rows).toarray()[:, :WIDTH], rows[weights > 0])
    np.testing.assert_array_equal(found_targets, targets[weights > 0])
    np.testing.assert_array_equal(records.weights(), weights)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@given(first=RECORDS, edits=st.lists(EDITS, max_size=8))
def test_edits_agree_with_a_list(layout, first, edits):
    held = {number: (number, *record) for number, record in enumerate([((1.0, 0, 0, 2010.0), 1.0), *first])}
    rows, targets, weights = columns(held.values())
    records = Ridge().fit(layout(rows), targets, sample_weight=weights)._state.records
    count = len(held)
    for change, ending in edits:
        if isinstance(change, set):
            keys = [key for place, key in enumerate(held) if place in change]
            edit = records.removal(keys)
            after = {key: entry for key, entry in held.items() if key not in keys}
        else:
            # Numbers that are free again come back as ids, beside new strings.
            keys = [place if place not in held else f"id {count + place}" for place in range(len(change))]
            new = {key: (count + place, *change[place]) for place, key in enumerate(keys)}
            count += len(change)
            rows, targets, weights = columns(new.values())
            weighed = weights > 0
            batch = Batch(layout(rows[weighed]), targets[weighed], weights[weighed])
            if not records.table.admits(batch.matrix):
                records = records.copy(coming=batch.matrix)
            edit = records.addition(batch, keys, None if weighed.all() else weighed)
            after = held | new
        records.apply(edit)
        assert_holds(records, after)
        for _ in range(2):  # each is safe to repeat
            (records.undo if ending == "undo" else records.finish)(edit)
        held = held if ending == "undo" else after
        records = records.copy() if ending == "copy" else records
        assert_holds(records, held)
        assert not any(key in records for key in keys if key not in held)
        stored = reachable_bytes(records)
        counted = {number for number, _, weight in held.values() if weight}
        assert {number for number in range(count) if target(number).tobytes() in stored} == counted
