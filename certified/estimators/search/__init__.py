"""Finds points, bases and steps for the `Prover` to check. Nothing here is trusted, so it may be as heuristic as it likes."""
