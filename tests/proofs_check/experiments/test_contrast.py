import json
import shlex

import numpy as np
import pytest

from empirical import data
from proofs_check import run_contrast, run_stream
from proofs_check.cli import main
from proofs_check.experiments.contrast import private, stream
from proofs_check.experiments.stream.options import EMPIRICAL


def written(result, folder):
    page = result.write(folder).read_text(encoding="utf-8")
    assert "nan" not in result.summary()
    return page, json.loads((folder / "results.json").read_text(), parse_constant=pytest.fail)["contrast"]["results"]


def test_the_backdoor_comes_and_goes(tmp_path):
    _, results = written(run_contrast("backdoor", seeds=1, recovery=2), tmp_path)
    found = results["backdoor"][0]["methods"]
    assert found["Before unlearning"]["attack"][0] > 0.8
    assert max(found["SFU"]["attack"] + found["Retraining"]["attack"]) < 0.02
    assert found["SFU"]["accuracy"][0] > found["Before unlearning"]["accuracy"][0] - 0.015
    assert (found["Retraining"]["distance"], len(found["UL"]["accuracy"])) == (0, 3)
    assert found["SFU"]["passes"] < 1 < 89 < found["Retraining"]["passes"]


def test_scenarios_and_a_users_network_from_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_network.py").write_text(
        "from empirical import networks\ndef build(shape, classes, seed): return networks.mlp(shape, classes, [8], seed=seed)"
    )
    options = "--network own_network:build --clients 10 100 --splits iid 0.5 --rounds 2 --recovery 1 --seeds 1 --jobs 1"
    assert main([*shlex.split(f"contrast backdoor {options} --out"), str(tmp_path / "out")]) == 0
    assert "100 clients, 10% a round, Dirichlet(0.5), unlearning after 2 rounds" in capsys.readouterr().out
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "report.html",
        "results.json",
        "recovery.svg",
        "recovery.pdf",
    }


def test_forgetting_and_unrolling(tmp_path):
    page, results = written(run_contrast(["forgetting", "unrolling"], seeds=1, shadows=4, epochs=5), tmp_path)
    found = results["forgetting"][0]
    assert found["methods"]["Original"][0]["forgotten"] > 0.5
    assert found["methods"]["Amnesiac"][0]["forgotten"] == found["methods"]["Retrained"][0]["forgotten"] == 0
    assert found["likeness"]["Retrained"] < 0.2 < found["likeness"]["Original"]
    assert np.all(np.diff([point["share"] for point in found["damage"]]) > 0)
    assert "Model inversion" in page
    assert "never learned" not in page
    assert all(run["points"][0]["proxy"] < run["points"][-1]["proxy"] for run in results["unrolling"])


def test_the_report_says_when_there_was_nothing_to_forget():
    brief = {"size": 300, "seeds": 1, "rounds": 1, "recovery": 0, "shadows": 4, "epochs": 1}
    result = run_contrast(["backdoor", "forgetting"], learning_rate=1e-4, **brief)
    backdoor, forgetting = (section.blocks[0] for section in result.sections()[1:])
    assert "never took hold" in backdoor
    assert "never learned" in forgetting


def test_private_training(tmp_path, monkeypatch):
    monkeypatch.setattr(private, "ROUNDS", 8)
    _, results = written(run_contrast("private", seeds=1), tmp_path)
    by_epsilon = results["private"][0]["by_epsilon"]
    assert by_epsilon[0] < 0.3 < 0.6 < by_epsilon[-1]


def test_the_stream_sets_certified_beside_empirical(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "METHODS", (stream.HEAD, "retrain-network", "amnesiac", "ul"))
    monkeypatch.setattr(stream, "AUDIT_TRIALS", 30)
    _, results = written(run_contrast("stream", size=400, requests=8, rounds=5, epochs=2), tmp_path)
    assert [each["certified_epsilon"] for each in results["stream"]] == [0, None, None, None]
    assert [each["audit"]["epsilon"] > 0 for each in results["stream"]] == [False, False, True, True]
    assert len({tuple(sample["size"] for sample in each["samples"]) for each in results["stream"]}) == 1


def test_the_frozen_features_never_see_a_deletable_record():
    setup, images = run_contrast("backdoor", size=200, seeds=1, rounds=1, epochs=1)._setup, data.load().X_test
    public, deletable, _ = stream._split(setup)
    before = stream._features(setup, public)(images)
    setup.data.X[deletable] = 0
    assert np.array_equal(stream._features(setup, public)(images), before)


@pytest.mark.parametrize("name", EMPIRICAL)
def test_unlearn_stream_runs_each_empirical_method(name):
    run = run_stream([name], requests=3, group=100).runs[name]
    assert (run.finished, run.sizes[0] in (1000, 1200)) == (True, True)
    assert run.samples[0].test_accuracy > 0.6


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("contrast everything", "experiment must be one of"),
        ("contrast --data mnist --folder nowhere", "ask for a download"),
        ("contrast --network vgg", "network must be one of"),
        ("contrast --splits 0", "a split that is not iid"),
        ("contrast --device abacus", "cannot be used"),
        ("audit --methods math:pi", "must be a function"),
        ("sweep --sizes 1000000", "size must be an integer from 8 to 1,438"),
    ],
)
def test_bad_options_name_their_cause(command, message, tmp_path, capsys):
    assert main([*shlex.split(command), "--out", str(tmp_path)]) == 2
    assert message in capsys.readouterr().err


def test_the_audit_command(tmp_path, capsys):
    assert main([*shlex.split("audit --methods secret unrolling --trials 60 --jobs 1 --out"), str(tmp_path)]) == 0
    found = json.loads((tmp_path / "results.json").read_text())["audit"]["results"]
    assert (found["secret"]["certified_epsilon"], found["unrolling"]["certified_epsilon"]) == (1, None)
    assert found["secret"]["audit"]["epsilon"] == 0 < found["unrolling"]["audit"]["epsilon"]
