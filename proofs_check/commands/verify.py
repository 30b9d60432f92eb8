"""`unlearn verify` as a function."""

import dataclasses
import fnmatch
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

from certified.errors import choice, integer, real
from proofs_check import report
from proofs_check.checking.claim import NOT_RUN, Claim, Inconclusive, Interrupted, Result
from proofs_check.commands.choices import CATALOGUE, EFFORTS
from proofs_check.report import claims as presentation
from proofs_check.runtime.resolve import resolve
from proofs_check.runtime.workers import Workers


@dataclass(frozen=True)
class Verification:
    seed: int
    effort: str
    results: list[Result]

    @property
    def ok(self) -> bool:
        """Every claim holds, but for known errors, which must show their counterexample. Some must have run."""
        return all(result.ok for result in self.results) and any(result.status != NOT_RUN for result in self.results)

    def summary(self) -> str:
        return "\n\n".join(map(str, [presentation.table(self.results), *(r for r in self.results if not r.ok)]))

    def sections(self) -> list[report.Section]:
        return presentation.sections(self.results, self.seed, self.effort)

    def write(self, out: str | PathLike[str]) -> Path:
        """Also writes junit.xml."""
        page = report.write(out, "Checks of the theory of unlearning", self.sections(), {"verify": self})
        presentation.junit(self.results).write(page.with_name("junit.xml"), encoding="utf-8", xml_declaration=True)
        return page


@cache
def load_claims(catalogue: str = CATALOGUE) -> dict[str, Claim]:
    """The claim, or the list of claims, at "module:name"."""
    found = resolve(catalogue)
    claims: list[Any] = list(found) if isinstance(found, list | tuple) else [found]
    if not claims or not all(isinstance(each, Claim) for each in claims):
        raise ValueError(f"{catalogue} is not a claim or a list of claims")
    if len({each.name for each in claims}) < len(claims):
        raise ValueError(f"two claims in {catalogue} have the same name")
    return {each.name: dataclasses.replace(each, catalogue=catalogue) for each in claims}


def select(names: Sequence[str] = (), catalogue: str = CATALOGUE) -> list[Claim]:
    """Each name is a claim's, or its part before a slash, or a shell pattern. No names selects all."""
    claims, chosen = load_claims(catalogue), set()
    for name in [names] if isinstance(names, str) else names or ["*"]:
        matches = {key for key in claims if key == name or key.startswith(f"{name}/") or fnmatch.fnmatchcase(key, name)}
        if not matches:
            raise ValueError(f"no claim is named {name!r}; `unlearn verify --list` shows them")
        chosen |= matches
    return [each for key, each in claims.items() if key in chosen]


def verify(
    names: Sequence[str] = (),
    *,
    seed: int = 0,
    effort: str = "default",
    minutes: float = 0,
    jobs: int | None = 1,
    scheduler: str | None = None,
    catalogue: str = CATALOGUE,
) -> Verification:
    """Check the named claims in `jobs` processes (None for one a core), or on a Dask `scheduler`, with the same results.

    With `minutes`, every claim is run again and again with the following seeds until that time is up.
    """
    choice("effort", effort, tuple(EFFORTS))
    seed, claims = integer("seed", seed, 0, 2**32), select(names, catalogue)
    workers = Workers(jobs, scheduler)
    deadline = time.monotonic() + 60 * real("minutes", minutes, closed=True)
    merged: dict[str, Result] = {}

    def tasks() -> Iterator[Callable[[], Result]]:
        yield from (partial(_run, catalogue, each.name, seed, effort) for each in claims)
        sampled = [each for each in claims if each.sampled]
        for later in itertools.count(seed + 1) if sampled else ():
            for each in sampled:
                if time.monotonic() >= deadline:
                    return
                yield partial(_run, catalogue, each.name, later, effort)

    total = None if minutes else len(claims)
    try:
        for _, result in report.progress(workers.run(tasks(), total), "claims", total):
            merged[result.name] = _merge(merged[result.name], result) if result.name in merged else result
    except KeyboardInterrupt:
        done = [
            merged.get(each.name) or dataclasses.replace(each, compare=_not_reached).run(seed, effort)
            for each in claims
        ]
        raise Interrupted(Verification(seed, effort, done)) from None
    return Verification(seed, effort, [merged[each.name] for each in claims])


def _not_reached(seed: int, scale: float) -> NoReturn:
    raise Inconclusive("the run was interrupted before this claim was checked")


def _run(catalogue: str, name: str, seed: int, effort: str) -> Result:
    return load_claims(catalogue)[name].run(seed, effort)


def _merge(one: Result, other: Result) -> Result:
    """The worse of two runs of a claim, with the cases and the time of both."""
    # The last key settles ties, which the order of arrival must not.
    worse = max(one, other, key=lambda each: (not each.ok, each.status == "violated", each.worst_ratio, each.replay))
    return dataclasses.replace(worse, cases=one.cases + other.cases, seconds=one.seconds + other.seconds)
