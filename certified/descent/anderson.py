"""Anderson acceleration. It only proposes points, and no certificate rests on it."""

import math

import numpy as np

from certified.lifecycle.inputs import Array

_MEMORY = 10


class Anderson:
    """Extrapolates to the fixed point of a step P, from the differences between its last few uses.

    A use of P at θ has the image P(θ) and the move P(θ) − θ, both vectors of length `size`.
    """

    def __init__(self, size: int) -> None:
        self._image_changes = np.empty((_MEMORY, size))
        self._move_changes = np.empty((_MEMORY, size))
        self._gram = np.zeros((_MEMORY, _MEMORY))
        self._image: Array = np.empty(0)
        self._move: Array = np.empty(0)
        self._steps = 0

    def record(self, image: Array, move: Array) -> None:
        """Take note of a step, in place of the oldest one if the memory is full."""
        if self._steps > 0:
            row = (self._steps - 1) % _MEMORY
            used = min(self._steps, _MEMORY)
            move_change = move - self._move
            scale = math.sqrt(move_change @ move_change) or 1.0
            self._image_changes[row] = (image - self._image) / scale
            self._move_changes[row] = move_change / scale
            products = self._move_changes[:used] @ self._move_changes[row]
            self._gram[row, :used] = products
            self._gram[:used, row] = products
            self._gram[row, row] += 1e-10  # This keeps the system solvable when the differences are dependent.
        self._image = image
        self._move = move
        self._steps += 1

    def propose(self) -> Array:
        """Return the combination of the recent images whose moves cancel best."""
        used = min(self._steps - 1, _MEMORY)
        weights = np.linalg.solve(self._gram[:used, :used], self._move_changes[:used] @ self._move)
        return self._image - weights @ self._image_changes[:used]
