"""A user's module, seen as one vector of weights."""

import contextlib
import copy
import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from empirical.engine import devices
from empirical.engine.losses import Slope
from empirical.engine.modules import NORMALISERS, owner_of, watching
from empirical.engine.tracing import Recorder

# A module raises one of these for inputs that it cannot take.
_UNFIT_INPUT = (RuntimeError, TypeError, IndexError)
_EXAMPLE_RECORDS = 3
_STATISTICS_BATCH = 128


class Network:
    """A working copy of `template`, for records of one `shape`. The template is never changed.

    Its weights are one vector: the trainable parameters, and then the buffers that training changes.

    Attributes
    ----------
    size : int
        The number of trainable parameters.
    initial : Tensor
        The template's weights.
    classes : int
        The number of logits.
    buffers : list of str
        The names of the buffers among the weights.
    normalisers : dict
        The layers that keep running statistics, by name.
    chain : list of Layer, or None
        The layers, if the network is a chain that `batched_mlp` can run.
    chunk : int
        The number of records to take at a time where the batch size is free.
    gradients : int
        The number of per-record gradients taken so far.
    """

    @torch.inference_mode(False)
    def __init__(self, template: nn.Module, shape: tuple[int, ...], device: torch.device) -> None:
        self.template = template
        self.shape = shape
        self.device = device
        self.gradients = 0
        self.module = copy.deepcopy(template).to(device)
        # A network may keep some layers in evaluation mode, and their statistics then stay as they are.
        self.module.train()
        self.parameters = [parameter for parameter in self.module.parameters() if parameter.requires_grad]
        self.size = sum(parameter.numel() for parameter in self.parameters)
        self.dtype = self.parameters[0].dtype
        self.normalisers: dict[str, Any] = {
            name: layer
            for name, layer in self.module.named_modules()
            if isinstance(layer, NORMALISERS) and layer.training and getattr(layer, "running_mean", None) is not None
        }
        self._embeddings = [
            layer for layer in self.module.modules() if isinstance(layer, nn.Embedding | nn.EmbeddingBag)
        ]

        before = {name: buffer.clone() for name, buffer in self.module.named_buffers()}
        self._inspect()
        changing = [
            name
            for name, old in before.items()
            if owner_of(name) in self.normalisers or not torch.equal(old, self.module.get_buffer(name))
        ]
        self.buffers = [name for name in changing if before[name].is_floating_point()]
        self._counters = {name: before[name] for name in changing if name not in self.buffers}
        initial_buffers = [before[name] for name in self.buffers]
        self.initial = flatten([*self.parameters, *initial_buffers]).to(self.dtype)

        if self.chain:
            self.chunk = 2048
        elif device.type == "cpu":
            self.chunk = 64  # A convolution's activations should stay in the cache.
        else:
            self.chunk = 512

    def _inspect(self) -> None:
        """Find the network's type of input, its classes and its chain, from one pass in training mode."""
        candidates = [self.dtype]
        if self._embeddings:
            candidates.append(torch.int64)
        for dtype in candidates:
            self.input_dtype = dtype
            self.example = torch.ones((_EXAMPLE_RECORDS, *self.shape), dtype=dtype, device=self.device)
            try:
                with devices.seeded(self.device, 0), torch.enable_grad():
                    self._prefer_channels_last()
                    self.module.train()
                    with Recorder() as recorder:
                        logits = self.module(self.example)
                break
            except _UNFIT_INPUT as error:
                if dtype == candidates[-1]:
                    raise ValueError(f"the network cannot take records of shape {self.shape}: {error}") from error
        if not isinstance(logits, Tensor) or logits.ndim != 2 or len(logits) != _EXAMPLE_RECORDS or logits.shape[1] < 2:
            raise ValueError("the network must return logits of shape (records, classes), for two classes or more")
        self.classes = logits.shape[1]
        self.chain = recorder.chain(self.example, logits, self.parameters)

    def _prefer_channels_last(self) -> None:
        """Give convolutions their faster layout, unless the network then fails, as it does if it calls `view`."""
        layers = [layer for layer in self.module.modules() if type(layer) is nn.Conv2d]
        if not layers or any(map(_unsafe_in_channels_last, layers)):
            return
        for layout in (torch.channels_last, torch.contiguous_format):
            for layer in layers:
                layer.to(memory_format=layout)
            self.module.eval()
            with contextlib.suppress(*_UNFIT_INPUT):
                self.module(self.example)
                return

    def renew(self) -> None:
        """Start from a new working copy, since a module may keep its last inputs."""
        fresh = Network(self.template, self.shape, self.device)
        fresh.gradients = self.gradients
        vars(self).update(vars(fresh))

    def check_tokens(self, rows: Tensor) -> None:
        """Refuse rows that would index outside an embedding."""

        def check(layer: Any, inputs: tuple[Tensor, ...]) -> None:
            if inputs and ((inputs[0] < 0) | (inputs[0] >= layer.num_embeddings)).any():
                raise ValueError(f"a record has a token outside an embedding's 0 to {layer.num_embeddings - 1}")

        if self._embeddings:
            with watching(self._embeddings, check):
                self.module.eval()
                self.logits(None, rows)

    def split(self, weights: Tensor) -> list[Tensor]:
        """Return views of `weights` in the parameters' shapes, after any leading axes."""
        sizes = [parameter.numel() for parameter in self.parameters]
        pieces = weights[..., : self.size].split(sizes, -1)
        leading = weights.shape[:-1]
        return [piece.view(leading + parameter.shape) for piece, parameter in zip(pieces, self.parameters, strict=True)]

    @torch.no_grad()
    def load(self, weights: Tensor, *, training: bool = False) -> nn.Module:
        """Put these weights in the module, set its mode, and return it."""
        tensors = self._tensors()
        pieces = weights.split([tensor.numel() for tensor in tensors])
        for tensor, piece in zip(tensors, pieces, strict=True):
            tensor.copy_(piece.view(tensor.shape))
        for name, value in self._counters.items():
            self.module.get_buffer(name).copy_(value)
        return self.module.train(training)

    def dump(self) -> Tensor:
        """Return the weights that the module has now."""
        return flatten(self._tensors()).to(self.dtype)

    def _tensors(self) -> list[Tensor]:
        return [*self.parameters, *map(self.module.get_buffer, self.buffers)]

    def moved(self, weights: Tensor, change: Tensor) -> Tensor:
        """Return new weights, with `change` added to the trainable parameters."""
        return torch.cat([weights[: self.size] + change, weights[self.size :]])

    @torch.no_grad()
    def logits(self, weights: Tensor | None, rows: Tensor) -> Tensor:
        """Return the logits under `weights` or, given None, under those that are loaded."""
        if weights is not None:
            self.load(weights)
        if len(rows) == 0:
            return self.initial.new_empty(0, self.classes)
        return torch.cat([self.module(batch).reshape(-1, self.classes) for batch in rows.split(self.chunk)])

    @torch.enable_grad()
    def backward(
        self, rows: Tensor, targets: Tensor, shares: Tensor, slope: Slope, *, graph: bool = False
    ) -> tuple[Tensor, ...]:
        """Return the loaded module's gradient of Σ share × loss, for each parameter. With `graph` it is differentiable."""
        self.gradients += len(rows)
        with self._differentiable_kernels():
            logits = self.module(rows).reshape(-1, self.classes)
        slopes = slope(logits if graph else logits.detach(), targets) * shares[:, None]
        gradients = torch.autograd.grad(logits, self.parameters, slopes, create_graph=graph, materialize_grads=True)
        return tuple(gradient.to_dense() for gradient in gradients)

    def _differentiable_kernels(self) -> contextlib.AbstractContextManager[Any]:
        """Turn cuDNN off where needed: it differentiates a recurrent layer in training mode only."""
        evaluating_on_cuda = self.device.type == "cuda" and not self.module.training
        if evaluating_on_cuda and any(isinstance(layer, nn.RNNBase) for layer in self.module.modules()):
            return torch.backends.cudnn.flags(enabled=False)
        return contextlib.nullcontext()

    @torch.no_grad()
    def renormalised(self, weights: Tensor, rows: Tensor) -> Tensor:
        """Return new weights, with the normalisation layers' running statistics taken afresh from `rows`."""
        if not self.normalisers:
            return weights
        self.load(weights)
        momenta = {layer: layer.momentum for layer in self.normalisers.values()}
        try:
            for layer in momenta:
                layer.train()
                layer.reset_running_stats()
            if len(rows) > 1:  # One record has no batch statistics.
                batches = rows.tensor_split(math.ceil(len(rows) / _STATISTICS_BATCH))
                for count, batch in enumerate(batches, 1):
                    for layer in momenta:
                        layer.momentum = 1 / count  # This gives every batch the same weight.
                    self.module(batch)
        finally:
            for layer, momentum in momenta.items():
                layer.momentum = momentum
        return self.dump()


def _unsafe_in_channels_last(layer: nn.Conv2d) -> bool:
    """In that layout, the CPU's backward pass of a strided 1 × 1 convolution on few channels corrupts memory (torch 2.13)."""
    return max(layer.kernel_size) == 1 and max(layer.stride) > 1 and layer.in_channels < 16 * layer.groups


def flatten(tensors: Iterable[Tensor]) -> Tensor:
    """Join the tensors' values in one vector, which has no gradient."""
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors])
