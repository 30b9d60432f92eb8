"""A user's module, seen as one vector of weights."""

import contextlib
import copy
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from empirical.engine import devices
from empirical.engine.batched_mlp import Recorder
from empirical.engine.losses import Slope

NORMALISERS = (
    *(nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.InstanceNorm1d, nn.InstanceNorm2d, nn.InstanceNorm3d),
    *(nn.LayerNorm, nn.GroupNorm, nn.RMSNorm),
)


def private_copy(module: object) -> nn.Module:
    """Checked, and on the CPU."""
    if not isinstance(module, nn.Module):
        raise ValueError(f"network must be an instance of torch.nn.Module, not {module!r}")
    if any(map(nn.parameter.is_lazy, module.parameters())):
        raise ValueError("the network has lazy layers; run one batch through it first")
    kinds = {parameter.dtype for parameter in module.parameters() if parameter.requires_grad}
    if kinds not in ({torch.float32}, {torch.float64}):
        raise ValueError("the network needs trainable parameters that are all float32 or all float64")
    try:
        return copy.deepcopy(module).cpu()
    except RuntimeError as error:
        raise ValueError(
            "the network cannot be copied, as it holds computed tensors; remove any pruning or old-style weight_norm"
        ) from error


def describe(name: str, layer: nn.Module) -> str:
    return f"layer {name!r} ({type(layer).__name__})" if name else f"the network itself ({type(layer).__name__})"


