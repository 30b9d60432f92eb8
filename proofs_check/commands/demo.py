"""`unlearn demo` as a function."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from proofs_check import report
from proofs_check.commands.verify import Verification, verify
from proofs_check.experiments.stream.run import StreamResult, run_stream


@dataclass(frozen=True)
class Demo:
    """The results of the demo's two parts."""

    verify: Verification
    stream: StreamResult

    @property
    def ok(self) -> bool:
        """Whether the bounds hold and every method ran."""
        return self.verify.ok and self.stream.ok

    def summary(self) -> str:
        """The tables that the command prints."""
        return f"{self.verify.summary()}\n\n{self.stream.summary()}"

    def write(self, out: str | PathLike[str]) -> Path:
        """Write the report into the folder `out`, and return its path."""
        sections = self.verify.sections() + self.stream.sections()
        return report.write(out, "Descent-to-Delete, checked and measured", sections, vars(self))


def demo(seed: int = 0, jobs: int | None = 1) -> Demo:
    """Check Lemma 2.12 and Theorem 2.13 on every built-in loss, and run the default stream. This is ``unlearn demo``.

    Parameters
    ----------
    seed : int, default 0
        Chooses the cases, the requests and the noise.
    jobs : int or None, default 1
        The number of processes for the checks, or None for one a core.

    Returns
    -------
    Demo
        Its `verify` and `stream` are the results of `verify` and `run_stream`, and `ok` is true if both are.
        ``summary()`` gives their tables, and ``write(folder)`` one report of both.
    """
    bounds = verify(["lemma-2.12", "theorem-2.13"], seed=seed, jobs=jobs)
    return Demo(verify=bounds, stream=run_stream(seed=seed))
