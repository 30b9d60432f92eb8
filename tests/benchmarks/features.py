"""Every other public feature, on a small input and on a large one. Times are in ms."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import certified
import empirical
from empirical import attacks, data, networks
from proofs_check.datasets.sources import load

rng = np.random.default_rng(0)


def timed(what, action, repeats=1):
    started = time.perf_counter()
    for number in range(repeats):
        result = action(number)
    print(f"  {what}: {1e3 * (time.perf_counter() - started) / repeats:,.1f}", flush=True)
    return result


def files(size, folder):
    frame = (
        pd.DataFrame(rng.normal(size=(size, 15)).round(4))
        .add_prefix("x")
        .assign(y=np.arange(size) % 2, key=np.arange(size))
    )
    frame = frame.assign(
        **{f"t{k}": rng.choice(list("abcdefgh"), size) for k in range(3)}, count=rng.integers(999, size=size)
    )
    frame.to_csv(folder / "point.csv", index=False)
    frame.to_csv(folder / "comma.csv", index=False, sep=";", decimal=",")
    frame.to_parquet(folder / "table.parquet")
    pd.DataFrame({"action": ["delete", "add"] * (size // 2), "id": np.arange(size) // 2}).to_csv(
        folder / "log.csv", index=False
    )
    timed("pandas.read_csv alone", lambda _: pd.read_csv(folder / "point.csv"))
    for name in ("point.csv", "comma.csv", "table.parquet"):
        timed(f"read and encode {name}", lambda _, name=name: load(folder / name, label="y", id_column="key"))
    timed(
        "the last with a log",
        lambda _: load(folder / "table.parquet", label="y", id_column="key", log=folder / "log.csv"),
    )


def learners(size, folder):
    X, y, network = rng.normal(size=(size, 64)).astype(np.float32), np.arange(size) % 10, networks.mlp([64], 10)
    clients = timed("Dirichlet split, 60 records a client", lambda _: data.dirichlet(y, size // 60, 0.5))
    for name in (
        "FineTune",
        "Relabel",
        "Amnesiac",
        "UnrollingSGD",
        "FedAvg",
        "SFU",
        "GradientAscent",
        "UL",
        "FLMACRDP",
    ):
        method = getattr(empirical, name)
        federated, more = method.unit == "client", {"uses": size} if name == "FLMACRDP" else {}
        model = method(network, **{"rounds" if federated else "epochs": 1}, recovery=0, **more)
        timed(
            f"{name}: fit, one pass",
            lambda _, model=model, own={"clients": clients} if federated else {}: model.fit(X, y, **own),
        )
        timed(f"{name}: delete", lambda number, model=model: model.delete([number]), 2)
        if name in ("Amnesiac", "UL"):
            timed(f"{name}: save", lambda _, model=model: model.save(folder / "model"))
            timed(f"{name}: load", lambda _: certified.load(folder / "model", network=network))
    timed("privacy_", lambda _: model.privacy_)
    timed("predict all", lambda _: model.predict(X))
    timed("predict one", lambda _: model.predict(X[:1]), 100)
    shadows = attacks.Shadows(X, y, rng.normal(size=(16, size, 10)), rng.random((16, size)).argsort(axis=0) < 8)
    for attack in (shadows.classifier_scores, shadows.likelihood_ratios):
        scores = timed(attack.__name__, lambda _, attack=attack: attack(model.release_))
    timed("success", lambda _: attacks.success(scores, y < 5))


def start(code):
    """The least of seven, in a new process."""
    script = f"import time; {code[0]}; t = time.perf_counter(); {code[1]}; print(time.perf_counter() - t)"
    return 1e3 * min(float(subprocess.check_output([sys.executable, "-c", script]).split()[-1]) for _ in range(7))


def main():
    with tempfile.TemporaryDirectory() as folder:
        for measure, sizes in ((files, (5_000, 500_000)), (learners, (1_200, 120_000))):
            for size in sizes:
                print(f"{size:,} records")
                measure(size, Path(folder))
    print(
        f"import certified, after NumPy and SciPy: {start(('import numpy, scipy.sparse, scipy.special', 'import certified')):.0f}"
    )
    command = [str(Path(sys.executable).with_name("unlearn")), "--help"]
    print(f"unlearn --help: {start(('import subprocess', f'subprocess.check_output({command})')):.0f}")


if __name__ == "__main__":
    main()
