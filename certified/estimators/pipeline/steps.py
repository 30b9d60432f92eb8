"""Which transformers a pipeline takes, and which of them a deletion must fit again.

A step is *fixed* if what it makes of a record depends on no other record. The fixed steps at the start of a pipeline
see each record once. Every step after them is fitted again at each request.
"""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import clone, feature_extraction, preprocessing
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.feature_extraction import text
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags

# A fitted one of these holds training rows, or a projection of each. They go by name, to save importing them all.
KEEP_ROWS = frozenset(
    {
        *("KNNImputer", "NeighborsBase", "KernelPCA", "Nystroem", "KernelCenterer", "Birch"),
        *("Isomap", "LocallyLinearEmbedding", "SpectralEmbedding", "TSNE", "MDS", "ClassicalMDS", "UMAP"),
        *("PLSRegression", "PLSCanonical", "CCA", "IsotonicRegression"),
        *("BaseLibSVM", "KernelRidge", "GaussianProcessRegressor", "GaussianProcessClassifier"),
    }
)

# Their arithmetic keeps to one row. A matrix product, or a network that pads its inputs, gives a row other last bits in
# another batch.
_KEEP_TO_A_ROW = (
    feature_extraction.FeatureHasher,
    preprocessing.Binarizer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.Normalizer,
    preprocessing.OneHotEncoder,
    preprocessing.OrdinalEncoder,
    preprocessing.PolynomialFeatures,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
    SimpleImputer,
    text.CountVectorizer,
    text.HashingVectorizer,
    text.TfidfTransformer,
    text.TfidfVectorizer,
)


def split(transformers: list[Any]) -> tuple[list[Any], list[Any]]:
    """Unfitted copies of the fixed steps at the start, and of the rest. A step that cannot be covered is refused."""
    for part in _walk(transformers):
        _check(part)
    steps = [clone(step) for step in _flattened(transformers)]
    count = next((place for place, step in enumerate(steps) if not _is_fixed(step)), len(steps))
    for part in _walk(steps[:count]):
        # Whether its output is sparse would otherwise depend on the other records.
        if isinstance(part, ColumnTransformer) and part.sparse_threshold > 0:
            part.set_params(sparse_threshold=1.0)
    return steps[:count], steps[count:]


def takes_batches(step: Any) -> bool:
    """Whether a fixed step is known to give a record the same bits in every batch."""
    if isinstance(step, FrozenEstimator):
        return takes_batches(step.estimator)
    if (parts := _parts(step)) is not None:
        return all(map(takes_batches, parts))
    return type(step) in _KEEP_TO_A_ROW or _is_elementwise(step)


def has_own_code(steps: list[Any]) -> bool:
    """Whether some step's behaviour cannot be told from scikit-learn's settings."""
    code = [part for part in _walk(steps) if callable(part) or _is_estimator(part)]
    return any(getattr(part, "__module__", "").partition(".")[0] not in ("sklearn", "numpy") for part in code)


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def _is_placeholder(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step in ("passthrough", "drop"))


def _walk(value: Any) -> Iterator[Any]:
    """Every estimator and setting within `value`, but for what is frozen."""
    if isinstance(value, list | tuple):
        for each in value:
            yield from _walk(each)
    elif not isinstance(value, FrozenEstimator):
        yield value
        if _is_estimator(value):
            yield from _walk(list(value.get_params(deep=False).values()))


def _flattened(steps: list[Any]) -> Iterator[Any]:
    for step in steps:
        if type(step) is Pipeline:
            yield from _flattened([inner for _, inner in step.steps])
        elif _is_estimator(step) and hasattr(step, "fit") and hasattr(step, "transform"):
            yield step
        elif not (step is None or (isinstance(step, str) and step == "passthrough")):
            raise ValueError(
                f"each step but the last must be a scikit-learn transformer, and a {type(step).__name__} is not one"
            )


def _parts(step: Any) -> list[Any] | None:
    """The transformers that a step is made of, or None if it is not one of scikit-learn's containers."""
    if type(step) is Pipeline:
        parts = [part for _, part in step.steps]
    elif type(step) is FeatureUnion:
        parts = [part for _, part in step.transformer_list]
    elif type(step) is ColumnTransformer:
        parts = [*(part for _, part, _ in step.transformers), step.remainder]
    else:
        return None
    return [part for part in parts if not _is_placeholder(part)]


def _is_elementwise(step: Any) -> bool:
    if type(step) is not preprocessing.FunctionTransformer:
        return False
    return step.func is None or (isinstance(step.func, np.ufunc) and step.func.signature is None)


def _is_fixed(step: Any) -> bool:
    if isinstance(step, FrozenEstimator) or type(step) is preprocessing.PolynomialFeatures:
        return True
    if isinstance(step, preprocessing.FunctionTransformer):  # it calls itself stateless, but may subtract a mean
        return _is_elementwise(step)
    if isinstance(step, ColumnTransformer):
        selectors = [columns for _, _, columns in step.transformers if callable(columns)]
        if not all(isinstance(selector, make_column_selector) for selector in selectors):
            return False
    if (parts := _parts(step)) is not None:
        return all(map(_is_fixed, parts))
    return hasattr(step, "__sklearn_tags__") and not get_tags(step).requires_fit


def _check(part: Any) -> None:
    name = type(part).__name__
    if KEEP_ROWS.intersection(kind.__name__ for kind in type(part).__mro__):
        raise ValueError(
            f"{name} keeps training rows, so the release would hold records. Use a step that keeps only summaries, "
            "such as SimpleImputer, PCA or RBFSampler"
        )
    if part is mutual_info_classif or part is mutual_info_regression:
        raise ValueError(f"{part.__name__} is randomised; pass functools.partial({part.__name__}, random_state=0)")
    if hasattr(part, "get_n_splits") and getattr(part, "shuffle", True):
        _check_seed(name, getattr(part, "random_state", 0))
    if not _is_estimator(part):
        return
    settings = part.get_params(deep=False)
    if settings.get("memory") is not None:
        raise ValueError(f"{name} has a cache, which would keep deleted records on the disk; pass memory=None")
    if isinstance(part, text.CountVectorizer | text.HashingVectorizer) and part.input != "content":
        raise ValueError(f"{name} must be given the texts themselves, since a pipeline cannot erase files")
    if not isinstance(part, preprocessing.TargetEncoder):
        _check_seed(name, settings.get("random_state", 0))
    elif isinstance(part.cv, Integral):
        raise ValueError(f"{name} shuffles the records, so it needs a seed: cv=KFold(shuffle=True, random_state=0)")


def _check_seed(name: str, seed: Any) -> None:
    if not isinstance(seed, Integral):
        raise ValueError(
            f"{name} can be randomised, and a deletion must equal a fresh fit, so give it an integer random_state"
        )
