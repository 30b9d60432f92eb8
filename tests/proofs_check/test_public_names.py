import doctest
import inspect
import subprocess
import sys

import pytest

import proofs_check
from proofs_check import oracle, pep, strategies
from proofs_check.checking import search
from proofs_check.cli import main


def test_dir_shows_the_public_names_and_each_one_loads():
    assert {"verify", "check_unlearner", "Comparison", "strategies", "oracle", "pep"} <= set(dir(proofs_check))
    assert not {"import_module", "TYPE_CHECKING", "checking"} & set(dir(proofs_check))
    assert all(getattr(proofs_check, name).__name__.endswith(name) for name in dir(proofs_check))
    with pytest.raises(AttributeError, match="verfy"):
        proofs_check.verfy  # noqa: B018


@pytest.mark.parametrize("module", [proofs_check, oracle, pep, strategies], ids=lambda module: module.__name__)
def test_every_public_parameter_is_documented(module):
    for name in module.__all__:
        public = getattr(module, name)
        if inspect.isfunction(public):
            assert all(each in public.__doc__ for each in inspect.signature(public).parameters), name


@pytest.mark.parametrize("module", [search, pep], ids=lambda module: module.__name__)
def test_the_docstrings_examples_run(module):
    outcome = doctest.testmod(module)
    assert outcome.attempted > 0
    assert outcome.failed == 0


@pytest.mark.parametrize("command", ["demo", "verify", "stream", "sweep", "audit", "contrast"])
def test_each_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert "--out" in capsys.readouterr().out


def test_mypy_knows_each_public_name_and_rejects_a_misspelt_one(tmp_path):
    program = "\n".join(["import proofs_check", *(f"proofs_check.{name}" for name in [*dir(proofs_check), "verfy"])])
    # Alone, the package's index shows which names exist, and is checked in a second.
    package = tmp_path / "proofs_check"
    package.mkdir()
    (package / "__init__.py").write_text(inspect.getsource(proofs_check))
    for name in ("oracle", "pep", "strategies"):
        (package / f"{name}.py").touch()
    options = ["--no-site-packages", "--ignore-missing-imports", "--no-implicit-reexport", "--no-error-summary"]
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", *options, "-c", program], cwd=tmp_path, capture_output=True, text=True, env={}
    )
    (error,) = checked.stdout.splitlines()
    assert 'has no attribute "verfy"' in error
