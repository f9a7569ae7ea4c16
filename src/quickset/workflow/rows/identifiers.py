"""Columns that only say which row is which: stored indexes, and row counters such as `id`.

A table is often sorted by its response, and such a column then predicts it perfectly on the
table's own rows and not at all on new ones.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from quickset.data.names import match_columns
from quickset.data.rows.file_rows import TableRows
from quickset.runtime.errors import ParameterError, listing
from quickset.workflow.request import Request

WHOLE_NAMES = re.compile(
    r"(level0|index|idx|no|nr|num|number|key|unnamed\d*|rownames?|"
    r"(row|record|obs|observation|line|case|sample|serial|sl|sr|s)(id|no|nr|num|number|index|idx)|"
    r"row|record|obs|observation|serial|(user|customer|client|patient|passenger|order)id)"
)
ID_WORDS = {"id", "identifier"}
WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
LEAST_DISTINCT = 0.95  # a table may have a few rows twice
FIRST_ROWS = 10_000  # which rule out most columns before any is read whole
BY_COLUMN = ("categorical_features", "monotonic_cst", "interaction_cst")


def without_identifiers(
    source: TableRows, features: list[str], request: Request, notes: list[str]
) -> list[str]:
    """The `features` to learn from. A note names those that are left out."""
    indexes = [name for name in features if name in source.header.index_names]
    named = [name for name in features if name not in indexes and is_identifier_name(name)]
    if request.options.keep_row_counters:
        counters = []
    else:
        given = [each for option in BY_COLUMN for each in _entries(request.params.get(option))]
        wanted = [each for each in given if isinstance(each, str)]
        places = match_columns([*dict.fromkeys(wanted)], named)
        counters = _counters(source, [x for x, at in zip(named, places, strict=True) if at < 0])
        _check_positions(counters, features, request.params)
    if indexes:
        notes.append(f"Columns left out for being a stored index: {listing(indexes)}.")
    if counters:
        notes.append(
            f"Columns left out for only numbering the rows: {listing(counters)}. "
            "The keep_row_counters option keeps them."
        )
    left_out = {*indexes, *counters}
    if not (kept := [name for name in features if name not in left_out]):
        message = f"No column is left to learn from. {notes[-1]}"
        raise ParameterError(message, "keep_row_counters" if counters else "ignored_columns")
    return kept


def is_identifier_name(name: str) -> bool:
    """As are `id`, `PassengerId`, `id_loan` and `Row No.`, but not `paid` or `price_index`."""
    words = [word.lower() for word in WORD.findall(name)]
    return bool(ID_WORDS & {*words[:1], *words[-1:]} or WHOLE_NAMES.fullmatch("".join(words)))


def _counters(source: TableRows, names: list[str]) -> list[str]:
    if names and source.n_rows > FIRST_ROWS:
        names = _counters(source.select(names).take(np.arange(FIRST_ROWS)), names)
        return [name for name in names if _distinct_integers(source.select([name]))]
    return _distinct_integers(source.select(names)) if names else []


def _distinct_integers(source: TableRows) -> list[str]:
    """The columns that hold them, in any order, since rows may have been shuffled or sampled."""
    table, found = source.loaded(), []
    for name, column in zip(table.names, table.columns(), strict=True):
        values = column.data[~column.is_missing()]
        if column.kind == "number" and len(values) > 1 and (values == np.round(values)).all():
            values.sort()
            n_distinct = 1 + np.count_nonzero(values[1:] != values[:-1])
            found += [name] * bool(n_distinct >= LEAST_DISTINCT * len(column))
    return found


def _entries(value: Any) -> Iterator[Any]:
    """The names, positions or per-column settings in a parameter, or in a grid's values of it."""
    if isinstance(value, Mapping | list | tuple | set | range | np.ndarray):
        yield from (entry for each in value for entry in _entries(each))
    elif value is not None:
        yield value


def _check_positions(counters: list[str], features: list[str], params: Mapping[str, Any]) -> None:
    for option in BY_COLUMN if counters else ():
        entries = _entries(params.get(option))
        if any(not isinstance(x, str) or (x.isdigit() and x not in features) for x in entries):
            raise ParameterError(
                f"{option} goes by position, and it is unclear whether that counts the row "
                f"counter {listing(counters)}. Use names, put the counter in ignored_columns, or "
                "set keep_row_counters.",
                option,
            )
