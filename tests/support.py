"""Data and unlearners that several test files share."""

import gc
import sys
import types
from functools import partial

import numpy as np

import certified
import empirical
from certified import losses

LOSS = losses.Logistic(l2=0.2, feature_bound=1.0, radius=10.0)

UNLEARNERS = {
    f"{variant}-{calibration}": partial(
        certified.PerturbedDescent, variant=variant, calibration=calibration, steps=steps
    )
    for variant, steps in [("secret", 5), ("perfect", 25), ("regularized", 5), ("weak", 1)]
    for calibration in ("exact", "paper")
} | {
    "given-sigma": partial(certified.PerturbedDescent, sigma=1e-3),
    "partitioned-exact": partial(certified.PartitionedDescent, copies=2),
    "partitioned-paper": partial(certified.PartitionedDescent, copies=1, steps=1, delta=0.3, calibration="paper"),
    "retrain": certified.Retrain,
}


ESTIMATORS = {
    "logistic": lambda _, **settings: certified.LogisticRegression(**settings),
    "ridge": lambda _, **settings: certified.Ridge(**settings),
}
EVERY = UNLEARNERS | ESTIMATORS


def data(n=30, d=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.8) / np.sqrt(d)
    return X, (X[:, 0] + 0.3 * rng.normal(size=n) > 0).astype(int)


def contents(model):
    """All that a model would save, in a form that can be compared."""
    header, arrays = model.__getstate__()[1]
    return header, {name: array.tobytes() for name, array in arrays.items()}


def assert_same(release, other):
    """Two estimators' releases are equal to the bit, but for the number of requests."""
    assert release.schema == other.schema
    assert release.params.shape == other.params.shape
    assert release.params.tobytes() == other.params.tobytes()
    assert release.noise_scale.tobytes() == other.noise_scale.tobytes()


def interrupted(action, line):
    """Raise KeyboardInterrupt at the library's `line`-th executed line. Returns whether it got that far."""
    folder, remaining = (certified.__path__[0], empirical.__path__[0]), [line]

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(folder):
            return None
        # An exception inside a generator that is being closed is discarded, whoever raises it.
        if event == "line" and frame.f_code.co_name != "<genexpr>":
            remaining[0] -= 1
            if remaining[0] == 0:
                raise KeyboardInterrupt
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    return False


def reachable_bytes(root):
    """The arrays, whole with their spare capacity, and the strings that an object holds."""
    found, seen, stack = [], set(), [root]
    while stack:
        item = stack.pop()
        if id(item) in seen or isinstance(item, type | types.ModuleType | types.FunctionType):
            continue
        seen.add(id(item))
        if isinstance(item, np.ndarray):
            found.append(item.tobytes())
            stack.append(item.base)
        elif isinstance(item, str):
            found.append(item.encode())
        else:
            stack += [*gc.get_referents(item), *(item if isinstance(item, dict) else ())]
    return b"".join(found)
