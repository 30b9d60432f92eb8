"""A claim: a statement with a computation that can contradict it."""

import math
import shlex
import time
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import NamedTuple

from proofs_check.runtime import libraries

# The kinds of evidence.
SEARCH = "search (sampled cases)"
PROOF = "proof (exact, for the listed constants)"
ENUMERATION = "enumeration (exact, small cases)"
STATISTICS = "statistical test"
AUDIT = "audit (statistical)"
EXAMPLE = "worked example"

# The statuses of a result.
HOLDS = "holds"
VIOLATED = "violated"
INCONCLUSIVE = "inconclusive"
NOT_RUN = "not run"

EFFORTS = {"quick": 0.25, "default": 1.0, "thorough": 4.0}  # times the usual number of cases
CATALOGUE = "proofs_check.claims:CATALOGUE"
FALSE_ALARM = 1e-6  # the chance that one statistical claim reports a violation that is not there
RESOLUTION = 0.02  # the share of its bound by which a case that counts may be uncertain


class Inconclusive(Exception):
    """The computation says nothing about the claim, as when a solver does not converge.

    Raise it in a claim's function. The claim then neither holds nor is violated, and its check fails.
    """


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with the `result` of the work that was finished."""

    def __init__(self, result: object) -> None:
        self.result = result


class Comparison(NamedTuple):
    """One case of the inequality ``measured <= bound``.

    Parameters
    ----------
    measured : float
        What was observed.
    bound : float
        The most that the claim allows.
    error : float, default 0
        How far `measured` may be from its true value. A case is a violation only beyond this error.
    case : object, optional
        A description of the case, for reports.
    """

    measured: float
    bound: float
    error: float = 0.0
    case: object = None

    @property
    def violated(self) -> bool:
        """Whether the measurement is above the bound by more than its error."""
        return bool(self.measured - self.error > self.bound)

    @property
    def resolved(self) -> bool:
        """Whether the case is precise enough to count. A NaN never is."""
        tolerated = self.bound + RESOLUTION * abs(self.bound)
        return self.violated or bool(self.measured + self.error <= tolerated < math.inf)

    @property
    def ratio(self) -> float:
        """The least that measured/bound can be."""
        if self.bound > 0:
            return max(float(self.measured - self.error), 0.0) / float(self.bound)
        return math.inf if self.violated else 0.0

    def __str__(self) -> str:
        if self.bound == 0 and self.measured in (0, math.inf):  # a yes-or-no check
            return f"{'fails' if self.violated else 'passes'}: {self.case}"
        error = f" ± {self.error:.2g}" if self.error else ""
        return f"measured {self.measured:.6g}{error} against a bound of {self.bound:.6g} for\n{self.case}"


_UNMEASURED = Comparison(measured=0, bound=0, error=math.inf)


def must(holds: bool, what: str) -> Comparison:
    """A yes-or-no check."""
    return Comparison(0 if holds else math.inf, 0, case=what)


def worst(comparisons: Iterable[Comparison]) -> Comparison:
    """The one that speaks most against its bound. A NaN raises `Inconclusive`."""
    found = list(comparisons)
    if any(math.isnan(each.measured + each.bound + each.error) for each in found):
        raise Inconclusive("a measurement or a bound is NaN")
    return max(found, key=lambda each: (each.resolved, each.ratio), default=_UNMEASURED)


@dataclass(frozen=True)
class Result:
    """One run of a claim.

    Attributes
    ----------
    name, statement, source, evidence, expected : str
        Those of the claim.
    status : {"holds", "violated", "inconclusive", "not run"}
        A claim is not run only if it needs an extra that was not installed.
    cases : int
        How many cases were measured precisely enough to count.
    worst_ratio : float
        The largest measured/bound. Near 1, the bound is tight.
    detail : str
        The tightest case, the counterexample, or why there is no answer.
    replay : str
        How to get the same result again.
    seconds : float
        How long it took.
    """

    name: str
    statement: str
    source: str
    evidence: str
    status: str
    expected: str
    cases: int
    worst_ratio: float
    detail: str
    replay: str
    seconds: float = field(compare=False)

    @property
    def ok(self) -> bool:
        """Whether the status is the expected one, or the claim was not run."""
        return self.status in (self.expected, NOT_RUN)

    def __str__(self) -> str:
        return f"{self.name} is {self.status}: {self.statement}\n{self.detail}\nReplay: {self.replay}"


@dataclass
class _Tally:
    """The cases of a run so far. They are reported even if the run then fails."""

    counted: int = 0
    imprecise: int = 0
    tightest: Comparison = _UNMEASURED

    def judge(self, comparisons: Iterable[Comparison]) -> str:
        for comparison in comparisons:
            self.tightest = worst([self.tightest, comparison])
            if comparison.resolved:
                self.counted += 1
            else:
                self.imprecise += 1
            if comparison.violated:
                return VIOLATED
        if self.counted <= self.imprecise:
            total = self.counted + self.imprecise
            raise Inconclusive(f"only {self.counted} of {total} cases were measured precisely enough")
        return HOLDS


@dataclass(frozen=True)
class Claim:
    """A statement, with a computation that can contradict it.

    The decorator `claim` builds one from a Hypothesis strategy.

    Parameters
    ----------
    name : str
        Its name in reports and on the command line. Names that agree up to a slash form a family.
    statement : str
        What is claimed, in a sentence.
    source : str
        Where it is stated or proved.
    evidence : str
        The kind of computation, as reports show it.
    compare : callable
        ``compare(seed, scale)`` gives a `Comparison` for each case, about `scale` times as many as by default.
        The first violated case ends the run.
    expected : {"holds", "violated"}, default "holds"
        A known error in a paper is expected to be violated.
    catalogue : str, optional
        The ``"module:name"`` where ``unlearn verify`` can find it.
    needs : str, optional
        An optional package without which the claim is not run. If that package has no build for this Python,
        the claim is inconclusive instead.
    """

    name: str
    statement: str
    source: str
    evidence: str
    compare: Callable[[int, float], Iterable[Comparison]]
    expected: str = HOLDS
    catalogue: str | None = None
    needs: str | None = None

    @property
    def available(self) -> bool:
        """Whether the package that it needs, if any, is installed."""
        return self.needs is None or find_spec(self.needs) is not None

    @property
    def sampled(self) -> bool:
        """Whether another seed gives other cases."""
        return self.evidence in (SEARCH, STATISTICS, AUDIT) and self.expected == HOLDS and self.available

    def replay(self, seed: int, effort: str) -> str:
        """The command that repeats a run."""
        if self.catalogue is None:
            return f"run the same check with seed={seed}, effort={effort!r}"
        words = ["unlearn", "verify", self.name]
        if self.catalogue != CATALOGUE:
            words += ["--claims", self.catalogue]
        words += ["--seed", str(seed), "--effort", effort]
        if effort == "thorough":
            words += ["--minutes", "0"]
        return shlex.join(words)

    def run(self, seed: int = 0, effort: str = "default") -> Result:
        """Try to contradict the claim.

        Parameters
        ----------
        seed : int, default 0
            Chooses the cases.
        effort : {"quick", "default", "thorough"}, default "default"
            A quarter of the usual number of cases, that number, or four times as many.

        Returns
        -------
        Result
            Its `status` is "holds", "violated", "inconclusive" or "not run". A computation that raises an
            exception is inconclusive.
        """
        started = time.perf_counter()
        tally = _Tally()
        status, detail = self._attempt(tally, seed, effort)
        return Result(
            name=self.name,
            statement=self.statement,
            source=self.source,
            evidence=self.evidence,
            status=status,
            expected=self.expected,
            cases=tally.counted,
            worst_ratio=tally.tightest.ratio,
            detail=detail,
            replay=self.replay(seed, effort),
            seconds=time.perf_counter() - started,
        )

    def check(self, seed: int = 0, effort: str = "default") -> Result:
        """Like `run`, for use in a test.

        Raises
        ------
        AssertionError
            Unless the status is the expected one. A claim that could not be run fails too.
        """
        result = self.run(seed, effort)
        if result.status != self.expected:
            raise AssertionError(str(result))
        return result

    def _attempt(self, tally: _Tally, seed: int, effort: str) -> tuple[str, str]:
        """The status and the detail."""
        try:
            if self.needs is not None and not self.available:
                # To leave out an extra is the user's choice. To lack a build for this Python is not.
                if not libraries.lacks_build(self.needs):
                    return NOT_RUN, f"it needs {self.needs}"
                raise libraries.missing(self.needs)
            status = tally.judge(self.compare(seed, EFFORTS[effort]))
            return status, str(tally.tightest)
        except Inconclusive as error:
            return INCONCLUSIVE, "\n".join([str(error), *getattr(error, "__notes__", [])])
        except ImportError as error:
            return INCONCLUSIVE, str(error)
        except Exception as error:  # one broken check must neither pass nor hide the others
            return INCONCLUSIVE, "".join(traceback.format_exception(error, limit=-3))
