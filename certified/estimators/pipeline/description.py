"""A pipeline's steps as plain data for a saved file, and back.

A file can name only scikit-learn's and this library's public classes, and NumPy's elementwise functions. Anything
else is a user's own, and must be given again.
"""

import hashlib
import inspect
import json
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn import compose, feature_selection, model_selection
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils import all_estimators

import certified

_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_FUNCTIONS = {name: getattr(feature_selection, name) for name in ("chi2", "f_classif", "f_regression", "r_regression")}
_SPLITTERS = ("KFold", "StratifiedKFold", "ShuffleSplit", "StratifiedShuffleSplit", "TimeSeriesSplit")
_HELPERS = {name: getattr(model_selection, name) for name in _SPLITTERS} | {
    "make_column_selector": compose.make_column_selector
}
_PYTHON_TYPES = {"object": object, "python bool": bool, "int": int, "float": float, "str": str}
_NUMPY_TYPES: list[type] = [np.number, *np.sctypeDict.values()]
_TYPES = {kind.__name__: kind for kind in _NUMPY_TYPES} | _PYTHON_TYPES


class _OwnCodeError(Exception):
    """The description names something that no file can hold."""


def describe(value: Any) -> Any:
    """A step, a list of them or a setting, for JSON."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if np.isfinite(value) else {"float": repr(value)}
    if isinstance(value, list | tuple | set | frozenset):
        items = [describe(each) for each in value]
        kind = next(name for name, kind in _COLLECTIONS.items() if isinstance(value, kind))
        return {kind: items if isinstance(value, list | tuple) else sorted(items, key=json.dumps)}
    if isinstance(value, dict):
        return {"dict": describe(list(value.items()))}
    if isinstance(value, slice | range):
        return {type(value).__name__: describe([value.start, value.stop, value.step])}
    if hasattr(type(value), "__array__") and not isinstance(value, type):
        array = np.asarray(value)
        return {"array": describe([array.tolist(), array.dtype.str])}
    if isinstance(value, np.dtype):
        return {"dtype": value.str}
    if isinstance(value, FrozenEstimator):
        return {"own": {"frozen": describe(value.estimator), "weights": _digest(value.estimator)}}
    if isinstance(value, partial):
        return {"own": describe([value.func, value.args, value.keywords])}
    return _describe_code(value)


def _describe_code(value: Any) -> Any:
    if isinstance(value, type | np.ufunc) or inspect.isroutine(value):
        name = "python bool" if value is bool else value.__name__  # NumPy has a "bool" too
        return {"named": name} if _named(name) is value else {"own": name}
    name = type(value).__name__
    if type(value).__module__ == "certified":  # scikit-learn has classes of the same names
        name = f"certified.{name}"
    if hasattr(value, "get_params"):
        settings = value.get_params(deep=False)
    elif type(value) is _HELPERS.get(name):
        settings = {setting: getattr(value, setting) for setting in inspect.signature(type(value)).parameters}
    else:
        return {"own": name}
    made = {
        "class": name,
        "settings": {setting: describe(each) for setting, each in settings.items()},
        # scikit-learn has no public way to read what `set_output` was told.
        "output": getattr(value, "_sklearn_output_config", {}).get("transform"),
    }
    return {"made" if _class(name) is type(value) else "own": made}


def rebuild(saved: Any, given: list[Any] | None) -> list[tuple[str, Any]]:
    """The named steps that `saved` describes. Those with a user's own code must be `given` again."""
    names = [pair["tuple"][0] for pair in saved["list"]]
    if given is None:
        try:
            steps = _rebuilt(saved)
        except _OwnCodeError:
            raise ValueError(
                "the pipeline has frozen steps or code of your own, and no code is read from a saved file. Pass what "
                f"you gave make_pipeline again: load(path, steps=[{', '.join(names)}])"
            ) from None
    else:
        given = list(given)
        steps = list(zip(names, given, strict=True)) if len(given) == len(names) else []
    if not _agrees(saved, describe(steps)):
        raise ValueError(f"the pipeline was saved with other steps or settings, and its records rest on them: {names}")
    return steps


def _agrees(saved: Any, found: Any) -> bool:
    """Equality, except that a later scikit-learn may have more settings."""
    if isinstance(saved, dict) and isinstance(found, dict):
        return all(key in found and _agrees(each, found[key]) for key, each in saved.items())
    if isinstance(saved, list) and isinstance(found, list):
        return len(saved) == len(found) and all(map(_agrees, saved, found))
    return bool(saved == found)


def _rebuilt(saved: Any) -> Any:
    if not isinstance(saved, dict):
        return saved
    ((kind, content),) = saved.items()
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](map(_rebuilt, content))
    match kind:
        case "float":
            return np.nan if content == "nan" else float(content)
        case "dict":
            return dict(_rebuilt(content))
        case "slice":
            return slice(*_rebuilt(content))
        case "range":
            return range(*_rebuilt(content))
        case "array":
            return np.array(*_rebuilt(content))
        case "dtype":
            return np.dtype(content)
        case "named" if (named := _named(content)) is not None:
            return named
        case "made" if (cls := _class(content["class"])) is not None:
            made = cls(**{name: _rebuilt(each) for name, each in content["settings"].items()})
            return made if content["output"] is None else made.set_output(transform=content["output"])
    raise _OwnCodeError


def _named(name: str) -> Any:
    """The type or function that a file may mean by this name, or None."""
    found = vars(np).get(name)
    return found if isinstance(found, np.ufunc) else (_TYPES | _FUNCTIONS).get(name)


def _class(name: str) -> Any:
    """The class that a file may mean by this name, or None."""
    return _HELPERS.get(name) or _estimators().get(name)


@cache
def _estimators() -> dict[str, type]:
    ours = [getattr(certified, name) for name in certified.__all__]
    estimators = [cls for cls in ours if isinstance(cls, type) and issubclass(cls, BaseEstimator)]
    return dict(all_estimators()) | {f"certified.{cls.__name__}": cls for cls in estimators}


def _digest(estimator: Any) -> str:
    """A fingerprint of a frozen step's learned arrays, which owe nothing to the pipeline's records."""
    digest = hashlib.sha256()
    for array in _learned_arrays(estimator):
        digest.update(array.tobytes())
    return digest.hexdigest()


def _learned_arrays(value: Any) -> Iterator[Any]:
    if isinstance(value, np.ndarray):
        yield value if value.dtype.kind in "biuf" else np.array(repr(value.tolist()))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _learned_arrays(each)
    elif isinstance(value, BaseEstimator):
        yield from _learned_arrays([each for name, each in sorted(vars(value).items()) if not name.startswith("_")])
        if isinstance(words := vars(value).get("vocabulary_"), dict):
            yield np.array(repr(sorted(words, key=words.__getitem__)))
