"""The manual builds, its links lead somewhere, and its examples run and print what it shows.

The language of a code block says how it is tested:

- `pycon` is a doctest, and `python` defines things for the page's doctests.
- `console` is one `unlearn` command with its output. In both kinds of output, `...` stands for any text.
- `sh` has commands that take long or need files. They run briefly, on stand-ins.
"""

import contextlib
import doctest
import os
import pkgutil
import re
import runpy
import shlex
import socket
import struct
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

import certified
import empirical
import proofs_check
from empirical import networks
from empirical.data import download, formats
from proofs_check import cli, report
from proofs_check.experiments.contrast import backdoor, private, stream

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
MATCHING = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def read(path):
    return path.read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", read(page), re.DOTALL)


def for_pages_with(*languages):
    pages = [page for page in PAGES if any(blocks(page, language) for language in languages)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.relative_to(ROOT).as_posix())


def anchors(page):
    """The anchors that a git host gives to a page's headings."""
    prose = re.sub("```.*?```", "", read(page), flags=re.DOTALL)
    titles = re.findall("^#+ (.*)", prose, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_manual_builds_without_warnings_and_has_every_public_name(tmp_path):
    command = [sys.executable, "-m", "sphinx", "--fail-on-warning", "--quiet", DOCS, tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    for package in (certified, empirical, proofs_check):
        page = read(tmp_path / "reference" / f"{package.__name__}.html")
        assert [name for name in package.__all__ if f'{package.__name__}.{name}"' not in page] == []
    assert "--scheduler" in read(tmp_path / "reference" / "commands.html")


def test_links_resolve():
    for page in PAGES:
        for link, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read(page)):
            target = page.parent / link if link else page
            assert target.exists(), f"{page} links to {link}"
            assert not anchor or anchor in anchors(target), f"{page} links to {link}#{anchor}"


def test_the_index_links_to_every_page():
    index = read(DOCS / "index.md")
    names = [page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md")]
    assert [name for name in names if f"]({name})" not in index] == ["index.md"]


def test_each_path_on_the_map_exists():
    paths = re.findall(r"`([\w.]+/[\w./]*)`", read(DOCS / "architecture.md"))
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_each_formula_is_where_the_theory_says():
    places = re.findall(r"`((?:descent|losses|mechanism)\.[\w.]+)`", read(DOCS / "theory" / "descent-to-delete.md"))
    assert places
    for place in places:
        pkgutil.resolve_name(f"certified.{place}")


@for_pages_with("python", "pycon")
def test_python_examples_print_what_is_shown(page, monkeypatch):
    # A pretrained encoder is no dependency, so counts of letters stand in for it.
    network = SimpleNamespace(encode=lambda texts: np.array([[text.count(c) for c in "aeiou"] for text in texts]))
    monkeypatch.setitem(
        sys.modules, "sentence_transformers", SimpleNamespace(SentenceTransformer=lambda *_, **__: network)
    )
    names = {"__name__": "builtins"}
    exec("\n".join(blocks(page, "python")), names)
    examples = doctest.DocTestParser().get_doctest("\n".join(blocks(page, "pycon")), names, page.name, None, 0)
    differences = []
    results = doctest.DocTestRunner(verbose=False, optionflags=MATCHING).run(examples, out=differences.append)
    assert results.failed == 0, "".join(differences)


@for_pages_with("console")
def test_commands_print_what_is_shown(page, capsys):
    for block in blocks(page, "console"):
        command, shown = block.split("\n", 1)
        assert cli.main(shlex.split(command.removeprefix("$ unlearn "))) == 0, command
        printed = capsys.readouterr().out
        assert doctest.OutputChecker().check_output(shown, printed, MATCHING), printed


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


@for_pages_with("sh")
def test_shell_examples_run(page, tmp_path, monkeypatch):
    stand_ins(tmp_path)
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
        for line in filter(None, "".join(blocks(page, "sh")).replace("8786", port).splitlines()):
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
                assert program in ("make", "pip"), line  # they install, which is left to .ci/run
