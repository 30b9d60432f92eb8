"""The papers' networks. `shape` is one record's, such as (1, 28, 28), and `seed` draws the initial weights."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from empirical.engine.devices import seeded

_CPU = torch.device("cpu")


def mlp(shape: Sequence[int], classes: int, hidden: Sequence[int] = (200, 100), *, seed: int = 0) -> nn.Sequential:
    with seeded(_CPU, seed):
        return nn.Sequential(nn.Flatten(), *_dense([math.prod(shape), *hidden, classes]))


def cnn(shape: Sequence[int], classes: int, *, seed: int = 0) -> nn.Sequential:
    """Two layers of 64 filters of 5 × 5, each pooled, then 800 and 500 units. Small images are padded."""
    channels, *sides = _image(shape)
    padding = 0 if min(sides) >= 16 else 2
    layers: list[nn.Module] = []
    with seeded(_CPU, seed):
        for inputs in (channels, 64):
            # Pooling commutes with ReLU, and leaves it a quarter of the work.
            layers += [nn.Conv2d(inputs, 64, 5, padding=padding), nn.MaxPool2d(2), nn.ReLU()]
            sides = [(side + 2 * padding - 4) // 2 for side in sides]
        layers += [nn.Flatten(), *_dense([64 * math.prod(sides), 800, 500, classes])]
        for layer in layers:
            if isinstance(
                layer, nn.Conv2d | nn.Linear
            ):  # PyTorch's own start is too small for five layers under plain SGD
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        return nn.Sequential(*layers)


def resnet(shape: Sequence[int], classes: int, width: int = 20, *, seed: int = 0) -> nn.Sequential:
    """ResNet-18 for small images. The full network has a `width` of 64."""
    with seeded(_CPU, seed):
        layers = [*_normalised(_image(shape)[0], width, 3, 1), nn.ReLU()]
        for stage in range(4):
            wide = width << stage
            layers += [Residual(wide // 2, wide, 2) if stage else Residual(wide, wide, 1), Residual(wide, wide, 1)]
        return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8 * width, classes))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            *_normalised(inputs, outputs, 3, stride), nn.ReLU(), *_normalised(outputs, outputs, 3, 1)
        )
        self.shortcut = nn.Sequential(*_normalised(inputs, outputs, 1, stride) if stride > 1 else ())

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.body(x) + self.shortcut(x))


def _dense(widths: list[int]) -> list[nn.Module]:
    layers: list[nn.Module] = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return layers[:-1]


def _normalised(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)]


def _image(shape: Sequence[int]) -> Sequence[int]:
    if len(shape) != 3 or min(shape[1:]) < 4:
        raise ValueError(
            f"this network takes images of shape (channels, height, width), 4 × 4 or more, not {tuple(shape)}"
        )
    return shape
