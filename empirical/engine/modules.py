"""Small tools for a user's `torch.nn.Module`: copying it, naming its layers, and watching their inputs."""

import contextlib
import copy
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import nn

NORMALISERS = (
    nn.BatchNorm1d,
    nn.BatchNorm2d,
    nn.BatchNorm3d,
    nn.InstanceNorm1d,
    nn.InstanceNorm2d,
    nn.InstanceNorm3d,
    nn.LayerNorm,
    nn.GroupNorm,
    nn.RMSNorm,
)


def private_copy(module: object) -> nn.Module:
    """Check that the module can be trained here, and return a copy of it on the CPU."""
    if not isinstance(module, nn.Module):
        raise ValueError(f"network must be an instance of torch.nn.Module, not {module!r}")
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise ValueError("the network has lazy layers; run one batch through it first")
    dtypes = {parameter.dtype for parameter in module.parameters() if parameter.requires_grad}
    if dtypes not in ({torch.float32}, {torch.float64}):
        raise ValueError("the network needs trainable parameters that are all float32 or all float64")
    try:
        return copy.deepcopy(module).cpu()
    except RuntimeError as error:
        raise ValueError(
            "the network cannot be copied, as it holds computed tensors; remove any pruning or old-style weight_norm"
        ) from error


def describe(name: str, layer: nn.Module) -> str:
    """Name a layer for an error message."""
    kind = type(layer).__name__
    if name:
        return f"layer {name!r} ({kind})"
    return f"the network itself ({kind})"


def owner_of(buffer_name: str) -> str:
    """Return the name of the layer that holds a buffer."""
    owner, _, _ = buffer_name.rpartition(".")
    return owner


@contextlib.contextmanager
def watching(layers: Iterable[nn.Module], hook: Any, *, with_kwargs: bool = False) -> Iterator[None]:
    """Call `hook` before each of these layers runs."""
    with contextlib.ExitStack() as stack:
        for layer in layers:
            stack.enter_context(layer.register_forward_pre_hook(hook, with_kwargs=with_kwargs))
        yield
