"""scikit-learn estimators whose certificates cover all later releases together. Proofs: docs/estimator-theory.md."""
