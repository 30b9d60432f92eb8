"""`unlearn verify` as a function."""

import dataclasses
import fnmatch
import itertools
import multiprocessing
import os
import signal
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from dataclasses import dataclass
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

from threadpoolctl import threadpool_limits

from certified.errors import choice, integer, real
from proofs_check import report
from proofs_check.evidence import Claim, Inconclusive, Interrupted, Result
from proofs_check.naming import resolve
from proofs_check.options import CATALOGUE, EFFORTS
from proofs_check.report import claims as presentation

Task = tuple[str, str, int, str]  # the catalogue, the claim's name, the seed, the effort


@dataclass(frozen=True)
class Verification:
    seed: int
    effort: str
    results: list[Result]

    @property
    def ok(self) -> bool:
        """Every claim holds, but for known errors, which must show their counterexample."""
        return all(result.ok for result in self.results)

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
    catalogue: str = CATALOGUE,
) -> Verification:
    """Check the named claims in `jobs` processes (None for one a core). The results do not depend on `jobs`.

    With `minutes`, every claim is run again and again with the following seeds until that time is up.
    """
    choice("effort", effort, tuple(EFFORTS))
    seed, claims = integer("seed", seed, 0, 2**32), select(names, catalogue)
    jobs = os.cpu_count() or 1 if jobs is None else integer("jobs", jobs, 1, 1024)
    deadline = time.monotonic() + 60 * real("minutes", minutes, closed=True)
    merged: dict[str, Result] = {}

    def tasks() -> Iterator[Task]:
        yield from ((catalogue, each.name, seed, effort) for each in claims)
        sampled = [each for each in claims if each.sampled]
        for later in itertools.count(seed + 1) if sampled else ():
            for each in sampled:
                if time.monotonic() >= deadline:
                    return
                yield catalogue, each.name, later, effort

    total = None if minutes else len(claims)
    try:
        for result in report.progress(_run_all(tasks(), min(jobs, total or jobs)), "claims", total):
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


def _run(task: Task) -> Result:
    catalogue, name, seed, effort = task
    claim = load_claims(catalogue)[name]
    with threadpool_limits(1):  # the problems are tiny, and the cores are taken by other claims
        return claim.run(seed, effort)


def _run_all(tasks: Iterator[Task], jobs: int) -> Iterator[Result]:
    if jobs == 1:
        yield from map(_run, tasks)
        return
    with ProcessPoolExecutor(
        jobs, multiprocessing.get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_IGN)
    ) as pool:
        running: set[Future[Result]] = set()
        while running := running | {pool.submit(_run, task) for task in itertools.islice(tasks, jobs - len(running))}:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in done)


def _merge(one: Result, other: Result) -> Result:
    """The worse of two runs of a claim, with the cases and the time of both."""
    worse = max(one, other, key=lambda result: (not result.ok, result.status == "violated", result.worst_ratio))
    return dataclasses.replace(worse, cases=one.cases + other.cases, seconds=one.seconds + other.seconds)
