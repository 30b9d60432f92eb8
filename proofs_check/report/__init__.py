"""Results as a terminal table, results.json and one self-contained page."""

from proofs_check.report.page import Figure, Section, Table, progress, quiet, write

__all__ = ["Figure", "Section", "Table", "progress", "quiet", "write"]
