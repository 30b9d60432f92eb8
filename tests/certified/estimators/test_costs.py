"""Work and memory stay in proportion, and what is past a limit is refused before it takes either."""

import gc
import sys
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from certified import CertificationError, LogisticRegression, Ridge
from certified.estimators.search.solver import Solver
from tests.support import assert_same, contents, data


@pytest.fixture
def traced():
    tracemalloc.start()
    yield
    tracemalloc.stop()


@pytest.mark.parametrize("estimator", [LogisticRegression, Ridge])
def test_most_requests_on_many_records_need_no_pass_and_a_batch_is_cheaper_than_a_fit(estimator):
    model = estimator().fit(*data(100_000, 4))
    fit = model.cost_.gradients
    gradients = []
    for key in range(100):
        model.delete(key)
        gradients.append(model.cost_.gradients)
    assert np.median(gradients) == 1
    model.delete(range(100, 5000))
    assert model.cost_.gradients < fit


@pytest.mark.parametrize("estimator", [LogisticRegression, Ridge])
def test_adding_and_deleting_huge_rows_leaves_no_error_and_grows_no_memory(estimator, request):
    model = estimator().fit(*data(20, 2))
    first = model.release_

    def churn(pairs):
        for _ in range(pairs):
            model.add([[1e6, -1e6]], [1], ids="huge")
            assert_same(model.delete("huge"), first)
        sys._clear_internal_caches()  # which keep the names of attributes that compiled code looks up
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    churn(3)
    request.getfixturevalue("traced")
    early = churn(20)
    assert churn(80) - early < 20_000


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (sparse.csr_array(([1.0, 1.0], ([0, 1], [0, 2**31 - 1])), shape=(2, 2**31)), [0, 1], "columns"),
        (np.ones((60_000, 1)), np.arange(60_000) % 5000, "classes"),
        (np.arange(5000.0)[:, None], np.arange(5000), "classes"),
    ],
    ids=["2^31 columns", "many prices as classes", "a price for each record"],
)
def test_input_past_a_limit_is_refused_before_any_large_allocation(X, y, message, request):
    model = LogisticRegression()
    request.getfixturevalue("traced")
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    assert tracemalloc.get_traced_memory()[1] < 20 * 2**20


def test_a_search_that_finds_nothing_publishes_nothing_and_the_erasure_stands(monkeypatch):
    X, y = data()
    model = Ridge().fit(X, y)
    before = contents(model)
    with monkeypatch.context() as patch:
        patch.setattr(Solver, "solve", lambda _: None)
        with pytest.raises(CertificationError, match="could not be located"):
            model.add(X, y)
        assert contents(model) == before
        with pytest.raises(CertificationError, match="erased and the old release is withdrawn"):
            model.delete(0)
    assert_same(model.delete([]), Ridge().fit(X[1:], y[1:]).release_)
