"""Errors in the papers, with counterexamples."""
