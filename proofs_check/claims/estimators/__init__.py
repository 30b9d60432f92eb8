"""The claims about the estimators."""
