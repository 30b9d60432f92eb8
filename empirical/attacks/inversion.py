"""Model inversion (Fredrikson et al. 2015), with the changes of Graves, Nagisetty and Ganesh."""

from typing import Any

import numpy as np
import torch
from scipy import ndimage

from certified.errors import integer, real
from empirical.release import Release


@torch.inference_mode(False)
@torch.enable_grad()
def invert(
    release: Release,
    label: int,
    *,
    steps: int = 1000,
    distance: float = 0.15,
    filter_every: int = 500,
    count: int = 4,
    seed: int = 0,
) -> Any:
    """`count` inputs in [0, 1] that the network takes for class `label`, each descended to from slight noise.

    The steps are of equal length, and add up to `distance` for each pixel, in root mean square. Images pass through
    a 3 × 3 median filter every `filter_every` steps.
    """
    steps, filter_every = integer("steps", steps, 1, 10**6), integer("filter_every", filter_every, 1, 10**9)
    start = 0.05 * np.random.default_rng(seed).random((integer("count", count, 1, 1000), *release.shape))
    module, length = release.module().requires_grad_(False), real("distance", distance) * start[0].size ** 0.5 / steps
    images = torch.from_numpy(start).to(next(module.parameters()))
    others = np.arange(classes := release.decision_function(start).shape[1]) != integer("label", label, 0, classes - 1)
    for step in range(steps):
        if step and step % filter_every == 0 and images.ndim == 4:
            images = torch.from_numpy(ndimage.median_filter(images.cpu().numpy(), (1, 1, 3, 3))).to(images)
        logits = module(images.requires_grad_())
        # The log-odds, whose gradient points as the cross-entropy's does and never underflows.
        (slope,) = torch.autograd.grad((logits[:, label] - logits[:, others].logsumexp(1)).sum(), images)
        slope = torch.nn.functional.normalize(slope.flatten(1)).view_as(images)
        images = (images.detach() + length * slope).clamp(0, 1)
    return images.cpu().numpy()
