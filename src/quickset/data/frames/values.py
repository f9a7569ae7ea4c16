"""Single values: the text that identifies a level, and the number that a text spells."""

import datetime as dt
import re
import unicodedata
from collections.abc import Collection, Iterable
from decimal import Decimal
from typing import Any

import numpy as np

MISSING_TOKENS = ("", "NA", "N/A", "n/a", "#N/A", "?", "nan", "NaN", "NAN", "null", "NULL", r"\N")

NUMBER = re.compile(r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity)", re.I)
_ISO_DAY = re.compile(r"[0-9]{4}(-?)[0-9]{2}\1[0-9]{2}([Tt ]|$)")
_TEXT_OR_WHOLE = str, int  # a union would be built anew for each value
_WHOLE = re.compile(r"-?(0|[1-9][0-9]*)\.0+")
_TRUTHS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
TRUTH_NUMBERS = {"true": "1", "false": "0"}
_TRUTH_TWINS = TRUTH_NUMBERS | {"1": "true", "0": "false"} | _TRUTHS
_DECIMAL = re.compile(r"[-+]?[0-9]*\.?[0-9]+")
_LOOKALIKES = str.maketrans("\xa0\u202f\u2212", "  -")
# Between NULs: a text that starts oddly, is a truth, has padding or a comma, or is like 2.50.
_ODD = re.compile(
    r"[\0,.](?:(?<=\0)(?=[-+.0\s]|(?:1|[Tt]rue|TRUE|[Ff]alse|FALSE)\0|[^\0]*+(?<=\s))"
    r"|(?<=,)|(?<=\.)(?=[0-9]*0\0))"
)


def level_text(value: Any) -> str | None:
    """The text by which a value is matched to a level, or None if it is missing.

    missing   None, NaN, NaT, pandas.NA and the empty string.
    string    itself, untrimmed, with two exceptions. "True" and "TRUE" are "true", "False" and
              "FALSE" are "false". A full match of -?(0|[1-9][0-9]*)[.]0+ loses its point and
              the zeros after it: "2.0" is "2", while "007", "02.0" and "2.50" stay as they are.
    boolean   "true" or "false".
    number    if whole, all its digits: 2.0 is "2" and -0.0 is "0". Otherwise the fewest digits
              that identify it in its own precision, never with an exponent: "0.00001".
              The infinities are "inf" and "-inf".
    datetime  ISO 8601 in UTC, no longer than needed: "2024-03-01", "2024-03-01T10:30".
    duration  its seconds, as a number. A time of day is the seconds since midnight.
    """
    if isinstance(value, str):
        if value[-1:] == "0" and _WHOLE.fullmatch(value):
            return value.partition(".")[0]
        return _TRUTHS.get(value, value) or None
    value = plain(value)
    if value is None:
        return None
    if isinstance(value, str):
        return level_text(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    if isinstance(value, int) or value.is_integer():
        return str(int(value))
    return np.format_float_positional(value)


def cell_texts(values: np.ndarray) -> list[str | None]:
    """Strings as they are, and the `level_text` of any other value."""
    if values.dtype.kind in "iu":
        return list(map(str, values.tolist()))
    if values.dtype.kind in "OU" and set(map(type, strings := values.tolist())) <= {str}:
        return strings
    return [str(value) if type(value) in (str, np.str_) else level_text(value) for value in values]


def unpadded(text: str | None) -> str | None:
    """The second try for a text that is not a level: files lose their padding, frames do not."""
    return text and level_text(text.strip(" "))


def tidied(text: str) -> str:
    """Without outer blanks, and with one way to write a space, a minus or an accent."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_LOOKALIKES))
    return text.strip()


def may_be_respelt(texts: Collection[str]) -> list[str]:
    """Quickly, a few of the texts, among which are all that have `other_spellings`."""
    joined = "\0".join(["", *texts, ""])
    if not joined.isascii() or joined.count("\0") != len(texts) + 1:
        return [text for text in texts if not text.isascii() or _ODD.search(f"\0{text}\0")]
    places = (found.start() + 1 for found in _ODD.finditer(joined))
    odd = (joined[joined.rfind("\0", 0, at) + 1 : joined.find("\0", at)] for at in places)
    return list(dict.fromkeys(odd))


def other_spellings(level: str, decimal: str) -> set[str]:
    """The level texts that a level has once tidied, or once a library has read it as a number."""
    text = level_text(tidied(level)) or ""
    digits = text.replace(",", ".") if decimal == "," else text
    as_number = level_text(number_in(digits)) if _DECIMAL.fullmatch(digits) else None
    return {text, as_number or "", _TRUTH_TWINS.get(text, "")} - {"", level}


def plain(value: Any) -> Any:
    """A value as None (if missing), str, bool, int, a float of any width, or np.datetime64."""
    if value is None or isinstance(value, _TEXT_OR_WHOLE):
        return value
    if isinstance(value, float | np.floating):
        return None if value != value else value
    if type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return None
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else value
    if isinstance(value, np.timedelta64):
        return plain(float(value / np.timedelta64(1, "s")))
    if isinstance(value, np.bool_ | np.integer):
        return value.item()
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == int(value) else plain(float(value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return _plain_time(value)


def _plain_time(value: Any) -> Any:
    if hasattr(value, "asm8"):  # pandas' Timestamp and Timedelta, which hold nanoseconds
        return plain(value.asm8)
    if isinstance(value, dt.datetime):
        moment = np.datetime64(value.replace(tzinfo=None), "us")
        return moment - np.timedelta64(value.utcoffset() or dt.timedelta(0))
    if isinstance(value, dt.date):
        return np.datetime64(value, "D")
    if isinstance(value, dt.timedelta):
        return value.total_seconds()
    if isinstance(value, dt.time):
        return value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 1e6
    if type(value).__name__ in ("UUID", "Interval") or hasattr(type(value), "__members__"):
        return str(value)
    raise TypeError(f"a {type(value).__name__} is not a string, a number, a boolean or a date")


def number_in(text: str) -> int | float | None:
    """The number that a text spells, exact if written as an integer; None if it is not one."""
    text = text.strip()
    if not NUMBER.fullmatch(text):
        return None
    return int(text) if len(text) < 40 and text.lstrip("+-").isdigit() else float(text)


def moment_in(text: str) -> np.datetime64 | None:
    """The UTC time that an ISO 8601 text spells; None if it is not one."""
    if not _ISO_DAY.match(text.strip()):  # Python also takes weeks, and any mark before the time
        return None
    try:
        moment = plain(dt.datetime.fromisoformat(text.strip()))
    except ValueError:
        return None
    beyond_microseconds = re.search(r"\.[0-9]{6}([0-9]{1,3})", text)
    if beyond_microseconds and int(beyond_microseconds[1]):
        return moment + np.timedelta64(int(beyond_microseconds[1].ljust(3, "0")), "ns")
    return moment


def sorted_levels(texts: Iterable[str]) -> tuple[str, ...]:
    """By value if all are numbers, and otherwise by code point."""
    ordered = sorted(texts)
    if all(map(NUMBER.fullmatch, ordered)):
        ordered.sort(key=lambda text: number_in(text) or 0)
    return tuple(ordered)
