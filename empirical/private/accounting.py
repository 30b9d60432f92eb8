"""Rényi accounting of repeated Gaussian noise, by dp-accounting. Nothing here sees data."""

import math
from functools import lru_cache

import empirical
from certified.errors import integer, real


@lru_cache(maxsize=1024)
def epsilon(noise_multiplier: float, rounds: int, delta: float) -> float:
    """Return the ε that some rounds of Gaussian noise spend.

    Parameters
    ----------
    noise_multiplier : float
        The noise's standard deviation, over the sensitivity.
    rounds : int
        The number of rounds, 0 or more.
    delta : float
        The δ at which to state ε.

    Returns
    -------
    float

    Examples
    --------
    >>> from empirical.private import accounting
    >>> round(accounting.epsilon(10.0, rounds=100, delta=1e-5), 2)
    4.73
    """
    empirical.require("dp_accounting")
    import dp_accounting  # It takes a second to import.

    if integer("rounds", rounds, 0, 2**62) == 0:
        return 0.0
    event = dp_accounting.GaussianDpEvent(real("noise_multiplier", noise_multiplier))
    accountant = dp_accounting.rdp.RdpAccountant().compose(event, rounds)
    return float(accountant.get_epsilon(real("delta", delta, 0, 1)))


def noise_multiplier(target: float, rounds: int, delta: float) -> float:
    """Return the least noise at which some rounds spend no more than a given ε.

    Parameters
    ----------
    target : float
        The ε to stay within.
    rounds : int
        The number of rounds, 1 or more.
    delta : float
        The δ at which ε is stated.

    Returns
    -------
    float
        The noise's standard deviation over the sensitivity, to a millionth of itself and rounded up.

    Examples
    --------
    >>> from empirical.private import accounting
    >>> round(accounting.noise_multiplier(4.73, rounds=100, delta=1e-5), 1)
    10.0
    """
    rounds = integer("rounds", rounds, 1, 2**62)
    target = real("epsilon", target)
    too_little = 1e-6
    enough = 1e9
    if epsilon(enough, rounds, delta) > target:
        raise ValueError(f"Rényi accounting cannot show an ε as small as {target:g} at this δ")
    while enough > too_little * (1 + 1e-6):
        middle = math.sqrt(too_little * enough)
        if epsilon(middle, rounds, delta) <= target:
            enough = middle
        else:
            too_little = middle
    return enough
