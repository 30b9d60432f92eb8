"""Image data, its division among clients, and the backdoor that marks one of them. Nothing here needs torch."""

from empirical.data.backdoor import plant_backdoor, with_trigger
from empirical.data.clients import dirichlet, iid
from empirical.data.images import Images, load

__all__ = ["Images", "dirichlet", "iid", "load", "plant_backdoor", "with_trigger"]
