"""A column's spelling: how its numbers, dates and missing values are written as text.

`Spelling` reads one text at a time, and is the rule that exports follow. `schema/cells.py` reads
many at once by the same patterns.
"""

import datetime as dt
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from quickset.data.frames.values import MISSING_TOKENS, NUMBER, level_text, moment_in, number_in
from quickset.data.read_options import ReadOptions

TRUTHS = {"true": 1, "false": 0}
GROUP_MARKS = {".": ",", ",": ".", "": ""}  # by decimal mark
DAY_SECONDS = 86_400
ORNAMENTS = " '\u2019%$€£¥"
CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<half>[AaPp][Mm])?"
)
_ZONE = r" ?(?:Z|UTC|GMT|(?P<zone>[-+]\d\d):?(?P<zone_minute>\d\d)?)?"
MOMENT = f"(?s)^(?P<day>.*?)(?:[T,: ]+{CLOCK}{_ZONE})?$"

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_MONTH, _DAY, _YEAR = "([A-Za-z]{3,9})", r"(\d\d?)(?:st|nd|rd|th)?", r"(\d{4}|\d\d)"
# Days that show the order of their fields, and those that do not.
CLEAR_DAYS = {
    "ymd": r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)",
    "dmy": rf"{_DAY}[-/. ]*{_MONTH}[-/., ]*{_YEAR}",
    "mdy": rf"{_MONTH}[-/. ]+{_DAY}[-/, ]+{_YEAR}",
}
THREE_NUMBERS = rf"(\d\d?)[-/.] ?(\d\d?)[-/.] ?{_YEAR}"
_THREE_NUMBERS = re.compile(THREE_NUMBERS, re.ASCII)
_CLEAR_DAYS = {order: re.compile(shape, re.ASCII) for order, shape in CLEAR_DAYS.items()}
_GROUPS = {"ymd": (1, 2, 3), "dmy": (3, 2, 1), "mdy": (3, 1, 2)}  # of the year, month and day
# How every number, date, time and truth starts.
MAY_HAVE_TYPE = (
    r"(?i)^(?:[-+($€£¥ ]*(?:[.,]?\d|inf(?:inity)?$)|true$|false$|"
    rf"(?:{'|'.join(name[:3] for name in _MONTH_NAMES)})[a-z]*[-/. ]+\d)"
)
# Cells without such a spelling may be mistakes if they are this few words, or this share of rows.
FEW_WORDS, STRAY_SHARE = 5, 0.02


@lru_cache
def number_pattern(decimal: str) -> str:
    """For both `re` and Arrow."""
    mark = decimal or "."
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{GROUP_MARKS[decimal]} '\u2019]\d{{3}})+"
    digits = rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?"
    amount = rf"(?:[$€£¥] ?)?{digits}(?: ?[%$€£¥])?"
    # Accountants write a negative amount as (1.5) or 1.5-.
    signed = rf"[-+]?(?:{amount}|inf|infinity)|[$€£¥] ?-{digits}|\({amount}\)|{amount}-"
    return f"(?i)^(?:{signed})$".replace(r"\u2019", "\u2019")


