"""Numbers and users' text, as every renderer writes them."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from os.path import commonprefix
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


def told_apart(texts: Sequence[str], length: int) -> list[str]:
    """`shortened`, but never to the same text: the words that all share go first."""
    short = {text: shortened(text, length) for text in texts}
    if len(set(short.values())) < len(short):
        short |= _own_parts([text for text in short if len(text) > length], length)
    counts = Counter(short.values())
    for place, (text, shown) in enumerate(short.items(), 1):
        if counts[shown] > 1:
            short[text] = f"{shown} #{place}"
    return [short[text] for text in texts]


def _own_parts(texts: list[str], length: int) -> dict[str, str]:
    shared = map(commonprefix, (texts, [text[::-1] for text in texts]))
    start, end = (len(re.sub(r"[^\W_]*$", "", each)) for each in shared)  # whole words only
    cut = ("…" * bool(start) + text[start : len(text) - end] + "…" * bool(end) for text in texts)
    return {text: shortened(part, length) for text, part in zip(texts, cut, strict=True)}
