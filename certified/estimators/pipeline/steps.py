"""Which transformers a pipeline takes, and which of them a deletion must fit again.

A step is *fixed* if what it makes of a record depends on no other record. The fixed steps at the start of a pipeline
see each record once. Every step after them is fitted again at each request.
"""

from collections.abc import Iterator
from functools import partial
from numbers import Integral
from types import FunctionType
from typing import Any

import numpy as np
from sklearn import clone, feature_extraction, preprocessing
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.feature_extraction import text
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags

from certified.lifecycle.base import Keeper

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
    return sums_rows(step) or _keeps_to_a_row(step)


def sums_rows(step: Any) -> bool:
    """Whether a step keeps to one row only in a table that is laid out by rows, which a container need not hand it."""
    return type(step) is preprocessing.Normalizer


def applies_ufunc(step: Any) -> bool:
    """Whether a step has a NumPy function, whose results for integers can differ from those for equal floats."""
    return any(isinstance(part, np.ufunc) for part in _walk(step))


def opaque_parts(steps: list[Any]) -> list[Any]:
    """The frozen steps and the functions, which no description tells apart, and which `clone` does not copy."""
    return [part for part in _walk(steps) if isinstance(part, FrozenEstimator | FunctionType)]


def refuse_kept_rows(fitted: list[Any]) -> None:
    """Refuse a step that made itself a part which keeps rows, as its settings need not show."""
    waiting = list(fitted)
    seen = {}  # holds each part, so that no other takes its id
    while waiting:
        part = waiting.pop()
        if id(part) in seen or isinstance(part, str | Integral | FrozenEstimator):
            continue
        seen[id(part)] = part
        _refuse_keeper(part)
        waiting += getattr(part, "__dict__", {}).values() if _is_estimator(part) else _contents(part)


def _keeps_to_a_row(step: Any) -> bool:
    if isinstance(step, FrozenEstimator):
        return _keeps_to_a_row(step.estimator)
    if (parts := _parts(step)) is not None:
        return all(map(_keeps_to_a_row, parts))
    return type(step) in _KEEP_TO_A_ROW or _is_elementwise(step)


def has_own_code(steps: list[Any]) -> bool:
    """Whether some step's behaviour cannot be told from scikit-learn's settings."""
    code = [part for part in _walk(steps) if callable(part) or _is_estimator(part)]
    modules = [getattr(part, "__module__", None) or "" for part in code]  # a built-in method's is None
    return any(module.partition(".")[0] not in ("sklearn", "numpy") for module in modules)


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def _is_placeholder(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step in ("passthrough", "drop"))


def _walk(value: Any) -> Iterator[Any]:
    """Every estimator and setting within `value`, but for the inside of what is frozen."""
    yield value
    if isinstance(value, FrozenEstimator):
        return
    for each in value.get_params(deep=False).values() if _is_estimator(value) else _contents(value):
        yield from _walk(each)


def _contents(value: Any) -> list[Any]:
    """What a collection holds, or what a function is bound to."""
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, np.ndarray) and value.dtype == object:
        return list(value.flat)
    if isinstance(value, partial):
        return [value.args, value.keywords]
    return []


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
        if not all(map(_selects_by_name, selectors)):
            return False
    if (parts := _parts(step)) is not None:
        return all(map(_is_fixed, parts))
    return hasattr(step, "__sklearn_tags__") and not get_tags(step).requires_fit


def _selects_by_name(selector: Any) -> bool:
    """A column's type depends on its batch: one blank turns integers into floats."""
    return type(selector) is make_column_selector and selector.dtype_include is None and selector.dtype_exclude is None


def _refuse_keeper(part: Any) -> None:
    name = type(part).__name__
    if isinstance(part, Keeper):
        raise ValueError(
            f"certified.{name} keeps training rows, so inside another step the release would hold records. Use "
            "scikit-learn's own estimator there, which is fitted again at each request"
        )
    if KEEP_ROWS.intersection(kind.__name__ for kind in type(part).__mro__):
        raise ValueError(
            f"{name} keeps training rows, so the release would hold records. Use a step that keeps only summaries, "
            "such as SimpleImputer, PCA or RBFSampler"
        )


def _check(part: Any) -> None:
    if isinstance(part, FrozenEstimator):
        return
    name = type(part).__name__
    _refuse_keeper(part)
    if part is mutual_info_classif or part is mutual_info_regression:
        raise ValueError(f"{part.__name__} is randomised; pass functools.partial({part.__name__}, random_state=0)")
    if hasattr(part, "get_n_splits") and getattr(part, "shuffle", True):
        _check_seed(name, getattr(part, "random_state", 0))
    if not _is_estimator(part):
        return
    settings = part.get_params(deep=False)
    for candidate in _candidates(settings):
        for inner in _walk(candidate):
            _check(inner)
    if settings.get("memory") is not None:
        raise ValueError(f"{name} has a cache, which would keep deleted records on the disk; pass memory=None")
    if isinstance(part, text.CountVectorizer | text.HashingVectorizer) and part.input != "content":
        raise ValueError(f"{name} must be given the texts themselves, since a pipeline cannot erase files")
    if not isinstance(part, preprocessing.TargetEncoder):
        _check_seed(name, settings.get("random_state", 0))
    elif isinstance(part.cv, Integral):
        raise ValueError(f"{name} shuffles the records, so it needs a seed: cv=KFold(shuffle=True, random_state=0)")


def _candidates(settings: dict[str, Any]) -> Iterator[Any]:
    """A search's estimator under each value that its grids list, since a grid can undo a seed or set a cache."""
    grids = settings.get("param_grid") or settings.get("param_distributions") or []
    for grid in [grids] if isinstance(grids, dict) else grids:
        choices = {name: list(values) for name, values in grid.items() if not hasattr(values, "rvs")}
        steps = {name: values for name, values in choices.items() if any(map(_is_estimator, values))}
        for name, values in choices.items():
            # A setting may belong to a step that the grid itself puts in.
            owners = {owner: each for owner, each in steps.items() if name.startswith(f"{owner}__")}
            for chosen in ParameterGrid(owners | {name: values}):
                yield clone(settings["estimator"]).set_params(**clone(chosen, safe=False))


def _check_seed(name: str, seed: Any) -> None:
    if not isinstance(seed, Integral):
        raise ValueError(
            f"{name} can be randomised, and a deletion must equal a fresh fit, so give it an integer random_state"
        )
