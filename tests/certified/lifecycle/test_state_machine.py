"""Any mix of requests, saving and loading keeps the records right and the certificate true."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from scipy import sparse

import certified
from certified.descent.objective import Objective
from proofs_check.checking.reference import true_distance
from tests.support import ESTIMATORS, EVERY, LOSS, contents

RECORDS = st.tuples(st.tuples(*[st.sampled_from([0.0, 1.0, -1.0, 0.3, 1e3])] * 2), st.integers(0, 1))


class Requests(RuleBasedStateMachine):
    def __init__(self, name):
        super().__init__()
        self.name, self.count, self.requests, self.held = name, 0, 0, {}

    def new(self, records):
        ids = [i if i % 2 else str(i) for i in range(self.count, self.count + len(records))]
        self.count += len(records)
        self.held |= dict(zip(ids, records, strict=True))
        return *self.columns(records), ids

    @staticmethod
    def columns(records):
        return np.reshape([x for x, _ in records], (-1, 2)), [y for _, y in records]

    def observe(self, centre):
        self.centre, self.measured = centre, true_distance(centre)
        if self.name in ESTIMATORS:
            rows = sparse.csr_array(centre.data()[0]).toarray()[:, :2]
            np.testing.assert_array_equal(rows, self.columns(self.held.values())[0])
        elif not self.name.startswith("partitioned"):
            # The objective that was descended is that of the records which this machine expects.
            expected, (used,) = Objective.of(LOSS, *self.columns(self.held.values())), centre.objectives()
            extra = used.constants.strong_convexity - LOSS.l2
            np.testing.assert_allclose(used.gradient(np.ones(3)) - extra, expected.gradient(np.ones(3)), atol=1e-12)

    @initialize(
        records=st.lists(RECORDS, min_size=1, max_size=12), layout=st.sampled_from([np.asarray, sparse.csr_array])
    )
    def fit(self, records, layout):
        X, y, ids = self.new(records)
        self.model = EVERY[self.name](LOSS)
        self.model.observer = self.observe
        self.model.fit(layout(X), y, ids)

    @rule(records=st.lists(RECORDS, max_size=4))
    def add(self, records):
        self.model.add(*self.new(records))
        self.requests += 1

    @rule(choose=st.data())
    def delete(self, choose):
        ids = choose.draw(st.lists(st.sampled_from(list(self.held)), unique=True, max_size=4)) if self.held else []
        for key in ids:
            del self.held[key]
        self.model.delete(ids)
        self.requests += 1

    @rule(pickled=st.booleans())
    def save_and_load(self, pickled):
        before = contents(self.model)
        if pickled:
            self.model = pickle.loads(pickle.dumps(self.model))
        else:
            with tempfile.TemporaryDirectory() as folder:
                self.model.save(Path(folder, "model"))
                self.model = certified.load(Path(folder, "model"))
        self.model.observer = self.observe
        assert contents(self.model) == before

    @rule()
    def purge(self):
        self.model.purge()

    @invariant()
    def the_certificate_is_true(self):
        promise = self.model.release_.certificate
        assert self.model.ids_ == list(self.held)
        assert (promise.request, promise.size) == (self.requests, len(self.held))
        assert self.measured.distance <= self.centre.bound + self.measured.precision
        if self.name in ESTIMATORS:
            assert self.model.release_.params.tobytes() == self.model.retrained().release_.params.tobytes()
        else:
            assert self.centre.bound <= promise.distance * (1 + 1e-12)


@pytest.mark.parametrize("name", EVERY)
def test_requests(name):
    run_state_machine_as_test(lambda: Requests(name), settings=settings(max_examples=12, stateful_step_count=14))
