"""Transformers and an estimator as one unlearner, so that a deletion reaches every step."""
