"""The first lines of a text file, and the separator and quotes that CleverCSV finds in them."""

import csv
import re
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any

from quickset.data.files.delimited import without_padding
from quickset.data.files.lines import MAX_LINE_BYTES
from quickset.data.layout import Layout
from quickset.runtime.errors import DataError
from quickset.runtime.limits import MAX_COLUMNS

SEPARATORS = "\t;|,"  # the comma is last, as the likeliest to be part of a value
DETECTOR_BYTES = 1 << 14  # it takes about 3 ms for each 1,000
DETECTOR_LINES = 6
_DETECTING = threading.Lock()  # it changes a limit that all threads share


class Row(list[str]):
    """The cells of the lines from `start` up to `end`, which are numbered from 0."""

    start: int
    end: int
    is_quoted: bool  # its first cell


def sample_rows(lines: dict[int, bytes], layout: Layout) -> list[Row]:
    """The rows that are not empty, of whatever width, without their cells' outer spaces."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    reader = csv.reader(
        _checked(lines, layout),
        delimiter=layout.separator,
        quotechar=layout.quote or None,
        escapechar=layout.escape,
        quoting=csv.QUOTE_MINIMAL if layout.quote else csv.QUOTE_NONE,
    )
    numbers, rows, first = list(lines), [], 0
    for cells in reader:
        if any(row := Row(map(str.strip, cells))):
            row.start, row.end = numbers[first], numbers[reader.line_num - 1] + 1
            row.is_quoted = lines[row.start].startswith(b'"')
            rows.append(row)
        first = reader.line_num
    return rows


def _checked(lines: dict[int, bytes], layout: Layout) -> Iterator[str]:
    """Too many columns are refused before each becomes a string."""
    for line in lines.values():
        text = without_padding(line, layout).decode()
        if len(text) > MAX_COLUMNS:
            outside = "".join(text.split(layout.quote)[::2]) if layout.quote else text
            if (width := outside.count(layout.separator) + 1) > MAX_COLUMNS:
                raise DataError(f"it has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
        yield text


def detected(lines: dict[int, bytes], separator: str | None) -> Layout:
    """With the separator, unless that is given, the quote and the escape."""
    marks = (separator or SEPARATORS).encode()
    parted = [line for line in lines.values() if any(mark in line for mark in marks)]  # no titles
    clipped = [line[:DETECTOR_BYTES].rstrip(b"\n") + b"\n" for line in parted or lines.values()]
    n_fitting = sum(size <= DETECTOR_BYTES for size in accumulate(map(len, clipped)))
    text = b"".join(clipped).decode(errors="ignore")
    present = _candidates(text)
    choices = separator or present or ","
    layout = Layout(separator=choices[-1])
    is_quoted_oddly = '\\"' in text or opens_cells("'", choices, text)
    if len(choices) > 1 or is_quoted_oddly:  # loading the detector takes as long as a small fit
        if not is_quoted_oddly:
            text = b"".join(clipped[: max(n_fitting, DETECTOR_LINES)]).decode(errors="ignore")
        if found := _detect(text, choices):
            layout = Layout(
                separator=found.delimiter or layout.separator,
                quote="'" if found.quotechar == "'" else '"',
                escape="\\" if found.escapechar == "\\" else None,
            )
    if separator is None and _is_aligned(lines, layout, bool(present)):
        return replace(layout, separator=" ")
    return layout


def _candidates(text: str) -> str:
    """The separators outside quotes. Beside another, commas in numbers or prose do not count."""
    text = "".join(text.split('"')[::2])
    first, last = text.partition("\n")[0], text.rstrip("\n").rpartition("\n")[2]
    if others := set(SEPARATORS[:-1]).intersection(last):
        text = re.sub(r",(?<=\d,)(?=\d)", "", text)
        if others.intersection(first):
            text = text.replace(", ", "")
    return "".join(each for each in SEPARATORS if each in text)


def _detect(text: str, separators: str) -> Any:
    import clevercsv

    plain = rf"""[^\s"'\\{re.escape(separators)}]"""
    text = re.sub(f"({plain}{{24}}){plain}+", r"\1", text)  # it takes cubic time on a long word
    with _DETECTING:
        return clevercsv.Detector().detect(text.replace("\0", ""), list(separators))


def opens_cells(quote: str, separators: str, text: str) -> bool:
    return quote in text and bool(re.search(f"(?m)(^|[{re.escape(separators)}]) *{quote}", text))


def _is_aligned(lines: dict[int, bytes], layout: Layout, is_parted: bool) -> bool:
    """Whether runs of blanks, which no detector knows, part numbers into a more regular table."""
    width, share = commonest_width(sample_rows(lines, layout) if is_parted else [])
    if (layout.separator != "\t" and share > 0.3) or not any(b" " in x for x in lines.values()):
        return False
    rows = sample_rows(lines, replace(layout, separator=" "))
    has_numbers = rows and any(re.fullmatch(r"[-+.,]*\d[-+.,\deE]*", cell) for cell in rows[-1])
    aligned_width, aligned_share = commonest_width(rows)
    return (
        bool(has_numbers)
        and aligned_share > max(share, 0.5)
        and (aligned_width != width or share < 0.5)
    )


def commonest_width(rows: list[Row]) -> tuple[int, float]:
    """Above one, with the share of the rows that have it."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width, count = widths.most_common(1)[0] if widths else (1, 0)
    return width, count / max(len(rows), 1)
