"""Every claim holds on the shipped code, and fails on faulty code."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from certified import losses
from certified.descent import paper_formulas, solver
from proofs_check import oracle, strategies
from proofs_check.claims import CATALOGUE
from proofs_check.commands.verify import select
from tests.faults import FAULTS

TIGHTNESS = {"sensitivity": 0.99, "lemma-2.12/huber": 0.495, "worst-case-round": 0.9999} | {
    claim.name: 0.99 for claim in select(["theorem-2.13"])
}
TIGHTNESS |= {
    claim.name: 0.9
    for claim in select(["estimator-inequality", "estimator-enclosure/step", "estimator-enclosure/anchor"])
}
PLANTED = [(name, claim) for name, (_, patterns) in FAULTS.items() for claim in select(patterns)]


@pytest.mark.filterwarnings("error::certified.FeatureBoundWarning")  # which users could do nothing about
@pytest.mark.parametrize("claim", CATALOGUE, ids=lambda claim: claim.name)
def test_the_claim_gives_its_expected_result(claim):
    result = claim.check()
    assert result.worst_ratio >= TIGHTNESS.get(claim.name, 0)
    assert result.worst_ratio <= 0.5 or not claim.name.startswith("lemma-2.12")


@pytest.mark.parametrize(("name", "claim"), PLANTED, ids=lambda each: getattr(each, "name", each))
def test_the_planted_fault_is_caught(name, claim, monkeypatch):
    FAULTS[name][0](monkeypatch)
    result = claim.run()
    assert result.status == ("violated" if claim.expected == "holds" else "holds"), result


def test_every_claim_has_a_fault_that_it_catches():
    assert {claim.name for _, claim in PLANTED} == {claim.name for claim in CATALOGUE}


@pytest.mark.parametrize("family", losses.BUILT_IN)
@given(choose=st.data())
def test_lemma_2_12_and_theorem_2_13_against_cvxpy(family, choose):
    problem = choose.draw(strategies.problems(family))
    before, after = oracle.optimum(problem), oracle.optimum(problem.holding(problem.records[1:]))
    constants = problem.loss.constants
    moved = np.linalg.norm(before.params - after.params)
    assert moved <= paper_formulas.sensitivity(constants, len(problem.records)) + before.error + after.error
    steps = choose.draw(st.integers(1, 50))
    start, end = (
        np.linalg.norm(p - before.params)
        for p in (problem.start, solver.descend(problem.objective, problem.start, steps))
    )
    assert end <= constants.contraction(steps) * start + 2 * before.error
