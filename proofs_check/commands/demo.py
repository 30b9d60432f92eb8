"""`unlearn demo` as a function."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from proofs_check import report
from proofs_check.commands.verify import Verification, verify
from proofs_check.experiments.stream.run import StreamResult, run_stream


@dataclass(frozen=True)
class Demo:
    verify: Verification
    stream: StreamResult

    @property
    def ok(self) -> bool:
        return self.verify.ok and self.stream.ok

    def summary(self) -> str:
        return f"{self.verify.summary()}\n\n{self.stream.summary()}"

    def write(self, out: str | PathLike[str]) -> Path:
        sections = self.verify.sections() + self.stream.sections()
        return report.write(out, "Descent-to-Delete, checked and measured", sections, vars(self))


def demo(seed: int = 0, jobs: int | None = 1) -> Demo:
    return Demo(verify(["lemma-2.12", "theorem-2.13"], seed=seed, jobs=jobs), run_stream(seed=seed))
