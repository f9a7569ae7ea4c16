"""Text files as typed Tables, with the same types however the rows are batched."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa

from quickset.data.files.batching import rebatched
from quickset.data.files.delimited import NotFloatsError
from quickset.data.files.text_file import TextFile
from quickset.data.frames.spelling import PLAIN, Spelling
from quickset.data.frames.table import Deferred, Table
from quickset.data.frames.values import MISSING_TOKENS, NUMBER
from quickset.data.frames.vector import Vector
from quickset.data.names import column_order, find_columns, match_columns, positional_names
from quickset.data.read_options import ReadOptions
from quickset.data.schema import Column, Schema
from quickset.data.schema.cells import COMMA, POINT, Cells, Floats
from quickset.data.schema.column_types import AmbiguityError, Context, convert, decide, decimal_of
from quickset.data.schema.evidence import GROUPED, Evidence, evidence_of
from quickset.data.schema.levels import respelt, warn_of_lookalikes
from quickset.data.schema.matching import integer_labels
from quickset.runtime.errors import DataError, listing
from quickset.runtime.threads import map_threads

SAMPLE_ROWS = 50
_FRACTION = re.compile(r"[-+]?[0-9]*\.[0-9]*[1-9][0-9]*([eE]-[0-9]+)?")
Batch = tuple[int, list[Cells | Floats]]  # the number of its first row, and its columns


class TextTable:
    """Types come from the evidence of every row, which takes a pass of its own if there are
    several batches. A schema's columns need that pass only when they meet an ambiguous value.

    Columns that begin with plain decimals are parsed as floats at once, unless `verbatim` asks
    for their text. If one proves to hold anything else, the rows are parsed again as text.
    """

    def __init__(
        self,
        files: list[TextFile],
        options: ReadOptions,
        schema: Schema | None,
        n_threads: int,
        verbatim: Sequence[str] = (),
        optional: Collection[str] = (),
    ) -> None:
        self._files, self._options, self._schema = files, options, schema
        self._given, self._n_threads = Spelling.told_by(options), n_threads
        self._orders = [column_order(files[0].names, file.names, file.path) for file in files]
        self._starts: dict[int, str] = {}  # each file's name, by the number of its first row
        self.names = list(files[0].names)
        self._columns = self._match(schema, optional) if schema else {}
        self._kinds: dict[int, str] = dict(options.types_among(self.names))
        self._told = [self._known(schema.spelling if schema else PLAIN)] * len(self.names)
        for position, column in self._columns.items():
            self._kinds[position], self._told[position] = column.kind, self._known(column.spelling)
        self._floats = self._likely_floats(verbatim)
        self.evidence = [Evidence() for _ in self.names]
        self._is_complete = False

    def _match(self, schema: Schema, optional: Collection[str]) -> dict[int, Column]:
        """Where the schema's columns are. Those found by position take the schema's names.

        One that was blank in training has no type yet, and is left out.
        """
        file = self._files[0]
        if file.header and (labels := integer_labels(schema, self.names)):
            renamed = dict(zip(labels, schema.names, strict=True))
            self.names = [renamed.get(name, name) for name in self.names]
        positions = match_columns(self.names, schema.names)
        is_positional = file.header is None or (not schema.named and -1 in positions)
        if is_positional and file.used_width <= len(schema) <= file.width:
            positions = list(range(len(schema)))
            extra = [f"column {i + 1}" for i in range(len(schema), file.width)]
            self.names = [*schema.names, *extra]
        elif is_positional and -1 in positions:
            raise DataError(
                f"{self._files[0].path} has {file.width:,} columns and none of the model's "
                f"names, so it needs exactly these {len(schema):,}: {listing(schema.names)}."
            )
        else:
            find_columns(self.names, [name for name in schema.names if name not in optional])
        pairs = zip(positions, schema.columns, strict=True)
        return {i: each for i, each in pairs if i >= 0 and not each.is_unused}

    def _known(self, trained: Spelling) -> Spelling:
        """What training knew and the options add. The decimal mark is weighed with the file's."""
        return (trained if not trained.decimal else replace(trained, decimal="")).updated(
            self._given
        )

    def _likely_floats(self, verbatim: Sequence[str]) -> set[int]:
        """The columns whose first rows are numbers, one of which only a decimal point explains."""
        rows = self._files[0].sample[:SAMPLE_ROWS]
        sentinels = {number for told in set(self._told) for number in told.sentinels}

        def is_fraction(cell: str) -> bool:
            is_decimal = _FRACTION.fullmatch(cell) and not GROUPED.fullmatch(cell)
            return bool(is_decimal) and float(cell) % 1 > 0 and float(cell) not in sentinels

        def is_likely(position: int) -> bool:
            tokens = self._told[position].tokens
            cells = [row[position] for row in rows if row[position] not in tokens]
            return any(map(is_fraction, cells)) and all(map(NUMBER.fullmatch, cells))

        as_text = set(match_columns(self.names, verbatim))
        if -1 in as_text:
            return set()
        as_text |= {i for i, kind in self._kinds.items() if kind != "number"}
        as_text |= {i for i, column in self._columns.items() if column.origin}
        wanted = self._columns if self._schema else range(len(self.names))
        return set(filter(is_likely, set(wanted) - as_text))

    def tables(self, n_rows: int | None) -> Iterator[Table]:
        """Batches of `n_rows`, or one of all the rows."""
        self._n_rows = n_rows
        batches = self._batches(n_rows, range(len(self._files)))
        ahead = list(islice(batches, 2))
        self._only = list(ahead) if len(ahead) == 1 else None
        if self._schema is None:
            self._finish_survey()
            if not self._floats and any(isinstance(each, Floats) for each in ahead[0][1]):
                ahead, batches = [], self._batches(n_rows, range(len(self._files)))
        while batch := (ahead.pop(0) if ahead else next(batches, None)):
            if not self._is_complete:
                self._survey(batch, self._columns)
                self._context = self._new_context()
            yield self._table(batch[1])

    def survey_file(self, index: int, n_rows: int, first_row: int) -> None:
        """Add one file to `evidence`, for a table whose other files are read elsewhere."""
        for batch in self._batches(n_rows, [index], first_row):
            self._survey(batch, range(len(self.names)))

    def adopt(self, evidence: list[Evidence], starts: dict[int, str]) -> None:
        """Take the evidence of every row, and each file's name by the number of its first row."""
        self.evidence, self._is_complete = evidence, True
        self._starts.update(starts)
        self._context = self._new_context()
        self._floats = {i for i in self._floats if evidence[i].is_all(POINT)}

    def file_tables(self, index: int, n_rows: int, first_row: int) -> Iterator[Table]:
        """The batches of one file, once evidence is adopted."""
        for _, cells in self._batches(n_rows, [index], first_row):
            yield self._table(cells)

    def _batches(self, n_rows: int | None, files: Sequence[int], row: int = 0) -> Iterator[Batch]:
        n_given = 0
        try:
            for batch in self._parsed(n_rows, files, row, self._floats):
                n_given += len(batch[1][0])
                yield batch
            return
        except NotFloatsError:
            self._floats = set()
        yield from self._parsed(n_rows, files, row, set(), n_given)

    def _parsed(
        self, n_rows: int | None, files: Sequence[int], row: int, floats: set[int], skip: int = 0
    ) -> Iterator[Batch]:
        def pieces(row: int) -> Iterator[pa.RecordBatch]:
            for index in files:
                file, order = self._files[index], self._orders[index]
                self._starts[row] = file.path.name
                for batch in file.batches([order[i] for i in floats], self._n_threads):
                    row += batch.num_rows
                    yield batch.select(order).rename_columns(self.names)

        def cells_of(position: int, column: pa.ChunkedArray) -> Cells | Floats:
            if position in floats:
                return Floats(column, self._told[position])
            return Cells(column, self._told[position])

        types = [pa.float64() if i in floats else pa.string() for i in range(len(self.names))]
        schema = pa.schema(list(zip(self.names, types, strict=True)))
        batches, row = rebatched(pieces(row), schema, n_rows, skip), row + skip
        for columns in batches:
            cells = [cells_of(*each) for each in enumerate(columns)]
            columns.clear()
            first_row, row = row, row + len(cells[0])
            yield first_row, cells

    def _survey(self, batch: Batch, positions: Iterable[int]) -> None:
        def add(position: int) -> None:
            kind = self._kinds.get(position)
            if kind != "category" or position not in self._columns:
                found = evidence_of(batch[1][position], batch[0], kind == "datetime")
                so_far = self.evidence[position]
                is_first = not so_far.present and not so_far.has_blanks
                self.evidence[position] = found if is_first else so_far.joined(found)

        map_threads(add, positions, self._n_threads)

    def _finish_survey(self) -> None:
        if not self._is_complete:
            self.evidence = [Evidence() for _ in self.names]
            for batch in self._only or self._batches(self._n_rows, range(len(self._files))):
                self._survey(batch, range(len(self.names)))
            self._only = None
            self.adopt(self.evidence, {})

    def _new_context(self) -> Context:
        # Those who write decimal commas separate with semicolons, and seldom with commas.
        separator = self._files[0].layout.separator
        trusts_points = separator == "," or (self._is_complete and separator != ";")
        decimal = decimal_of(self.evidence)
        marks = self._trusted_marks(decimal) if self._is_complete else ()
        return Context(decimal, trusts_points, partial(_place, self._starts), marks)

    def _trusted_marks(self, shown: str) -> tuple[str, ...]:
        """Training's decimal marks hold, unless this file seems to have been saved another way."""
        trained = {i: column.spelling.decimal for i, column in self._columns.items()}
        if shown and any(
            mark not in ("", shown) and self.evidence[i].decimal for i, mark in trained.items()
        ):
            return (shown,)
        before, now = self._schema and self._schema.layout, self._files[0].layout
        if before and before.separator != now.separator and now.n_columns > 1:
            return {",": (POINT,), ";": (COMMA,)}.get(now.separator, (POINT, COMMA))
        return POINT, COMMA

    def _table(self, cells: list[Any]) -> Table:
        n_rows = len(cells[0])
        kept = [i for i in range(len(cells)) if not self._is_filler(i)]
        names = [self.names[i] for i in kept]
        columns: dict[int, Any] = {i: Deferred(partial(self._inferred, i, cells[i])) for i in kept}
        file = self._files[0]
        indexes = [name for name in file.index_names if name in names]
        table = partial(
            Table,
            names,
            n_rows=n_rows,
            layout=file.layout,
            index_names=indexes,
            numbered=not file.header,
        )
        if self._schema is None:
            cells.clear()  # so that each column's text goes as soon as it is converted
            map_threads(Deferred.prepare, columns.values(), self._n_threads)
            pa.default_memory_pool().release_unused()  # a fit needs the memory that the text had
            named = bool(file.header) or names != positional_names(len(names))
            return table(list(columns.values()), named=named)
        try:
            vectors = self._by_schema(cells)
        except AmbiguityError:
            self._finish_survey()
            vectors = self._by_schema(cells)
        columns.update(zip(self._columns, vectors, strict=True))
        texts = {names[i]: each.text for i, each in enumerate(cells) if isinstance(each, Cells)}
        return table(list(columns.values()), texts=texts)

    def _is_filler(self, position: int) -> bool:
        """Whether a column has neither a name nor values, as trailing separators leave."""
        file = self._files[0]
        is_nameless = not file.header[position] if file.header else position >= file.used_width
        return is_nameless and (self._schema is None and not self.evidence[position].present)

    def _by_schema(self, batch: list[Cells | Floats]) -> list[Vector]:
        def read(position: int) -> Vector:
            column, cells, told = self._columns[position], batch[position], self._told[position]
            if isinstance(cells, Floats):
                return Vector("number", cells.values, spelling=told)
            if column.kind == "category":
                kept = [x for x in MISSING_TOKENS if column.codes[x] >= 0 and x not in told.missing]
                spelling = replace(told, decimal=told.decimal or self._context.decimal)
                return replace(respelt(column, cells.category(kept), spelling), spelling=told)
            evidence, context = self.evidence[position], self._context
            reading = decide(column.name, evidence, column.kind, told, context, column.spelling)
            return convert(cells, reading if column.origin else replace(reading, is_whole=False))

        return map_threads(read, self._columns, self._n_threads)

    def _inferred(self, position: int, cells: Cells | Floats) -> Vector:
        name, kind, told = self.names[position], self._kinds.get(position), self._told[position]
        if isinstance(cells, Floats):
            vector = Vector("number", cells.values, spelling=replace(told, decimal=POINT))
        else:
            self._finish_survey()
            context = self._context
            if self._schema and self._schema.spelling.decimal in context.trusted_marks:
                context = replace(context, decimal=self._schema.spelling.decimal)
            vector = convert(cells, decide(name, self.evidence[position], kind, told, context))
        if told.decimal and self._files[0].layout.sheet is not None:  # its numbers were no text
            vector.spelling = replace(vector.spelling, decimal=told.decimal)
        if vector.kind == "category" and self._schema is None:
            warn_of_lookalikes(name, vector)
        return vector


def _place(starts: dict[int, str], row: int) -> str:
    start = max(each for each in starts if each <= row)
    return f"data row {row - start + 1:,} (counting from 1) of {starts[start]}"
