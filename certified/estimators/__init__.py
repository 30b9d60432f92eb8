"""scikit-learn estimators whose deletions equal retraining to the bit. docs/theory/estimators.md has the design."""
