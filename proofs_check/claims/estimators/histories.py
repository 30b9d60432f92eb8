"""The estimators' promise, from outside: after any history the release is that of a fresh fit, to the bit."""

import math
import pickle
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import hypothesis
import numpy as np
import pandas as pd
from hypothesis import stateful
from hypothesis import strategies as st
from scipy import sparse

import certified
from proofs_check.checking.claim import EXAMPLE, SEARCH, Claim, Comparison, Inconclusive, must
from proofs_check.claims.estimators.precise import CLASSES, ESTIMATORS, KINDS, SOURCE

LAYOUTS = "dense", "sparse", "wide", "frame"
RARE_COLUMNS = 4000  # of the wide layout, which is too wide for a Hessian


class Batch(NamedTuple):
    """Describes some records."""

    size: int
    seed: int = 0
    stretch: float = 1.0  # of the first column and of ridge's first target
    town: str = "Lima"
    rare_class: bool = False
    weight: float = 1.0


class Record(NamedTuple):
    numbers: tuple[float, ...]
    rare_columns: tuple[int, ...]
    town: str
    label: Any
    weight: float


def _records(batch: Batch, kind: str) -> Iterator[Record]:
    rng = np.random.default_rng(batch.seed)
    for _ in range(batch.size):
        first, second, noise = rng.normal(size=3).tolist()
        score = first + second / 2 + noise
        numbers = batch.stretch * first, max(second, 0.0), float(rng.integers(2005, 2025))
        label: Any
        if kind == "ridge":
            label = batch.stretch * score, second - noise
        elif kind == "poisson":
            label = math.floor(math.exp(score / 2))
        elif batch.rare_class:
            label = -1  # which sorts first, so that every other class moves
        else:
            label = int(np.digitize(score, np.linspace(-2, 2, (2 if kind == "binary" else CLASSES) + 1)[1:-1]))
        rare_columns = tuple(rng.choice(RARE_COLUMNS, 12, replace=False).tolist())
        yield Record(numbers, rare_columns, batch.town, label, batch.weight)


def _table(records: list[Record], layout: str) -> Any:
    numbers = np.array([record.numbers for record in records])
    if layout == "frame":
        return pd.DataFrame(numbers, columns=["amount", "debt", "year"]).assign(
            town=[record.town for record in records]
        )
    if layout == "wide":
        columns = np.array([record.rare_columns for record in records])
        starts = np.arange(0, columns.size + 1, columns.shape[1])
        rare = sparse.csr_array((np.ones(columns.size), columns.ravel(), starts), shape=(len(records), RARE_COLUMNS))
        return sparse.hstack([numbers[:, :2], rare], format="csr")
    return numbers if layout == "dense" else sparse.csr_array(numbers)


def _send(method: Callable[..., Any], records: list[Record], layout: str, ids: list[Any]) -> Any:
    """Call a model's `fit` or `add`."""
    labels = np.array([record.label for record in records])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "no value of column")  # a few records have no frequent town
        return method(_table(records, layout), labels, ids=ids, sample_weight=[record.weight for record in records])


class History:
    """A model, beside a list of the records that it should hold."""

    def __init__(self, kind: str, layout: str, settings: dict[str, Any], batches: list[Batch]) -> None:
        self._kind = kind
        self._build = partial(ESTIMATORS[kind], **settings)
        self._layout = layout
        self._count = 0
        self.held: dict[int, Record] = {}
        self.log = [f"{self._build()!r}, on {kind} data in the {layout} layout", f"fit {batches}"]
        self.model = self._build()
        self._give(self.model.fit, batches)

    def _give(self, method: Callable[..., Any], batches: list[Batch]) -> list[int]:
        records = [record for batch in batches for record in _records(batch, self._kind)]
        ids = list(range(self._count, self._count + len(records)))
        self._count += len(records)
        self.held.update(zip(ids, records, strict=True))
        _send(method, records, self._layout, ids)
        return ids

    def add(self, batch: Batch) -> list[int]:
        self.log.append(f"add {batch}")
        return self._give(self.model.add, [batch])

    def delete(self, ids: list[int]) -> None:
        self.log.append(f"delete {ids}")
        for key in ids:
            del self.held[key]
        self.model.delete(ids)

    def restart(self, how: str) -> None:
        """Lose the secret state."""
        self.log.append(how)
        if how == "purge":
            self.model.purge()
        elif how == "pickle":
            self.model = pickle.loads(pickle.dumps(self.model))
        else:
            with tempfile.TemporaryDirectory() as folder:
                self.model.save(Path(folder, "model"))
                self.model = certified.load(Path(folder, "model"))

    def compare(self) -> Comparison:
        """With a fresh fit in another order, under other ids, and with dense and sparse swapped."""
        records = list(self.held.values())
        order = np.random.default_rng(len(self.log)).permutation(len(records))
        layout = {"dense": "sparse", "sparse": "dense"}.get(self._layout, self._layout)
        fresh = _send(self._build().fit, [records[place] for place in order], layout, list(map(str, order)))
        return must(_shown(self.model) == _shown(fresh), "\n".join([*self.log, "equals a fresh fit"]))


class _Shown(NamedTuple):
    """All that a release shows of its records."""

    params: bytes
    grid: bytes
    classes: list[Any]
    categories: list[str]
    size: int


