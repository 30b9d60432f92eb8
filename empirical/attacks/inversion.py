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
    """Find inputs that a network takes for a class, by gradient ascent from slight noise.

    Parameters
    ----------
    release : empirical.Release
        The network to attack.
    label : int
        The class's number.
    steps : int, default=1000
        The number of steps, which are of equal length.
    distance : float, default=0.15
        What the steps add up to for each pixel, in root mean square.
    filter_every : int, default=500
        Images pass through a 3 × 3 median filter after this many steps.
    count : int, default=4
        The number of inputs to find.
    seed : int, default=0
        It draws the starting noise.

    Returns
    -------
    ndarray of shape (count, ...)
        Records with values in [0, 1].

    Examples
    --------
    >>> import empirical
    >>> from empirical import attacks, data, networks
    >>> digits = data.load("digits")
    >>> model = empirical.Retrain(networks.mlp(digits.shape, 10), epochs=2).fit(digits.X, digits.y)
    >>> attacks.invert(model.release_, label=3, steps=50).shape
    (4, 1, 8, 8)
    """
    steps = integer("steps", steps, 1, 10**6)
    filter_every = integer("filter_every", filter_every, 1, 10**9)
    count = integer("count", count, 1, 1000)
    start = 0.05 * np.random.default_rng(seed).random((count, *release.shape))
    step_length = real("distance", distance) * start[0].size ** 0.5 / steps
    classes = release.decision_function(start).shape[1]
    others = np.arange(classes) != integer("label", label, 0, classes - 1)
    module = release.module().requires_grad_(False)
    images = torch.from_numpy(start).to(next(module.parameters()))
    for step in range(steps):
        if step > 0 and step % filter_every == 0 and images.ndim == 4:
            filtered = ndimage.median_filter(images.cpu().numpy(), (1, 1, 3, 3))
            images = torch.from_numpy(filtered).to(images)
        logits = module(images.requires_grad_())
        # The log-odds' gradient points as the cross-entropy's does, and never underflows.
        log_odds = logits[:, label] - logits[:, others].logsumexp(1)
        (gradient,) = torch.autograd.grad(log_odds.sum(), images)
        direction = torch.nn.functional.normalize(gradient.flatten(1)).view_as(images)
        images = (images.detach() + step_length * direction).clamp(0, 1)
    return images.cpu().numpy()
