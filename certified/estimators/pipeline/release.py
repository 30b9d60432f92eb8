"""What a pipeline publishes."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from certified.estimators.pipeline.running import Transformers
from certified.estimators.release import LinearRelease
from certified.lifecycle.files import File
from certified.lifecycle.inputs import Array
from certified.release import Certificate, Release


@dataclass(frozen=True, eq=False)
class PipelineRelease(Release):
    """The release of a `Pipeline`: its fitted steps, which predict from raw input. Ship it as a pickle.

    Attributes
    ----------
    head : LinearRelease
        The last step, which takes what `transform` returns.
    """

    _transformers: Transformers
    head: LinearRelease

    def __getstate__(self) -> tuple[Any, ...]:
        return self._transformers._asdict(), self.head  # so that a pickle names no private class

    def __setstate__(self, saved: tuple[Any, ...]) -> None:
        transformers, head = saved
        self.__dict__.update(_transformers=Transformers(**transformers), head=head)

    @property
    def params(self) -> Array:
        """The last step's parameters."""
        return self.head.params

    @property
    def certificate(self) -> Certificate:
        """What is promised about deleted records, for all the steps together."""
        return self.head.certificate

    @property
    def classes(self) -> Any:
        """A classifier's classes, in sorted order."""
        return self.head.classes

    @property
    def transformers(self) -> list[Any]:
        """The steps before the last, with nested pipelines opened up. Those that learn from the records are fitted."""
        return [*self._transformers.fixed, *self._transformers.others]

    def transform(self, X: Any) -> Any:
        """What the steps before the last make of `X`. A frame's columns are matched by name."""
        if not self.certificate.size:  # no step is fitted, and the last is a constant
            return np.zeros((X.shape[0] if hasattr(X, "shape") else len(X), 1))
        return self._transformers.transform(X)

    def decision_function(self, X: Any) -> Array:
        """The scores of the rows of `X`."""
        return self.head.decision_function(self.transform(X))

    def predict_proba(self, X: Any) -> Array:
        """A classifier's probabilities, with a column for each of `classes`."""
        return self.head.predict_proba(self.transform(X))

    def predict(self, X: Any) -> Any:
        """The predicted class or value of each row of `X`."""
        return self.head.predict(self.transform(X))

    def save(self, path: File) -> NoReturn:
        """Raise `TypeError`, since fitted scikit-learn steps can be shipped only as a pickle."""
        raise TypeError("a pipeline's release holds scikit-learn's objects, so ship it with pickle.dump")
