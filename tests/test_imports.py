import subprocess
import sys
from pathlib import Path

import pytest

import certified
import empirical


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import certified", "torch cvxpy matplotlib sklearn pandas narwhals filelock empirical proofs_check"),
        ("import empirical.data, empirical.private.channel", "torch proofs_check"),
        ("from proofs_check import cli; cli.parser()", "numpy"),
    ],
)
def test_imports_run_one_way_and_stay_light(code, absent):
    found = subprocess.check_output([sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True)
    assert set(found.split()).isdisjoint(absent.split())


@pytest.mark.parametrize("package", [certified, empirical])
def test_dir_shows_the_public_names(package):
    assert set(package.__all__) <= set(dir(package))
    assert all(getattr(package, name).__doc__ for name in dir(package))


PROGRAM = """
import certified
import empirical

model = certified.LogisticRegression().fit([[0], [1]], [0, 1])
release: certified.Release = model.set_params(C=2).retrained().delete([1], by="label")
unlearner: certified.Unlearner = model
print(model.score([[0]], [0]), release.params, empirical.FedAvg)
certified.LogisticRegresion()  # wrong
empirical.FedAverage  # wrong
model.delet([1])  # wrong
certified.Ridge().delet([1])  # wrong
model.delete([1], by="index")  # wrong
model.delete([1]).certificate.epsilom  # wrong
"""


def test_mypy_rejects_misspelt_names(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(PROGRAM)
    # Following the imports of torch and the like would take a minute.
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nfollow_imports = skip\n[mypy-certified.*,empirical]\nfollow_imports = silent"
    )
    command = [sys.executable, "-m", "mypy", "--config-file", tmp_path / "mypy.ini", "--cache-dir", tmp_path, program]
    report = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True).stdout
    rejected = {int(line.split(":")[1]) for line in report.splitlines() if ": error:" in line}
    assert rejected == {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
