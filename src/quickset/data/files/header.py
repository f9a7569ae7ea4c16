"""Which of a file's first rows are titles, which is the header, and where the data starts."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from quickset.data.files.sample import Row
from quickset.data.frames.values import MISSING_TOKENS, number_in
from quickset.data.layout import Layout
from quickset.data.names import match_columns, positional_names
from quickset.data.schema import Column

MOST_TITLE_ROWS = 30
FEW_ROWS = 5  # too few to show whether a column's values recur
_NUMERIC = re.compile(r"[-+]?[.,]?[0-9][0-9.,]*(e[-+]?[0-9]+)?", re.I)
_TYPED = re.compile(rf"(?P<number>{_NUMERIC.pattern})|(?P<time>\d+[-/:]\d.*)|true|false", re.I)
_YEAR = re.compile(r"(19|20)[0-9]{2}")
_IDENTIFIER = re.compile(r"(?i:(.*[ _.])?(id|key|no\.?|index))|.*[a-z]I[Dd]")


@dataclass(frozen=True)
class Expected:
    """What is known of a file before it is read: from a model, or from a folder's first file."""

    names: Sequence[str] = ()  # that mark a header
    layout: Layout | None = None
    columns: Sequence[Column] = ()

    def count_names(self, row: Row) -> int:
        cells = [cell for cell in set(row) if cell] if self.names else []
        return len(self.names) - match_columns(cells, self.names).count(-1)

    def header_among(self, rows: list[Row]) -> int | None:
        """The position of the first row that holds most of the names."""
        for index, row in enumerate(rows[: MOST_TITLE_ROWS * bool(self.names)]):
            count = self.count_names(row)
            is_title = count == 1 and sum(map(bool, row)) < sum(map(bool, rows[-1])) / 2
            if 2 * count > len(self.names) and not is_title:
                return index
        return None

    def fits(self, row: Row, gaps: Collection[str]) -> bool:
        """Whether cells are the numbers, dates and levels that the model has at their places."""
        n_fits = n_misfits = 0
        for cell, column in zip(row, self._columns_at(len(row)), strict=False):
            if column is None or cell in gaps or cell in column.spelling.tokens:
                continue
            if column.kind == "category":
                n_fits += column.codes.get(cell, -1) >= 0
            elif _type_of(cell) != "text" or not cell[0].isalpha():
                n_fits += 1
            else:
                n_misfits += 1
        layout = self.layout
        is_as_before = bool(layout and not layout.header and layout.n_columns == len(row))
        return n_fits > n_misfits or (is_as_before and bool(self.columns) and not n_misfits)

    def _columns_at(self, width: int) -> list[Column | None]:
        """The model's column at each place in a row without a header, if that can be known."""
        names = positional_names(width)
        if self.layout and self.layout.header and width == self.layout.n_columns:
            names = [name or other for name, other in zip(self.layout.names, names, strict=False)]
        elif width == len(self.columns):
            return list(self.columns)
        by_name = {column.name: column for column in self.columns}
        return [by_name.get(name) for name in names]


@dataclass
class Top:
    """The top of a table. The `header` has a place for each column, and is None if absent."""

    first_line: int  # of the header, or of the data if there is none
    data_line: int
    width: int
    header: list[str] | None
    rows: list[Row]  # of data
    doubts: list[str] = field(default_factory=list)  # guesses of which the user must hear


def find_top(
    rows: list[Row],
    has_header: bool | None,
    finds_titles: bool,
    gaps: Collection[str],
    expected: Expected,
) -> Top:
    """`has_header` is None unless the user has said. `gaps` are the texts that mean missing."""
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    named = None if has_header is False else expected.header_among(rows)
    doubts = []
    if named and finds_titles and (above := _full_rows_above(rows, named, expected.layout)):
        if not expected.columns or any(expected.fits(row, gaps) for row in above):
            named = None  # a slice of joined exports, which meets their next header
        else:
            doubts.append(f"the lines above line {rows[named].start + 1} were taken for titles.")
    if named is not None and (finds_titles or not named):
        rows, has_header = rows[named:], True
        width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    elif finds_titles and not expected.fits(rows[0], gaps):
        n_titles = _count_titles(rows, width)
        rows = rows[n_titles:]
        if has_header is None and n_titles and _labels_years(rows[0], rows[1:], 1):
            has_header = True
    first, body = rows[0], [row for row in rows[1:] if len(row) == width]
    top = Top(first.start, first.start, width, None, [first] * (len(first) == width) + body, doubts)
    if has_header is None:
        has_header = _is_header(first, body, gaps, expected, top)
    if has_header:
        top.header = _fitted(first, body, expected, top) if body else list(first)
        top.width, top.data_line = len(top.header), first.end
        top.rows = [row for row in body if len(row) == top.width and row != first]
    return top


