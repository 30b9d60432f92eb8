"""Randomness with no generator state, and the publishing function (the paper's Algorithm 3)."""

import hashlib
import itertools
import math
import os
import random
from collections.abc import Callable

import numpy as np
from scipy.special import ndtri, ndtri_exp

from certified.lifecycle.inputs import Array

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


def standard_normal(source: Entropy, size: int, depth: int = 0) -> Array:
    """Gaussians by inversion, with no cut-off in the tails, where a small δ needs them.

    At a depth above 0 they are conditioned on a two-sided tail of probability 2^(−16 × depth).
    """
    words = np.frombuffer(source(8 * size), "<i8") * 2.0**-64
    tails = np.abs(words)
    draws = np.copysign(
        ndtri_exp(np.log(tails + 2.0**-65) - 16 * depth * math.log(2)) if depth else ndtri(tails), words
    )
    # The smallest uniforms have too few bits. Each is replaced by a fresh one, scaled into the same range.
    if tails[tails.argmin()] < 2.0**-17:
        coarse = tails < 2.0**-17
        draws[coarse] = standard_normal(source, int(coarse.sum()), depth + 1)
    return draws


def perturb(centre: Array, sigma: float, source: Entropy, reach: float = math.inf) -> Array:
    """centre + N(0, σ²), rounded to the grid. Noise longer than `reach` × σ is drawn again."""
    noise = standard_normal(source, centre.size)
    while reach < math.inf and noise @ noise > reach * reach:
        noise = standard_normal(source, centre.size)
    grid = math.ldexp(GRID, math.frexp(sigma)[1] - 1)
    # Whole cells are set aside, so the rounding error does not depend on how large the centre is.
    scaled = centre / grid
    cells = np.rint(scaled)
    cells += np.rint(scaled - cells + noise.reshape(centre.shape) * (sigma / grid))
    return cells * grid + 0.0  # a negative zero would show which side of zero the centre was on
