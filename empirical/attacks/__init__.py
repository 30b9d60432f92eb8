"""Attacks that look for what a release still knows.

Always attack the original and a retrained model too. A low score means something only if the attack works on the
first and fails on the second.
"""

from empirical.attacks.inversion import invert
from empirical.attacks.membership import Shadows
from empirical.attacks.success import Interval, Success, success

__all__ = ["Interval", "Shadows", "Success", "invert", "success"]
