"""A file as some options read it: its columns and their first values, or why it cannot be read."""

import json
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from quickset.data.files import read_batches
from quickset.data.frames.spelling import are_times_of_day, clock_text
from quickset.data.frames.table import Table
from quickset.data.frames.vector import Vector
from quickset.data.names import match_columns
from quickset.data.read_options import ReadOptions
from quickset.data.schema.frame_text import typed
from quickset.runtime.atomic import patiently, replacing
from quickset.runtime.errors import DataError, ParameterError
from quickset.web.data.choices import Doubts, doubts_in
from quickset.web.warning_notes import warnings_as_notes, without_folders
from quickset.workflow.options import changed_options
from quickset.workflow.workspace.entry import Entry
from quickset.workflow.workspace.stored_data import described_rows

FIRST_ROWS = 5
REMEMBERED = 16
KEPT_FILE = "preview.json"


@dataclass(frozen=True)
class Preview:
    """Each of `columns` has its name, kind, missing count, problem and first values."""

    options: dict[str, Any]  # those that were used, as `changed_options` gives them
    n_rows: int = 0
    columns: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    doubts: Doubts = field(default_factory=dict)
    layout: dict[str, Any] = field(default_factory=dict)  # the separator and header that were found
    error: str | None = None


def preview_of(path: Path, options: ReadOptions, workspace_folder: Path) -> Preview:
    """Types depend on every row, so this reads the whole file.

    The types of columns that it lacks are dropped, as they were set for another sheet or header.
    """
    try:
        try:
            return _of_whole_file(path, options, workspace_folder)
        except ParameterError:
            untyped = _of_whole_file(path, replace(options, types=()), workspace_folder)
            names, types = [column["name"] for column in untyped.columns], dict(options.types)
            kept = {name: types[name] for name in types if match_columns(names, [name]) != [-1]}
            return _of_whole_file(path, replace(options, types=kept), workspace_folder)
    except DataError as error:
        message = without_folders(str(error), workspace_folder)
        return Preview(changed_options(options), doubts=doubts_in([error]), error=message)


def stored_preview(entry: Entry, workspace_folder: Path) -> Preview:
    """Of a data set as it is read now. The answer is kept beside it."""
    kept = entry.folder / KEPT_FILE
    earlier = json.loads(patiently(kept.read_bytes)) if kept.is_file() else {}
    if earlier.get("options") == entry.details["read_options"] and "doubts" in earlier:
        return Preview(**earlier)
    preview = _read(entry.path, entry.read_options, workspace_folder, entry.details)
    with suppress(OSError), replacing(kept, patience=0) as draft:  # it only saves time
        draft.write_text(json.dumps(vars(preview)), encoding="utf-8")
    return preview


@lru_cache(REMEMBERED)  # a path in a workspace is never used for other bytes
def _of_whole_file(path: Path, options: ReadOptions, workspace_folder: Path) -> Preview:
    return _read(path, options, workspace_folder)


def _read(
    path: Path, options: ReadOptions, folder: Path, described: dict[str, Any] | None = None
) -> Preview:
    with warnings_as_notes(folder) as notes:
        tables = read_batches(path, options)
        first = next(tables)
        values, errors = _first_values(first)
        described = described or described_rows(path, chain([first], tables))
    columns = [each | {"first_values": values[each["name"]]} for each in described["columns"]]
    layout = asdict(first.layout) if first.layout else {}
    return Preview(
        changed_options(options), described["n_rows"], columns, notes, doubts_in(errors), layout
    )


def _first_values(table: Table) -> tuple[dict[str, list[Any]], list[DataError]]:
    """A column whose type is in doubt has an error instead."""
    values, errors = {}, []
    for position, name in enumerate(table.names):
        try:
            values[name] = list(_shown(table.column(position), name))
        except DataError as error:
            values[name] = [None] * min(len(table), FIRST_ROWS)
            errors.append(error)
    return values, errors


def _shown(given: Vector, name: str) -> Iterable[Any]:
    column = typed(given, name)
    values = column[:FIRST_ROWS].tolist()
    is_clock = column.kind == "number" and (given.spelling.is_clock or column.spelling.is_clock)
    if is_clock and are_times_of_day(np.asarray(column.data)):
        return (None if seconds is None else clock_text(seconds) for seconds in values)
    return (str(value) if value in (math.inf, -math.inf) else value for value in values)
