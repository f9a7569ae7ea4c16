"""Numbers and users' text, as every renderer writes them."""

import json
from typing import Any

from quickset.runtime.visibility import visible

ABSENT = "\N{EN DASH}"


def number(value: float | None, digits: int = 4) -> str:
    """Whole numbers in full, and others to a few significant digits."""
    if value is None:
        return ABSENT
    if isinstance(value, int) or 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}" if isinstance(value, float) else f"{value:,}"
    return f"{value:#.{digits}g}" if value else "0"


def between(lower: float | None, upper: float | None) -> str:
    return ABSENT if lower is None else f"{number(lower)} to {number(upper)}"


def amount(value: float) -> str:
    """A count, or a total weight."""
    return number(int(value) if value == round(value) and value < 1e12 else value)


def percent(share: float | None, places: int = 1) -> str:
    return ABSENT if share is None else f"{share:.{places}%}"


def counted(count: float, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def setting(value: Any) -> str:
    if isinstance(value, float):
        return repr(float(f"{value:.6g}"))
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)


def shortened(text: str, length: int) -> str:
    """The middle goes, since long names often differ only at their ends."""
    text = visible(text)
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-((length - 1) // 2) :]}"
