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

from proofs_check.checking.claim import AUDIT, EXAMPLE, FALSE_ALARM, STATISTICS, Claim, Comparison, Inconclusive, must
from proofs_check.checking.game import Game, Make, audit, planted_games
from proofs_check.checking.gaussian import true_delta
from proofs_check.checking.reference import proved_distance, true_distance

RULES = "docs/concepts/certificates.md"
# For the catalogue's subjects. A large δ puts the decisive events within reach of a few hundred trials.
BUDGET: dict[str, Any] = {"epsilon": 1.0, "delta": 0.05}
SINGLE_PARAMETERS = 50  # how many parameters have their noise tested one by one


@dataclasses.dataclass(frozen=True)
class Subject:
    """An unlearner under test."""

    make: Make
    own_games: Sequence[Game] | None = None
    seeded: Callable[[int], Any] | None = None  # builds the same from a seed, where that is possible
    trials: int = 300
    releases: int = 1

    @property
    def games(self) -> Sequence[Game]:
        return self.own_games or planted_games(self.make())

    def source(self, seed: int) -> Make:
        """A function that builds models with separate noise, which repeats from run to run if it can be seeded."""
        seeded = self.seeded
        if seeded is None:
            return self.make
        seeds = iter(range(seed << 31, (seed + 1) << 31))
        return lambda: seeded(next(seeds))

    def promise(self) -> Any:
        """The certificate after a deletion."""
        game = self.games[0]
        certificate = game.fitted(self.make).delete([len(game.y)]).certificate
        if certificate is None or math.isinf(certificate.epsilon):
            raise Inconclusive("its releases promise nothing; remove any random_state, or measure it with `audit`")
        return certificate


def _refuses(request: Callable[[], object]) -> bool:
    try:
        request()
    except ValueError, KeyError:
        return True
    return False


def requests(subject: Subject) -> Iterator[Comparison]:
    """Bad batches change nothing, and the certificate does not depend on which records were deleted."""
    game = subject.games[-1]
    model = game.fitted(subject.make)
    planted = len(game.y)
    new = planted + 1
    labels = np.array([game.label] * 2)
    before = np.array(model.release_.params)
    bad_batches = {
        "an unknown id": lambda: model.delete([0, new]),
        "an id twice": lambda: model.delete([0, 0]),
        # Not a NaN, which an unlearner may take for a blank cell.
        "an infinity": lambda: model.add(np.array([game.row, game.row + math.inf]), labels, ids=[new, new + 1]),
        "an id in use": lambda: model.add(np.array([game.row] * 2), labels, ids=[new, 0]),
    }
    for what, request in bad_batches.items():
        yield must(_refuses(request), f"a batch with {what} is refused")
        yield must(np.array_equal(model.release_.params, before), f"the release is unchanged by a batch with {what}")
    yield must(not _refuses(lambda: model.delete([0])), "refused batches delete nothing")
    yield must(not _refuses(lambda: model.add(game.row[None], labels[:1], ids=[new])), "refused batches add nothing")

    release = model.delete([planted, new])
    yield must(np.array_equal(model.release_.params, release.params), "reading a release again gives the same numbers")
    yield must(_refuses(lambda: model.delete([planted])), "a deleted id is unknown")

    other = game.blank().fitted(subject.make)
    other.delete([0])
    other.add(0 * game.row[None], np.array(game.y[:1]), ids=[new])
    other.delete([planted, new])
    for name, reference in (("retrained()", model.retrained()), ("a model that deleted other records", other)):
        yield must(reference.release_.certificate == release.certificate, f"{name} has the same certificate")


def erasure(subject: Subject) -> Iterator[Comparison]:
    """A distinctive record, fitted first, in the middle or last, leaves no trace in what is stored."""
    game = subject.games[-1]
    key = "the-record-to-forget"
    row = np.abs(game.X).max() * np.linspace(0.1234567, 0.7654321, len(game.row)) / math.sqrt(len(game.row))
    traces = _traces(key, row)
    for place in (0, len(game.y) // 2, len(game.y)):
        ids = [f"record {number}" for number in range(len(game.y) + 1)]
        ids[place] = key
        model = subject.make().fit(np.insert(game.X, place, row, axis=0), np.insert(game.y, place, game.y[0]), ids=ids)
        model.delete([key])
        for name, stored in _stored_forms(model).items():
            found = any(trace in stored for trace in traces)
            yield must(not found, f"record {place}, once deleted, is not in the {name}")


def _traces(key: str, row: Any) -> list[bytes]:
    """The id and the row, as a file might hold them."""
    as_ids = [key.encode(), key.encode("utf-32-le")]
    as_decimals = [repr(value)[:9].encode() for value in row[1:].tolist()]
    as_doubles = [value.tobytes()[::byte_order] for value in row for byte_order in (1, -1)]
    return [*as_ids, *as_decimals, *as_doubles, row.astype("f4").tobytes()]


def _stored_forms(model: Any) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        stored = {"saved file": b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())}
    with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):  # then no pickle can leak
        stored["pickle"] = pickle.dumps(model)
    return stored


