"""Finding the image that a user's file means by a name."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable

from monai_pacer.errors import InputError, did_you_mean

_EXTENSION = re.compile(r"(?<=[^/])\.(nii\.gz|[a-z][a-z0-9]{1,4})\Z", re.IGNORECASE)
_MAX_SUGGESTIONS = 20


def without_extension(name: str) -> str:
    """Return ``name`` without its extension. ``.nii.gz`` is one extension, and the end of a UID is none."""
    return _EXTENSION.sub("", name)


def _loosely(part: str) -> str:
    part = unicodedata.normalize("NFKC", part)
    # Spreadsheets save the id 007 as 7.
    return part.lstrip("0") or "0" if part.isdecimal() else part.casefold()


def _parts(name: str, fold: Callable[[str], str]) -> tuple[str, ...]:
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    return tuple(fold(part.strip()) for part in parts if part.strip() not in ("", "."))


class _Paths:
    """Ids by their trailing path components, under one way of comparing components."""

    def __init__(self, ids: Iterable[str], fold: Callable[[str], str], spell: Callable[[str], str]) -> None:
        self.fold = fold
        self.whole: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self.tails: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self.depth = 0
        for image_id in ids:
            parts = _parts(spell(image_id), fold)
            self.depth = max(self.depth, len(parts))
            self.whole[parts].append(image_id)
            for start in range(1, len(parts)):
                self.tails[parts[start:]].append(image_id)

    def find(self, name: str) -> list[str]:
        parts = _parts(name, self.fold)
        if found := self.whole.get(parts) or self.tails.get(parts):
            return found
        longer = range(max(1, len(parts) - self.depth), len(parts))
        return next((self.whole[parts[start:]] for start in longer if parts[start:] in self.whole), [])


class ImageIndex:
    """Resolves a name to an image id, with or without its extension or folders, where that is unambiguous.

    An exact id always wins. Backslashes, letter case and a number's leading zeros are forgiven. Folders that
    contradict each other are not: ``test/1.png`` never means ``train/1.png``.

    Example:
        >>> ImageIndex(["left/007.png", "right/008.png"]).resolve("7")
        'left/007.png'
    """

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = dict.fromkeys(ids)
        folds: list[Callable[[str], str]] = [str, _loosely]
        spellings: list[Callable[[str], str]] = [str, without_extension]
        self._tiers = [_Paths(self._ids, fold, spell) for fold in folds for spell in spellings]
        self._suggestions: dict[str, str] = {}

    def candidates(self, name: str) -> list[str]:
        """Return the ids that ``name`` could mean: none, one, or several where it is ambiguous."""
        if name in self._ids:
            return [name]
        if not name.strip():
            return []
        return sorted(next(filter(None, (tier.find(name) for tier in self._tiers)), []))

    def resolve(self, name: str, where: str = "") -> str:
        """Return the one id that ``name`` means, or raise an ``InputError`` that begins with ``where``."""
        found = self.candidates(name)
        if len(found) == 1:
            return found[0]
        prefix = f"{where}: " if where else ""
        if found:
            shown = ", ".join(map(repr, found[:3])) + (", ..." if len(found) > 3 else "")
            raise InputError(
                f"{prefix}{name!r} could mean {len(found)} images ({shown}). Give its whole path within the images "
                "folder."
            )
        # The search for a near name is slow, and a file meant for another folder has thousands of unknown ones.
        if name not in self._suggestions and len(self._suggestions) < _MAX_SUGGESTIONS:
            self._suggestions[name] = did_you_mean(name[:200], self._ids)
        hint = self._suggestions.get(name, "")
        raise InputError(f"{prefix}there is no image {name[:200]!r}. Correct the name or add the image. {hint}".strip())
