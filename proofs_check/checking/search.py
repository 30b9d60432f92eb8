"""Claims that Hypothesis attacks, steering toward the worst ratio and shrinking what it finds."""

import contextlib
import math
from collections.abc import Callable, Iterable
from typing import Any

import hypothesis
from hypothesis.strategies import SearchStrategy

from proofs_check.checking.claim import SEARCH, Claim, Comparison, Inconclusive, worst

Measure = Callable[[Any], Comparison | Iterable[Comparison]]
SHRINKS = 150  # cases tried after the first failure


class _Violated(Exception):
    pass


def claim(
    name: str,
    statement: str,
    *,
    cases: SearchStrategy[Any],
    source: str = "",
    examples: int = 100,
    needs: str | None = None,
) -> Callable[[Measure], Claim]:
    """Turn a function from a case to a `Comparison`, or to several, into a `Claim`."""

    def decorate(measure: Measure) -> Claim:
        def compare(seed: int, scale: float) -> list[Comparison]:
            return _search(measure, cases, seed, math.ceil(examples * scale))

        return Claim(name, statement, source, SEARCH, compare, needs=needs)

    return decorate


def _search(measure: Measure, cases: SearchStrategy[Any], seed: int, examples: int) -> list[Comparison]:
    """The cases that passed, then the shrunk counterexample if there is one."""
    passed: list[Comparison] = []
    failing: dict[str, Comparison | Exception] = {}
    last: list[Comparison] = []
    shrinks = 0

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
        nonlocal shrinks
        shrinks += bool(failing)
        text = repr(case)
        # Failures are remembered, so that shrinking can be cut short by count and a random one still replays.
        if text not in failing and shrinks <= SHRINKS:
            try:
                found = measure(case)
                if not isinstance(found, Iterable):
                    raise Inconclusive(f"the function must return a Comparison, or several, not {found!r}")
                found = worst([found] if isinstance(found, Comparison) else found)
            except hypothesis.errors.UnsatisfiedAssumption:
                raise
            except Exception as error:
                error.add_note(f"for {text}")
                if not last:  # a counterexample outranks a case that could not be measured
                    failing[text] = error
            else:
                found = found._replace(case=text if found.case is None else f"{text}\n({found.case})")
                if found.violated:
                    failing[text] = found
                elif not failing:
                    passed.append(found)
                    hypothesis.target(found.ratio)
        if text in failing:
            outcome = failing[text]
            if isinstance(outcome, Exception):
                raise _Unmeasured from outcome
            last[:] = [outcome]
            raise _Violated

    with contextlib.suppress(_Violated, _Unmeasured):
        attempt()
    if failing and not last:
        raise next(error for error in reversed(failing.values()) if isinstance(error, Exception))
    return passed + last


class _Unmeasured(Exception):
    pass
