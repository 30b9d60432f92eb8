"""What the unlearners on a declared loss publish."""

from dataclasses import dataclass
from typing import Any, Self

from certified.lifecycle.files import Snapshot
from certified.lifecycle.frames import Names, aligned, saved_names
from certified.lifecycle.inputs import Array
from certified.lifecycle.shipping import ShippableRelease
from certified.losses import Loss
from certified.losses.description import describe, rebuild
from certified.release import Certificate, frozen


@dataclass(frozen=True, eq=False)
class DescentRelease(ShippableRelease):
    """The release of `PerturbedDescent`, `PartitionedDescent` and `Retrain`: a linear model under a declared loss.

    Attributes
    ----------
    params : numpy.ndarray
        A row for each feature and then the intercept's, with a column for each output if there are several.
    loss : certified.losses.Loss
        The loss, whose `feature_bound` applies to predictions too.
    certificate : Certificate
        What is promised about deleted records.
    names : tuple or None
        The columns' names, if the model was fitted on a frame.
    """

    params: Array
    loss: Loss
    certificate: Certificate
    names: Names | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "params", frozen(self.params))

    def __reduce__(self) -> tuple[Any, ...]:
        return DescentRelease, (self.params, self.loss, self.certificate, self.names)

    def arrays(self) -> dict[str, Array]:
        """What a saved file needs."""
        return {"params": self.params}

    def _header(self) -> dict[str, Any]:
        return {"schema": self.names, "loss": describe(self.loss)}

    @classmethod
    def _opened(cls, snapshot: Snapshot, certificate: Certificate, *, loss: Loss | None = None) -> Self:  # type: ignore[override]
        header, arrays = snapshot
        return cls(arrays["params"], rebuild(header["loss"], loss), certificate, saved_names(header["schema"]))

    def decision_function(self, X: Any) -> Array:
        """The scores of the rows of `X`. A frame's columns are matched by name."""
        width = len(self.params) - self.loss.fit_intercept
        return self.loss.rows(aligned(X, self.names), width) @ self.params

    def predict(self, X: Any) -> Any:
        """The predicted class or value of each row of `X`."""
        return self.loss.decode(self.decision_function(X))
