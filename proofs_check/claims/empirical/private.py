"""FL-MAC-RDP's parts: the quantiser, the levels, the privacy accounting and the corrected convergence theorem."""

import itertools
import math
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
from hypothesis import strategies as st
from scipy import stats

from empirical.private import accounting, quantiser
from empirical.private.channel import MAX_LEVELS, Channel
from proofs_check.checking.claim import FALSE_ALARM, STATISTICS, Claim, Comparison
from proofs_check.checking.gaussian import true_delta
from proofs_check.checking.search import claim
from proofs_check.strategies import scales

VECTORS = st.lists(st.integers(-1000, 1000), min_size=1, max_size=16).filter(any)
NORMS = st.sampled_from([2, math.inf])
GRID = 2000


def _outcomes(vector: list[int], levels: int, norm: float) -> Any:
    """Over an even grid of the quantiser's uniform draws, which gives each entry's law to within 1/GRID."""
    grid: Any = SimpleNamespace(random=lambda _: (np.arange(GRID)[:, None] + 0.5) / GRID)
    return quantiser.quantise(np.tile(np.array(vector, float), (GRID, 1)), levels, grid, norm)


@claim(
    "qsgd-unbiased",
    "Quantising is unbiased, and uses no more symbols than it may.",
    source="Alistarh et al. 2017",
    cases=st.tuples(VECTORS, st.integers(2, 33), NORMS),
)
def qsgd_unbiased(case: tuple[list[int], int, float]) -> Iterator[Comparison]:
    vector, levels, norm = case
    found = _outcomes(vector, levels, norm)
    yield Comparison(
        np.abs(found.mean(axis=0) - vector).max(),
        2 * float(np.linalg.norm(vector, norm)) / (levels - 1) / GRID,
        case="bias",
    )
    yield Comparison(len(np.unique(found)), levels, case="symbols")


@claim(
    "qsgd-variance",
    "With 2s + 1 levels the variance is at most min(d/s², √d/s) |v|².",
    source="Alistarh et al. 2017",
    cases=st.tuples(VECTORS, st.integers(1, 16), NORMS),
)
def qsgd_variance(case: tuple[list[int], int, float]) -> Comparison:
    vector, s, norm = case
    d = len(vector)
    variance = ((_outcomes(vector, 2 * s + 1, norm) - vector) ** 2).sum(axis=1).mean()
    return Comparison(variance, min(d / s**2, d**0.5 / s) * float(np.dot(vector, vector)))


def _channels(most: int) -> st.SearchStrategy[Any]:
    """Each client's power and range, and the channel's uses over the fewest that carry two levels each."""
    return st.tuples(st.lists(st.tuples(scales(0, 2), scales(0, 2)), min_size=1, max_size=most), st.floats(1.001, 2.2))


def _region(case: Any) -> tuple[Channel, Any, Any, Any]:
    """The channel and the ranges; then every set of clients, and its capacity."""
    clients, surplus = case
    powers, ranges = np.array(clients).T
    sets = np.array(list(itertools.product([0, 1], repeat=len(powers)))[1:])
    uses = surplus * (2 * math.log(2) * sets.sum(axis=1) / np.log1p(sets @ powers)).max()
    return Channel(powers, uses), ranges, sets, uses / 2 * np.log1p(sets @ powers) + 1e-12


@claim(
    "levels-feasible",
    "The chosen levels are within the capacity of every set of clients.",
    source="docs/theory/private.md",
    cases=_channels(10),
    examples=60,
)
def levels_feasible(case: Any) -> Comparison:
    channel, ranges, sets, capacities = _region(case)
    return Comparison((sets @ np.log(channel.best_levels(ranges)) / capacities).max(), 1)


@claim(
    "levels-optimal",
    "The chosen levels are as good as the best by brute force.",
    source="Chang and Tandon 2020",
    cases=_channels(3),
    examples=60,
)
def levels_optimal(case: Any) -> Comparison:
    channel, ranges, sets, capacities = _region(case)
    tops = np.minimum((1 + channel.powers) ** (channel.uses / 2) + 1e-9, MAX_LEVELS).astype(int)
    options = np.stack(np.meshgrid(*(np.arange(2, top + 1) for top in tops)), -1).reshape(-1, len(tops))
    options = options[(np.log(options) @ sets.T <= capacities).all(axis=1)]

    def variance(levels: Any) -> Any:
        return ((ranges / (levels - 1)) ** 2).sum(axis=-1)

    ours = variance(channel.best_levels(ranges))
    best = variance(options).min()
    return Comparison(ours, best * (1 + 1e-9))


