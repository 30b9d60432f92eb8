"""What can be said exactly about the empirical unlearners. torch is imported only when a claim runs."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

import empirical
from proofs_check.checking.claim import EXAMPLE, VIOLATED, Claim, Comparison
from proofs_check.checking.search import claim

SEEDS = st.integers(0, 999)
CONVOLUTIONS = st.fixed_dictionaries(
    {
        "kernel_size": st.tuples(st.integers(3, 4), st.integers(3, 4)),
        "stride": st.integers(1, 3),
        "padding": st.integers(0, 1),
        "dilation": st.integers(1, 2),
        "groups": st.integers(1, 2),
        "bias": st.booleans(),
        "padding_mode": st.sampled_from(["zeros", "reflect", "circular"]),
    }
)


@claim(
    "sfu-outputs",
    "At full energy, SFU leaves the outputs on the sampled records as they were.",
    source="Li et al. 2023",
    cases=st.tuples(st.none() | CONVOLUTIONS, SEEDS),
    examples=30,
    needs="torch",
)
def sfu_outputs(case: tuple[dict[str, Any] | None, int]) -> Comparison:
    import torch
    from torch import nn

    from empirical.engine.devices import seeded

    convolution, seed = case
    shape = (12, 7, 7)
    with seeded(torch.device("cpu"), seed):
        first = [] if convolution is None else [nn.Conv2d(12, 4, **convolution), nn.GroupNorm(2, 4), nn.Tanh()]
        width = nn.Sequential(*first)(torch.ones(1, *shape)).numel()
        network = nn.Sequential(*first, nn.Flatten(), nn.Linear(width, 8), nn.Tanh(), nn.Linear(8, 3)).double()
    X = np.random.default_rng(seed).normal(size=(6, *shape))
    model = empirical.SFU(network, rounds=2, energy=1, ascent_steps=3, device="cpu", random_state=seed)
    before = model.fit(X, [0, 0, 0, 0, 1, 2], clients=[0, 0, 0, 0, 1, 2]).release_.decision_function(X)
    moved = np.abs(model.delete([0]).decision_function(X) - before)
    # Standing still would be no evidence.
    return Comparison(moved[4:].max(), 1e-6 * moved[:4].max(), 0 if moved[:4].max() > 0.01 else math.inf)


class Unlearned(NamedTuple):
    model: Any
    remainder: Any  # its weights, less those of training without the batch
    predicted: Any  # (I − Π_{i>step}(I − ηH_i)) η g


class Quadratic(NamedTuple):
    """One epoch of a linear network under the squared loss, from which one batch is then deleted."""

    steps: int
    batch_size: int
    rate: float
    seed: int

    def unlearn(self, method: Any, step: int, **settings: Any) -> Unlearned:
        """Train with `method`, delete the batch of this step, and work out by hand what should remain."""
        from empirical import networks
        from empirical.engine import devices
        from empirical.engine.training import Batches

        rng = np.random.default_rng(self.seed)
        size = self.steps * self.batch_size
        X = rng.normal(size=(size, 3))
        y = rng.integers(2, size=size)
        network = networks.mlp([3], 2, (), seed=self.seed).double()
        training = {"epochs": 1, "batch_size": self.batch_size, "learning_rate": self.rate, "random_state": self.seed}
        model = method(network, loss="squared", device="cpu", **training, **settings).fit(X, y)
        batches = Batches.shuffled(np.arange(size), y, self.batch_size, devices.generator(self.seed, "batches", 0)).rows

        def matrix(params: Any) -> Any:
            return np.vstack([params[:6].reshape(2, 3).T, params[6:]])

        weights = matrix(np.concatenate([each.detach().numpy().ravel() for each in network.parameters()]))
        update = carried = 0 * weights
        for number, batch in enumerate(batches):
            rows = np.c_[X[batch], np.ones(len(batch))]
            descent = self.rate * rows.T @ (rows @ weights - np.eye(2)[y[batch]]) / len(batch)
            if number == step:
                update = carried = descent
            else:
                weights = weights - descent
                carried = carried - self.rate * rows.T @ rows @ carried / len(batch)
        release = model.delete(batches[step])
        return Unlearned(model, remainder=matrix(release.params) - weights, predicted=update - carried)


QUADRATICS = st.builds(Quadratic, st.integers(2, 8), st.integers(1, 4), st.floats(0.01, 0.2), SEEDS)


@claim(
    "unrolling-identity",
    "On a quadratic, unlearning the first batch by its single gradient g leaves w″ − w′ = (I − Π(I − ηHᵢ)) η g.",
    source="Thudi et al. 2022",
    cases=QUADRATICS,
    examples=40,
    needs="torch",
)
def unrolling_identity(problem: Quadratic) -> Iterator[Comparison]:
    model, found, predicted = problem.unlearn(empirical.UnrollingSGD, 0, curvature_samples=0)
    yield Comparison(float(np.linalg.norm(found - predicted)), 1e-10, case="w″ − w′")
    yield Comparison(
        abs(model.verification_error() - float(np.linalg.norm(predicted))), 1e-10, case="verification_error()"
    )


@claim(
    "amnesiac-remainder",
    "On a quadratic, subtracting a batch leaves (I − Π(I − ηHᵢ)) η g over the later batches: "
    "nothing, only if it was the last.",
    source="docs/guides/deep.md",
    cases=st.tuples(QUADRATICS, st.integers(0, 7)),
    examples=40,
    needs="torch",
)
def amnesiac_remainder(case: tuple[Quadratic, int]) -> Comparison:
    problem, step = case
    found = problem.unlearn(empirical.Amnesiac, step % problem.steps, recovery=0)
    return Comparison(float(np.linalg.norm(found.remainder - found.predicted)), 1e-10)


LATER_BATCHES = 5


def subtraction(seed: int, scale: float) -> Iterator[Comparison]:
    problem = Quadratic(steps=6, batch_size=2, rate=0.1, seed=0)
    found = problem.unlearn(empirical.Amnesiac, problem.steps - 1 - LATER_BATCHES, recovery=0)
    case = f"the distance to retraining, with {LATER_BATCHES} later batches"
    yield Comparison(float(np.linalg.norm(found.remainder)), 1e-10, case=case)


CLAIMS = [
    sfu_outputs,
    unrolling_identity,
    amnesiac_remainder,
    Claim(
        "amnesiac-is-retraining",
        "Subtracting a batch's update gives the model that was trained without the batch.",
        "a natural reading of the method, which its authors warn against",
        EXAMPLE,
        subtraction,
        expected=VIOLATED,
        needs="torch",
    ),
]
