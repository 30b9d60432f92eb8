"""Find a user's object from its name on the command line."""

import pkgutil
import sys


def resolve(name: str) -> object:
    """The object at "module:name", where the module may be in the working folder."""
    if "" not in sys.path:
        sys.path.append("")
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"cannot find {name!r}, which should be module:name: {error}") from error
