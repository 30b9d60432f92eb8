import json
import re
import shlex
from xml.etree import ElementTree

import numpy as np
import pytest

from proofs_check.cli import main


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def test_verify_writes_its_three_files(tmp_path, capsys):
    assert main(shlex.split("verify theorem-2.13/huber erratum-5* --effort quick --jobs 1 --out here")) == 0
    assert "violated, as expected" in capsys.readouterr().out
    results = json.loads((tmp_path / "here/results.json").read_text())["verify"]["results"]
    assert [each["status"] for each in results] == ["holds", "violated"]
    suite = ElementTree.parse(tmp_path / "here/junit.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("2", "0")
    page = (tmp_path / "here/report.html").read_text(encoding="utf-8")
    assert {source[:5] for source in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:"}


WRONG = """
from hypothesis import strategies as st
from proofs_check import Comparison, claim
wrong = claim("n; <b>small</b>", "n is at most 9", cases=st.integers(0, 99))(lambda n: Comparison(n, 9))
vague = claim("vague", "", cases=st.integers(0, 99))(lambda n: Comparison(n, 9, error=1000))
both = [wrong, vague]
"""


def test_a_users_failing_claims_exit_with_one_and_replay(tmp_path, capsys):
    (tmp_path / "wrong_claims.py").write_text(WRONG)
    assert main(shlex.split("verify --claims wrong_claims:both --seed 7 --jobs 1")) == 1
    suite = ElementTree.parse(tmp_path / "results/verify/junit.xml").getroot()
    assert [problem.tag for case in suite for problem in case] == ["failure", "error"]
    assert "<b>" not in (tmp_path / "results/verify/report.html").read_text(encoding="utf-8")
    for command in re.findall("Replay: unlearn (.*)", first := capsys.readouterr().out):
        assert main(shlex.split(command)) == 1
        assert capsys.readouterr().out.split("\n\n")[1] in first


def test_stream_on_a_file_of_many_classes(tmp_path, capsys):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=200)
    np.savez("data.npz", X=np.eye(3)[y] + 0.1 * rng.normal(size=(200, 3)), y=y)
    assert main(shlex.split("stream --data data.npz --methods secret --pattern delete --l2 0.1")) == 0
    assert "100.0%" in capsys.readouterr().out
    written = {path.name for path in (tmp_path / "results/stream").iterdir()}
    assert written >= {"results.json", "report.html", "cost.pdf", "accuracy.svg", "distance.pdf"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("stream --data missing.npz", "missing.npz"),
        ("stream --methods strong", "method must be one of"),
        ("stream --methods nowhere:make", "cannot find 'nowhere:make'"),
        ("stream --methods math:pi", "must be a function"),
        ("stream --pattern delete --requests 5000", "at most 1,437 requests"),
        ("stream --epsilon 0", "epsilon"),
        ("stream --l2 0", "l2"),
        ("verify nothing", "no claim is named"),
        ("verify --claims math:pi", "not a claim"),
    ],
)
def test_bad_options_exit_with_two_and_name_the_cause(command, message, capsys):
    assert main(shlex.split(command)) == 2
    assert message in capsys.readouterr().err


def test_a_method_that_fails_is_reported_and_the_others_still_run(tmp_path, capsys):
    assert main(shlex.split("stream --methods perfect secret --steps 10 --requests 30")) == 1
    out = capsys.readouterr().out
    assert "“perfect” has no result: CertificationError at request 0: with steps=10" in out
    assert list(json.loads((tmp_path / "results/stream/results.json").read_text())["stream"]["runs"]) == ["secret"]


def test_an_interrupt_still_reports_what_was_finished(tmp_path, capsys):
    stop = "def stop(n): raise KeyboardInterrupt\nboth = [wrong, claim('stop', '', cases=st.none())(stop)]"
    (tmp_path / "stopped_claims.py").write_text(WRONG + stop)
    assert main(shlex.split("verify --claims stopped_claims:both --jobs 1")) == 130
    results = json.loads((tmp_path / "results/verify/results.json").read_text())["verify"]["results"]
    assert [each["status"] for each in results] == ["violated", "inconclusive"]
