"""What an entry of a workspace can be called, and the folder that a name stands for.

A name is in any script. Of ASCII's signs it has only those that are safe in an address, and that
no path or glob needs. `@` and an entry's id stands for that entry, whatever it is called.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterator
from itertools import count, groupby
from typing import Any

from quickset.runtime.atomic import DEVICE_NAMES
from quickset.runtime.errors import ParameterError

LONGEST_NAME = 100
ID = re.compile(r"[0-9a-f]{12}")
_SIGNS = " _-.,()'"
_JOINERS = "\u200c\u200d"  # not printable, but part of Persian and Indic spelling
_PORTABLE = re.compile(r"[a-z0-9][a-z0-9_.-]*")


def is_valid_name(name: Any) -> bool:
    if not isinstance(name, str) or len(name := composed(name)) > LONGEST_NAME:
        return False
    has_plain_ends = name[:1].isalnum() and name[-1] not in ". "
    return has_plain_ends and all(map(_is_allowed, name)) and not DEVICE_NAMES.fullmatch(name)


def is_id(reference: Any) -> bool:
    return isinstance(reference, str) and reference[:1] == "@" and bool(ID.fullmatch(reference[1:]))


def is_reference(given: Any) -> bool:
    """Whether it could stand for an entry."""
    return is_valid_name(given) or is_id(given)


def check_name(name: Any, option: str = "name") -> str:
    if not is_valid_name(name):
        raise ParameterError(
            f"{name!r} cannot be a name. Use up to {LONGEST_NAME} letters, digits, spaces and "
            f"{' '.join(_SIGNS.strip())} signs. Start with a letter or digit, end with no dot or "
            "space, and avoid device names such as 'nul'.",
            option,
        )
    return composed(name)


def composed(name: str) -> str:
    """Systems differ in whether é is one character, or e and an accent."""
    return unicodedata.normalize("NFC", name)


def name_key(name: str) -> str:
    """A folder's name on any file system, and the same for names that differ only in case."""
    folded = composed(composed(name).casefold())
    if _PORTABLE.fullmatch(folded):
        return folded
    return "_" + hashlib.sha256(folded.encode(errors="replace")).hexdigest()[:24]


def name_from(text: str) -> str:
    """The text itself if it can be a name, and otherwise a name that resembles it."""
    runs = groupby(composed(text), _is_allowed)
    name = "".join("".join(run) if is_allowed else "_" for is_allowed, run in runs)
    name = re.sub(r"^[\W_]+", "", name)[: LONGEST_NAME - 20].rstrip("_-. ")
    return name if is_valid_name(name) else f"untitled_{name}".rstrip("_")


def numbered_names(wish: str) -> Iterator[str]:
    """`wish`, and then wish-2, wish-3, ..."""
    return (f"{wish[: LONGEST_NAME - 8]}-{number}" if number > 1 else wish for number in count(1))


def _is_allowed(character: str) -> bool:
    if character.isascii():
        return character.isalnum() or character in _SIGNS
    return character.isprintable() or character in _JOINERS
