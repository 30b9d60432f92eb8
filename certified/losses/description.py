"""A loss as plain data for a saved file, and back."""

import json
from dataclasses import fields
from typing import Any

import numpy as np

from certified.lifecycle.naming import public_name
from certified.losses import BUILT_IN, Loss


def describe(loss: Loss) -> dict[str, Any]:
    """Return the loss's class and settings, as they will be after a trip through JSON."""
    settings = {setting.name: getattr(loss, setting.name) for setting in fields(loss)}
    description: dict[str, Any] = {"class": public_name(type(loss)), "settings": settings}
    if not loss.built_in:
        # Its module may be __main__ in one process and not in the next.
        description |= {"class": type(loss).__name__, "slope": loss.slope, "curvature": loss.curvature}
    return json.loads(json.dumps(description, default=_plain))


def _plain(value: object) -> object:
    """Stand in for a setting that JSON cannot hold."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return type(value).__name__


def rebuild(saved: dict[str, Any], given: Loss | None) -> Loss:
    """Return the loss that `saved` describes. A user's own loss must be given again, as no code is read."""
    if given is not None:
        if describe(given) != saved:
            raise ValueError(f"the model was saved with another loss, and its certificate rests on it: {saved}")
        return given
    for cls in BUILT_IN:
        if public_name(cls) == saved["class"]:
            return cls(**saved["settings"])
    raise ValueError(f"the model was saved with your own loss; pass it again: load(path, loss={saved['class']}(...))")