@dataclass(frozen=True)
class Spelling:
    """What training inferred or was told about a column's text. The defaults read plain text.

    Each rule is for a text without outer blanks, in which U+00A0 and U+202F count as a space and
    U+2212 as "-". Digits are ASCII. A value that is a number or a date already is never respelt.

    missing      Values that the user declared missing. A text is missing if it is one of these
                 or of MISSING_TOKENS. A number, however it came, is missing if it equals one of
                 `Column.sentinels`, which are derived from these.
    decimal      "." or ",", and the other of the two groups thousands. "" is "." where training
                 did not show the mark, so a comma is refused.
    unit         Such as "kg": one may end a number, after any spaces.
    is_clock     Whether a number may be a time of day, H:MM[:SS[.fraction]][ AM|PM], in seconds.
    date_format  A pattern as for strptime, or "" if training did not show one. See `day`.
    first_year   A year of two digits is the first year from this one on that ends in them.
    """

    missing: tuple[str, ...] = ()
    decimal: str = ""
    unit: str = ""
    is_clock: bool = False
    date_format: str = ""
    first_year: int = 1969

    @classmethod
    def told_by(cls, options: ReadOptions) -> "Spelling":
        date_format = options.date_format or ""
        return cls(tuple(options.missing), options.decimal or "", date_format=date_format)

    @cached_property
    def tokens(self) -> frozenset[str]:
        """Every text that is missing."""
        return frozenset((*MISSING_TOKENS, *self.missing))

    @cached_property
    def sentinels(self) -> tuple[float, ...]:
        """The numbers among `missing`, by either decimal mark, and each as a float32 holds it."""
        found = []
        for token in self.missing:
            readings = (_amount(token, mark) for mark in (self.decimal, ".", ","))
            if (number := next((each for each in readings if each is not None), None)) is None:
                continue
            found.append(number := float(number))
            if abs(number) < 3.4028235e38 and not (number.is_integer() and abs(number) < 2**53):
                found.append(float(np.float32(number)))
        return tuple(dict.fromkeys(found))

    @cached_property
    def missing_levels(self) -> frozenset[str | None]:
        """`missing`, with the level texts of those values."""
        return frozenset((*self.missing, *map(level_text, (*self.missing, *self.sentinels))))

    def updated(self, told: "Spelling") -> "Spelling":
        """With what the user has told since."""
        if told is PLAIN:
            return self
        return replace(
            self,
            missing=tuple(dict.fromkeys((*self.missing, *told.missing))),
            decimal=told.decimal or self.decimal,
            date_format=told.date_format or self.date_format,
        )

    def number(self, text: str) -> int | float | None:
        """None unless the text, less any unit, is true (1) or false (0) in any case, a time of
        day if `is_clock`, or a match of `number_pattern`. A match loses its ORNAMENTS and group
        marks, is negative if it is in brackets or ends in "-", and is then parsed as usual.
        """
        if self.unit:
            text = text.removesuffix(self.unit).rstrip(" ")
        if (number := _amount(text, self.decimal)) is not None:
            return number
        if self.is_clock and (clock := re.fullmatch(CLOCK, text, re.ASCII)):
            return _nanoseconds(clock) / 1e9
        return TRUTHS.get(text.lower())

    def moment(self, text: str) -> np.datetime64 | None:
        """In UTC, or None. It is ISO 8601, or else a `day` and then perhaps a time of day and a
        zone, as in MOMENT. A `date_format` without a `date_order` is tried before ISO 8601.
        """
        iso_comes_first = bool(self.date_order or not self.date_format)
        if iso_comes_first and (moment := moment_in(text)) is not None:
            return moment
        parts = re.match(MOMENT, text, re.ASCII)
        if parts is None or (day := self.day(parts["day"])) is None:
            return moment_in(text)
        zone, minutes = parts["zone"] or "0", int(parts["zone_minute"] or 0)
        shift = int(zone) * 3600 + (-60 if zone[0] == "-" else 60) * minutes
        time = np.timedelta64((_nanoseconds(parts) - shift * 10**9) // 1000, "us")
        return np.datetime64(day, "us") + time

    @cached_property
    def day_format(self) -> str:
        """`date_format` without a time of day that has colons, which MOMENT reads."""
        return re.sub(r"[T,: ]*%[HI]:.*", "", self.date_format)

    @cached_property
    def date_order(self) -> str:
        """ "dmy", "mdy" or "ymd" if `date_format` is three numbers in such an order; else ""."""
        fields = re.fullmatch(r"%([dmyY])[-/.] ?%([dm])[-/.] ?%([dyY])", self.day_format)
        order = "".join(fields.groups()).lower() if fields else ""
        return order if order in ("dmy", "mdy", "ymd") else ""

    def day(self, text: str) -> dt.datetime | None:
        """The first of these that applies, or None.

        1. A match of `day_format` by strptime, if there is one and it has no `date_order`.
        2. One of CLEAR_DAYS. A month's name is English, in any case, whole or cut short.
        3. THREE_NUMBERS, in `date_order`. With no `date_format`, they must have one meaning:
           the first two are equal, or the year has four digits and one of the two is over 12.
        """
        return self.day_and_brevity(text)[0]

    def day_and_brevity(self, text: str) -> tuple[dt.datetime | None, bool]:
        """The `day`, and whether its year had only two digits."""
        if self.date_format and not self.date_order:
            with suppress(ValueError, re.error):
                day = dt.datetime.strptime(text, self.day_format).replace(tzinfo=None)
                is_short = "%y" in self.day_format
                return day.replace(self._year(day.year)) if is_short else day, is_short
        if found := _THREE_NUMBERS.fullmatch(text):
            order, first, second = self.date_order, int(found[1]), int(found[2])
            has_one_meaning = first == second or (len(found[3]) == 4 and max(first, second) > 12)
            if not self.date_format and has_one_meaning:
                order = "mdy" if second > 12 else "dmy"
            if order:
                return self._day_of(order, found)
        for order, shape in _CLEAR_DAYS.items():
            if found := shape.fullmatch(text):
                return self._day_of(order, found)
        return None, False

    def _day_of(self, order: str, found: re.Match[str]) -> tuple[dt.datetime | None, bool]:
        year, month, day = found.group(*_GROUPS[order])
        is_short = len(year) == 2
        with suppress(ValueError):
            if not month.isdigit():
                month = [name.startswith(month.lower()) for name in _MONTH_NAMES].index(True) + 1
            if len(year) > 1:
                number = self._year(int(year)) if is_short else int(year)
                return dt.datetime(number, int(month), int(day)), is_short
        return None, False

    def _year(self, ending: int) -> int:
        return self.first_year + (ending - self.first_year) % 100


PLAIN = Spelling()
OF_TIMES = Spelling(is_clock=True)


def clock_text(seconds: float) -> str:
    """As `Spelling.is_clock` reads it, with no more digits than it needs."""
    whole, micro = divmod(round(seconds * 10**6), 10**6)
    text = f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}.{micro:06}"
    return text.rstrip("0") if micro else text[:-7].removesuffix(":00")


def are_times_of_day(seconds: np.ndarray) -> bool:
    """A column that `is_clock` may also hold durations of any length."""
    return not ((seconds < 0) | (seconds > DAY_SECONDS)).any()


def _amount(text: str, decimal: str) -> int | float | None:
    if decimal != "," and NUMBER.fullmatch(text):
        return number_in(text)
    if not re.match(number_pattern(decimal), text, re.ASCII):
        return None
    digits = re.sub(f"[{GROUP_MARKS[decimal]}{ORNAMENTS}]", "", text).replace(",", ".")
    return number_in("-" + digits.strip("(-)") if digits[-1] in ")-" else digits)


def _nanoseconds(clock: re.Match[str]) -> int:
    hour, minute, second = (int(clock[name] or 0) for name in ("hour", "minute", "second"))
    if half := clock["half"]:
        hour = hour % 12 + 12 * (half[0] in "Pp")
    fraction = int((clock["fraction"] or "").ljust(9, "0")[:9])
    return (hour * 3600 + minute * 60 + second) * 10**9 + fraction
