"""Faults in the deep and federated methods."""

from importlib import import_module
from types import SimpleNamespace

import numpy as np

from empirical.private import accounting, quantiser
from empirical.private.channel import Channel
from tests.faults.planting import fault, scale, wrap


@fault("sfu-outputs")
def a_subspace_that_lacks_a_vector(patch):
    wrap(
        patch,
        import_module("empirical.federated.subspace"),
        "_leading",
        lambda original, *args: original(*args)[..., 1:],
    )


@fault("unrolling-identity", "amnesiac-remainder")
def taking_back_nearly_all(patch):
    network = import_module("empirical.engine.flat_network").Network
    wrap(patch, network, "moved", lambda original, self, weights, change: original(self, weights, 0.999 * change))


@fault("qsgd-unbiased", "mac-convergence")
def rounding_down(patch):
    never = SimpleNamespace(random=np.zeros)
    wrap(
        patch,
        quantiser,
        "quantise",
        lambda original, vectors, levels, _, *norm: original(vectors, levels, never, *norm),
    )


@fault("qsgd-variance")
def a_third_of_the_levels(patch):
    wrap(
        patch, quantiser, "quantise", lambda original, vectors, levels, *rest: original(vectors, levels // 3 + 1, *rest)
    )


@fault("levels-feasible")
def only_the_total_capacity_is_checked(patch):
    def spare_capacity(original, *args, **kwargs):
        order, spare = original(*args, **kwargs)
        return order, spare[..., -1:]

    wrap(patch, Channel, "spare_capacity", spare_capacity)


@fault("levels-optimal")
def equal_levels(patch):
    patch.setattr(Channel, "best_levels", lambda self, _: self.equal_levels())


@fault("renyi-accounting")
def half_of_the_rounds_are_counted(patch):
    wrap(patch, accounting, "epsilon", lambda original, noise, rounds, delta: original(noise, rounds // 2 + 1, delta))


@fault("clipped-sensitivity")
def the_sensitivity_of_removing_a_record(patch):
    scale(patch, import_module("empirical.private.clipping"), "sensitivity", 0.5)
