"""Names that differ only in how they are written, such as 17, "17" and " 017", or "Ann" and "ann"."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from uuid import UUID

from certified.lifecycle.frames import Label
from certified.lifecycle.inputs import Id

_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,100})(?:\.0*)?")
_UUID = re.compile(r"(?:urn:uuid:)?\{?([0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12})\}?")
# Spaces, controls, and what Unicode's Default_Ignorable_Code_Point has beyond the formatting characters.
_UNSEEN = re.compile(
    r"[\s\x00-\x1f\x7f-\x9f\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2065\u3164\ufe00-\ufe0f\uffa0\ufff0-\ufff8"
    r"\U000e0000-\U000e0fff]"
)


def plainest(name: Id) -> Id:
    """The form that all spellings of a name share: an int, a UUID, or text with no capitals and no spaces."""
    if not isinstance(name, str):
        return name
    text = _UNSEEN.sub("", name).lower() if name.isascii() else _folded(name)
    if found := _UUID.fullmatch(text):
        return UUID(found[1])
    if found := _WHOLE_NUMBER.fullmatch(text):
        return int(found[1])
    return text


def _folded(name: str) -> str:
    """Unicode's compatibility caseless form, without what cannot be seen. Folding can undo a normal form."""
    text = "".join(letter for letter in _UNSEEN.sub("", name) if unicodedata.category(letter) != "Cf")
    for form in ("NFD", "NFKD"):
        text = unicodedata.normalize(form, text).casefold()
    return unicodedata.normalize("NFKC", _UNSEEN.sub("", text))  # a lone accent decomposes into a space and a mark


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


class LabelSpellings:
    """The way back from a name to the records whose pandas label, or a level of it, is a spelling of that name.

    Every change can be made again after an interrupt, with the same result.
    """

    def __init__(self, labels: Mapping[Id, Label]) -> None:
        self._labels: dict[Id, Label] = {}
        self._holders: dict[Id, set[Id]] = {}
        self.update(labels)

    def update(self, labels: Mapping[Id, Label]) -> None:
        self._labels.update(labels)  # first, so that `discard` can undo the rest
        for key, label in labels.items():
            for plain in _plainest_levels(label):
                self._holders.setdefault(plain, set()).add(key)

    def discard(self, key: Id) -> None:
        for plain in _plainest_levels(self._labels.get(key, ())):
            holders = self._holders.get(plain, set())
            holders.discard(key)
            if not holders:
                self._holders.pop(plain, None)
        self._labels.pop(key, None)

    def holders(self, name: Id) -> set[Id]:
        return self._holders.get(plainest(name), set())


def _plainest_levels(label: Label) -> set[Id]:
    if isinstance(label, tuple):
        return {plain for level in label for plain in _plainest_levels(level)}
    return {plainest(label)}
