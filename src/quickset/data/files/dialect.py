"""How a text file is laid out, judged from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from quickset.data.frames.values import MISSING_TOKENS, number_in
from quickset.data.names import match_columns
from quickset.data.read_options import ReadOptions
from quickset.runtime.errors import DataError
from quickset.runtime.limits import MAX_COLUMNS

SAMPLE_LINES = 300
SAMPLE_CHARACTERS = 1 << 17
MOST_TITLE_ROWS = 30
SEPARATORS = "\t;|,"  # the comma is last, as the likeliest to be part of a value
_NUMERIC = re.compile(r"[-+]?[.,]?[0-9][0-9.,]*(e[-+]?[0-9]+)?", re.I)
_TYPED = re.compile(rf"(?P<number>{_NUMERIC.pattern})|(?P<time>\d+[-/:]\d.*)|true|false", re.I)


@dataclass(frozen=True)
class Dialect:
    """A `separator` of one space stands for any run of blanks."""

    separator: str = ","
    quote: str = '"'
    escape: str | None = None

    def split(self, lines: Iterable[str], strict: bool = False) -> Any:
        """A `csv.reader` of the lines, which ignores blanks that follow a separator."""
        if self.separator == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=True,
            strict=strict,
        )


@dataclass(frozen=True)
class Layout:
    """The data starts after `skip` lines. `header` is None if there is none.

    `sample` holds the first rows of data.
    """

    dialect: Dialect
    skip: int
    width: int
    header: list[str] | None
    used_width: int
    is_padded: bool
    sample: list[list[str]]


def first_lines(lines: Iterator[str], skip: int) -> list[str]:
    """The lines to judge by, with those to skip made blank so that none changes its number."""
    sample, size, filled = [], 0, 0
    for number, line in enumerate(lines):
        sample.append(line if number >= skip and line.strip() else "\n")
        size, filled = size + len(sample[-1]), filled + (sample[-1] != "\n")
        if filled >= SAMPLE_LINES or (size > SAMPLE_CHARACTERS and filled > 5):
            break
    return sample


def find_layout(lines: list[str], options: ReadOptions, known: list[str]) -> Layout:
    """`known` holds column names, any of which marks a header."""
    dialect = _dialect([line for line in lines if line != "\n"], options.separator)
    reader = dialect.split(lines)
    records = [([cell.strip() for cell in row], reader.line_num) for row in reader]
    starts = [0, *(end for _, end in records)]
    filled = [index for index, (row, _) in enumerate(records) if any(row)]
    if not filled:
        raise DataError("it is empty.")
    rows = [records[index][0] for index in filled]
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    if width > MAX_COLUMNS:
        raise DataError(f"it has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
    titles = 0 if options.skip_rows is not None else _title_rows(rows, width)
    rows, first = rows[titles:], filled[titles]
    has_header = options.header
    if has_header is None:
        is_known = max(match_columns(list(set(filter(_is_word, rows[0]))), known), default=-1) >= 0
        has_header = is_known or _has_header(rows, width, options)
    text, padded_quote = "".join(lines), f"{re.escape(dialect.separator)} +{dialect.quote}"
    is_padded = dialect.separator == " " or bool(re.search(padded_quote, text))
    used = max(len(row) - next(i for i, cell in enumerate(row[::-1]) if cell) for row in rows)
    header = _header(rows, width) if has_header else None
    width = len(header) if header else width
    sample = [row for row in rows[has_header:] if len(row) == width]
    return Layout(dialect, starts[first + has_header], width, header, used, is_padded, sample)


def _dialect(lines: list[str], separator: str | None) -> Dialect:
    """The separator is the one that gives the most lines the same number of fields."""
    blanks, text = Dialect(" "), "".join(lines)
    if separator is not None:
        return blanks if separator == " " else _with_quoting(separator, lines)
    candidates = [_with_quoting(each, lines) for each in SEPARATORS if each in text]
    shares = {each: _regularity(each, lines) for each in candidates}
    top = max([0.3, *shares.values()])
    best = [each for each in candidates if shares[each] == top]
    if len(best) > 1:
        best.sort(key=lambda each: _debris(each, lines))
    if lines and (not best or best[0].separator == "\t"):
        has_numbers = any(map(_NUMERIC.fullmatch, next(blanks.split(lines[-1:]), [])))
        if has_numbers and _regularity(blanks, lines) > (top if best else 0.5):
            return blanks
    return best[0] if best else Dialect()


def _with_quoting(separator: str, lines: list[str]) -> Dialect:
    """Single quotes and backslash escapes, as Weka and Spark write, need every line to fit them."""
    text, usual = "".join(lines), Dialect(separator)
    if "'" not in text and '\\"' not in text:
        return usual
    opening = set(re.findall(rf"""(?m)(?:^|{re.escape(separator)}) *(["'])""", text))
    quote = "'" if opening == {"'"} else '"'
    escapes = [None, "\\"] if f"\\{quote}" in text else [None]
    candidates = (Dialect(separator, quote, escape) for escape in escapes)
    return next((each for each in candidates if _fits(each, lines)), usual)


