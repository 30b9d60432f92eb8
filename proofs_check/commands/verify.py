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
from proofs_check.checking.claim import CATALOGUE, EFFORTS, NOT_RUN, VIOLATED, Claim, Inconclusive, Interrupted, Result
from proofs_check.report import claim_results
from proofs_check.runtime.resolve import resolve
from proofs_check.runtime.workers import Workers


@dataclass(frozen=True)
class Verification:
    """A `Result` for each claim that was asked for."""

    seed: int
    effort: str
    results: list[Result]

    @property
    def ok(self) -> bool:
        """Whether some claim ran, and each that did holds or, as a known error, shows its counterexample."""
        return all(result.ok for result in self.results) and any(result.status != NOT_RUN for result in self.results)

    def summary(self) -> str:
        """The table that the command prints, and the details of each failure."""
        failures = [str(result) for result in self.results if not result.ok]
        return "\n\n".join([str(claim_results.table(self.results)), *failures])

    def sections(self) -> list[report.Section]:
        return claim_results.sections(self.results, self.seed, self.effort)

    def write(self, out: str | PathLike[str]) -> Path:
        """Write the report and junit.xml into the folder `out`, and return the report's path."""
        page = report.write(out, "Checks of the theory of unlearning", self.sections(), {"verify": self})
        claim_results.junit(self.results).write(page.with_name("junit.xml"), encoding="utf-8", xml_declaration=True)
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
    claims = load_claims(catalogue)
    if isinstance(names, str):
        names = [names]
    chosen = set()
    for name in names or ["*"]:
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
    """Check claims about the algorithms. This is ``unlearn verify``.

    With one seed and one set of package versions, the results are the same wherever they are computed.

    Parameters
    ----------
    names : sequence of str, optional
        Each is a claim's name, the part of it before a slash, or a shell pattern. By default all are checked.
    seed : int, default 0
        Chooses the cases.
    effort : {"quick", "default", "thorough"}, default "default"
        A quarter of the usual number of cases, that number, or four times as many.
    minutes : float, default 0
        The sampled claims are run again with the following seeds until this time is up.
    jobs, scheduler
        Where to run, as for `audit`.
    catalogue : str, optional
        The ``"module:name"`` of your own claim, or list of claims, to choose from instead of the built-in ones.

    Returns
    -------
    Verification
        `results` has a result for each claim, as `Claim.run` gives it. `ok` is false if a claim did not give its
        expected result, or if none ran. ``summary()`` gives a table, and ``write(folder)`` the report and junit.xml.
    """
    choice("effort", effort, tuple(EFFORTS))
    seed = integer("seed", seed, 0, 2**32)
    claims = select(names, catalogue)
    workers = Workers(jobs, scheduler)
    deadline = time.monotonic() + 60 * real("minutes", minutes, closed=True)
    merged: dict[str, Result] = {}

    def tasks() -> Iterator[Callable[[], Result]]:
        yield from (partial(_run, catalogue, each.name, seed, effort) for each in claims)
        sampled = [each for each in claims if each.sampled]
        if not sampled:
            return
        for later in itertools.count(seed + 1):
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
    worse = max(one, other, key=lambda each: (not each.ok, each.status == VIOLATED, each.worst_ratio, each.replay))
    return dataclasses.replace(worse, cases=one.cases + other.cases, seconds=one.seconds + other.seconds)
