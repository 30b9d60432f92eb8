"""FL-MAC-RDP: accuracy against ε, and against the channel's capacity with chosen and with equal levels."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import empirical
import empirical.data
from empirical import networks
from empirical.private import accounting
from empirical.private.channel import Channel
from proofs_check.experiments.contrast.setup import Setup
from proofs_check.report import Figure, Section, Table
from proofs_check.report.style import band, legend, panels, spread

ROUNDS = 50
DELTA = 1e-5
RATE = 2.0
EPSILONS = 0.1, 0.3, 1.0, 3.0, 10.0, 30.0
POWERS = (1.0,) * 2 + (1000.0,) * 8
USES = 2.6, 3.2, 4.0, 6.0, 10.0  # for each parameter, by all the clients together


def _middle(setup: Setup) -> float:
    """The ε of the runs on capacity: one at which there is something to learn."""
    return 1.0 if len(setup.data.y) >= 10_000 else 30.0


def tasks(setup: Setup) -> list[Callable[[], Any]]:
    empirical.require("dp_accounting")
    return [partial(_measure, setup, seed) for seed in setup.seeds]


def _measure(setup: Setup, seed: int) -> dict[str, Any]:
    data = setup.data
    network = networks.mlp(data.shape, len(data.classes), (), seed=seed)
    owners = empirical.data.iid(data.y, len(POWERS), seed)

    def accuracy(epsilon: float, levels: str, uses: float = USES[-1]) -> float:
        noise = accounting.noise_multiplier(epsilon, ROUNDS, DELTA)
        model = empirical.FLMACRDP(
            network,
            rounds=ROUNDS,
            learning_rate=RATE,
            noise_multiplier=noise,
            uses=uses,
            levels=levels,
            device=setup.training["device"],
            random_state=seed,
        )
        return setup.accuracy(model.fit(data.X, data.y, clients=owners, power=dict(enumerate(POWERS))))

    by_capacity = {levels: [accuracy(_middle(setup), levels, uses) for uses in USES] for levels in ("chosen", "equal")}
    return {"seed": seed, "by_epsilon": [accuracy(epsilon, "unlimited") for epsilon in EPSILONS], **by_capacity}


def section(setup: Setup, results: list[dict[str, Any]]) -> Section:
    found = {key: 100 * np.array([each[key] for each in results]) for key in ("by_epsilon", "chosen", "equal")}
    channels = [Channel(POWERS, uses) for uses in USES]
    capacities = [channel.capacity for channel in channels]
    unlimited = found["by_epsilon"][:, EPSILONS.index(_middle(setup))]
    figure, (left, right) = panels(1, 2, 3.6)
    band(left, EPSILONS, found["by_epsilon"], 5, "no quantiser")
    left.set(xscale="log", xlabel="each client's ε", ylabel="accuracy, %")
    band(right, capacities, np.repeat(unlimited[:, None], len(USES), 1), 5, "no quantiser")
    for index, levels in enumerate(("chosen", "equal")):
        band(right, capacities, found[levels], index, f"{levels} levels")
    right.set(xlabel=f"capacity, bits a parameter for all clients, at ε = {_middle(setup):g}")
    legend(figure, right)
    about = (
        f"A linear model, {len(POWERS)} clients and {ROUNDS} rounds. ε is what the noise would give each client at δ "
        f"= {DELTA:g}, for replacing one of its records, were it not seeded. Two clients have a signal-to-noise ratio "
        "of 1, and the others 1,000."
    )
    rows = [
        [f"{epsilon:g}", "unlimited", spread(each, ".1f"), "–", "–"]
        for epsilon, each in zip(EPSILONS, found["by_epsilon"].T, strict=True)
    ]
    rows += [
        [
            f"{_middle(setup):g}",
            f"{channel.capacity:.0f}",
            spread(chosen, ".1f"),
            spread(equal, ".1f"),
            str(channel.equal_levels()[0]),
        ]
        for channel, chosen, equal in zip(channels, found["chosen"].T, found["equal"].T, strict=True)
    ]
    table = Table(
        ["ε", "Capacity, bits", "Accuracy, %", "With equal levels", "Those levels"],
        rows,
        "FL-MAC-RDP. Means over the seeds, with the least and the most.",
    )
    return Section(
        "Private training over a shared channel", [about, Figure("private", figure, "Bands span the seeds."), table]
    )
