"""The Gaussian multiple-access channel: which numbers of levels the clients can send at once, and the best of them.

Client m sends each of d numbers as one of k_m symbols. With noise power 1, that is possible if for every set S of
clients Σ_S log k_m ≤ (uses/2) log(1 + Σ_S P_m), where `uses` is the channel uses for each of the d numbers.
"""

import bisect
import heapq
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from certified.errors import real
from certified.lifecycle.inputs import Array, floats

MAX_LEVELS = 256
_OPTIONS = np.arange(2, MAX_LEVELS + 1)

# The search for the best levels is exact for this many clients. For more, it stops after this many branches.
EXACT_UP_TO = 4
BRANCHES = 6


class Channel:
    """The capacity region of some clients.

    Parameters
    ----------
    powers : array of shape (clients,)
        P, each client's signal-to-noise ratio.
    uses : float
        The uses of the channel for each number that a client sends. They must carry two levels from every client.

    Examples
    --------
    >>> from empirical.private.channel import Channel
    >>> Channel([80, 20], uses=2).best_levels(ranges=[1, 50]).tolist()
    [4, 21]
    """

    def __init__(self, powers: Any, uses: float) -> None:
        self.powers = floats("powers", powers)
        self.uses = real("uses", uses)
        in_range = (self.powers > 0) & (self.powers < 1e100)
        if self.powers.ndim != 1 or len(self.powers) == 0 or not in_range.all():
            raise ValueError("powers must be a positive number for each client")
        if not self.carries(np.full(len(self.powers), 2)):
            raise ValueError("the channel cannot carry even two levels from each client; raise the power or the uses")

    @property
    def capacity(self) -> float:
        """The bits for each of the d numbers, over all the clients."""
        return self.uses / 2 * math.log2(1 + self.powers.sum())

    def carries(self, levels: Any) -> Any:
        """Say whether each row of `levels`, which has a column for each client, is in the capacity region."""
        _, spare = self.spare_capacity(np.log(levels))
        return spare.min(axis=-1) >= -1e-12

    def spare_capacity(self, rates: Array, first: int | None = None) -> tuple[Any, Array]:
        """Return an order of the clients that starts at `first`, and the unused capacity of each of its leading sets.

        Capacity is concave in power, so the tightest of all sets is the clients above some ratio of rate to power.
        """
        ratios = rates / self.powers
        if first is not None:
            ratios[first] = np.inf
        order = np.argsort(-ratios, axis=-1)
        capacities = self.uses / 2 * np.log1p(self.powers[order].cumsum(-1))
        used = np.take_along_axis(rates, order, -1).cumsum(-1)
        return order, capacities - used

    def equal_levels(self) -> Any:
        """Return the most levels that every client can have, once for each client."""
        options = _OPTIONS[:, None].repeat(len(self.powers), axis=1)
        return options[self.carries(options)][-1]

    def best_levels(self, ranges: Any) -> Any:
        """Return levels k in the region that minimise Σ Δ²/(k − 1)², which bounds the quantisers' variance.

        `ranges` has each client's Δ. The search is exact for a few clients. For more the problem is a knapsack's, so
        the search is cut short, and the cost is at most that of the fractional optimum rounded down.
        """
        ranges = floats("ranges", ranges)
        if ranges.shape != self.powers.shape or not np.isfinite(ranges).all():
            raise ValueError("ranges must be a finite number for each client")
        weights = (ranges / (np.abs(ranges).max() or 1)) ** 2
        return _LevelSearch(self, weights).best()


class _Branch(NamedTuple):
    """The levels from `low` to `high`. A heap orders branches by their least cost, and then by age."""

    least_cost: float
    age: int
    low: Any
    high: Any


class _LevelSearch:
    """Branch and bound for the least Σ weight/(k − 1)² that a channel carries.

    An upgrade gives one client one more level. Upgrades are ranked by the cost that they save for the rate they take.
    """

    def __init__(self, channel: Channel, weights: Array) -> None:
        self._channel = channel
        self._weights = weights
        self._costs = (_OPTIONS - 1.0) ** -2
        gains = np.outer(weights, -np.diff(self._costs) / np.diff(np.log(_OPTIONS)))
        ranked = np.argsort(-gains, axis=None, kind="stable")[: np.count_nonzero(gains)]
        self._upgraded_client, option = np.divmod(ranked, gains.shape[1])
        self._upgraded_from = _OPTIONS[option]

    def best(self) -> Any:
        """Return each client's levels."""
        return self._fill(self._branch_and_bound())

    def _cost(self, levels: Any) -> float:
        """Return the cost, which between whole levels is linear in the rate."""
        return float(self._weights @ np.interp(np.log(levels), np.log(_OPTIONS), self._costs))

    def _branch_and_bound(self) -> Any:
        clients = len(self._weights)
        best = self._channel.equal_levels()
        ages = itertools.count()
        waiting = [_Branch(0.0, next(ages), low=np.full(clients, 2), high=np.full(clients, MAX_LEVELS))]
        branches_left = math.inf if clients <= EXACT_UP_TO else BRANCHES
        while branches_left and waiting and waiting[0].least_cost < self._cost(best):
            branches_left -= 1
            branch = heapq.heappop(waiting)
            relaxed = self._relax(branch.low, self._upgrades(branch.low, branch.high))
            rounded = relaxed.astype(int)
            best = min(best, rounded, key=self._cost)
            if not (relaxed > rounded).any():
                continue
            # Split on the client that loses the most by rounding down.
            losses = self._weights * (relaxed - rounded) / rounded**3
            split = np.arange(clients) == losses.argmax()
            below = (branch.low, np.where(split, rounded, branch.high))
            above = (np.where(split, rounded + 1, branch.low), branch.high)
            for low, high in (below, above):
                if self._channel.carries(low):
                    heapq.heappush(waiting, _Branch(self._cost(relaxed), next(ages), low, high))
        return best

    def _fill(self, levels: Any) -> Any:
        """Give out the room that rounding down has left."""
        while True:
            has_room = self._channel.carries(levels + np.eye(len(levels)))
            queue = self._upgrades(levels, np.where(has_room, MAX_LEVELS, levels))
            if len(queue) == 0:
                return levels
            levels = self._relax(levels, queue).astype(int)

    def _upgrades(self, low: Any, high: Any) -> Any:
        """Return the client of each upgrade on the way from `low` to `high`, best first."""
        clients = self._upgraded_client
        within = (low[clients] <= self._upgraded_from) & (self._upgraded_from < high[clients])
        return clients[within]

    def _relax(self, start: Any, queue: Any) -> Array:
        """Give a level to each client in `queue` in turn, and to one for which there is no room, the fraction that fits.

        The region is a polymatroid and the costs are convex in the rate, so with the steepest gains first this is optimal.
        """
        levels = start.astype(float)

        def after(turns: int) -> Array:
            return levels + np.bincount(queue[:turns], minlength=len(levels))

        def overflows(turns: int) -> bool:
            return not self._channel.carries(after(turns))

        while len(queue):
            turns = bisect.bisect(range(1, len(queue) + 1), False, key=overflows)
            levels = after(turns)
            queue = queue[turns:]
            if len(queue):
                blocked = queue[0]
                order, spare = self._channel.spare_capacity(np.log(levels), blocked)
                levels[blocked] *= math.exp(max(spare.min(), 0))
                saturated = order[: spare.argmin() + 1]
                queue = queue[~np.isin(queue, saturated)]
        return levels
