"""What the losses with declared classes share."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from certified.lifecycle.inputs import Array
from certified.losses.base import Loss, require_vector


@dataclass(frozen=True, kw_only=True)
class Classification(Loss):
    """The base of losses with one score for each class. It has the settings of `Loss`, and one more.

    A record's target is the position of its label in `classes`. A subclass overrides `outputs`.

    Parameters
    ----------
    classes : tuple
        Two or more distinct labels, all strings or all numbers. Any other label is refused. They are declared so
        that the model's shape never depends on a record.
    """

    classes: tuple[Any, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        given = np.asarray(self.classes, dtype=object)
        labels = tuple(map(_python_scalar, given.flat))
        all_text = all(isinstance(label, str) for label in labels)
        all_numbers = all(isinstance(label, int | float) and math.isfinite(label) for label in labels)
        if given.ndim != 1 or not (all_text or all_numbers) or len(set(labels)) < max(len(labels), 2):
            raise ValueError("classes must list two or more distinct labels, all strings or all numbers")
        self._set("classes", labels)

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {label: position for position, label in enumerate(self.classes)}

    def encode(self, y: Any) -> Array:
        labels = np.asarray(y, dtype=object)
        require_vector(labels)
        # A label that cannot be hashed, such as a list, is unknown like any other.
        positions = [self._positions.get(label, -1) if label.__hash__ else -1 for label in labels.tolist()]
        if -1 in positions:
            raise ValueError(
                f"y[{positions.index(-1)}] is not one of the declared classes {self.classes}; "
                "give the loss every label in classes=..."
            )
        return np.array(positions, dtype=np.float64)

    def decode(self, scores: Array) -> Any:
        return np.array(self.classes)[scores.argmax(axis=1)]

    def example_labels(self) -> list[Any]:
        return list(self.classes)


@dataclass(frozen=True, kw_only=True)
class Binary(Classification):
    """The base of losses with two classes and one score. It has the settings of `Loss`, and one more.

    Parameters
    ----------
    classes : tuple, default=(0, 1)
        The two labels. The target is −1 for the first and +1 for the second.
    """

    classes: tuple[Any, ...] = (0, 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.classes) != 2:
            raise ValueError(f"{type(self).__name__} takes two classes; use Multinomial for more")

    def encode(self, y: Any) -> Array:
        return 2 * super().encode(y) - 1

    def decode(self, scores: Array) -> Any:
        positions = (scores > 0).astype(np.intp)
        return np.array(self.classes)[positions]


def _python_scalar(label: object) -> object:
    if isinstance(label, np.generic):
        return label.item()
    return label
