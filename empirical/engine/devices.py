"""Where networks run, and how their randomness is keyed."""

import contextlib
from collections.abc import Iterator

import numpy as np
import torch

from certified.mechanism import sampler as noise


def choose(name: str | None) -> torch.device:
    """The named device, or the best there is."""
    if name is None:
        return torch.device(
            "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        )
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:  # torch raises each, by the kind of device
        raise ValueError(f"device {name!r} cannot be used: {str(error).splitlines()[0][:200]}") from error


def double(tensor: torch.Tensor) -> torch.Tensor:
    """In float64, which Apple's GPUs lack."""
    return (tensor.cpu() if tensor.is_mps else tensor).double()


def generator(seed: int, *key: object) -> np.random.Generator:
    """One stream for each key, so that a client's leaving does not disturb the others' draws."""
    return np.random.default_rng(int.from_bytes(noise.entropy(seed, *key)(16)))


@contextlib.contextmanager
def seeded(device: torch.device, seed: int) -> Iterator[None]:
    """Make dropout and cuDNN repeat, and leave the caller's generators as they were."""
    others = [] if device.type == "cpu" else [device]
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(others, device_type=device.type if others else "cuda"))
        torch.default_generator.manual_seed(seed)
        if others:
            torch.get_device_module(device).set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)
        if device.type == "cuda":
            stack.enter_context(torch.backends.cudnn.flags(enabled=True, deterministic=True))
        yield