class Network:
    """A working copy of `template`, for records of one `shape`. The template is never changed.

    The weights are the `size` trainable parameters, then the buffers that training changes.
    `gradients` counts the per-record gradients taken so far.
    """

    @torch.inference_mode(False)
    def __init__(self, template: nn.Module, shape: tuple[int, ...], device: torch.device) -> None:
        self.template, self.shape, self.device, self.gradients = template, shape, device, 0
        self.module = copy.deepcopy(template).to(device)
        self.module.train()  # a network may keep some layers in evaluation mode, and their statistics then stay
        self.parameters = [parameter for parameter in self.module.parameters() if parameter.requires_grad]
        self.size, self.dtype = sum(map(Tensor.numel, self.parameters)), self.parameters[0].dtype
        self.normalisers: dict[str, Any] = {
            name: layer
            for name, layer in self.module.named_modules()
            if isinstance(layer, NORMALISERS) and layer.training and getattr(layer, "running_mean", None) is not None
        }
        before = {name: buffer.clone() for name, buffer in self.module.named_buffers()}
        self._inspect()
        moving = [
            name
            for name, old in before.items()
            if name.rpartition(".")[0] in self.normalisers or not torch.equal(old, self.module.get_buffer(name))
        ]
        self.buffers = [name for name in moving if before[name].is_floating_point()]
        self._counters = {name: before[name] for name in moving if name not in self.buffers}
        self.initial = flatten([*self.parameters, *(before[name] for name in self.buffers)]).to(self.dtype)
        # Records at a time where the batch size is free. A convolution's activations should stay in the cache.
        self.chunk = 2048 if self.chain else 64 if device.type == "cpu" else 512

    def _inspect(self) -> None:
        """Find what the network does from one pass in training mode."""
        self._embeddings = [each for each in self.module.modules() if isinstance(each, nn.Embedding | nn.EmbeddingBag)]
        kinds = [self.dtype, torch.int64] if self._embeddings else [self.dtype]
        for self.input_dtype in kinds:
            self.example = torch.ones((3, *self.shape), dtype=self.input_dtype, device=self.device)
            try:
                with devices.seeded(self.device, 0), torch.enable_grad():
                    self._prefer_channels_last()
                    self.module.train()
                    with Recorder() as recorder:
                        logits = self.module(self.example)
                break
            except (RuntimeError, TypeError, IndexError) as error:
                if self.input_dtype == kinds[-1]:
                    raise ValueError(f"the network cannot take records of shape {self.shape}: {error}") from error
        if not isinstance(logits, Tensor) or logits.ndim != 2 or len(logits) != 3 or logits.shape[1] < 2:
            raise ValueError("the network must return logits of shape (records, classes), for two classes or more")
        self.classes, self.chain = logits.shape[1], recorder.chain(self.example, logits, self.parameters)

    def _prefer_channels_last(self) -> None:
        """Convolutions are faster so, but a network that calls `view` on their output cannot have it."""
        layers = [layer for layer in self.module.modules() if type(layer) is nn.Conv2d]
        # In that layout, the CPU's backward pass of a strided 1 × 1 convolution on few channels corrupts memory (torch 2.13).
        if any(
            max(each.kernel_size) == 1 < max(each.stride) and each.in_channels < 16 * each.groups for each in layers
        ):
            return
        for layout in (torch.channels_last, torch.contiguous_format) if layers else ():
            for layer in layers:
                layer.to(memory_format=layout)  # type: ignore[call-overload]
            with contextlib.suppress(RuntimeError, TypeError, IndexError):
                self.module.eval()(self.example)
                return

    def renew(self) -> None:
        """Start from a new working copy, since a module may keep its last inputs."""
        vars(self).update(vars(Network(self.template, self.shape, self.device)), gradients=self.gradients)

    def check_tokens(self, rows: Tensor) -> None:
        def check(layer: Any, inputs: tuple[Tensor, ...]) -> None:
            if inputs and ((inputs[0] < 0) | (inputs[0] >= layer.num_embeddings)).any():
                raise ValueError(f"a record has a token outside an embedding's 0 to {layer.num_embeddings - 1}")

        if self._embeddings:
            with watching(self._embeddings, check):
                self.module.eval()
                self.logits(None, rows)

    def split(self, weights: Tensor) -> list[Tensor]:
        """Views in the parameters' shapes, after any leading axes."""
        pieces = weights[..., : self.size].split([parameter.numel() for parameter in self.parameters], -1)
        return [
            piece.unflatten(-1, each.shape) if each.ndim else piece[..., 0]
            for piece, each in zip(pieces, self.parameters, strict=True)
        ]

    @torch.no_grad()
    def load(self, weights: Tensor, *, training: bool = False) -> nn.Module:
        tensors = self._tensors()
        for tensor, piece in zip(tensors, weights.split([each.numel() for each in tensors]), strict=True):
            tensor.copy_(piece.view(tensor.shape))
        for name, value in self._counters.items():
            self.module.get_buffer(name).copy_(value)
        return self.module.train(training)

    def dump(self) -> Tensor:
        return flatten(self._tensors()).to(self.dtype)

    def _tensors(self) -> list[Tensor]:
        return [*self.parameters, *map(self.module.get_buffer, self.buffers)]

    def moved(self, weights: Tensor, change: Tensor) -> Tensor:
        """With `change` added to the parameters."""
        return torch.cat([weights[: self.size] + change, weights[self.size :]])

    @torch.no_grad()
    def logits(self, weights: Tensor | None, rows: Tensor) -> Tensor:
        """Under `weights`, or those that are loaded."""
        module = self.module if weights is None else self.load(weights)
        if len(rows) == 0:
            return self.initial.new_empty(0, self.classes)
        return torch.cat([module(some).reshape(-1, self.classes) for some in rows.split(self.chunk)])

    @torch.enable_grad()
    def backward(
        self, rows: Tensor, targets: Tensor, shares: Tensor, slope: Slope, *, graph: bool = False
    ) -> tuple[Tensor, ...]:
        """The loaded module's gradient of Σ share × loss, for each parameter. With `graph` it is differentiable."""
        self.gradients += len(rows)
        with torch.backends.cudnn.flags(enabled=False) if self._needs_plain_kernels() else contextlib.nullcontext():
            logits = self.module(rows).reshape(-1, self.classes)
        slopes = slope(logits if graph else logits.detach(), targets) * shares[:, None]
        found = torch.autograd.grad(logits, self.parameters, slopes, create_graph=graph, materialize_grads=True)
        return tuple(each.to_dense() for each in found)

    def _needs_plain_kernels(self) -> bool:
        """cuDNN differentiates a recurrent layer in training mode only."""
        layers = self.module.modules() if self.device.type == "cuda" and not self.module.training else ()
        return any(isinstance(layer, nn.RNNBase) for layer in layers)

    @torch.no_grad()
    def renormalised(self, weights: Tensor, rows: Tensor) -> Tensor:
        """With the normalisation layers' running statistics taken afresh from `rows`."""
        if not self.normalisers:
            return weights
        module, layers = self.load(weights), self.normalisers.values()
        momenta = [layer.momentum for layer in layers]
        try:
            for layer in layers:
                layer.train().reset_running_stats()
            for count, some in enumerate(rows.tensor_split(-(-len(rows) // 128)) if len(rows) > 1 else (), 1):
                for layer in layers:
                    layer.momentum = 1 / count
                module(some)
        finally:
            for layer, momentum in zip(layers, momenta, strict=True):
                layer.momentum = momentum
        return self.dump()


@contextlib.contextmanager
def watching(layers: Iterable[nn.Module], hook: Any, *, with_kwargs: bool = False) -> Iterator[None]:
    """Call `hook` before each of these layers."""
    with contextlib.ExitStack() as stack:
        for layer in layers:
            stack.enter_context(layer.register_forward_pre_hook(hook, with_kwargs=with_kwargs))
        yield


def flatten(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors])
