import math

import cvxpy
import pytest
from hypothesis import assume
from hypothesis import strategies as st

from proofs_check import Comparison, claim, verify
from proofs_check.commands.verify import select


def stated(measure):
    return claim("mine", "A statement.", cases=st.integers(0, 99))(measure)


def test_a_counterexample_is_shrunk():
    result = stated(lambda n: Comparison(n, 41.5)).run()
    assert (result.status, result.detail.splitlines()[-1]) == ("violated", "42")
    with pytest.raises(AssertionError, match=r"measured 42 against a bound of 41\.5"):
        stated(lambda n: Comparison(n, 41.5)).check()


def test_search_steers_to_the_worst_ratio():
    cases = st.tuples(*[st.integers(0, 99)] * 3)
    assert claim("peak", "", cases=cases, examples=200)(lambda c: Comparison(sum(c), 297)).run().worst_ratio == 1


@pytest.mark.parametrize(
    "measure",
    [
        lambda n: Comparison(math.nan if n > 50 else 0, 1),
        lambda n: Comparison(0, math.nan),
        lambda n: Comparison(1, 1, error=5),
        lambda n: [],
        lambda n: Comparison(1 / (n < 50), 1),
        lambda n: assume(False),
        lambda n: Comparison(5, math.inf, math.inf),
        lambda n: True,
    ],
    ids=["NaN", "NaN bound", "imprecise", "no cases", "crash", "nothing assumed holds", "no bound", "a bool"],
)
def test_what_cannot_be_measured_never_passes(measure):
    assert stated(measure).run().status == "inconclusive"


def test_a_solver_that_does_not_converge_is_inconclusive(monkeypatch):
    solve = cvxpy.Problem.solve
    monkeypatch.setattr(cvxpy.Problem, "solve", lambda self, **options: solve(self, max_iter=1, **options))
    found = verify(["lemma-2.12/huber", "worst-case-sensitivity"], effort="quick")
    assert not found.ok
    assert all(each.status == "inconclusive" and "did not converge" in each.detail for each in found.results)


def test_results_depend_on_the_seed_and_not_on_the_processes():
    names = ["theorem-2.13/huber", "guarantee/perfect", "noise/secret", "audit/weak"]
    once = verify(names, seed=5, effort="quick")
    assert verify(names, seed=5, effort="quick", jobs=2) == once
    assert verify(names, seed=6, effort="quick").results[0].detail != once.results[0].detail


def test_more_minutes_give_more_cases():
    once, longer = (verify(["gaussian-lemma"], effort="quick", minutes=minutes).results[0] for minutes in (0, 0.02))
    assert longer.cases > once.cases
    assert longer.worst_ratio >= once.worst_ratio


def test_claims_are_selected_by_name_family_or_pattern():
    assert [len(select([name])) for name in ("sensitivity", "lemma-2.12", "worst-*")] == [1, 5, 4]
    with pytest.raises(ValueError, match="no claim is named 'lemma'"):
        select(["lemma"])
