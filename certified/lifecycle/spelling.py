"""Names that differ only in how they are written, such as 17, "17" and " 017", or "Ann" and "ann"."""

import re
import unicodedata
from collections.abc import Iterable
from uuid import UUID

from certified.lifecycle.inputs import Id

_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,100})(?:\.0*)?")
_UUID = re.compile(r"(?:urn:uuid:)?\{?([0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12})\}?")
_UNSEEN = re.compile(r"[\s\x00\u00ad\u200b-\u200f\u2060\ufeff]")  # spaces, and characters that have no width


def plainest(name: Id) -> Id:
    """The form that all spellings of a name share: an int, a UUID, or text with no capitals and no spaces."""
    if not isinstance(name, str):
        return name
    text = _UNSEEN.sub("", unicodedata.normalize("NFKC", name).casefold())
    if found := _UUID.fullmatch(text):
        return UUID(found[1])
    if found := _WHOLE_NUMBER.fullmatch(text):
        return int(found[1])
    return text


class Spellings:
    """The way back from a plainest form to names. Only names that differ from theirs are kept.

    Every change can be made again after an interrupt, with the same result.
    """

    def __init__(self, names: Iterable[Id] = ()) -> None:
        self._names: dict[Id, set[Id]] = {}
        for name in names:
            self.add(name)

    def add(self, name: Id) -> None:
        plain = plainest(name)
        if plain != name:
            self._names.setdefault(plain, set()).add(name)

    def discard(self, name: Id) -> None:
        plain = plainest(name)
        names = self._names.get(plain)
        if names is not None:
            names.discard(name)
            if not names:
                del self._names[plain]

    def like(self, name: Id) -> set[Id]:
        """The name's plainest form, whether or not anyone has it, and each kept name with that form."""
        plain = plainest(name)
        return {plain, *self._names.get(plain, ())}
