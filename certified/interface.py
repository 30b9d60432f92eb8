"""The interface that every unlearner has, certified or not."""

from dataclasses import dataclass
from os import PathLike
from typing import Any, Protocol, Self, runtime_checkable

from certified.lifecycle.inputs import Ids
from certified.lifecycle.naming import export
from certified.release import Release


@export
@dataclass(frozen=True)
class Cost:
    """What a fit or a request took. It can depend on deleted records, so it is never released or saved.

    Attributes
    ----------
    gradients : int
        The gradients that were computed: one for each record in each pass.
    seconds : float
        The time on the clock.
    refit : bool
        Whether the model was learned from scratch.
    removed : int or None
        The number of records that a certified unlearner erased. The empirical methods have None.
    """

    gradients: int
    seconds: float
    refit: bool = False
    removed: int | None = None


@runtime_checkable
class Unlearner(Protocol):
    """A model that serves a stream of requests, with one release for each.

    Every class of `certified` and `empirical` that learns has this interface, and the checks of `proofs_check` take
    any object that has it.
    """

    def fit(self, X: Any, y: Any, ids: Ids | None = None) -> Self:
        """Learn from scratch. `ids` are ints, strings or UUIDs, and row numbers when omitted."""

    def add(self, X: Any, y: Any, ids: Ids | None = None) -> Release:
        """Add records in one request. Omitted ids continue the row numbers."""

    def delete(self, ids: Ids) -> Release:
        """Delete records in one request. An empty request counts too."""

    def retrained(self) -> Self:
        """A new model fitted from scratch on the current records, with the same public values."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file, atomically."""

    @property
    def release_(self) -> Release:
        """The latest release."""

    @property
    def cost_(self) -> Cost:
        """The cost of the latest fit or request."""
