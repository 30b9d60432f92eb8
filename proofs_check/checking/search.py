"""Claims that Hypothesis attacks, steering toward the worst ratio and shrinking what it finds."""

import contextlib
import math
from collections.abc import Callable, Iterable
from typing import Any

import hypothesis
from hypothesis.strategies import SearchStrategy

from proofs_check.checking.claim import SEARCH, Claim, Comparison, Inconclusive, worst

type Measure = Callable[[Any], Comparison | Iterable[Comparison]]
SHRINKS = 150  # cases tried after the first failure


class _Violated(Exception):
    """Tells Hypothesis that the case is a counterexample."""


class _Unmeasured(Exception):
    """Tells Hypothesis that the case raised an exception."""


def claim(
    name: str,
    statement: str,
    *,
    cases: SearchStrategy[Any],
    source: str = "",
    examples: int = 100,
    needs: str | None = None,
) -> Callable[[Measure], Claim]:
    """Turn a function from a case to a `Comparison`, or to several, into a `Claim`.

    Hypothesis steers the cases toward the largest ratio of measured to bound, and shrinks any counterexample.

    Parameters
    ----------
    name : str
        The claim's name in reports and on the command line.
    statement : str
        What is claimed, in a sentence.
    cases : hypothesis.strategies.SearchStrategy
        Draws the function's argument. `proofs_check.strategies` has strategies for learning problems.
    source : str, optional
        Where the claim is stated or proved.
    examples : int, default 100
        How many cases to try at the default effort.
    needs : str, optional
        An optional package without which the claim is not run.

    Returns
    -------
    callable
        The decorator.

    Examples
    --------
    >>> from hypothesis import strategies as st
    >>> from proofs_check import Comparison, claim
    >>> @claim("squares", "n is at most n² + 1.", cases=st.integers(0, 99))
    ... def squares(n):
    ...     return Comparison(measured=n, bound=n**2 + 1)
    >>> squares.check().status
    'holds'
    """

    def decorate(measure: Measure) -> Claim:
        def compare(seed: int, scale: float) -> list[Comparison]:
            return _search(measure, cases, seed, math.ceil(examples * scale))

        return Claim(name, statement, source, SEARCH, compare, needs=needs)

    return decorate


class _Findings:
    """What a search has seen. Failures are remembered, so that shrinking can be cut short and a random one replays."""

    def __init__(self, measure: Measure) -> None:
        self.measure = measure
        self.passed: list[Comparison] = []
        self.failures: dict[str, Comparison | Exception] = {}  # by the case's text
        self.counterexample: Comparison | None = None
        self.shrinks = 0

    def attempt(self, case: Any) -> None:
        """Raise if the case fails, so that Hypothesis shrinks it."""
        if self.failures:
            self.shrinks += 1
        text = repr(case)
        if text not in self.failures and self.shrinks <= SHRINKS:
            self._record(case, text)
        match self.failures.get(text):
            case Exception() as error:
                raise _Unmeasured from error
            case Comparison() as violation:
                self.counterexample = violation
                raise _Violated

    def _record(self, case: Any, text: str) -> None:
        try:
            found = self._worst_comparison(case)
        except hypothesis.errors.UnsatisfiedAssumption:
            raise
        except Exception as error:
            error.add_note(f"for {text}")
            if self.counterexample is None:  # a counterexample outranks a case that could not be measured
                self.failures[text] = error
            return
        found = found._replace(case=text if found.case is None else f"{text}\n({found.case})")
        if found.violated:
            self.failures[text] = found
        elif not self.failures:
            self.passed.append(found)
            hypothesis.target(found.ratio)

    def _worst_comparison(self, case: Any) -> Comparison:
        found = self.measure(case)
        if not isinstance(found, Iterable):
            raise Inconclusive(f"the function must return a Comparison, or several, not {found!r}")
        return worst([found] if isinstance(found, Comparison) else found)


def _search(measure: Measure, cases: SearchStrategy[Any], seed: int, examples: int) -> list[Comparison]:
    """The cases that passed, then the shrunk counterexample if there is one."""
    findings = _Findings(measure)

    @hypothesis.seed(seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=examples,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        verbosity=hypothesis.Verbosity.quiet,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.target, hypothesis.Phase.shrink],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(cases)
    def attempt(case: Any) -> None:
        findings.attempt(case)

    with contextlib.suppress(_Violated, _Unmeasured):
        attempt()
    if findings.counterexample is not None:
        return [*findings.passed, findings.counterexample]
    if findings.failures:
        raise next(error for error in reversed(findings.failures.values()) if isinstance(error, Exception))
    return findings.passed
