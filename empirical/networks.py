"""The networks of the papers' experiments. The unlearners take any other `torch.nn.Module` that returns logits too."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from empirical.engine.devices import seeded

__all__ = ["cnn", "mlp", "resnet"]

_CPU = torch.device("cpu")


def mlp(shape: Sequence[int], classes: int, hidden: Sequence[int] = (200, 100), *, seed: int = 0) -> nn.Sequential:
    """Build a multilayer perceptron with ReLU.

    Parameters
    ----------
    shape : sequence of int
        The shape of one record, such as (1, 28, 28).
    classes : int
        The number of logits.
    hidden : sequence of int, default=(200, 100)
        The widths of the hidden layers. With none, the model is linear.
    seed : int, default=0
        It draws the initial weights, and leaves PyTorch's own generator as it was.

    Returns
    -------
    torch.nn.Sequential

    Examples
    --------
    >>> import torch
    >>> from empirical import networks
    >>> networks.mlp((1, 28, 28), classes=10)(torch.zeros(5, 1, 28, 28)).shape
    torch.Size([5, 10])
    """
    with seeded(_CPU, seed):
        return nn.Sequential(nn.Flatten(), *_dense([math.prod(shape), *hidden, classes]))


def cnn(shape: Sequence[int], classes: int, *, seed: int = 0) -> nn.Sequential:
    """Build two pooled layers of 64 filters of 5 × 5, followed by layers of 800 and 500 units.

    Parameters
    ----------
    shape : sequence of int
        The shape of one image, (channels, height, width), with sides of 4 or more. Below 16, images are padded.
    classes : int
        The number of logits.
    seed : int, default=0
        It draws the initial weights, and leaves PyTorch's own generator as it was.

    Returns
    -------
    torch.nn.Sequential

    Examples
    --------
    >>> import torch
    >>> from empirical import networks
    >>> networks.cnn((1, 28, 28), classes=10)(torch.zeros(5, 1, 28, 28)).shape
    torch.Size([5, 10])
    """
    _require_image(shape)
    channels, *sides = shape
    padding = 0 if min(sides) >= 16 else 2
    layers: list[nn.Module] = []
    with seeded(_CPU, seed):
        for inputs in (channels, 64):
            # Pooling commutes with ReLU, and leaves it a quarter of the work.
            layers += [nn.Conv2d(inputs, 64, 5, padding=padding), nn.MaxPool2d(2), nn.ReLU()]
            sides = [(side + 2 * padding - 4) // 2 for side in sides]
        layers += [nn.Flatten(), *_dense([64 * math.prod(sides), 800, 500, classes])]
        # PyTorch's own initial weights are too small for five layers under plain SGD.
        for layer in layers:
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        return nn.Sequential(*layers)


def resnet(shape: Sequence[int], classes: int, width: int = 20, *, seed: int = 0) -> nn.Sequential:
    """Build ResNet-18 for small images, with batch normalisation.

    Parameters
    ----------
    shape : sequence of int
        The shape of one image, (channels, height, width), with sides of 4 or more.
    classes : int
        The number of logits.
    width : int, default=20
        The channels of the first stage. Each later stage doubles them. The full network has 64.
    seed : int, default=0
        It draws the initial weights, and leaves PyTorch's own generator as it was.

    Returns
    -------
    torch.nn.Sequential

    Examples
    --------
    >>> from empirical import networks
    >>> network = networks.resnet((3, 32, 32), classes=10, width=64)
    >>> sum(parameter.numel() for parameter in network.parameters())
    11173962
    """
    _require_image(shape)
    with seeded(_CPU, seed):
        layers = [*_normalised_convolution(shape[0], width, kernel=3, stride=1), nn.ReLU()]
        inputs = width
        for stride in (1, 2, 2, 2):
            outputs = inputs * stride
            layers += [Residual(inputs, outputs, stride), Residual(outputs, outputs, stride=1)]
            inputs = outputs
        return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, classes))


class Residual(nn.Module):
    """ResNet's basic block: two 3 × 3 convolutions, added to a shortcut."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *_normalised_convolution(inputs, outputs, kernel=3, stride=stride),
            nn.ReLU(),
            *_normalised_convolution(outputs, outputs, kernel=3, stride=1),
        )
        self.shortcut = nn.Sequential()
        if stride > 1:
            self.shortcut.extend(_normalised_convolution(inputs, outputs, kernel=1, stride=stride))

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.body(x) + self.shortcut(x))


def _dense(widths: list[int]) -> list[nn.Module]:
    """Return linear layers of these widths, with ReLU between them."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return layers[:-1]


def _normalised_convolution(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False), nn.BatchNorm2d(outputs)]


def _require_image(shape: Sequence[int]) -> None:
    if len(shape) != 3 or min(shape[1:]) < 4:
        raise ValueError(
            f"this network takes images of shape (channels, height, width), 4 × 4 or more, not {tuple(shape)}"
        )
