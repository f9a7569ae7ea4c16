"""Text files as typed Tables, with the same types however the rows are batched."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa

from quickset.data.batching import rebatched
from quickset.data.cells import COMMA, POINT, Cells
from quickset.data.column_types import (
    AmbiguityError,
    Context,
    convert,
    decide,
    known_levels,
    shown_decimal,
    warn_of_lookalikes,
)
from quickset.data.evidence import Evidence
from quickset.data.levels import MISSING_TOKENS
from quickset.data.names import find_columns, match_columns, positional_names
from quickset.data.read_options import ReadOptions
from quickset.data.schema import Column, Schema
from quickset.data.table import Deferred, Table
from quickset.data.text_file import TextFile
from quickset.data.vector import Vector
from quickset.runtime.errors import DataError, ParameterError, listing
from quickset.runtime.threads import map_threads


class TextTable:
    """Types come from the evidence of every row, which takes a pass of its own if there are
    several batches. A schema's columns need that pass only when they meet an ambiguous value.
    """

    def __init__(
        self, files: list[TextFile], options: ReadOptions, schema: Schema | None, n_threads: int
    ) -> None:
        self._files, self._options, self._schema = files, options, schema
        self._n_threads = n_threads
        self._orders = [column_order(files[0].names, file.names, file.path) for file in files]
        self._starts: dict[int, str] = {}
        self.names = list(files[0].names)
        self._columns = self._match(schema) if schema else {}
        self._kinds: dict[int, str] = dict(set_types(self.names, options))
        self._tokens = [self._missing_tokens(i) for i in range(len(self.names))]
        for position, column in self._columns.items():
            self._kinds[position] = column.kind
        self._evidence = [Evidence() for _ in self.names]
        self._is_complete = False

    def _match(self, schema: Schema) -> dict[int, Column]:
        """Where the schema's columns are. Those found by position take the schema's names."""
        layout = self._files[0].layout
        positions = match_columns(self.names, schema.names)
        is_positional = layout.header is None or (not schema.named and -1 in positions)
        if is_positional and layout.used_width <= len(schema) <= layout.width:
            positions = list(range(len(schema)))
            extra = [f"column {i + 1}" for i in range(len(schema), layout.width)]
            self.names = [*schema.names, *extra]
        elif is_positional and -1 in positions:
            raise DataError(
                f"{self._files[0].path} has {layout.width:,} columns and none of the model's "
                f"names, so it needs exactly these {len(schema):,}: {listing(schema.names)}."
            )
        else:
            positions = find_columns(self.names, schema.names)
        return dict(zip(positions, schema.columns, strict=True))

    def _missing_tokens(self, position: int) -> set[str]:
        """NA may be a level: of a column set to be a category, or of the schema's."""
        usual = {""} if self._kinds.get(position) == "category" else set(MISSING_TOKENS)
        if position in self._columns:
            usual = {x for x in MISSING_TOKENS if x not in self._columns[position].codes}
        return usual | set(self._options.missing)

    def _pieces(self) -> Iterator[pa.RecordBatch]:
        row = 0
        for file, order in zip(self._files, self._orders, strict=True):
            self._starts[row] = file.path.name
            for batch in file.batches():
                row += batch.num_rows
                yield pa.RecordBatch.from_arrays(batch.select(order).columns, self.names)

    def _batches(self, n_rows: int | None) -> Iterator[tuple[int, list[Cells]]]:
        schema = pa.schema([(name, pa.string()) for name in self.names])
        row = 0
        for columns in rebatched(self._pieces(), schema, n_rows):
            date_format = self._options.date_format
            cells = [Cells(columns[i], each, date_format) for i, each in enumerate(self._tokens)]
            columns.clear()
            first_row, row = row, row + len(cells[0])
            yield first_row, cells

    def _survey(self, first_row: int, cells: list[Cells], positions: Iterable[int]) -> None:
        def add(position: int) -> None:
            kind = self._kinds.get(position)
            if kind != "category":
                self._evidence[position].add(cells[position], first_row, kind == "datetime")

        map_threads(add, positions, self._n_threads)

    def _survey_all(self, batches: Iterable[tuple[int, list[Cells]]]) -> None:
        self._evidence = [Evidence() for _ in self.names]
        for first_row, cells in batches:
            self._survey(first_row, cells, range(len(cells)))
        self._is_complete = True
        self._context = self._new_context()

    def _new_context(self) -> Context:
        decimal = {".": POINT, ",": COMMA, None: None}[self._options.decimal]
        # Those who write decimal commas separate with semicolons, and seldom with commas.
        separator = self._files[0].layout.dialect.separator
        trusts_points = separator == "," or (self._is_complete and separator != ";")
        place = partial(_place, self._starts)
        return Context(decimal or shown_decimal(self._evidence), trusts_points, place)

    def tables(self, n_rows: int | None) -> Iterator[Table]:
        """Batches of `n_rows`, or one of all the rows."""
        batches = self._batches(n_rows)
        self._n_rows = n_rows
        ahead = list(islice(batches, 2))
        self._only = list(ahead) if len(ahead) == 1 else None
        if self._schema is None:
            self._finish_survey()
        while batch := (ahead.pop(0) if ahead else next(batches, None)):
            first_row, cells = batch
            if not self._is_complete:
                self._survey(first_row, cells, self._columns)
                self._context = self._new_context()
            yield self._table(cells)

    def _finish_survey(self) -> None:
        if not self._is_complete:
            self._survey_all(self._only or self._batches(self._n_rows))
            self._only = None

    def _table(self, cells: list[Any]) -> Table:
        n_rows = len(cells[0])
        kept = [i for i in range(len(cells)) if not self._is_filler(i)]
        names = [self.names[i] for i in kept]
        columns: dict[int, Any] = {i: Deferred(partial(self._inferred, i, cells[i])) for i in kept}
        if self._schema is None:
            cells.clear()  # so that each column's text goes as soon as it is converted
            map_threads(Deferred.prepare, columns.values(), self._n_threads)
            pa.default_memory_pool().release_unused()  # a fit needs the memory that the text had
            named = bool(self._files[0].layout.header) or names != positional_names(len(names))
            return Table(names, list(columns.values()), n_rows, named=named)
        try:
            vectors = self._by_schema(cells)
        except AmbiguityError:
            self._finish_survey()
            vectors = self._by_schema(cells)
        columns.update(zip(self._columns, vectors, strict=True))
        texts = {name: each.text for name, each in zip(names, cells, strict=True)}
        return Table(names, list(columns.values()), n_rows, texts=texts)

    def _is_filler(self, position: int) -> bool:
        """Whether a column has neither a name nor values, as trailing separators leave."""
        layout = self._files[0].layout
        is_nameless = (
            not layout.header[position] if layout.header else position >= layout.used_width
        )
        return is_nameless and (self._schema is None and not self._evidence[position].present)

    def _by_schema(self, cells: list[Cells]) -> list[Vector]:
        def read(position: int) -> Vector:
            column = self._columns[position]
            if column.kind == "category":
                return known_levels(column, cells[position], self._context.decimal)
            reading = decide(column.name, self._evidence[position], column.kind, self._context)
            if reading.kind == "number" and not column.origin:
                return cells[position].number_vector(reading.spelling, is_whole=False)
            return convert(cells[position], reading)

        return map_threads(read, self._columns, self._n_threads)

    def _inferred(self, position: int, cells: Cells) -> Vector:
        self._finish_survey()
        name, kind = self.names[position], self._kinds.get(position)
        reading = decide(name, self._evidence[position], kind, self._context)
        vector = convert(cells, reading)
        if vector.kind == "category" and self._schema is None:
            warn_of_lookalikes(name, vector)
        return vector


def _place(starts: dict[int, str], row: int) -> str:
    start = max(each for each in starts if each <= row)
    return f"data row {row - start + 1:,} of {starts[start]}"


def set_types(names: Sequence[str], options: ReadOptions) -> list[tuple[int, str]]:
    """The position and kind of each column in `options.types`."""
    try:
        return [(find_columns(names, [name])[0], kind) for name, kind in options.types]
    except DataError as error:
        raise ParameterError(f"types: {error}", "types") from None


def column_order(wanted: Sequence[str], names: Sequence[str], path: object) -> list[int]:
    """Where a later file holds the columns of the first."""
    if list(names) == list(wanted):
        return list(range(len(names)))
    order = match_columns(names, wanted)
    if -1 in order or len(names) != len(wanted):
        odd = sorted(set(names) ^ set(wanted))
        raise DataError(f"{path} and the first file have different columns: {listing(odd)}.")
    return order
