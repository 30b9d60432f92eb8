"""Turn callers' rows and labels into the library's own copies. No message quotes a record."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from certified.lifecycle.frames import is_frame
from certified.lifecycle.ids import distinct_ids, plain_ids
from certified.lifecycle.index import refuse_misaligned
from certified.lifecycle.inputs import Id, Ids, features, floats
from empirical.engine.flat_network import Network


def from_tensor(values: Tensor) -> Any:
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)


def array(name: str, values: Any) -> Any:
    """As NumPy numbers, which may share the caller's memory."""
    if isinstance(values, Tensor):
        values = from_tensor(values)
    elif sparse.issparse(values):
        values = values.toarray()
    elif is_frame(values):
        values = features(values)
    return values if type(values) is np.ndarray and values.dtype.kind in "biuf" else floats(name, values)


def record_shape(X: Any) -> tuple[int, ...]:
    """For an `array` that a model is to be fitted on."""
    if X.ndim < 2 or 0 in X.shape:
        raise ValueError(f"X must have shape (records, ...) and at least one record, not {X.shape}")
    return tuple(X.shape[1:])


def rows(X: Any, network: Network, name: str = "X") -> Tensor:
    """A checked copy on the network's device."""
    given = array(name, X)
    if given.shape == (0,):
        given = given.reshape(0, *network.shape)
    if given.shape[1:] != network.shape:
        raise ValueError(
            f"{name} has shape {given.shape}, but the model takes a batch of records of shape {network.shape}"
        )
    kind = torch.empty(0, dtype=network.input_dtype).numpy().dtype
    with np.errstate(over="ignore", invalid="ignore"):
        own = np.array(given, dtype=kind, order="C")
    if kind.kind == "i" and not (own == given).all():
        raise ValueError(f"the network has an embedding, so {name} must hold whole numbers")
    if own.size and not (np.isfinite(own.min()) and np.isfinite(own.max())):
        row = np.isfinite(own.reshape(len(own), -1)).all(axis=1).argmin()
        raise ValueError(f"row {row} of {name} has a NaN, an infinity or a value too large for {kind}")
    network.check_tokens(found := torch.from_numpy(own).to(network.device))
    return found


def labels(y: Any, count: int, classes: int) -> Any:
    """Class numbers, one for each of `count` records."""
    given = np.asarray(from_tensor(y) if isinstance(y, Tensor) else y)
    if given.shape not in ((count,), (count, 1)):
        raise ValueError(f"y must have one label for each of the {count} records, but its shape is {given.shape}")
    if given.dtype.kind not in "biuf" or not np.isin(given, np.arange(classes)).all():
        raise ValueError(f"y must hold class numbers from 0 to {classes - 1}, as the network has {classes} outputs")
    return given.ravel().astype(np.int64)


def untensored(given: Any) -> Any:
    """A tensor as Python's numbers, wherever it is. Anything else is taken as it comes."""
    return given.tolist() if isinstance(given, Tensor) else given


def record_ids(given: Ids | None, X: Any, y: Any) -> list[Id] | None:
    """Those of a fit or an addition, if any were given."""
    refuse_misaligned("ids", given, X, y)
    return None if given is None else ids(given)


def ids(given: Ids) -> list[Id]:
    return distinct_ids(untensored(given))


def clients(given: Any) -> list[Id]:
    """Each record's client."""
    given = untensored(given)
    if isinstance(given, str) or not hasattr(given, "__iter__"):
        raise ValueError("clients must give each record's client, as a sequence of ints, strings or UUIDs")
    return plain_ids(given, "clients")