def _full_rows_above(rows: list[Row], header: int, before: Layout | None) -> list[Row]:
    """Those that could be data, unless the training file had as many lines above its header."""
    if before and before.skip_rows == rows[header].start:
        return []
    width = len(rows[header])
    return [x for x in rows[:header] if len(x) == width and sum(map(bool, x)) > max(width // 2, 1)]


def is_word(cell: str) -> bool:
    return cell not in MISSING_TOKENS and not _NUMERIC.fullmatch(cell)


def _type_of(cell: str) -> str:
    found = _TYPED.fullmatch(cell)
    return (found.lastgroup or "truth") if found else "text"


def _count_titles(rows: list[Row], width: int) -> int:
    """Rows above the first full one, if they start with a word, are sparse, and it has names."""
    counts = [sum(map(bool, row)) for row in rows]
    full = max(counts)
    for index, row in enumerate(rows[:MOST_TITLE_ROWS]):
        is_note = row[0].startswith("#") and any(len(each) != len(row) for each in rows[index:])
        is_stub = len(row) < width and counts[index] <= max(full // 2, 1)
        if is_note or (is_stub and any(map(is_word, row))):
            continue
        if counts[index] > max(full // 2, 2) or counts[index] == full:
            has_names = _has_names(rows[index:])
            is_nearly_full = index and counts[index - 1] == width - 1 > 1
            if not has_names and is_nearly_full and _has_names(rows[index - 1 :]):
                return index - 1  # a header without a name for the row names
            return index if has_names or all(len(each) != width for each in rows[:index]) else 0
        if not is_word(next(filter(None, row))):
            break
    return 0


def _has_names(rows: list[Row]) -> bool:
    return all(map(is_word, filter(None, rows[0]))) or _labels_years(rows[0], rows[1:], 1)


def _labels_years(first: Row, body: list[Row], least: int) -> bool:
    """Whether a row's numbers are all years, in order, above cells that are mostly not years."""
    places = [i for i, cell in enumerate(first) if _NUMERIC.fullmatch(cell)]
    years = [first[i] for i in places]
    if len(years) < least or not all(map(_YEAR.fullmatch, years)):
        return False
    below = [row[i] for row in body if len(row) == len(first) for i in places if row[i]]
    is_ordered = sorted(set(years)) in (years, years[::-1])
    if len(years) > 2 and abs(int(years[-1]) - int(years[0])) == len(years) - 1:
        return is_ordered and bool(below)
    return is_ordered and 2 * sum(bool(_YEAR.fullmatch(cell)) for cell in below) < len(below)


def _counts_from_zero(first: Row, body: list[Row]) -> bool:
    """As pandas names the columns of an array."""
    numbers = list(filter(_NUMERIC.fullmatch, first))
    if len(numbers) < 3 or not body or numbers != [str(i) for i in range(len(numbers))]:
        return False
    return len(numbers) > 4 or any("." in "".join(row) for row in body)


def _is_header(
    first: Row, body: list[Row], gaps: Collection[str], expected: Expected, top: Top
) -> bool:
    if len(first) != top.width or _counts_from_zero(first, body) or _labels_years(first, body, 2):
        return True
    if expected.fits(first, gaps):
        return False
    if expected.count_names(first):
        return True
    others = [row for row in body if row != first]  # joined exports repeat their header
    columns = [Counter(row[i] for row in others if row[i] not in gaps) for i in range(top.width)]
    is_new = [
        is_word(cell) and cell not in gaps and cell not in column
        for cell, column in zip(first, columns, strict=True)
    ]
    # Numbers that name columns, such as wavelengths, are in order. Others are data, even beside
    # one stray word, which must be reported and not lost with its row.
    numbers = [number for number in map(number_in, first) if number is not None]
    if sum(is_new) <= (0 if sorted(numbers) in (numbers, numbers[::-1]) else 1):
        return False
    if numbers and not body:
        return False
    types = [set(map(_type_of, column)) for column in columns]
    typed = [i for i, found in enumerate(types) if len(found) == 1 and found != {"text"}]
    if any(first[i] for i in typed):
        return any(is_new[i] and _type_of(first[i]) not in types[i] for i in typed)
    if expected.layout and not expected.layout.header and not expected.columns:
        return False  # as in the folder's first file
    if len(body) - len(others) > max(len(body) // 10, 1):
        return False
    return _heads_text(first, columns, is_new, top)


def _heads_text(first: Row, columns: list[Counter[str]], is_new: list[bool], top: Top) -> bool:
    """In a table of text alone, a new word shows a header only above values that recur."""
    n_recurring = sum(cell in column for cell, column in zip(first, columns, strict=True))
    n_telling = sum(
        new and (_is_mostly_typed(column) or 4 * list(column.values()).count(1) < column.total())
        for new, column in zip(is_new, columns, strict=True)
    )
    n_rows = max(column.total() for column in columns)
    is_header = (sum(is_new) if n_rows < FEW_ROWS else n_telling) >= n_recurring
    if is_header and n_rows and (n_recurring or not n_telling):
        top.doubts.append(
            f"its first row, which starts with {first[0]!r}, was taken for a header, though it "
            "could be data. Set header to say which it is."
        )
    return is_header


def _is_mostly_typed(column: Counter[str]) -> bool:
    return 2 * sum(n for cell, n in column.items() if _type_of(cell) != "text") > column.total()


def _fitted(first: Row, body: list[Row], expected: Expected, top: Top) -> list[str]:
    """The header at the width of the rows. One that is short by one lacks its first or last."""
    if len(first) != top.width - 1:
        return first[: top.width] if not any(first[top.width :]) else list(first)
    as_row_names, as_last = ["", *first], [*first, ""]
    if expected.layout and list(expected.layout.names) in (as_row_names, as_last):
        return list(expected.layout.names)
    if not all(row[-1] for row in body):
        return as_last
    if len({row[0] for row in body}) < len(body):
        return list(first)  # more likely a separator inside a value, which must be reported
    if body[0].is_quoted:  # as R writes them, even if they are numbers
        return as_row_names
    if _IDENTIFIER.fullmatch(first[0]):
        top.doubts.append(
            "its header is one name short, so the last column was taken to have none. If it is "
            "the first that has none, start the header with a separator."
        )
        return as_last
    top.doubts.append(
        "its header is one name short, so the first column was taken for row names, as R writes "
        "them. If it is the last that has no name, end the header with a separator."
    )
    return as_row_names
