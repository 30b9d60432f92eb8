"""Faults in how the paper's unlearners serve a request."""

import dataclasses
from functools import partial

from certified.descent import solver
from certified.descent.base import ConvexUnlearner
from certified.descent.reservoir import Reservoir
from certified.descent.retrain import Retrain
from certified.estimators.records import SlottedRecords
from certified.lifecycle import records
from certified.lifecycle.base import Keeper
from proofs_check.claims.paper import streams
from tests.faults.planting import fault, wrap


@fault("invariant", "printed-invariant", "guarantee", *(f"planted-distance/{name}" for name in streams.SOURCES))
def a_skipped_descent(patch):
    patch.setattr(solver, "descend", lambda _, params, *__: params)


@fault("invariant/secret", "audit/secret", "audit/retrain", "erasure", "requests")
def an_ignored_deletion(patch):
    for store in (records.Records, SlottedRecords):
        wrap(patch, store, "removal", lambda original, self, ids: (original(self, ids), original(self, []))[1])


@fault("audit/partitioned", "invariant/partitioned")
def changed_parts_are_not_optimised(patch):
    wrap(patch, Reservoir, "delete", lambda original, *args: original(*args)[:0])


@fault("audit/retrain")
def retraining_from_the_last_model(patch):
    def unlearn(self, state, edit):
        with patch.context() as inner:
            inner.setattr(solver, "minimise", partial(solver.minimise, tolerance=0.1, start=state.release.params))
            return self._learn(state, "request")

    patch.setattr(Retrain, "_unlearn", unlearn)


@fault("planted-distance/retrain", "noise/retrain")
def retraining_that_misses_the_optimum(patch):
    def learn(original, self, state, purpose):
        found = original(self, state, purpose)
        promise = dataclasses.replace(found.release.certificate, sensitivity=0.1)
        centre = found.centre._replace(params=found.centre.params + 0.05)
        return found._replace(centre=centre, release=dataclasses.replace(found.release, certificate=promise))

    wrap(patch, Retrain, "_learn", learn)


@fault("erasure/secret")
def a_log_of_deleted_ids_in_the_pickle(patch):
    def delete(original, self, ids):
        self.log = list(ids)
        return original(self, ids)

    wrap(patch, Keeper, "delete", delete)
    wrap(patch, ConvexUnlearner, "__getstate__", lambda original, self: (*original(self), self.log))