def _shown(model: Any) -> _Shown:
    release = model.release_
    return _Shown(
        params=release.params.tobytes(),
        grid=release.noise_scale.tobytes(),
        classes=list(getattr(model, "classes_", ())),
        categories=list(model.encoded_feature_names_),
        size=release.certificate.size,
    )


_BATCHES = st.builds(
    Batch,
    size=st.sampled_from([1, 2, 6, 90]),
    seed=st.integers(0, 2**16),
    stretch=st.sampled_from([1.0, 1.0, 0.0, 30.0, 1e6]),
    town=st.sampled_from(["Lima", "Oslo", "Accra"]),
    rare_class=st.sampled_from([False, False, False, True]),
    weight=st.sampled_from([1.0, 1.0, 0.1, 7.0]),
)
_SETTINGS = st.fixed_dictionaries(
    {
        "alpha": st.sampled_from([1.0, 0.01, 300.0]),
        "fit_intercept": st.booleans(),
        "noise": st.sampled_from([0.01, 1e-5, 0.3]),
        "random_state": st.none() | st.integers(0, 9),
    }
)


class _Requests(stateful.RuleBasedStateMachine):
    def __init__(self, kind: str, found: list[Comparison]) -> None:
        super().__init__()
        self.kind = kind
        self.found = found

    @stateful.initialize(
        layout=st.sampled_from(LAYOUTS),
        settings=_SETTINGS,
        size=st.sampled_from([150, 3]),
        more=st.lists(_BATCHES, max_size=2),
    )
    def fit(self, layout: str, settings: dict[str, Any], size: int, more: list[Batch]) -> None:
        self.history = History(self.kind, layout, settings, [Batch(size), *more])

    @stateful.rule(batch=_BATCHES)
    def add(self, batch: Batch) -> None:
        self.history.add(batch)

    @stateful.rule(size=st.sampled_from([1, 1, 6, 90]), share=st.sampled_from([1.0, 0.0, 0.5]))
    def delete(self, size: int, share: float) -> None:
        """A run of records, from this far along. One stays, since a fresh fit needs it."""
        held = list(self.history.held)
        size = min(size, len(held) - 1)
        first = round(share * (len(held) - size))
        self.history.delete(held[first : first + size])

    @stateful.rule(how=st.sampled_from(["purge", "save and load", "pickle"]))
    def restart(self, how: str) -> None:
        self.history.restart(how)

    @stateful.invariant()
    def compare(self) -> None:
        self.found.append(self.history.compare())


def any_history(kind: str, seed: int, scale: float) -> Iterator[Comparison]:
    found: list[Comparison] = []
    settings = hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=math.ceil(10 * scale),
        stateful_step_count=10,
        database=None,
        deadline=None,
        verbosity=hypothesis.Verbosity.quiet,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    machine: Any = hypothesis.seed(seed)(lambda: _Requests(kind, found))
    try:
        stateful.run_state_machine_as_test(machine, settings=settings)
    except Exception:
        yield from found  # a counterexample outranks the error that may have followed from it
        raise
    yield from found


def crossings(what: str, batch: Batch, *_: object) -> Iterator[Comparison]:
    """The batch changes the release's `what`. Its records are deleted one by one, come back, and go at once."""
    for kind in KINDS if what != "classes" else ("binary", "multinomial"):
        for layout in LAYOUTS if what != "categories" else ("frame",):
            history = History(kind, layout, {}, [batch, Batch(120, seed=1), Batch(20, seed=2, town="Oslo")])
            stages = [_shown(history.model)]
            for key in range(batch.size):
                history.delete([key])
                yield history.compare()
            stages.append(_shown(history.model))
            ids = history.add(batch)
            yield history.compare()
            stages.append(_shown(history.model))
            history.delete(ids)
            yield history.compare()
            with_it, without_it, with_it_again = (getattr(stage, what) for stage in stages)
            if without_it in (with_it, with_it_again):
                raise Inconclusive(f"the stream on {kind} data in the {layout} layout did not change the {what}")


def _unrefused(compare: Callable[..., Iterator[Comparison]], *arguments: Any) -> Iterator[Comparison]:
    """These records are ordinary, so a request that gives no release breaks the promise too."""
    try:
        yield from compare(*arguments)
    except certified.CertificationError as error:
        yield must(False, "\n".join([f"every request gives a release, but {error}", *getattr(error, "__notes__", [])]))


_CROSSED = {
    "grid": Batch(2, stretch=1000.0),
    "classes": Batch(2, rare_class=True),
    "categories": Batch(6, town="Accra"),
}
CLAIMS = [
    *(
        Claim(
            f"estimator-history/{kind}",
            "After any requests, purges and loads, the release has the bytes of a fresh fit in another order.",
            SOURCE,
            SEARCH,
            partial(_unrefused, any_history, kind),
        )
        for kind in KINDS
    ),
    *(
        Claim(
            f"estimator-crossing/{what}",
            f"The release has the bytes of a fresh fit as requests change its {what}.",
            SOURCE,
            EXAMPLE,
            partial(_unrefused, crossings, what, batch),
        )
        for what, batch in _CROSSED.items()
    ),
]
