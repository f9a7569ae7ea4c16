"""What a file leaves open, as choices that show their effect: its sheet, encoding and spelling.

Nothing is guessed here. Whoever knows the data can tell at a glance which sample is right.
"""

import codecs
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from string import ascii_letters
from typing import Any, NamedTuple

import pyarrow as pa

from quickset.data.files.lines import first_block_beyond_ascii, stored_bytes
from quickset.data.files.paths import SPREADSHEETS, format_suffix, is_text
from quickset.data.files.sheets import first_rows_by_sheet
from quickset.data.files.text_file import EncodingError
from quickset.data.frames.spelling import Spelling
from quickset.data.schema.column_types import AmbiguityError
from quickset.runtime.errors import DataError

Doubts = dict[str, list[str]]  # by option: the text in doubt, and then the values to choose from
SAMPLE_CELLS, SAMPLE_LINES, START_BYTES = 3, 6, 4096
ENCODINGS = {
    "utf-8": "Unicode",
    "cp1252": "Western European",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "cp1253": "Greek",
    "cp1254": "Turkish",
    "cp1257": "Baltic",
    "cp1255": "Hebrew",
    "cp1256": "Arabic",
    "cp1258": "Vietnamese",
    "cp874": "Thai",
    "cp932": "Japanese",
    "gb18030": "Simplified Chinese",
    "cp950": "Traditional Chinese",
    "cp949": "Korean",
    "mac-roman": "Old Macintosh",
    "cp850": "Western DOS",
    "iso8859-2": "Central European ISO",
    "koi8-r": "Cyrillic KOI8",
}
ORDERS = {"dmy": "Day first", "mdy": "Month first", "ymd": "Year first"}
MARKS = {".": "Decimal point", ",": "Decimal comma"}


class Choice(NamedTuple):
    value: str
    label: str
    sample: str


class Question(NamedTuple):
    option: str
    title: str
    choices: list[Choice]
    chosen: str | None


def doubts_in(errors: Iterable[DataError]) -> Doubts:
    doubts: Doubts = {}
    for error in errors:
        if isinstance(error, AmbiguityError):
            doubts.setdefault(error.option, [error.text, *error.choices])
        elif isinstance(error, EncodingError):
            doubts["encoding"] = []
    return doubts


def questions_about(path: Path, options: Mapping[str, Any], doubts: Doubts) -> list[Question]:
    """Those that are open, and those that `options` answer, so that an answer can be changed."""
    asked = []
    if len(sheets := sheets_of(path)) > 1:
        choices = [Choice(name, name, ", ".join(row) or "(empty)") for name, row in sheets.items()]
        asked.append(Question("sheet", "Which sheet?", choices, options.get("sheet")))
    if is_text(path) and path.is_file() and ("encoding" in doubts or "encoding" in options):
        chosen = options.get("encoding") and codecs.lookup(options["encoding"]).name
        asked.append(Question("encoding", "Which text is right?", _encodings(path, chosen), chosen))
    told = options.get("date_format")
    if doubt := doubts.get("date_format") or _doubt_answered_by(told):
        asked.append(Question("date_format", f"Which day is {doubt[0]}?", _days(*doubt), told))
    told = options.get("decimal")
    if doubt := doubts.get("decimal") or ["1.234", *MARKS] * bool(told):
        asked.append(Question("decimal", f"Which number is {doubt[0]}?", _numbers(*doubt), told))
    return [question for question in asked if question.choices]


@lru_cache(16)
def sheets_of(path: Path) -> dict[str, list[str]]:
    with suppress(DataError):  # which reading it will report
        return first_rows_by_sheet(path) if format_suffix(path) in SPREADSHEETS else {}
    return {}


def first_lines_of(path: Path, encoding: str | None) -> list[str]:
    """Of a text file that cannot be read as a table, to show what is in it."""
    with suppress(OSError, pa.ArrowException, UnicodeError), stored_bytes(path) as stream:
        start = stream.read(START_BYTES) if is_text(path) else b""
        return list(start.decode(encoding or "utf-8", "replace").splitlines()[:SAMPLE_LINES])
    return []


def _encodings(path: Path, chosen: str | None) -> list[Choice]:
    """Those that can read the first lines beyond ASCII. Of any that agree on those, one."""
    block = b""
    with suppress(DataError, OSError, pa.ArrowException):
        block = first_block_beyond_ascii(path)
    by_text: dict[str, Choice] = {}
    for name, label in ENCODINGS.items() if block else ():
        with suppress(UnicodeError):
            text = block.decode(name)
            cells = (cell for cell in re.split(r'[,;|"\t\r\n]+', text) if not cell.isascii())
            sample = ", ".join(islice(dict.fromkeys(cells), SAMPLE_CELLS))
            if text not in by_text or name == chosen:
                by_text[text] = Choice(name, f"{label} ({name})", sample)
    return list(by_text.values())


def _doubt_answered_by(date_format: str | None) -> list[str]:
    if not (found := re.fullmatch(r"%[dm]([-/.])%[dm]\1(%[yY])", date_format or "")):
        return []
    mark, year = found.groups()
    example = ["03", "04", "2021" if year == "%Y" else "21"]
    return [mark.join(each) for each in (example, ["%d", "%m", year], ["%m", "%d", year])]


def _days(text: str, *formats: str) -> list[Choice]:
    choices = []
    for spelling in (Spelling(date_format=each) for each in formats):
        if (moment := spelling.moment(text)) is not None:
            day: Any = moment.item()
            label, sample = ORDERS[spelling.date_order], f"{day.day} {day:%B %Y}"
            choices.append(Choice(spelling.date_format, label, sample))
    return choices


def _numbers(text: str, *marks: str) -> list[Choice]:
    numbers = {
        mark: Spelling(decimal=mark).number(text.rstrip(ascii_letters + " ")) for mark in marks
    }
    return [
        Choice(mark, MARKS[mark], f"about {number:,.0f}".replace(",", " "))
        for mark, number in numbers.items()
        if number is not None
    ]
