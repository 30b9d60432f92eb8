"""What the unlearners on a declared loss publish."""

from dataclasses import dataclass
from typing import Any

from certified.lifecycle.frames import Names, aligned
from certified.lifecycle.inputs import Array
from certified.losses import Loss
from certified.release import Certificate, Release, frozen


@dataclass(frozen=True, eq=False)
class DescentRelease(Release):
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

    def decision_function(self, X: Any) -> Array:
        """The scores of the rows of `X`. A frame's columns are matched by name."""
        width = len(self.params) - self.loss.fit_intercept
        return self.loss.rows(aligned(X, self.names), width) @ self.params

    def predict(self, X: Any) -> Any:
        """The predicted class or value of each row of `X`."""
        return self.loss.decode(self.decision_function(X))
