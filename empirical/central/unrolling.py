"""Single-gradient unlearning and its two errors (Thudi, Deza, Chandrasekaran and Papernot 2022)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import attention

from certified.errors import integer, real
from certified.lifecycle.inputs import Id
from certified.lifecycle.lock import exclusive
from empirical.central.sgd import Central
from empirical.engine import losses
from empirical.engine.flat_network import Network, flatten
from empirical.engine.training import Lesson
from empirical.lifecycle.records import Records
from empirical.lifecycle.state import State

NEVER = np.iinfo(np.int64).max


@dataclass(eq=False, kw_only=True)
class UnrollingSGD(Central):
    """A deletion adds back (η m / b) ∇L(w₀, x) for a record x that was seen m times in batches of b.

    `sd_strength` is the SD loss's γ. The Hessian is measured `curvature_samples` times an epoch, for
    `unlearning_error`.
    """

    sd_strength: float = 0.0
    curvature_samples: int = 1

    _remembers: ClassVar[bool] = True
    _fixed: ClassVar[tuple[str, ...]] = (
        "learning_rate",
        "batch_size",
        "loss",
        "random_state",
        "sd_strength",
        "curvature_samples",
    )

    def _check_settings(self) -> None:
        super()._check_settings()
        self.sd_strength = real("sd_strength", self.sd_strength, closed=True)
        self.curvature_samples = integer("curvature_samples", self.curvature_samples, 0, 10**6)

    @property
    def _slope(self) -> losses.Slope:
        return losses.with_deviation(super()._slope, self.sd_strength)

    def _welcome(self, state: State, new: dict[Id, int], **marks: Any) -> State:
        # By serial number: the sum of a record's steps η/b, and the epochs at which it came and went.
        fresh = {"exposure": 0.0, "joined": state.passes, "left": NEVER}
        state = state if state.memory else state.remembering({"steps": np.array(0), "curvature": np.empty(0)})
        return state.remembering(
            {
                name: np.r_[state.memory.get(name, np.full(0, value)), np.full(len(new), value)]
                for name, value in fresh.items()
            }
        )

    def _parts(self, lesson: Lesson) -> Iterator[Lesson]:
        count = min(max(self.curvature_samples, 1), len(lesson.rows))
        for number, arrays in enumerate(zip(*(np.array_split(each, count) for each in lesson[:3]), strict=True)):
            yield Lesson(arrays[0], arrays[1], arrays[2], lesson.seed + number)

    def _pass(self, state: State) -> State:
        records, memory, found = state.records, state.memory, []
        lesson = self._lesson(state, records.labels)
        for part in self._parts(lesson):
            state = self._study(state, part, records.slots)
            if self.curvature_samples:
                batch = part.rows[-1, part.shares[-1] > 0]
                labels = torch.as_tensor(records.labels[batch], device=self._device)
                found.append(top_singular_value(state.network, state.weights, records.rows(batch), labels, self._slope))
        exposure = memory["exposure"].copy()
        exposure[records.owners] += self.learning_rate * np.bincount(lesson.rows.ravel(), lesson.shares.ravel())
        steps, curvature = np.array(memory["steps"] + len(lesson.rows)), np.r_[memory["curvature"], found]
        return state.remembering({"exposure": exposure, "steps": steps, "curvature": curvature})

    def _forget(self, state: State, gone: Records) -> State:
        network, left = state.network, state.memory["left"].copy()
        network.load(state._replace(weights=network.initial).renormalised().weights)
        labels = torch.as_tensor(gone.labels, device=self._device)
        exposure = torch.as_tensor(state.memory["exposure"][gone.owners]).to(state.weights)
        change = torch.zeros_like(state.weights[: network.size])
        for rows, some, shares in zip(
            *(each.split(network.chunk) for each in (gone.rows(), labels, exposure)), strict=True
        ):
            change += flatten(network.backward(rows, some, shares, self._slope))
        left[gone.owners] = state.passes
        return state._replace(weights=network.moved(state.weights, change)).remembering({"left": left}).renormalised()

    @exclusive
    def verification_error(self) -> float:
        """|w″ − w′|, where w′ is trained from w₀ on the same batches with the deleted records left out of them."""
        state = self._current().state
        records, replay = state.records, state._replace(weights=state.network.initial)
        for epoch in range(state.passes if len(records) else 0):
            present = np.flatnonzero((state.memory["joined"] <= epoch) & (epoch < state.memory["left"]))
            now = np.minimum(np.searchsorted(records.owners, present), len(records) - 1)
            lesson = self._lesson(state._replace(passes=epoch), records.labels[now])
            lesson = lesson._replace(shares=lesson.shares * (records.owners[now] == present)[lesson.rows])
            for part in self._parts(lesson):
                replay = self._study(replay, part, records.slots[now])
        return float((state.weights - replay.weights)[: state.network.size].norm())

    @exclusive
    def unlearning_error(self) -> float:
        """η² (t − 1)/2 · |w_t − w₀| · σ_avg after t steps: a proxy for the verification error, and no bound on it."""
        state = self._current().state
        if len(state.memory["curvature"]) == 0:
            raise ValueError("the Hessian has not been measured; train with curvature_samples of 1 or more")
        moved = float((state.weights - state.network.initial)[: state.network.size].norm())
        return float(self.learning_rate**2 * (state.memory["steps"] - 1) / 2 * moved * state.memory["curvature"].mean())


@torch.enable_grad()
def top_singular_value(network: Network, weights: Tensor, rows: Tensor, labels: Tensor, slope: losses.Slope) -> float:
    """Of the mean loss's Hessian, by power iteration on Hessian-vector products."""
    network.load(weights)
    with attention.sdpa_kernel(attention.SDPBackend.MATH):  # the fused kernels have no second derivative
        gradients = network.backward(rows, labels, weights.new_full((len(rows),), 1 / len(rows)), slope, graph=True)
    gradient = torch.cat([each.reshape(-1) for each in gradients])
    vector, value = torch.randn(network.size, generator=torch.Generator().manual_seed(0)).to(weights), 0.0
    for _ in range(100):
        network.gradients += len(rows)
        try:
            products = torch.autograd.grad(
                gradient, network.parameters, vector / vector.norm(), retain_graph=True, materialize_grads=True
            )
        except NotImplementedError as error:
            raise ValueError(f"the network has no second derivative, so pass curvature_samples=0: {error}") from error
        vector, previous = flatten(products), value
        if (value := float(vector.norm())) - previous <= 1e-3 * value:
            break
    return value
