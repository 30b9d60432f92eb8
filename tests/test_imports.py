import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import certified", "torch cvxpy matplotlib sklearn pandas empirical proofs_check"),
        ("import empirical.data, empirical.private.channel", "torch proofs_check"),
        ("from proofs_check import cli; cli.parser()", "numpy"),
    ],
)
def test_imports_run_one_way_and_stay_light(code, absent):
    found = subprocess.check_output([sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True)
    assert set(found.split()).isdisjoint(absent.split())
