"""How far an ascent should go, judged only from the records that the clients hold."""

from collections.abc import Iterator
from typing import NamedTuple

from torch import Tensor

from empirical.federated.sampling import even_sample
from empirical.lifecycle.records import Records
from empirical.lifecycle.state import State

# A candidate is scored on this many of the leaving records, and as many of the remaining ones.
SAMPLE_SIZE = 500

# A longer step is taken only if it improves the score by this much.
LEAST_GAIN = 1e-3


class _Verdict(NamedTuple):
    harm: float
    score: float


class Referee:
    """Scores candidate weights. Lower is better, and no trigger or test set is involved.

    The harm is the mean total variation between the old and the new predictions on the remaining clients' records. The
    score is the mean probability of the leaving records' own labels, plus `caution` times the harm. Weights that do
    more harm than `harm_limit` are not taken.
    """

    def __init__(self, state: State, gone: Records, caution: float, harm_limit: float) -> None:
        self._network = state.network
        self._caution = caution
        self._harm_limit = harm_limit
        rng = state.generator("referee", state.request)
        self._kept_rows = even_sample(state.records, SAMPLE_SIZE, rng)
        self._gone_rows, self._gone_labels = gone.sample(SAMPLE_SIZE, rng)
        self._old_predictions = state.network.logits(state.weights, self._kept_rows).softmax(1)

    def _judge(self, weights: Tensor) -> _Verdict:
        on_kept = self._network.logits(weights, self._kept_rows).softmax(1)
        on_gone = self._network.logits(None, self._gone_rows).softmax(1)
        harm = float((on_kept - self._old_predictions).abs().sum(1).mean()) / 2
        recall = float(on_gone.gather(1, self._gone_labels[:, None]).mean())
        return _Verdict(harm=harm, score=self._caution * harm + recall)

    def choose(self, candidates: Iterator[Tensor]) -> Tensor:
        """Take the first unless a later one is better. They go ever further, so too much harm ends the search."""
        best = next(candidates)
        best_score = self._judge(best).score
        for weights in candidates:
            verdict = self._judge(weights)
            to_beat = best_score - LEAST_GAIN
            # This is written so that a NaN ends the search too.
            if not (verdict.harm <= self._harm_limit and self._caution * verdict.harm < to_beat):
                break
            if verdict.score < to_beat:
                best = weights
                best_score = verdict.score
        return best
