"""Attacks that look for what a release still knows. See docs/attacks.md."""

from empirical.attacks.inversion import invert
from empirical.attacks.membership import Shadows
from empirical.attacks.success import Interval, Success, success

__all__ = ["Interval", "Shadows", "Success", "invert", "success"]
