"""How a fault is registered, and how it patches the shipped code."""

FAULTS = {}


def fault(*claims):
    """Register a function of pytest's `monkeypatch`, with the names or patterns of the claims that must catch it."""

    def register(plant):
        FAULTS[plant.__name__] = plant, claims
        return plant

    return register


def wrap(patch, owner, name, replacement):
    """`replacement` gets the original function first."""
    original = getattr(owner, name)
    patch.setattr(owner, name, lambda *args, **kwargs: replacement(original, *args, **kwargs))


def scale(patch, owner, name, factor):
    wrap(patch, owner, name, lambda original, *args, **kwargs: factor * original(*args, **kwargs))
