"""Rényi accounting of repeated Gaussian noise, by dp-accounting. Nothing here sees data."""

import math
from functools import lru_cache

import empirical
from certified.errors import integer, real


@lru_cache(maxsize=1024)
def epsilon(noise_multiplier: float, rounds: int, delta: float) -> float:
    """What `rounds` of noise at `noise_multiplier` times the sensitivity spend."""
    empirical.require("dp_accounting")
    import dp_accounting  # takes a second

    if integer("rounds", rounds, 0, 2**62) == 0:
        return 0.0
    event = dp_accounting.GaussianDpEvent(real("noise_multiplier", noise_multiplier))
    return float(dp_accounting.rdp.RdpAccountant().compose(event, rounds).get_epsilon(real("delta", delta, 0, 1)))


def noise_multiplier(target: float, rounds: int, delta: float) -> float:
    """The least multiplier, to a millionth and rounded up, at which `rounds` spend no more than ε = `target`."""
    low, high = 1e-6, 1e9
    if epsilon(high, integer("rounds", rounds, 1, 2**62), delta) > real("epsilon", target):
        raise ValueError(f"Rényi accounting cannot show an ε as small as {target:g} at this δ")
    while high > low * (1 + 1e-6):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if epsilon(middle, rounds, delta) <= target else (middle, high)
    return high
