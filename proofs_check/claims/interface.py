"""What can be checked of any unlearner from outside: its requests, its files, its noise and the audit."""

import contextlib
import dataclasses
import itertools
import math
import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from certified import PartitionedDescent, PerturbedDescent, Retrain, losses
from proofs_check.checking.claim import AUDIT, EXAMPLE, FALSE_ALARM, STATISTICS, Claim, Comparison, Inconclusive
from proofs_check.checking.game import Game, Make, audit, planted_games
from proofs_check.checking.reference import true_distance
from proofs_check.claims.paper.numerics import true_delta


@dataclasses.dataclass(frozen=True)
class Subject:
    """An unlearner under test. `seeded(seed)` builds the same with repeatable noise, where that is possible."""

    make: Make
    own_games: Sequence[Game] | None = None
    seeded: Callable[[int], Any] | None = None
    trials: int = 300
    releases: int = 1

    @property
    def games(self) -> Sequence[Game]:
        return self.own_games or planted_games(self.make())

    def source(self, seed: int) -> Make:
        seeded, seeds = self.seeded, itertools.count(seed << 31)
        return self.make if seeded is None else lambda: seeded(next(seeds))

    def promise(self) -> Any:
        game = self.games[0]
        promise = game.fitted(self.make).delete([len(game.y)]).certificate
        if promise is None or math.isinf(promise.epsilon):
            raise Inconclusive("its releases promise nothing; remove any random_state, or measure it with `audit`")
        return promise


def _must(holds: bool, what: str) -> Comparison:
    return Comparison(0 if holds else math.inf, 0, case=what)


def _refuses(request: Callable[[], object]) -> bool:
    with contextlib.suppress(ValueError, KeyError):
        request()
        return False
    return True


def requests(subject: Subject) -> Iterator[Comparison]:
    game = subject.games[-1]
    model, last, label = game.fitted(subject.make), len(game.y), np.array([game.label] * 2)
    before = np.array(model.release_.params)
    for what, request in {
        "an unknown id": lambda: model.delete([0, last + 1]),
        "an id twice": lambda: model.delete([0, 0]),
        "a NaN": lambda: model.add(np.array([game.row, game.row * math.nan]), label, ids=[last + 1, last + 2]),
        "an id in use": lambda: model.add(np.array([game.row] * 2), label, ids=[last + 1, 0]),
    }.items():
        yield _must(_refuses(request), f"a batch with {what} is refused")
        yield _must(np.array_equal(model.release_.params, before), f"the release is unchanged by a batch with {what}")
    yield _must(not _refuses(lambda: model.delete([0])), "refused batches delete nothing")
    yield _must(
        not _refuses(lambda: model.add(game.row[None], label[:1], ids=[last + 1])), "refused batches add nothing"
    )
    release = model.delete([last, last + 1])
    yield _must(np.array_equal(model.release_.params, release.params), "reading a release again gives the same numbers")
    yield _must(_refuses(lambda: model.delete([last])), "a deleted id is unknown")
    other = game.blank().fitted(subject.make)
    other.delete([0])
    other.add(0 * game.row[None], np.array(game.y[:1]), ids=[last + 1])
    other.delete([last, last + 1])
    for name, reference in (("retrained()", model.retrained()), ("a model that deleted other records", other)):
        yield _must(reference.release_.certificate == release.certificate, f"{name} has the same certificate")


def erasure(subject: Subject) -> Iterator[Comparison]:
    game, key = subject.games[-1], "the-record-to-forget"
    row = np.abs(game.X).max() * np.linspace(0.1234567, 0.7654321, len(game.row)) / math.sqrt(len(game.row))
    traces = [key.encode(), key.encode("utf-32-le"), *(repr(value)[:9].encode() for value in row[1:].tolist())]
    traces += [row.astype("f4").tobytes(), *(value.tobytes()[::order] for value in row for order in (1, -1))]
    for place in (0, len(game.y) // 2, len(game.y)):
        ids = [key if number == place else f"record {number}" for number in range(len(game.y) + 1)]
        model = subject.make().fit(np.insert(game.X, place, row, axis=0), np.insert(game.y, place, game.y[0]), ids=ids)
        model.delete([key])
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder, "model"))
            stored = {"saved file": b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())}
        with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):  # then no pickle can leak
            stored["pickle"] = pickle.dumps(model)
        for name, data in stored.items():
            yield _must(
                not any(trace in data for trace in traces), f"record {place}, once deleted, is not in the {name}"
            )