def noise(subject: Subject, seed: int, scale: float) -> Iterator[Comparison]:
    """The stated σ suffices, and releases differ from each other by at least that much. Or else they are exact."""
    promise = subject.promise()
    if promise.sigma == 0:
        yield must(promise.sensitivity == 0, "a release without noise claims a sensitivity of 0")
        return
    if promise.epsilon == promise.delta == 0 and _repeats(subject):
        # Here σ describes a rounding, which hides nothing: only equality keeps the promise.
        yield must(promise.sensitivity == 0, "an exact release claims a sensitivity of 0")
        yield from exactness(subject)
        return
    delta = true_delta(promise.sensitivity / promise.sigma, promise.epsilon)
    yield Comparison(float(delta), promise.delta, case="δ for the stated σ")

    game = subject.games[-1]
    unseeded = [np.ravel(game.fitted(subject.make).delete([0]).params) for _ in range(6)]
    yield must(len({each.tobytes() for each in unseeded}) > 2, "separate models draw separate noise")

    make = subject.source(seed)
    between_models = []
    between_releases = []
    for _ in range(math.ceil(80 * scale)):
        model = game.fitted(make)
        releases = [model.delete(ids) for ids in ([0], [], [], [])]
        twin = game.fitted(make).delete([0])
        between_models.append(_standardised(releases[0], twin) / math.sqrt(2))
        between_releases += [_standardised(later, earlier) for earlier, later in itertools.pairwise(releases)]
    yield from _enough_noise(np.array(between_models), "two models' releases")
    yield from _enough_noise(np.array(between_releases), "successive releases")


def _repeats(subject: Subject) -> bool:
    """Whether separate models with one history give one release."""
    return len({_published(subject.games[-1].play(subject.make)[0]) for _ in range(3)}) == 1


def _published(model: Any) -> tuple[tuple[int, ...], bytes]:
    params = np.asarray(model.release_.params)
    return params.shape, params.tobytes()


def exactness(subject: Subject) -> Iterator[Comparison]:
    """After each game's deletions, the release has the bytes of one that never saw the deleted records."""
    for game in subject.games:
        model: Any = game.play(subject.make)[0]
        kept = list(model.ids_)
        references = {
            "retrained()": model.retrained(),
            # These two do not rely on `retrained`, which might return what it was meant to forget.
            "a model that deleted another record": game.blank().play(subject.make)[0],
            "a fresh fit": subject.make().fit(np.asarray(game.X)[kept], np.array(game.y)[kept], ids=kept),
        }
        for name, reference in references.items():
            yield must(_published(model) == _published(reference), f"{game.name}: the bytes are those of {name}")


def _standardised(release: Any, other: Any) -> Any:
    """The difference of two releases' noisy parameters, in units of the first one's noise."""
    scale = np.broadcast_to(getattr(release, "noise_scale", release.certificate.sigma), np.shape(release.params))
    return (release.params - other.params)[scale > 0] / scale[scale > 0]


def _enough_noise(differences: Any, what: str) -> Iterator[Comparison]:
    """Differences in the noise-free parameters can only add to these sums of squares, so they raise no false alarm."""
    tests = 2 * (1 + SINGLE_PARAMETERS)  # over both kinds of difference
    # All the parameters together, which is the sharper test, and then each alone.
    for sample in (differences.ravel(), *differences.T[:SINGLE_PARAMETERS]):
        most = math.sqrt(sample @ sample / stats.chi2.ppf(FALSE_ALARM / tests, sample.size))
        yield Comparison(1, most, case=f"the stated σ, against the most noise that the differences of {what} allow")


def distances(subject: Subject) -> Iterator[Comparison]:
    """The noise-free parameters that an observer sees are within the certified distance of their optimum."""
    for game in subject.games:
        model: Any = game.fitted(subject.source(0))
        for ids in ([len(game.y)], [0, 1, 2]):
            centres: list[Any] = []
            model.observer = centres.append
            promise = model.delete(ids).certificate
            distance, precision = true_distance(centres[-1])
            proved = proved_distance(centres[-1], promise)
            # A bound at the rounding floor cannot be measured more finely than it is stated, or than the noise.
            bound = proved + min(precision, promise.distance or promise.sigma)
            yield Comparison(distance, bound, case=f"{game.name}, request {promise.request}")


def audited(subject: Subject, seed: int, scale: float, gaussian: bool = False) -> Iterator[Comparison]:
    """The audit's lower bound is within the certified ε."""
    promise = subject.promise()
    # Counting can show an ε of about log(trials/18), and should be able to show twice the e^ε claimed.
    fewest_trials = math.ceil(45 * math.exp(min(promise.epsilon, 1.2)))
    found = audit(
        subject.source(seed),
        games=subject.games,
        trials=max(math.ceil(subject.trials * scale), fewest_trials),
        releases=subject.releases,
        delta=promise.delta,
        confidence=1 - FALSE_ALARM,
    )
    # Where counting could not fail, the certificate's own statement that the noise is Gaussian is relied on.
    if gaussian or found.ceiling <= promise.epsilon:
        yield Comparison(found.gaussian_epsilon, promise.epsilon, case=found)
    else:
        yield Comparison(found.epsilon, promise.epsilon, case=found)


def claims(subject: Subject, label: str) -> list[Claim]:
    """All these checks of one unlearner, with `label` at the end of their names."""
    found = [
        Claim(
            f"requests/{label}",
            "A bad request changes nothing, and no certificate remembers a deleted record.",
            RULES,
            EXAMPLE,
            lambda *_: requests(subject),
        ),
        Claim(
            f"erasure/{label}",
            "A deleted row and its id are in no saved file or pickle.",
            RULES,
            EXAMPLE,
            lambda *_: erasure(subject),
        ),
        Claim(
            f"noise/{label}",
            "Each release has fresh noise, as large as its certificate needs, or equals retraining's to the bit.",
            RULES,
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
        found.append(Claim(f"planted-distance/{label}", statement, RULES, EXAMPLE, lambda *_: distances(subject)))
    return found
