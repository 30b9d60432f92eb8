"""Without the libraries that have no build for Python 3.15, what needs them fails with the reason."""

import sys
from types import SimpleNamespace

import pytest

import empirical
from proofs_check import check_loss, demo, verify
from proofs_check.cli import main
from proofs_check.commands.verify import select
from proofs_check.runtime import libraries
from tests.support import LOSS

REASON = "no build for Python 3.15.* use Python 3.14"


@pytest.fixture
def newer_python(monkeypatch):
    for module in (libraries, empirical):
        monkeypatch.setattr(module, "sys", SimpleNamespace(version_info=(3, 15)))
    for package in ("cvxpy", "dp_accounting"):
        monkeypatch.setitem(sys.modules, package, None)


@pytest.mark.parametrize("name", ["lemma-2.12/huber", "stopping-rule", "worst-case-round", "renyi-accounting"])
def test_a_claim_that_cannot_run_fails_beside_one_that_holds(newer_python, name, tmp_path, capsys):
    assert main(["verify", name, "sampler", "--effort", "quick", "--jobs", "1", "--out", str(tmp_path)]) == 1
    assert "which has no build for Python 3.15: use Python 3.14" in capsys.readouterr().out
    assert 'errors="1" skipped="0"' in (tmp_path / "junit.xml").read_text(encoding="utf-8")
    with pytest.raises(AssertionError, match=REASON):
        select([name])[0].check(effort="quick")


def test_the_demo_fails(newer_python, monkeypatch):
    monkeypatch.setattr("proofs_check.commands.demo.run_stream", lambda seed: SimpleNamespace(ok=True))
    assert not demo().ok


def test_check_loss_fails(newer_python):
    with pytest.raises(AssertionError, match=REASON):
        check_loss(LOSS, effort="quick")


def test_the_accountant_does_not_point_at_the_extra_alone(newer_python):
    with pytest.raises(ImportError, match=REASON):
        empirical.require("dp_accounting")


def test_an_extra_that_was_left_out_is_not_run(newer_python, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    found = verify(["sampler", "sfu-outputs"], effort="quick")
    assert [each.status for each in found.results] == ["holds", "not run"]
    assert found.ok
    assert not verify(["sfu-outputs"]).ok
