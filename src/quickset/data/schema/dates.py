"""Many dates and times of day at once, by the rules of `Spelling`."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quickset.data.arrow import blanked, to_numpy
from quickset.data.frames.adapters import vector_of
from quickset.data.frames.spelling import CLEAR_DAYS, CLOCK, MOMENT, THREE_NUMBERS, Spelling
from quickset.runtime.lazy import lazy

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = DATE_FORMATS = "%d/%m/%Y", "%m/%d/%Y", "%y-%m-%d"
NOT_A_TIME = np.datetime64("NaT", "us")
# How people write each order. Three numbers in another shape, such as 1.2.10, suggest no date.
_USUAL_SHAPES = {
    "dmy": r"\d\d?[-/.] ?\d\d?[-/.] ?\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d",
    "mdy": r"\d\d?[-/]\d\d?[-/]\d{4}|\d\d?/\d\d?/\d\d|\d\d-\d\d-\d\d",
    "ymd": r"\d\d-\d\d-\d\d",
}
_ANY_DAY = "^(" + "|".join([*CLEAR_DAYS.values(), THREE_NUMBERS]) + ")"
# The years that two digits most often stand for.
_USUAL_YEARS = 1950, 2030


def clock_seconds(texts: pa.Array) -> np.ndarray:
    """Seconds since midnight, or NaN."""
    parts = pc.extract_regex(texts, f"^{CLOCK}$")
    if parts.null_count == len(parts):
        return np.full(len(texts), np.nan)
    return np.where(to_numpy(pc.is_valid(parts)), _nanoseconds(parts) / 1e9, np.nan)


class Dates:
    """Texts that may be dates. Arrow splits off the times of day, and each day is read once.

    `told` has the date format, if that is known.
    """

    def __init__(self, texts: pa.Array, told: Spelling) -> None:
        self._texts, self._told = texts, told
        self._iso: np.ndarray | None = None
        self._complete: dict[str, np.ndarray] = {}  # by format, where no century was needed
        self.has_any = True
        if told.date_order or not told.date_format:
            is_date = to_numpy(pc.match_substring_regex(texts, _ANY_DAY))
            self.has_any, self._texts = bool(is_date.any()), blanked(texts, ~is_date)
            self._iso = _iso_moments(texts) if self.has_any and is_date.all() else None

    def read(self, spelling: Spelling, is_guess: bool = False) -> tuple[np.ndarray, set[int]]:
        """The UTC times, with NaT for other texts; and the years that had two digits, as such."""
        if self._iso is not None:
            return self._iso, set()
        if not self.has_any:
            return np.full(len(self._texts), NOT_A_TIME), set()
        if spelling.date_format in self._complete:
            return self._complete[spelling.date_format], set()
        texts, codes, time = self._split
        found = [
            (None, False)
            if is_guess and self._is_unusual(text, spelling.date_order)
            else spelling.day_and_brevity(text)
            for text in texts
        ]
        days = np.array([*(day for day, _ in found), None], "datetime64[us]")
        moments = days[codes] + time
        years = {day.year % 100 for day, is_short in found if day and is_short}
        if not years and not np.isnat(moments).any():
            self._complete[spelling.date_format] = moments
        return moments, years

    def _is_unusual(self, day: str, order: str) -> bool:
        if not order or re.fullmatch(_USUAL_SHAPES[order], day):
            return False
        is_as_told = bool(self._told.date_format) and self._told.date_format[2] in day
        return not is_as_told and bool(re.fullmatch(THREE_NUMBERS, day))

    @lazy
    def _split(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct days, each text's position among them, and its time of day in UTC."""
        parts = pc.extract_regex(self._texts, MOMENT)
        days = vector_of(pc.struct_field(parts, "day"), "")
        sign = 1 - 2 * to_numpy(pc.starts_with(pc.struct_field(parts, "zone"), "-"))
        shift = (_field(parts, "zone") * 3600 + sign * _field(parts, "zone_minute") * 60) * 10**9
        time = ((_nanoseconds(parts) - shift) // 1000).astype("timedelta64[us]")
        return days.levels, days.data, time


def first_year_of(endings: Collection[int]) -> int:
    """The start of a century that keeps these two-digit years close together, and near the usual.

    40 to 89 are 1940 to 1989, and 95 to 05 are 1995 to 2005. Today's date plays no part, so a
    file always gives the same model.
    """

    def cost(first: int) -> int:
        last = first + max((ending - first) % 100 for ending in endings)
        return last - first + max(_USUAL_YEARS[0] - first, 0) + max(last - _USUAL_YEARS[1], 0)

    return min((first for first in range(2099, 1899, -1) if first % 100 in endings), key=cost)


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
