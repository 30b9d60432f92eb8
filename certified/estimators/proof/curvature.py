"""What the two ways of bounding the Hessian have in common."""

from typing import NamedTuple, Protocol

from certified.estimators.proof.objective import Anchor
from certified.lifecycle.inputs import Array


class Whitened(NamedTuple):
    """The anchor's gradient in a basis."""

    gradient: Array  # flat
    norm: float
    error: float


class Curvature(Protocol):
    """A basis T in which the Hessian at the anchor is at least `lowest()`. The terms are those of `bounds`."""

    lengths: Array  # of T's rows, in the shape of θ
    leverage: float

    def lowest(self) -> float: ...

    def whiten(self, anchor: Anchor) -> Whitened: ...