def noise(subject: Subject, seed: int, scale: float) -> Iterator[Comparison]:
    promise, game, make = subject.promise(), subject.games[-1], subject.source(seed)
    if promise.sigma == 0:
        yield _must(promise.sensitivity == 0, "a release without noise claims a sensitivity of 0")
        return
    yield Comparison(
        float(true_delta(promise.sensitivity / promise.sigma, promise.epsilon)),
        promise.delta,
        case="δ for the stated σ",
    )
    unseeded = [np.ravel(game.fitted(subject.make).delete([0]).params) for _ in range(6)]
    yield _must(len({each.tobytes() for each in unseeded}) > 2, "separate models draw separate noise")
    # Differences in the noise-free parameters can only add to these sums of squares.
    between: list[Any] = []
    along: list[Any] = []
    for _ in range(math.ceil(80 * scale)):
        model = game.fitted(make)
        releases = [model.delete(ids) for ids in ([0], [], [], [])]
        between.append(_standardised(releases[0], game.fitted(make).delete([0])) / math.sqrt(2))
        along += map(_standardised, releases[1:], releases, strict=False)
    for what, samples in (("two models' releases", between), ("successive releases", along)):
        found = np.array(samples)
        # All the parameters together, which is the sharper test, and then each alone.
        for some in (found.ravel(), *found.T[:50]):
            most = math.sqrt(some @ some / stats.chi2.ppf(FALSE_ALARM / 102, some.size))
            yield Comparison(1, most, case=f"the stated σ, against the most noise that the differences of {what} allow")


def _standardised(release: Any, other: Any) -> Any:
    scale = np.broadcast_to(getattr(release, "noise_scale", release.certificate.sigma), np.shape(release.params))
    return (release.params - other.params)[scale > 0] / scale[scale > 0]


def distances(subject: Subject) -> Iterator[Comparison]:
    for game in subject.games:
        model: Any = game.fitted(subject.source(0))
        for ids in ([len(game.y)], [0, 1, 2]):
            centres: list[Any] = []
            model.observer = centres.append
            promise = model.delete(ids).certificate
            distance, precision = true_distance(centres[-1])
            # A bound at the rounding floor cannot be measured more finely than it is stated.
            case = f"{game.name}, request {promise.request}"
            yield Comparison(distance, promise.distance + min(precision, promise.distance), case=case)


def audited(subject: Subject, seed: int, scale: float, gaussian: bool = False) -> Iterator[Comparison]:
    promise = subject.promise()
    # Counting can show an ε of about log(trials/18), and should be able to show twice the e^ε claimed.
    trials = max(math.ceil(subject.trials * scale), math.ceil(45 * math.exp(min(promise.epsilon, 1.2))))
    settings: dict[str, Any] = {"releases": subject.releases, "delta": promise.delta, "confidence": 1 - FALSE_ALARM}
    found = audit(subject.source(seed), games=subject.games, trials=trials, **settings)
    # Where counting could not fail, the certificate's own statement that the noise is Gaussian is relied on.
    gaussian = gaussian or found.ceiling <= promise.epsilon
    yield Comparison(found.gaussian_epsilon if gaussian else found.epsilon, promise.epsilon, case=found)


def claims(subject: Subject, label: str) -> list[Claim]:
    rules = "docs/certificates.md"
    found = [
        Claim(
            f"requests/{label}",
            "A bad request changes nothing, and no certificate remembers a deleted record.",
            rules,
            EXAMPLE,
            lambda *_: requests(subject),
        ),
        Claim(
            f"erasure/{label}",
            "A deleted row and its id are in no saved file or pickle.",
            rules,
            EXAMPLE,
            lambda *_: erasure(subject),
        ),
        Claim(
            f"noise/{label}",
            "Each release has fresh noise, at least as large as its certificate needs.",
            rules,
            STATISTICS,
            partial(noise, subject),
        ),
        Claim(
            f"audit/{label}",
            "No attack here tells unlearned from retrained better than (ε, δ) allows.",
            "Definition 2.4 (PMLR 4)",
            AUDIT,
            partial(audited, subject),
        ),
    ]
    if hasattr(subject.make(), "observer"):
        statement = "On planted records, the noise-free parameters are within the certified distance."
        found.append(Claim(f"planted-distance/{label}", statement, rules, EXAMPLE, lambda *_: distances(subject)))
    return found


# Where this loss is linear, the planted record moves the optimum as far, and descent follows as slowly, as the
# bounds allow. A large δ puts the decisive events within reach of a few hundred trials.
TIGHT = losses.Huber(l2=1.0, feature_bound=1.0, radius=2.0, threshold=1.0)


def _subject(cls: Any, trials: int, **settings: Any) -> Subject:
    build = partial(cls, TIGHT, **settings)
    return Subject(build, seeded=lambda seed: build(random_state=seed), trials=trials)


BUDGET: dict[str, Any] = {"epsilon": 1.0, "delta": 0.05}
SUBJECTS = {
    "secret": _subject(PerturbedDescent, 300, steps=6, **BUDGET),
    **{
        name: _subject(PerturbedDescent, 150, variant=name, steps=6, **BUDGET)
        for name in ("perfect", "regularized", "weak")
    },
    "partitioned": _subject(PartitionedDescent, 150, copies=1, steps=1, **BUDGET),
    "retrain": _subject(Retrain, 40),
}
_GAUSSIAN = _subject(PerturbedDescent, 1200, steps=6, epsilon=60.0)
CLAIMS = [each for label, subject in SUBJECTS.items() for each in claims(subject, label)]
CLAIMS.append(
    Claim(
        "gaussian-audit",
        "Knowing that releases are Gaussian, an attack comes near the certified ε and not past it.",
        "docs/audit.md",
        AUDIT,
        partial(
            audited, dataclasses.replace(_GAUSSIAN, own_games=planted_games(_GAUSSIAN.make(), 400)[:1]), gaussian=True
        ),
    )
)
