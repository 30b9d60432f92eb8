"""How a fault is registered, and how it patches the shipped code."""

import ast
import inspect
import sys
import textwrap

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


def rewrite(patch, function, old, new):
    """Change a function's source, which must have `old` exactly once. A kernel then runs as plain Python."""
    plain = getattr(function, "py_func", function)
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(plain))).body
    definition.decorator_list = []
    source = ast.unparse(definition)
    changes = zip(old, new, strict=True) if isinstance(old, tuple) else [(old, new)]
    for before, after in changes:
        assert source.count(before) == 1, f"the fault must follow a change to {plain.__name__}: {before!r}"
        source = source.replace(before, after)
    defined = {}
    exec(source, plain.__globals__, defined)
    if plain is function:
        patch.setattr(function, "__code__", defined[definition.name].__code__)
    else:
        patch.setattr(sys.modules[plain.__module__], definition.name, defined[definition.name])


def rewritten(name, function, old, new, *claims):
    """Register a fault that is one `rewrite`."""
    assert name not in FAULTS
    FAULTS[name] = (lambda patch: rewrite(patch, function, old, new)), claims
