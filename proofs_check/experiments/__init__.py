"""Measurements of unlearners over streams and against each other."""
