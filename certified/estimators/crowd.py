"""Whether a mean over the current records is a crowd's, and not nearly one person's value."""

import math
from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np

from certified.estimators.encoding.census import FEWEST_TO_AVERAGE
from certified.estimators.records import Edit, SlottedRecords
from certified.lifecycle.inputs import Array, Id


class Crowd:
    """A crowd has enough subjects, and none of them has over two thirds of its weight.

    The answer depends on the current records alone. Bounds from the last count save reading them for most requests.
    """

    def __init__(self, records: SlottedRecords, min_frequency: int) -> None:
        self._records = records
        self._needed = max(min_frequency, FEWEST_TO_AVERAGE)
        self._fewest_subjects = 0
        self._most_records = math.inf  # of one subject
        self._most_weight = math.inf  # of one subject, without the classes' weights

    def follow(self, edit: Edit) -> None:
        """Loosen the bounds for an edit that the records have applied."""
        if edit.added:
            self._most_records += len(edit.slots)
            self._most_weight += self._records.table.sample_weights[edit.slots].sum()
        else:
            self._fewest_subjects -= len(edit.slots)

    def is_present(self, subjects: Mapping[Id, Id], class_weights: Array | None, total_weight: float) -> bool:
        """`subjects` are by id, and `total_weight` includes the classes' weights."""
        table = self._records.table
        if table.count < self._needed:
            return False
        enough = max(self._fewest_subjects, table.count / self._most_records) >= self._needed
        heaviest = self._most_weight * (1 if class_weights is None else class_weights.max())
        if enough and heaviest < 0.65 * total_weight:  # short of two thirds by far more than any rounding error
            return True
        slots, owners = self._owners(subjects)
        weights = table.sample_weights[slots]
        sizes = np.bincount(owners)
        self._fewest_subjects = int(np.count_nonzero(sizes))
        self._most_records = int(sizes.max())
        self._most_weight = np.bincount(owners, weights).max()
        if class_weights is not None:
            weights = weights * class_weights[table.targets[0, slots].astype(np.intp)]
        return self._fewest_subjects >= self._needed and not _is_dominated(owners, weights)

    def _owners(self, subjects: Mapping[Id, Id]) -> tuple[Any, Any]:
        """The slots of the records that have a weight, and a number for the subject of each."""
        if not subjects:
            slots = np.flatnonzero(self._records.table.rows.live)
            return slots, slots
        ids, slots = self._records.current()
        numbers: dict[Id, int] = {}  # a subject's number is the place of their first record
        owners = [
            numbers.setdefault(subjects[key], place) if key in subjects else place
            for place, key in enumerate(compress(ids, slots >= 0))
        ]
        return slots[slots >= 0], np.array(owners)


def _is_dominated(owners: Any, weights: Array) -> bool:
    """Whether one owner has over two thirds of the weight, whatever the order of the records."""
    totals = np.bincount(owners, weights)
    if totals.max() < 0.65 * totals.sum():
        return False
    theirs = owners == totals.argmax()
    return math.fsum(weights[theirs]) > 2 * math.fsum(weights[~theirs])
