"""The tally is that of the current records, exactly."""

from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from certified.estimators.proof.table import Layout, Table
from certified.estimators.proof.tally import Tally

VALUES = st.floats(-1e30, 1e30) | st.sampled_from([0.0, 1.0, -0.1, 2.0**53 - 1])
WEIGHTS = st.just(1.0) | st.floats(1e-15, 1e15)


def tallied(values, weights, dense):
    table = Table(Layout(dense, np.arange(1), np.zeros(1)), 1, len(values), len(values))
    table.append(values[:, None], values, weights)
    return Tally(table, 0, 0)


@given(
    records=st.lists(st.tuples(VALUES, WEIGHTS), min_size=2, max_size=6),
    copies=st.sampled_from([1, 700, 3000]),  # past a carry, and past the size that is counted in parts
    dense=st.booleans(),
    at_once=st.booleans(),
)
def test_the_sums_are_exact_and_a_deleted_record_leaves_no_trace(records, copies, dense, at_once):
    values, weights = np.repeat(records, copies, axis=0).T.copy()
    tally = tallied(values, weights, dense)
    for slots in np.array_split(np.arange(copies), 1 if at_once else min(copies, 9)):
        tally.update(slots, -1)
    fresh = tallied(values[: copies - 1 : -1], weights[: copies - 1 : -1], not dense)
    assert tally.sums.tobytes() == fresh.sums.tobytes()

    for row, power in ((0, 1), (0, 2), (1, 1), (1, 2), (2, 0)):
        true = copies * sum(Fraction(weight) * Fraction(value) ** power for value, weight in records[1:])
        pair = tally.sums[row, max(power - 1, 0)]
        # A pair holds 100 bits, and values are cut off below 2^-208.
        assert abs(Fraction(pair.real) + Fraction(pair.imag) - true) <= abs(true) / 2**100 + Fraction(
            len(values), 2**200
        )


@given(st.lists(st.floats(-1e9, 1e9).map(round).map(float), min_size=1, max_size=5))
def test_a_weight_of_two_gives_the_sums_of_two_copies(values):
    values = np.array(values) / 7
    weighted = tallied(values, np.full(len(values), 2.0), dense=True)
    assert weighted.sums.tobytes() == tallied(np.tile(values, 2), None, dense=True).sums.tobytes()


def test_the_variance_survives_a_large_mean_and_is_zero_for_a_constant():
    assert tallied(1.7e12 + np.array([0.0, 1.0]), None, dense=True).moments()[1][0] == 0.25
    assert tallied(np.full(7, 0.1), np.linspace(0.1, 3, 7), dense=True).moments()[1][0] == 0
