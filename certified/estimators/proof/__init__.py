"""All that a release's exactness rests on. Nothing here imports `search`. docs/theory/estimators.md has the proofs.

Read `prover` first: it is the only way in. `bounds` has every inequality, and `rounding` makes the release.
"""
