"""How tight the noise and the audit are: python -m tests.benchmarks.certificates"""

import itertools
import time

import certified
from certified import losses
from proofs_check import audit
from proofs_check.checking.game import planted_games
from proofs_check.claims.paper.unlearners import TIGHT


def noise():
    loss = losses.Logistic(l2=0.01, feature_bound=1.0, radius=10.0)
    print("The printed σ over ours: secret state, n = 1,150, ε = 1, δ = 1e-5")
    for steps in (1, 10, 100):
        paper, ours = (
            certified.PerturbedDescent(loss, steps=steps, delta=1e-5, calibration=name).plan(1150, 64).least_sigma()
            for name in ("paper", "exact")
        )
        print(f"  {steps:3} steps {paper / ours:5.1f}")


def audits():
    print("Audited ε at 95%: secret state on a tight instance, δ = 1e-5")
    for epsilon, trials in [(1.0, 20_000), (4.0, 3_000), (8.0, 1_000)]:
        seeds, started = itertools.count(), time.perf_counter()

        def make(epsilon=epsilon, seeds=seeds):
            return certified.PerturbedDescent(TIGHT, steps=6, epsilon=epsilon, delta=1e-5, random_state=next(seeds))

        found = audit(make, games=planted_games(make(), 200), trials=trials, delta=1e-5)
        print(
            f"  ε = {epsilon:g}, {trials:6,} trials: {found.gaussian_epsilon:.2f} if Gaussian, {found.epsilon:.2f} by "
            f"counting, {time.perf_counter() - started:.0f} s"
        )


if __name__ == "__main__":
    noise()
    audits()
