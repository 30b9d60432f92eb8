"""Gaussian noise with no generator state, and the publishing function (Descent-to-Delete's Algorithm 3)."""

import hashlib
import itertools
import math
import os
import random
from collections.abc import Callable

import numpy as np
from scipy.special import ndtri, ndtri_exp

from certified.lifecycle.inputs import Array

# A source of randomness takes a count, and returns that many bytes.
Entropy = Callable[[int], bytes]

# Releases lie on a power-of-two grid whose spacing is at most GRID × σ.
GRID = 2.0**-10

# A uniform draw below this has too few significant bits.
_COARSE = 2.0**-17


def entropy(seed: int | None, *key: object) -> Entropy:
    """Return the operating system's generator or, given a seed, a repeatable stream for each key."""
    if seed is None:
        return os.urandom
    calls = itertools.count()

    def seeded(count: int) -> bytes:
        message = repr((seed, key, next(calls)))
        return hashlib.shake_128(message.encode()).digest(count)

    return seeded


def generator(seed: int | None, *key: object) -> random.Random:
    """Return a source like that of `entropy`, for drawing integers."""
    if seed is None:
        return random.SystemRandom()
    return random.Random(repr((seed, key)))


def standard_normal(source: Entropy, size: int, depth: int = 0) -> Array:
    """Draw Gaussians by inversion, with no cut-off in the tails, where a small δ needs them.

    At a depth above 0 the draws are conditioned on a two-sided tail of probability 2^(−16 × depth).
    """
    uniforms = np.frombuffer(source(8 * size), "<i8") * 2.0**-64
    tails = np.abs(uniforms)
    if depth == 0:
        quantiles = ndtri(tails)
    else:
        log_tails = np.log(tails + 2.0**-65) - 16 * depth * math.log(2)
        quantiles = ndtri_exp(log_tails)
    draws = np.copysign(quantiles, uniforms)
    # Each coarse uniform is replaced by a fresh one, scaled into the same range.
    if tails[tails.argmin()] < _COARSE:
        coarse = tails < _COARSE
        draws[coarse] = standard_normal(source, int(coarse.sum()), depth + 1)
    return draws


def perturb(centre: Array, sigma: float, source: Entropy, noise_limit: float = math.inf) -> Array:
    """Return centre + N(0, σ²), rounded to the grid. Noise longer than `noise_limit` × σ is drawn again."""
    noise = standard_normal(source, centre.size)
    while noise_limit < math.inf and noise @ noise > noise_limit * noise_limit:
        noise = standard_normal(source, centre.size)
    _, exponent = math.frexp(sigma)
    spacing = math.ldexp(GRID, exponent - 1)
    # Whole cells are set aside, so the rounding error does not depend on how large the centre is.
    scaled = centre / spacing
    cells = np.rint(scaled)
    cells += np.rint(scaled - cells + noise.reshape(centre.shape) * (sigma / spacing))
    # Adding zero removes a negative zero, which would show which side of zero the centre was on.
    return cells * spacing + 0.0
