"""The Gaussian multiple-access channel: which numbers of levels the clients can send at once, and the best of them.

Client m sends each of d numbers as one of k_m symbols. With noise power 1, that is possible if for every set S of
clients Σ_S log k_m ≤ (uses/2) log(1 + Σ_S P_m), where `uses` is the channel uses for each of the d numbers.
"""

import bisect
import heapq
import itertools
import math
from typing import Any

import numpy as np

from certified.errors import real
from certified.lifecycle.inputs import Array, floats

MAX_LEVELS = 256
EXACT_UP_TO = 4  # clients
BRANCHES = 6  # of the search, for more clients than that


class Channel:
    def __init__(self, powers: Any, uses: float) -> None:
        self.powers, self.uses = floats("powers", powers), real("uses", uses)
        if self.powers.ndim != 1 or not (len(self.powers) and ((self.powers > 0) & (self.powers < 1e100)).all()):
            raise ValueError("powers must be a positive number for each client")
        if not self.carries(np.full(len(self.powers), 2)):
            raise ValueError("the channel cannot carry even two levels from each client; raise the power or the uses")

    @property
    def capacity(self) -> float:
        """Bits for each of the d numbers, over all the clients."""
        return self.uses / 2 * math.log2(1 + self.powers.sum())

    def carries(self, levels: Any) -> Any:
        """Whether each row of `levels` is in the capacity region."""
        return self._spare(np.log(levels))[1].min(axis=-1) >= -1e-12

    def _spare(self, rates: Array, first: int | None = None) -> tuple[Any, Array]:
        """An order of the clients that starts at `first`, and the unused capacity of each of its leading sets.

        Capacity is concave in power, so the tightest of all sets is the clients above some ratio of rate to power.
        """
        ratios = rates / self.powers
        if first is not None:
            ratios[first] = np.inf
        order = np.argsort(-ratios, axis=-1)
        capacities = self.uses / 2 * np.log1p(self.powers[order].cumsum(-1))
        return order, capacities - np.take_along_axis(rates, order, -1).cumsum(-1)

    def equal_levels(self) -> Any:
        """The most that every client can have."""
        options = np.arange(2, MAX_LEVELS + 1)[:, None].repeat(len(self.powers), axis=1)
        return options[self.carries(options)][-1]

    def best_levels(self, ranges: Any) -> Any:
        """Levels in the region that minimise Σ Δ_m²/(k_m − 1)², which bounds the quantisers' variance.

        By branch and bound. It is exact for a few clients. For more the problem is a knapsack's, so the search is cut
        short, and the cost is at most that of the fractional optimum rounded down.
        """
        ranges = floats("ranges", ranges)
        if ranges.shape != self.powers.shape or not np.isfinite(ranges).all():
            raise ValueError("ranges must be a finite number for each client")
        weights, options = (ranges / (np.abs(ranges).max() or 1)) ** 2, np.arange(2, MAX_LEVELS + 1)
        costs, best = (options - 1.0) ** -2, self.equal_levels()
        gains = np.outer(weights, -np.diff(costs) / np.diff(np.log(options)))
        turns = np.divmod(np.argsort(-gains, axis=None, kind="stable")[: np.count_nonzero(gains)], gains.shape[1])

        def cost(levels: Any) -> float:
            return float(weights @ np.interp(np.log(levels), np.log(options), costs))

        waiting: list[tuple[Any, ...]] = [(0.0, 0, np.full(len(ranges), 2), np.full(len(ranges), MAX_LEVELS))]
        count = itertools.count(1)
        for _ in itertools.count() if len(ranges) <= EXACT_UP_TO else range(BRANCHES):
            if not waiting or waiting[0][0] >= cost(best):
                break
            _, _, low, high = heapq.heappop(waiting)
            relaxed = self._relax(low, turns[0][(low[turns[0]] <= turns[1] + 2) & (turns[1] + 2 < high[turns[0]])])
            whole = relaxed.astype(int)
            best, split = (
                min(best, whole, key=cost),
                np.arange(len(ranges)) == (weights * (relaxed - whole) / whole**3).argmax(),
            )
            if (relaxed > whole).any():
                for bounds in ((low, np.where(split, whole, high)), (np.where(split, whole + 1, low), high)):
                    if self.carries(bounds[0]):
                        heapq.heappush(waiting, (cost(relaxed), next(count), *bounds))
        # Rounding down leaves room, which the others may use.
        while len(
            queue := turns[0][(best[turns[0]] <= turns[1] + 2) & self.carries(best + np.eye(len(best)))[turns[0]]]
        ):
            best = self._relax(best, queue).astype(int)
        return best

    def _relax(self, start: Any, queue: Any) -> Array:
        """Give a level to each client in `queue` in turn, and to one for which there is no room, the fraction that fits.

        The region is a polymatroid and the costs are convex in the rate, so with the steepest gains first this is optimal.
        """
        levels = start.astype(float)

        def after(turns: int) -> Array:
            return levels + np.bincount(queue[:turns], minlength=len(levels))

        while len(queue):
            turns = bisect.bisect(range(1, len(queue) + 1), False, key=lambda turns: not self.carries(after(turns)))
            levels, queue = after(turns), queue[turns:]
            if len(queue):
                order, spare = self._spare(np.log(levels), queue[0])
                levels[queue[0]] *= math.exp(max(spare.min(), 0))
                queue = queue[~np.isin(queue, order[: spare.argmin() + 1])]
        return levels
