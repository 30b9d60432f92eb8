"""Users' tables: reading their cells, and turning their columns into features. See docs/guides/data.md."""

TASKS = ("classification", "regression")
