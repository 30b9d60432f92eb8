"""Faults in the partitioned unlearner's sample."""

from certified.descent.reservoir import Draws, Reservoir
from tests.faults.planting import fault, wrap


@fault("lemma-12")
def a_reservoir_biased_against_new_records(patch):
    wrap(
        patch,
        Reservoir,
        "add",
        lambda original, self, new, size, draws: original(self, new, size + 1 + size // 4, draws),
    )


@fault("lemma-12")
def a_reservoir_that_refills_from_few_records(patch):
    wrap(patch, Reservoir, "delete", lambda original, self, gone, rest, draws: original(self, gone, rest[:1], draws))


@fault("lemma-13")
def a_reservoir_that_changes_every_slot(patch):
    wrap(patch, Reservoir, "delete", lambda original, self, *args: original(self, *args) + list(range(len(self.slots))))


@fault("geometric-draw")
def gaps_that_are_one_too_long(patch):
    wrap(patch, Draws, "failures", lambda original, *args: original(*args) + 1)
