"""Checking a job before it starts, so that the form refuses whatever the job would."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from quickset.data.files import read_batches, read_table, write_batches
from quickset.data.frames.table import Table
from quickset.runtime.drafts import draft_folder
from quickset.runtime.errors import ParameterError, QuicksetError
from quickset.web.site import Site
from quickset.web.submission import arguments_for, check_field, entry_named
from quickset.web.warning_notes import warnings_as_notes
from quickset.workflow.claims import Claims
from quickset.workflow.grid.saving import claim_grid
from quickset.workflow.options import Command
from quickset.workflow.references import Source
from quickset.workflow.rehearsal import Problems, Rehearsal
from quickset.workflow.request import Request
from quickset.workflow.train.saving import claim_destination, destination_of
from quickset.workflow.workspace.entry import Entry
from quickset.workflow.workspace.lineage import SOURCE_KINDS

# The server answers in about a second, and holds little, however large a data set is.
MOST_CHECKED_CELLS = 2**22
SAMPLE_CELLS, LEAST_SAMPLE_ROWS = 2**20, 200


class FormError(QuicksetError):
    """Every problem of a form, by field."""

    def __init__(self, problems: Problems) -> None:
        self.problems, self.name = problems, next(iter(problems))
        super().__init__(str(problems[self.name]))


def checked_entries(
    site: Site, command: Command, data: str, fields: Mapping[str, Any]
) -> dict[str, Entry]:
    """The entries that a job would use, by option, if nothing is wrong with it."""
    workspace, problems, entries = site.workspace, Problems(), {}
    if "data" in fields:
        problems["data"] = ParameterError("Give the data beside the options, not among them.")
    for name, value in {"data": data, **fields}.items():
        try:
            if name != "data":
                check_field(command, name, value)
            if name in SOURCE_KINDS:
                entries[name] = entry_named(workspace, name, value)
        except ParameterError as error:
            problems.setdefault(name, error)
    sound = {name: value for name, value in fields.items() if name not in problems}
    arguments = arguments_for(workspace, command, sound, entries)
    places, samples = partial(_check_place, site, command), partial(_sample_of, site)
    with warnings_as_notes(workspace.folder):  # the job tells them
        Rehearsal(command, arguments.pop("data", {}), places, samples, problems).run(arguments)
    if problems:
        raise FormError(problems)
    return entries


def _check_place(site: Site, command: Command, request: Request) -> None:
    """A job may wait for another to write a name, and then overwrite it. It waits for no run."""
    where = destination_of(request)
    if not site.jobs.check_turn(where.name, where.overwrite, request.stored_checkpoint):
        with Claims() as claims:
            (claim_grid if command == "grid" else claim_destination)(request, claims)


def _sample_of(site: Site, source: Source) -> Table | None:
    entry = source.entry
    assert entry is not None
    n_rows, n_columns = entry.details["n_rows"], len(entry.details["columns"])
    if n_rows * n_columns <= MOST_CHECKED_CELLS:
        return None

    def sample() -> Table:
        share = max(SAMPLE_CELLS / n_columns, LEAST_SAMPLE_ROWS) / n_rows
        with draft_folder(site.scratch) as folder:
            write_batches(folder / "sample.parquet", _drawn_rows(entry, share))
            table = read_table(folder / "sample.parquet")
            table.columns()  # before the file goes
        return table

    return site.remembered(entry, ("sample", entry.read_options), sample)


def _drawn_rows(entry: Entry, share: float) -> Iterator[dict[str, Any]]:
    """From all over the table, which may be sorted. A column whose type is in doubt is blank."""
    draw = np.random.default_rng(0)
    for table in read_batches(entry.path, entry.read_options):
        drawn = table.take(np.flatnonzero(draw.random(len(table)) < share))
        yield {
            column["name"]: np.full(len(drawn), np.nan)
            if column["problem"]
            else drawn.column(place)
            for place, column in enumerate(entry.details["columns"])
        }
