"""Where networks run, and how their randomness is keyed."""

import contextlib
from collections.abc import Iterator

import numpy as np
import torch

from certified.mechanism import sampler


def choose(name: str | None) -> torch.device:
    """Return the named device or, without a name, the best there is."""
    if name is None:
        return _best()
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:  # Each kind of device has its own.
        reason = str(error).splitlines()[0][:200]
        raise ValueError(f"device {name!r} cannot be used: {reason}") from error


def _best() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    if torch.backends.mps.is_available():
        return torch.device("mps")
    return torch.device("cpu")


def double(tensor: torch.Tensor) -> torch.Tensor:
    """Convert to float64. Apple's GPUs lack it, so their tensors move to the CPU."""
    if tensor.is_mps:
        tensor = tensor.cpu()
    return tensor.double()


def generator(seed: int, *key: object) -> np.random.Generator:
    """Return one stream for each key, so that a client's leaving does not disturb the others' draws."""
    source = sampler.entropy(seed, *key)
    return np.random.default_rng(int.from_bytes(source(16)))


@contextlib.contextmanager
def seeded(device: torch.device, seed: int) -> Iterator[None]:
    """Make dropout and cuDNN repeat, and leave the caller's generators as they were."""
    with contextlib.ExitStack() as stack:
        if device.type == "cpu":
            stack.enter_context(torch.random.fork_rng([], device_type="cuda"))
        else:
            stack.enter_context(torch.random.fork_rng([device], device_type=device.type))
            seeded_state = torch.Generator(device).manual_seed(seed).get_state()
            torch.get_device_module(device).set_rng_state(seeded_state, device)
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            stack.enter_context(torch.backends.cudnn.flags(enabled=True, deterministic=True))
        yield
