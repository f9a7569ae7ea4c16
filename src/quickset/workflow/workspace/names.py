"""What an entry of a workspace can be called: only what is a file's name on every system."""

import re
from collections.abc import Iterator
from itertools import count
from typing import Any

from quickset.runtime.atomic import DEVICE_NAMES
from quickset.runtime.errors import ParameterError

LONGEST_NAME = 100
_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]*[A-Za-z0-9_-])?")


def is_valid_name(name: Any) -> bool:
    is_short = isinstance(name, str) and len(name) <= LONGEST_NAME
    return is_short and bool(_NAME.fullmatch(name)) and not DEVICE_NAMES.fullmatch(name)


def check_name(name: Any, option: str = "name") -> str:
    if not is_valid_name(name):
        raise ParameterError(
            f"{name!r} cannot be a name. Use up to {LONGEST_NAME} ASCII letters, digits, '_', '-' "
            "and inner dots, starting with a letter or digit, and no device name such as 'nul'.",
            option,
        )
    return name


def name_from(text: str) -> str:
    """A valid name that resembles any text, such as a file's name."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_-")[: LONGEST_NAME - 20]
    return name if is_valid_name(name) else f"untitled_{name}".rstrip("_")


def numbered_names(wish: str) -> Iterator[str]:
    """`wish`, and then wish-2, wish-3, ..."""
    return (f"{wish[: LONGEST_NAME - 8]}-{number}" if number > 1 else wish for number in count(1))
