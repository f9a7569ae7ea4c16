"""Dates and times of day as files spell them."""

import datetime as dt
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quickset.data.arrow import blanked, to_numpy
from quickset.data.frames.adapters import vector_of

ISO = "%Y-%m-%d"
YEAR_FIRST = "%y-%m-%d"
_MONTH = "[A-Za-z]{3,9}"
# Each format, the shape that a day must have to be tried, and the order of its fields. Any
# punctuation may stand between the fields, except where 1.2.10 would then be a date.
_FORMATS = {
    ISO: (r"\d{4}[-/.]\d\d?[-/.]\d\d?", "ymd"),
    "%d/%m/%Y": (r"\d\d?[-/.] ?\d\d?[-/.] ?\d{4}", "dmy"),
    "%m/%d/%Y": (r"\d\d?[-/]\d\d?[-/]\d{4}", "mdy"),
    "%d/%m/%y": (r"\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d", "dmy"),
    "%m/%d/%y": (r"\d\d?/\d\d?/\d\d|\d\d-\d\d-\d\d", "mdy"),
    YEAR_FIRST: (r"\d\d-\d\d-\d\d", "ymd"),
    "%d %b %Y": (rf"\d\d?(st|nd|rd|th)?[-/. ]*{_MONTH}[-/., ]*(\d\d|\d{{4}})", "dmy"),
    "%b %d %Y": (rf"{_MONTH}[-/. ]+\d\d?(st|nd|rd|th)?[-/, ]+(\d\d|\d{{4}})", "mdy"),
}
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_ANY_DAY = "^(" + "|".join(shape for shape, _ in _FORMATS.values()) + ")"
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<half>[AaPp][Mm])?"
)
_ZONE = r" ?(?:Z|UTC|GMT|(?P<zone>[-+]\d\d):?(?P<zone_minute>\d\d)?)?"
NOT_A_TIME = np.datetime64("NaT", "us")


def clock_seconds(texts: pa.Array) -> np.ndarray:
    """Seconds since midnight, or NaN."""
    parts = pc.extract_regex(texts, f"^{_CLOCK}$")
    if parts.null_count == len(parts):
        return np.full(len(texts), np.nan)
    return np.where(to_numpy(pc.is_valid(parts)), _nanoseconds(parts) / 1e9, np.nan)


def read_dates(texts: pa.Array, date_format: str | None) -> dict[str, np.ndarray]:
    """For each format that fits any text, the UTC times, with NaT where it does not fit."""
    if date_format is None:
        is_date = to_numpy(pc.match_substring_regex(texts, _ANY_DAY))
        if not is_date.any():
            return {}
        if is_date.all() and (moments := _iso_moments(texts)) is not None:
            return {ISO: moments}
        texts = blanked(texts, ~is_date)
    parts = pc.extract_regex(texts, f"(?s)^(?P<day>.*?)(?:[T,: ]+{_CLOCK}{_ZONE})?$")
    days = vector_of(pc.struct_field(parts, "day"), "")
    zone = _field(parts, "zone")
    sign = 1 - 2 * to_numpy(pc.starts_with(pc.struct_field(parts, "zone"), "-"))
    shift = (zone * 3600 + sign * _field(parts, "zone_minute") * 60) * 10**9
    time = ((_nanoseconds(parts) - shift) // 1000).astype("timedelta64[us]")
    found = {}
    for name in _FORMATS if date_format is None else (date_format, ISO):
        read = _given_day if name == date_format else _day
        table = np.array([*(read(day, name) for day in days.levels), None], "datetime64[us]")
        if not np.isnat(table).all():
            found[name] = table[days.data] + time
    return found


def _iso_moments(texts: pa.Array) -> np.ndarray | None:
    """By Arrow's own parser, which is fast but takes all the texts or none."""
    for unit, zone in (("us", None), ("us", "UTC"), ("ns", None), ("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            texts[:100].cast(pa.timestamp(unit, zone))
            return to_numpy(texts.cast(pa.timestamp(unit, zone)))
    return None


def _field(parts: Any, name: str, digits: int = 0) -> np.ndarray:
    """A captured number, 0 if absent; with `digits`, a fraction scaled to that many."""
    text = pc.struct_field(parts, name)
    if digits:
        text = pc.utf8_slice_codeunits(pc.ascii_rpad(text, digits, "0"), 0, digits)
    return to_numpy(pc.ascii_lpad(pc.ascii_ltrim(text, "+"), 1, "0").cast(pa.int64()))


def _nanoseconds(parts: Any) -> np.ndarray:
    half = pc.ascii_lower(pc.struct_field(parts, "half"))
    is_am, is_pm = (to_numpy(pc.starts_with(half, letter)) for letter in "ap")
    hour = _field(parts, "hour")
    hour = np.where(is_am | is_pm, hour % 12 + 12 * is_pm, hour)
    seconds = hour * 3600 + _field(parts, "minute") * 60 + _field(parts, "second")
    return seconds * 10**9 + _field(parts, "fraction", 9)


def _day(text: str, name: str) -> dt.date | None:
    shape, order = _FORMATS[name]
    if not re.fullmatch(shape, text):
        return None
    words = re.findall(r"\d+|[a-z]{3,}", re.sub(r"(?<=\d)(st|nd|rd|th)", " ", text.lower()))
    fields = dict(zip(order, words, strict=False))
    try:
        year, month, day = int(fields["y"]), fields["m"], int(fields["d"])
        if len(fields["y"]) == 2:
            year += 1900 if year > 68 else 2000
        if month.isdigit():
            return dt.date(year, int(month), day)
        return dt.date(year, [each.startswith(month) for each in _MONTHS].index(True) + 1, day)
    except (ValueError, KeyError):
        return None


def _given_day(text: str, date_format: str) -> dt.datetime | None:
    """A time of day with colons has been split off already, so the format loses it too."""
    day_format = re.sub(r"[T,: ]*%[HI]:.*", "", date_format)
    with suppress(ValueError, re.error):
        return dt.datetime.strptime(text, day_format).replace(tzinfo=None)
    return None