@claim(
    "renyi-accounting",
    "The accounted ε holds for the exact composition of the rounds' Gaussian noise.",
    source="docs/theory/private.md",
    cases=st.tuples(scales(0, 3), st.integers(1, 1000), scales(-12, -2)),
    examples=40,
    needs="dp_accounting",
)
def renyi_accounting(case: tuple[float, int, float]) -> Comparison:
    multiplier, rounds, delta = case
    return Comparison(float(true_delta(rounds**0.5 / multiplier, accounting.epsilon(*case))), delta, case="δ")


@claim(
    "clipped-sensitivity",
    "Replacing a record moves a client's clipped sum by no more than the sensitivity that its noise is scaled to.",
    source="docs/theory/private.md",
    cases=st.tuples(
        st.sampled_from([(), (5,), None]), scales(-1, 3) | st.just(1e38), st.sampled_from([-1, 1]), st.integers(0, 99)
    ),
    examples=40,
    needs="torch",
)
def clipped_sensitivity(case: tuple[tuple[int, ...] | None, float, int, int]) -> Comparison:
    import torch

    from empirical import networks
    from empirical.engine import losses
    from empirical.engine.flat_network import Network
    from empirical.private import clipping

    hidden, scale, sign, seed = case
    shape = (1, 4, 4)
    if hidden is None:  # a network that is not a plain MLP
        module = networks.mlp(shape, 2, [5], seed=seed).append(torch.nn.Softsign())
    else:
        module = networks.mlp(shape, 2, hidden, seed=seed)
    network = Network(module, shape, torch.device("cpu"))
    rows = torch.rand((8, *shape), generator=torch.Generator().manual_seed(seed))
    sums = [
        clipping.clipped_sum(
            network,
            network.initial,
            torch.cat([rows[1:], rows[:1] * factor]),
            torch.tensor([0] * 7 + [label]),
            losses.cross_entropy,
            0.1,
        )
        for factor, label in ((scale, 0), (sign * scale, 1))
    ]
    return Comparison(float((sums[0] - sums[1]).norm()), clipping.sensitivity(0.1, 8, network.size))


def convergence(seed: int, scale: float) -> Iterator[Comparison]:
    """Client k has the loss |w − c_k|²/2 on the unit ball, so λ = μ = 1, and no gradient is longer than L."""
    rng = np.random.default_rng(seed)
    runs = math.ceil(300 * scale)
    levels = np.array([3, 4, 9])
    clients = len(levels)
    d = 2
    noise = 1.0
    centres = rng.uniform(-0.2, 0.2, (clients, d))
    longest = 1 + np.linalg.norm(centres, axis=1).max()
    variances = d * (longest**2 + d * noise**2) / (levels - 1) ** 2
    second_moment = longest**2 + d * noise**2 / clients + variances.sum() / clients**2
    weights = np.full((runs, d), 0.7)
    for step in range(1, 1000):
        sent = quantiser.quantise(weights[:, None] - centres + noise * rng.normal(size=(runs, clients, d)), levels, rng)
        weights -= sent.mean(axis=1) / step
        weights /= np.maximum(np.linalg.norm(weights, axis=1, keepdims=True), 1)
        if step + 1 in (2, 10, 100, 1000):
            gaps = ((weights - centres.mean(axis=0)) ** 2).sum(axis=1) / 2
            error = stats.t.isf(FALSE_ALARM / 4, runs - 1) * gaps.std(ddof=1) / runs**0.5
            yield Comparison(gaps.mean(), 2 * second_moment / (step + 1), error, f"T = {step + 1}")


CLAIMS = [
    qsgd_unbiased,
    qsgd_variance,
    levels_feasible,
    levels_optimal,
    renyi_accounting,
    clipped_sensitivity,
    Claim(
        "mac-convergence",
        "With steps 1/(λt), the expected loss gap after T noisy, quantised rounds is at most 2μG²/(λ²T).",
        "Rakhlin, Shamir and Sridharan 2012",
        STATISTICS,
        convergence,
    ),
]
