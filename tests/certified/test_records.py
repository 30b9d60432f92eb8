import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from certified.lifecycle import records as module
from certified.lifecycle.records import Records
from certified.lifecycle.rows import DenseRows, SparseRows


def dense(rows):
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def rows_of(ids):
    return np.array([[i + 1, 0, (i % 3) * i] if i % 5 else [0, 0, 0] for i in ids], dtype=float).reshape(-1, 3)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@given(choose=st.data())
def test_edits_across_many_small_blocks_agree_with_a_list(layout, choose):
    store = DenseRows((3,), 3) if layout is np.asarray else SparseRows(3, 3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "empty_like", lambda _: store)
        records = Records(layout(rows_of(range(10))), np.arange(10.0), list(range(10)))
    held, count = list(range(10)), 10
    for _ in range(12):
        if held and choose.draw(st.booleans()):
            edit = records.removal(choose.draw(st.lists(st.sampled_from(held), unique=True)))
        else:
            ids = list(range(count, count := count + choose.draw(st.integers(0, 8))))
            edit = records.addition(layout(rows_of(ids)), np.array(ids, dtype=float), ids)
        records.apply(edit)
        if choose.draw(st.booleans()):
            records.sort()
            assert records.by_position == records.ids
        if choose.draw(st.booleans()):
            records.undo(edit)
            records.undo(edit)
        else:
            records.finish(edit)
            held = [i for i in held if i not in edit.removed] + edit.added
        assert records.ids == held
        np.testing.assert_array_equal(dense(records.take(held)[0]), rows_of(held))
        assert [target for _, targets, _ in records.blocks() for target in targets] == records.by_position
        for rows, targets, _ in records.blocks():
            np.testing.assert_array_equal(dense(rows), rows_of(targets))
