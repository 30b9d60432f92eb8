"""The base classes that come from scikit-learn.

It has no type annotations, and a type checker accepts any attribute on the subclass of an untyped class, misspelt
ones too. So the checker is shown just the methods that they bring.
"""

from typing import TYPE_CHECKING, Any, Self

from certified.errors import NotFittedError

if TYPE_CHECKING:

    class BaseEstimator:
        def get_params(self, deep: bool = True) -> dict[str, Any]: ...
        def set_params(self, **params: Any) -> Self: ...
        def get_metadata_routing(self) -> Any: ...
        def set_fit_request(self, **requests: bool | str | None) -> Self: ...
        def set_score_request(self, **requests: bool | str | None) -> Self: ...
        def __sklearn_tags__(self) -> Any: ...

    class ClassifierMixin:
        def score(self, X: Any, y: Any, sample_weight: Any = None) -> float: ...

    class RegressorMixin:
        def score(self, X: Any, y: Any, sample_weight: Any = None) -> float: ...

    class TheirNotFittedError(ValueError): ...

else:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.exceptions import NotFittedError as TheirNotFittedError

__all__ = ["BaseEstimator", "ClassifierMixin", "EstimatorNotFittedError", "RegressorMixin"]


class EstimatorNotFittedError(NotFittedError, TheirNotFittedError):
    """Caught as this library's error and as scikit-learn's."""
