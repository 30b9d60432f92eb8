"""Randomness with no generator state, and the publishing function (the paper's Algorithm 3)."""

import hashlib
import itertools
import math
import os
import random
from collections.abc import Callable

import numpy as np
from scipy.special import ndtri_exp

from certified.inputs import Array

Entropy = Callable[[int], bytes]
GRID = 2.0**-10  # releases lie on a power-of-two grid of at most GRID × σ


def entropy(seed: int | None, *key: object) -> Entropy:
    """The operating system's generator, or with a seed a repeatable stream for each key."""
    if seed is None:
        return os.urandom
    calls = itertools.count()
    return lambda count: hashlib.shake_128(repr((seed, key, next(calls))).encode()).digest(count)


def generator(seed: int | None, *key: object) -> random.Random:
    """Like `entropy`, for drawing integers."""
    return random.SystemRandom() if seed is None else random.Random(repr((seed, key)))


def standard_normal(source: Entropy, size: int) -> Array:
    """Gaussians by inversion, with no cut-off in the tails, where a small δ needs them."""
    words = np.frombuffer(source(8 * size), "<i8")
    return np.copysign(ndtri_exp(_log_uniform(source, words) - math.log(2)), words)


def _log_uniform(source: Entropy, words: np.ndarray) -> Array:
    bits = words & (2**63 - 1)
    logs = np.log((bits + 0.5) * 2.0**-63)
    # Small values have too few bits. Below 2^-11 a uniform is 2^-11 times a fresh one.
    coarse = np.flatnonzero(bits < 2**52)
    if len(coarse):
        logs[coarse] = _log_uniform(source, np.frombuffer(source(8 * len(coarse)), "<i8")) - 11 * math.log(2)
    return logs


def perturb(centre: Array, sigma: float, source: Entropy, reach: float = math.inf) -> Array:
    """centre + N(0, σ²), rounded to the grid. Noise longer than `reach` × σ is drawn again."""
    noise = standard_normal(source, centre.size)
    while reach < math.inf and noise @ noise > reach * reach:
        noise = standard_normal(source, centre.size)
    grid = math.ldexp(GRID, math.frexp(sigma)[1] - 1)
    # Whole cells are set aside, so the rounding error does not depend on how large the centre is.
    fraction, cells = np.modf(centre / grid)
    cells += np.rint(fraction + noise.reshape(centre.shape) * (sigma / grid))
    return cells * grid + 0.0  # a negative zero would show which side of zero the centre was on
