"""A claim: a statement with a computation that can contradict it."""

import math
import shlex
import time
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import NamedTuple

from proofs_check.commands.choices import CATALOGUE, EFFORTS
from proofs_check.runtime import libraries

SEARCH = "search (sampled cases)"
PROOF = "proof (exact, for the listed constants)"
ENUMERATION = "enumeration (exact, small cases)"
STATISTICS = "statistical test"
AUDIT = "audit (statistical)"
EXAMPLE = "worked example"

NOT_RUN = "not run"
FALSE_ALARM = 1e-6  # the chance that one statistical claim reports a violation that is not there


class Inconclusive(Exception):
    """The computation says nothing about the claim, as when a solver does not converge."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with the `result` of the work that was finished."""

    def __init__(self, result: object) -> None:
        self.result = result


class Comparison(NamedTuple):
    """One case of `measured ≤ bound`, where `measured` is known to within `error`."""

    measured: float
    bound: float
    error: float = 0.0
    case: object = None

    @property
    def violated(self) -> bool:
        return bool(self.measured - self.error > self.bound)

    @property
    def resolved(self) -> bool:
        """Whether the case is precise enough to count. A NaN never is."""
        return self.violated or bool(self.measured + self.error <= self.bound + 0.02 * abs(self.bound) < math.inf)

    @property
    def ratio(self) -> float:
        """The least that measured/bound can be."""
        excess = float(self.measured - self.error)
        return max(excess, 0.0) / float(self.bound) if self.bound > 0 else math.inf if self.violated else 0.0

    def __str__(self) -> str:
        if self.bound == 0 and self.measured in (0, math.inf):  # a yes-or-no check
            return f"{'fails' if self.violated else 'passes'}: {self.case}"
        error = f" ± {self.error:.2g}" if self.error else ""
        return f"measured {self.measured:.6g}{error} against a bound of {self.bound:.6g} for\n{self.case}"


def worst(comparisons: Iterable[Comparison]) -> Comparison:
    """The one that speaks most against its bound. A NaN raises `Inconclusive`."""
    found = list(comparisons)
    if any(math.isnan(each.measured + each.bound + each.error) for each in found):
        raise Inconclusive("a measurement or a bound is NaN")
    return max(found, key=lambda each: (each.resolved, each.ratio), default=Comparison(0, 0, math.inf))


@dataclass(frozen=True)
class Result:
    name: str
    statement: str
    source: str
    evidence: str
    status: str  # holds, violated, inconclusive or not run
    expected: str  # violated, for a known error in a paper
    cases: int
    worst_ratio: float
    detail: str  # the tightest case, the counterexample, or why there is no answer
    replay: str
    seconds: float = field(compare=False)

    @property
    def ok(self) -> bool:
        return self.status in (self.expected, NOT_RUN)

    def __str__(self) -> str:
        return f"{self.name} is {self.status}: {self.statement}\n{self.detail}\nReplay: {self.replay}"


@dataclass(frozen=True)
class Claim:
    """`compare(seed, scale)` gives the cases, about `scale` times as many as by default.

    A violated case ends the run. Build one from a Hypothesis strategy with `proofs_check.claim`.
    """

    name: str
    statement: str
    source: str
    evidence: str
    compare: Callable[[int, float], Iterable[Comparison]]
    expected: str = "holds"
    catalogue: str | None = None  # "module:name", where `unlearn verify` can find it
    needs: str | None = None  # a package without which it is not run

    @property
    def available(self) -> bool:
        return self.needs is None or find_spec(self.needs) is not None

    @property
    def sampled(self) -> bool:
        """Whether another seed gives other cases."""
        return self.evidence in (SEARCH, STATISTICS, AUDIT) and self.expected == "holds" and self.available

    def replay(self, seed: int, effort: str) -> str:
        if self.catalogue is None:
            return f"run the same check with seed={seed}, effort={effort!r}"
        own = [] if self.catalogue == CATALOGUE else ["--claims", self.catalogue]
        once = ["--minutes", "0"] if effort == "thorough" else []
        return shlex.join(["unlearn", "verify", self.name, *own, "--seed", str(seed), "--effort", effort, *once])

    def run(self, seed: int = 0, effort: str = "default") -> Result:
        started, cases, skipped = time.perf_counter(), 0, 0
        tightest, about = Comparison(0, 0, math.inf), (self.name, self.statement, self.source, self.evidence)
        # An extra that was left out is the user's choice. A library that this Python cannot have is not.
        if self.needs is not None and not self.available and not libraries.lacks_build(self.needs):
            return Result(
                *about, NOT_RUN, self.expected, 0, 0.0, f"it needs {self.needs}", self.replay(seed, effort), 0.0
            )
        try:
            if self.needs is not None and not self.available:
                libraries.require(self.needs)
            for each in self.compare(seed, EFFORTS[effort]):
                tightest = worst([tightest, each])
                cases, skipped = cases + each.resolved, skipped + (not each.resolved)
                if each.violated:
                    break
            if cases <= skipped and not tightest.violated:
                raise Inconclusive(f"only {cases} of {cases + skipped} cases were measured precisely enough")
            status, detail = "violated" if tightest.violated else "holds", str(tightest)
        except Inconclusive as error:
            status, detail = "inconclusive", "\n".join([str(error), *getattr(error, "__notes__", [])])
        except ImportError as error:
            status, detail = "inconclusive", str(error)
        except Exception as error:  # one broken check must neither pass nor hide the others
            status, detail = "inconclusive", "".join(traceback.format_exception(error, limit=-3))
        replay = self.replay(seed, effort)
        return Result(
            *about, status, self.expected, cases, tightest.ratio, detail, replay, time.perf_counter() - started
        )

    def check(self, seed: int = 0, effort: str = "default") -> Result:
        """Run it, and raise `AssertionError` unless the result is the expected one."""
        result = self.run(seed, effort)
        if result.status != self.expected:
            raise AssertionError(str(result))
        return result