def _fits(dialect: Dialect, lines: list[str]) -> bool:
    unpadded = (re.sub(f"{dialect.quote} +", dialect.quote, line) for line in lines)
    try:
        list(dialect.split(unpadded, strict=True))
    except csv.Error:
        return False
    return True


def _debris(dialect: Dialect, lines: list[str]) -> float:
    """The share of cells that hold a quote or another separator, and are not numbers."""
    marks = {*SEPARATORS, '"'} - {dialect.separator}
    cells = [cell for row in dialect.split(lines) for cell in row]
    return sum(not marks.isdisjoint(cell) and _is_word(cell) for cell in cells) / len(cells)


def _regularity(dialect: Dialect, lines: list[str]) -> float:
    """The share of rows that have the commonest number of fields above one."""
    widths = [len(row) for row in dialect.split(lines)]
    return max(Counter(width for width in widths if width > 1).values(), default=0) / len(widths)


def _is_word(cell: str) -> bool:
    return cell not in MISSING_TOKENS and not _NUMERIC.fullmatch(cell)


def _title_rows(rows: list[list[str]], width: int) -> int:
    """Rows above the first full one, if they start with a word, are sparse, and it has names."""
    counts = [sum(map(bool, row)) for row in rows]
    full = max(counts)
    for index, row in enumerate(rows[:MOST_TITLE_ROWS]):
        is_note = row[0].startswith("#") and any(len(each) != len(row) for each in rows[index:])
        is_stub = len(row) < width and counts[index] <= max(full // 2, 1)
        if is_note or (is_stub and any(map(_is_word, row))):
            continue
        if counts[index] > max(full // 2, 2) or counts[index] == full:
            is_header = all(_is_word(cell) for cell in row if cell)
            is_short = all(len(each) != width for each in rows[:index])
            if not is_header and index and counts[index - 1] == width - 1 > 1:
                return index - 1  # a header without a name for the row names
            return index if is_header or is_short else 0
        if not _is_word(next(filter(None, row))):
            break
    return 0


def _has_header(rows: list[list[str]], width: int, options: ReadOptions) -> bool:
    first, body = rows[0], [row for row in rows[1:] if len(row) == width]
    if len(first) != width or _is_numbering(first, body):
        return True
    gaps = {*MISSING_TOKENS, *options.missing}
    is_new = [
        _is_word(cell) and cell not in gaps and all(row[i] != cell for row in body)
        for i, cell in enumerate(first)
    ]
    # Numbers that name columns, such as wavelengths, are in order. Others are data, even beside
    # one stray word, which must be reported and not lost with its row.
    numbers = [number for number in map(number_in, first) if number is not None]
    is_ordered = sorted(numbers) in (numbers, numbers[::-1])
    if sum(is_new) <= (0 if is_ordered else 1):
        return False
    if all(new and not cell[0].isdigit() for new, cell in zip(is_new, first, strict=True) if cell):
        return True
    # Some cells of the first row could be data, so the columns that have a type decide, if any.
    types = [{_type_of(row[i]) for row in body if row[i] not in gaps} for i in range(width)]
    typed = [i for i, found in enumerate(types) if len(found) == 1 and found != {"text"}]
    if not typed:
        return 2 * sum(is_new) >= sum(map(bool, first))
    return any(is_new[i] and _type_of(first[i]) not in types[i] for i in typed)


def _type_of(cell: str) -> str:
    found = _TYPED.fullmatch(cell)
    return (found.lastgroup or "truth") if found else "text"


def _is_numbering(first: list[str], body: list[list[str]]) -> bool:
    """Whether a row's numbers count from 0, as pandas names columns, or are successive years."""
    numbers = list(filter(_NUMERIC.fullmatch, first))
    if len(numbers) < 3 or not re.fullmatch(r"0|(19|20)[0-9]{2}", numbers[0]):
        return False
    start = int(numbers[0])
    is_unlike_data = start or len(numbers) > 4 or any("." in "".join(row) for row in body)
    return bool(is_unlike_data) and numbers == [str(start + i) for i in range(len(numbers))]


def _header(rows: list[list[str]], width: int) -> list[str]:
    header, body = rows[0], [row for row in rows[1:] if len(row) == width]
    if len(header) == width - 1 and body:
        if not any(row[-1] for row in body):
            return [*header, ""]
        if len({row[0] for row in body}) == len(body):  # R writes no name for its row names
            return ["", *header]
    return header[:width] if body and not any(header[width:]) else header
