"""A convolution as a matrix product: the patches of its input, in pieces of bounded size."""

import math
from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

# This many numbers of the patch matrix exist at a time.
PIECE = 2**21


def patches_of(layer: Any, batch: Tensor) -> Iterator[Tensor]:
    """Yield the vectors that a linear or convolutional layer multiplies by its weights.

    Each piece has shape (groups, patches, length), with a patch's entries in the order of the layer's weights.
    """
    if isinstance(layer, nn.Linear):
        inputs = batch.reshape(1, -1, layer.in_features)
        yield from inputs.split(max(PIECE // layer.in_features, 1), 1)
        return
    axes = len(layer.kernel_size)
    spans = [gap * (size - 1) + 1 for gap, size in zip(layer.dilation, layer.kernel_size, strict=True)]
    images = batch.reshape(-1, *batch.shape[-axes - 1 :])
    windows = _padded(layer, images, spans)
    for axis in range(axes):
        windows = windows.unfold(2 + axis, spans[axis], layer.stride[axis])
        windows = windows[..., :: layer.dilation[axis]]
    # The axes are now the records, the positions, the channels and the kernel's.
    windows = windows.movedim(1, 1 + axes)
    length = layer.weight[0].numel()
    for piece in _pieces(windows, axes + 1):
        yield piece.reshape(-1, layer.groups, length).transpose(0, 1)


def _padded(layer: Any, images: Tensor, spans: list[int]) -> Tensor:
    """Pad the images as the layer does. `spans` has the dilated kernel's extent on each axis."""
    if layer.padding == "valid":
        return images
    margins = []
    for axis in reversed(range(len(spans))):
        if layer.padding == "same":
            margins += [(spans[axis] - 1) // 2, spans[axis] // 2]
        else:
            margins += [layer.padding[axis], layer.padding[axis]]
    mode = "constant" if layer.padding_mode == "zeros" else layer.padding_mode
    return functional.pad(images, margins, mode)


def _pieces(view: Tensor, axes: int) -> Iterator[Tensor]:
    """Yield views of at most PIECE numbers, cut along the first `axes` axes."""
    item_size = math.prod(view.shape[1:])
    if item_size <= PIECE or axes == 1:
        yield from view.split(max(PIECE // item_size, 1))
    else:
        for item in view:
            yield from _pieces(item, axes - 1)
