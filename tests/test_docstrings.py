"""The examples in the docstrings, which the API reference shows, run and print what they say."""

import ast
import doctest
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def examples():
    """Read them from the source: doctest's own finder misses classes that name their public module as their home."""
    for package in ("certified", "empirical", "proofs_check"):
        for path in sorted((ROOT / package).rglob("*.py")):
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                    docstring = ast.get_docstring(node) or ""
                    if ">>>" in docstring:
                        name = f"{path.relative_to(ROOT).as_posix()}:{getattr(node, 'name', 'module')}"
                        yield pytest.param(docstring, id=name)


@pytest.mark.parametrize("docstring", list(examples()))
def test_the_example_prints_what_it_shows(docstring, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(docstring, {"__name__": "__main__"}, "example", None, 0)
    differences = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(example, out=differences.append).failed == 0, "".join(differences)
