"""The documentation's examples run, and its links lead somewhere."""

import contextlib
import os
import re
import runpy
import shlex
import socket
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from empirical import networks
from empirical.data import download, formats
from proofs_check import cli, report
from proofs_check.experiments.contrast import backdoor, private, stream

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_examples_run_and_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks(page, "python"), {"__name__": "builtins"})
    for link, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / link if link else page
        assert target.exists(), link
        if heading:
            titles = re.findall("^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


# Each command runs as written, on small stand-ins for its files, and with these options last to make it brief.
BRIEF = {
    "verify": "--effort quick --minutes 0 --jobs 1",
    "stream": "--budget 0.01",
    "sweep": "--seeds 1 --requests 2",
    "audit": "--trials 20 --jobs 1",
    "contrast": "--size 100 --seeds 1 --rounds 1 --recovery 0 --epochs 1 --shadows 4 --requests 1 --jobs 1",
}
MINE = """
import certified
def make(loss): return certified.Retrain(loss)
def build(shape, classes, seed):
    from empirical import networks
    return networks.mlp(shape, classes, [4], seed=seed)
"""


def stand_ins(folder):
    rng, y = np.random.default_rng(0), np.arange(200, dtype=np.uint8) % 10
    images, table = rng.integers(256, size=(200, 4, 4), dtype=np.uint8), pd.DataFrame(rng.normal(size=(200, 14)))
    np.savez(folder / "mnist.npz", X=images, y=y)
    table.assign(y=y % 2).to_csv(folder / "adult.data", header=False, index=False)
    for name in ("bank.csv", "winequality-red.csv"):
        table.assign(y=y % 2, quality=y).to_csv(folder / name, sep=";", index=False)
    table.rename(columns=str).assign(churned=y % 2, customer=range(200)).to_parquet(folder / "customers.parquet")
    dump_svmlight_file(table, y % 2, str(folder / "news.svm"))
    (folder / "log.csv").write_text("action,id\ndelete,3\n")
    (folder / "mine.py").write_text(MINE)
    for place in (folder / "DIR", folder / ".cache/convex-unlearning/mnist"):
        place.mkdir(parents=True)
        for name, array in zip(download.IDX_FILES, (images, y) * 2, strict=True):
            (place / name).write_bytes(
                struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape) + array.tobytes()
            )
    for name in sum(formats.CIFAR_FILES["cifar-10"], []):  # noqa: RUF017
        np.column_stack([y[:40], rng.integers(256, size=(40, 3072), dtype=np.uint8)]).tofile(folder / "DIR" / name)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: page.name)
def test_shell_examples_run(page, tmp_path, monkeypatch):
    stand_ins(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(download, "urllib", None)  # nothing may be fetched
    monkeypatch.setattr(networks, "resnet", lambda shape, classes, seed: networks.mlp(shape, classes, [4], seed=seed))
    monkeypatch.setattr(networks, "cnn", networks.resnet)
    monkeypatch.setitem(backdoor.METHODS, "Gradient ascent", ("GradientAscent", {"ascent_steps": 1}))
    monkeypatch.setitem(backdoor.METHODS, "SFU", ("SFU", {"samples": 4}))
    monkeypatch.setattr(private, "ROUNDS", 1)
    monkeypatch.setattr(stream, "METHODS", ("secret", "fine-tune"))
    monkeypatch.setattr(stream, "AUDIT_TRIALS", 20)
    monkeypatch.setattr(report.page, "draw", lambda *_: "")  # other tests look at the figures
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    with contextlib.ExitStack() as stack:
        for line in filter(None, blocks(page, "sh").replace("8786", port).splitlines()):
            program, *words = shlex.split(line, comments=True)
            if program == "unlearn":
                if words[0] == "verify" and (len(words) == 1 or words[1].startswith("-")):
                    words.insert(1, "sampler")  # the whole catalogue has tests of its own
                assert cli.main(words + shlex.split(BRIEF[words[0]])) == 0, line
            elif program == "dask":
                process = subprocess.Popen([sys.executable, "-m", "dask", *words[:-1]], start_new_session=True)
                stack.enter_context(process)
                stack.callback(os.killpg, process.pid, 9)
            elif program == "python":
                assert runpy.run_module(words[1])["__doc__"], line  # a benchmark takes minutes, so it is only imported
            else:
                assert program in ("make", "pip"), line  # which .ci/run calls
