import json
import signal
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pytest

import certified
from proofs_check import run_stream, sweep
from proofs_check.checking.claim import Interrupted
from proofs_check.experiments.stream import journal
from proofs_check.runtime import memory
from proofs_check.runtime.resume import finish
from proofs_check.runtime.workers import Workers

SETTINGS = {"requests": 1500, "steps": 2, "l2": 0.3}
COMMAND = "from proofs_check.experiments.stream import journal; journal.INTERVAL = 0.05; from proofs_check.cli import main; raise SystemExit(main())"


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_the_same_command_resumes_on_the_same_schedule(stop, tmp_path):
    options = [f"--{name}={value}" for name, value in SETTINGS.items()]
    command = [sys.executable, "-c", COMMAND, "stream", "--methods", "secret", "--out", tmp_path, *options]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        while process.poll() is None and not any(
            '"saved"' in path.read_text() for path in tmp_path.glob("*/*/run.json")
        ):
            time.sleep(0.005)
        process.send_signal(stop)
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)
    (about,) = tmp_path.glob("*/*/run.json")
    saved = json.loads(about.read_text())["saved"]
    earlier = np.loadtxt(about.with_name("requests.csv"), delimiter=",", skiprows=1, max_rows=saved, ndmin=2)
    result = run_stream(["secret"], resume=tmp_path, **SETTINGS)
    resumed, unbroken = result.runs["secret"], run_stream(["secret"], **SETTINGS).runs["secret"]
    assert np.array_equal(resumed.seconds[:saved], earlier[:, 2])
    assert np.flatnonzero(resumed.refit).tolist() == [saved]  # the secret state is never saved
    assert np.array_equal(resumed.sizes, unbroken.sizes)
    assert np.array_equal(resumed.gradients[~resumed.refit], unbroken.gradients[~resumed.refit])
    assert [(each.request, each.sigma) for each in resumed.samples] == [
        (each.request, each.sigma) for each in unbroken.samples
    ]
    assert f"was resumed at request {saved + 1:,}" in result.summary()
    result.write(tmp_path)
    assert not list(tmp_path.glob("unfinished*"))


def test_finished_methods_are_kept_and_other_settings_start_afresh(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "INTERVAL", 0)
    settings = {"requests": 30, "group": 10, "resume": tmp_path}

    def stopping(loss):
        model = certified.Retrain(loss)
        model.add = lambda *_, **__: signal.default_int_handler(0, None)
        return model

    with pytest.raises(Interrupted) as stopped:
        run_stream(["fine-tune"], own={"mine": stopping}, **settings)
    first = stopped.value.result
    first.write(tmp_path)
    again = run_stream(["fine-tune"], own={"mine": certified.Retrain}, **settings)
    assert (again.ok, again.runs["mine"].finished) == (True, True)
    assert np.array_equal(again.runs["fine-tune"].seconds, first.runs["fine-tune"].seconds)
    assert not np.array_equal(
        run_stream(["fine-tune"], seed=1, **settings).runs["fine-tune"].sizes, first.runs["fine-tune"].sizes
    )


def test_an_edited_method_starts_over_and_another_run_leaves_saved_work_alone(tmp_path):
    def run(steps):
        own = {"mine": lambda loss: certified.PerturbedDescent(loss, steps=steps)}
        return run_stream([], own=own, requests=5, resume=tmp_path).runs["mine"]

    assert (run(5).passes[-1], (kept := run(50)).passes[-1]) == (5, 50)
    run_stream(["retrain"], requests=5, resume=tmp_path).write(tmp_path)
    assert np.array_equal(run(50).seconds, kept.seconds)


def test_memory_is_flat_along_a_stream():
    used = np.zeros(4000)

    class Watched(certified.PerturbedDescent):
        def delete(self, ids):
            used[self.release_.certificate.request] = tracemalloc.get_traced_memory()[0]
            return super().delete(ids)

    tracemalloc.start()
    run_stream([], own={"watched": lambda loss: Watched(loss, steps=1)}, requests=len(used), l2=0.3, budget=100)
    tracemalloc.stop()
    # A list with a float for each request would add 64 kB.
    assert np.median(used[3500:][used[3500:] > 0]) - np.median(used[1500:2000][used[1500:2000] > 0]) < 60_000


def test_a_run_that_cannot_fit_is_refused_with_the_estimate(monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 2**30)
    with pytest.raises(ValueError, match=r"this stream needs about 2\.7 GiB of memory, and 1\.0 GiB is available"):
        run_stream(pattern="add", requests=10**6)


def test_finished_tasks_are_not_run_again(tmp_path):
    with pytest.raises(ZeroDivisionError):
        finish([lambda: np.arange(2), lambda: 1 / 0], Workers(), tmp_path, "")
    assert finish([pytest.fail, lambda: np.nan], Workers(), tmp_path, "") == [[0, 1], None]


def test_a_sweep_reports_each_point_and_its_failures(tmp_path):
    result = sweep(
        ["secret", "perfect"], sizes=[100, 400], epsilons=[1, 10], seeds=1, requests=10, steps=10, resume=tmp_path
    )
    sigmas = {(each["size"], each["epsilon"]): each["sigma"] for each in result.points if each["method"] == "secret"}
    assert sigmas[100, 1] > sigmas[400, 1] > sigmas[400, 10]
    assert (result.ok, result.summary().count("CertificationError")) == (False, 4)
    result.write(tmp_path)
    assert len(json.loads((tmp_path / "results.json").read_text())["sweep"]["points"]) == 8
