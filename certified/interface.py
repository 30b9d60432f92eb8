"""The interface that every unlearner has, certified or not."""

from dataclasses import dataclass
from os import PathLike
from typing import Any, Protocol, Self, runtime_checkable

from certified.lifecycle.inputs import Ids
from certified.release import Certificate


@dataclass(frozen=True)
class Cost:
    """What a fit or a request took. It can depend on deleted records, so it is never released or saved."""

    gradients: int  # one for each record in each pass
    seconds: float
    refit: bool = False  # the model was learned from scratch


class Published(Protocol):
    """What any unlearner's release offers."""

    @property
    def params(self) -> Any: ...

    @property
    def certificate(self) -> Certificate | None: ...

    def predict(self, X: Any) -> Any: ...


@runtime_checkable
class Unlearner(Protocol):
    """A model that serves a stream of requests, with one release for each."""

    def fit(self, X: Any, y: Any, ids: Ids | None = None) -> Self:
        """Learn from scratch. `ids` are ints or strings, and row numbers when omitted."""

    def add(self, X: Any, y: Any, ids: Ids | None = None) -> Published:
        """Add records in one request. Omitted ids continue the row numbers."""

    def delete(self, ids: Ids) -> Published:
        """Delete records in one request. An empty request counts too."""

    def retrained(self) -> Self:
        """A new model fitted from scratch on the current records, with the same public values."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file, atomically."""

    @property
    def release_(self) -> Published:
        """The latest release."""

    @property
    def cost_(self) -> Cost:
        """The cost of the latest fit or request."""
