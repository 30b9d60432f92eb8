"""QSGD (Alistarh et al. 2017), for any number of levels."""

from typing import Any

import numpy as np

from certified.lifecycle.inputs import Array


def quantise(vectors: Array, levels: Any, rng: np.random.Generator, norm: float = np.inf) -> Array:
    """Round each entry of a row at random, and without bias, to one of `levels` points spread evenly over ± its norm.

    2s + 1 levels and `norm=2` are QSGD as first stated. The largest entry, as its authors use, gives less variance.
    """
    radius = np.linalg.norm(vectors, norm, axis=-1, keepdims=True)
    gaps = np.asarray(levels)[..., None] - 1
    scaled = vectors / np.where(radius > 0, radius, 1)
    positions = (scaled + 1) * (gaps / 2)  # These run from 0 to the number of gaps.
    symbols = np.minimum(np.floor(positions + rng.random(vectors.shape)), gaps)
    return (symbols * (2 / gaps) - 1) * radius
