"""The errors that users see, and the phrases that they share."""

import sys
import warnings
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from difflib import get_close_matches
from typing import Any

SHOWN = 5


class QuicksetError(ValueError):
    """Bad input. The message names the cause, so interfaces show it without a traceback."""


class DataError(QuicksetError):
    """A table, column or value that cannot be used."""


class ModelError(QuicksetError):
    """A damaged, malformed or unsupported model."""


class ParameterError(QuicksetError):
    """An unknown, out-of-range or conflicting option; `name` says which, for forms."""

    def __init__(self, message: str, name: str | None = None) -> None:
        super().__init__(message)
        self.name = name


class QuicksetWarning(UserWarning):
    """Input that can be used, but may not mean what its author thinks."""


# A worker's job sets a list here, so that its warnings can be issued where the user is.
held_warnings: ContextVar[list[str] | None] = ContextVar("held_warnings", default=None)


def warn(message: str) -> None:
    """Issue a QuicksetWarning from the line that called into Quickset."""
    if (held := held_warnings.get()) is not None:
        return held.append(message)
    frame, depth = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("quickset."):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, QuicksetWarning, stacklevel=depth)


def listing(items: Sequence[Any] | Any) -> str:
    """The first few items, and how many more there are."""
    shown = [item.item() if hasattr(item, "item") else item for item in items[:SHOWN]]
    rest = f" and {len(items) - SHOWN:,} more" if len(items) > SHOWN else ""
    return ", ".join(map(repr, shown)) + rest


def suggestion(name: object, known: Iterable[str]) -> str:
    """' Did you mean ...?' for the closest known name, or nothing."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    close = get_close_matches(str(name).lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""
