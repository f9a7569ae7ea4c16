"""Scoring a table batch by batch."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from quickset.data.files import Written, read_batches, write_batches
from quickset.data.files.reading import no_rows_in_words
from quickset.data.frames.table import Table
from quickset.data.frames.vector import CellError, row_in_words
from quickset.data.matrix import Matrix
from quickset.data.names import distinct_names, find_columns, match_columns, positional_names
from quickset.data.schema.conversion import Unseen
from quickset.data.schema.encoding import encode
from quickset.data.schema.findings import unseen_in_words
from quickset.data.schema.frame_text import typed
from quickset.data.targets import numbers_of
from quickset.model.intervals import prediction_interval
from quickset.model.model import Model
from quickset.model.prediction import predictions, raw_scores
from quickset.runtime.errors import DataError, ParameterError, warn
from quickset.workflow.references import (
    Source,
    columns_named,
)
from quickset.workflow.scoring.prediction_columns import prediction_columns

MOST_UNSEEN_LEVELS = 10_000  # of a column, carried from one batch to the next


@dataclass(eq=False)
class Scoring:
    """Turns tables into columns of predictions, counting rows and unseen levels as it goes.

    `offset` and `exposure` are a column's name or one number for all rows; by default, the
    columns that the model was trained with. `strict` makes an unseen level an error.
    """

    model: Model
    keep: Sequence[str] = ()  # columns to carry to the output
    n_iterations: int | None = None
    reasons: int = 0
    interval: float | None = None  # the coverage
    offset: str | float | None = None
    exposure: str | float | None = None
    strict: bool = False
    n_jobs: int | None = None
    towards: Any = None  # the class or direction that reasons explain
    n_rows: int = field(default=0, init=False)
    unseen: Counter[str] = field(default_factory=Counter, init=False)  # rows, by column
    unseen_levels: Unseen = field(default_factory=dict, init=False)  # the commonest of them
    absent: list[str] = field(default_factory=list, init=False)  # of the optional columns

    def __post_init__(self) -> None:
        self.model.iteration_count(self.n_iterations)
        if self.towards is not None and not self.reasons:
            raise ParameterError("towards needs a number of reasons to give.", "towards")
        if self.interval is not None:
            prediction_interval(self.model, np.zeros((1, self.model.n_outputs)), self.interval)

    @cached_property
    def optional(self) -> frozenset[str]:
        """The columns that no tree depends on, which rows with names need not have."""
        schema = self.model.schema
        if not schema.named:
            return frozenset()
        return frozenset(compress(schema.names, ~self.model.needed_features()))

    def write(self, source: Source, path: str | os.PathLike[str]) -> Written:
        """Only one batch is in memory at a time, and `path` appears only when it is complete."""
        return write_batches(path, self.batches(source), n_jobs=self.n_jobs)

    def batches(self, source: Source) -> Iterator[dict[str, Any]]:
        tables = read_batches(
            source.data,
            source.options,
            self.model.schema,
            verbatim=self.keep,
            keeps_empty_rows=True,
            optional=self.optional,
            n_jobs=self.n_jobs,
        )
        try:
            for table in tables:
                if not len(table):  # which has its scores too, so a scheduled job goes on
                    warn(no_rows_in_words(source.data, table.names))
                yield self.columns(table)
        except CellError as error:
            error.row += self.n_rows
            raise

    def columns(self, table: Table) -> dict[str, Any]:
        """The kept columns, the predictions, any interval, and any reasons."""
        names = columns_named(table.names, self.keep, "keep") if self.keep else []
        kept = {name: table.original(name) for name in names}
        features, extras = self.inputs(table, names)
        options = {"n_iterations": self.n_iterations, "n_jobs": self.n_jobs, **extras}
        raw = raw_scores(self.model, features, **options)
        found = prediction_columns(self.model, predictions(self.model, raw))
        if self.interval is not None:
            bounds = prediction_interval(self.model, raw, self.interval).T.copy()
            found |= {"lower": bounds[0], "upper": bounds[1]}
        if self.reasons:
            found |= self._reasons(features, options)
        self.n_rows += len(table)
        return kept | dict(zip(distinct_names(found, kept), found.values(), strict=True))

    def inputs(self, table: Table, others: Sequence[str] = ()) -> tuple[Matrix, dict[str, Any]]:
        """The encoded predictors, and the offset and exposure."""
        schema, extras, others = self.model.schema, {}, list(others)
        _check_layout(self.model, table)
        for role in ("offset", "exposure"):
            given = getattr(self, role)
            given = getattr(self.model.roles, role) if given is None else given
            extras[role] = None if given is None else self._per_row(table, given, role, others)
        if -1 not in match_columns(table.names, schema.names):
            table = table.select(schema.names)
        elif (completed := self.completed(table)) is not table:
            table = completed.select(schema.names)
        elif not schema.named and len(table.names) > len(schema):
            table = table.drop(name for name in others if name in table)
        found: Unseen = {}
        features = encode(schema, table, found)
        self._count(found)
        return features, extras

    def completed(self, table: Table) -> Table:
        """With missing values for the optional columns that it lacks."""
        names = self.model.schema.names
        if not table.named or -1 not in (places := match_columns(table.names, names)):
            return table
        if not self.optional:
            return table
        find_columns(table.names, [name for name in names if name not in self.optional])
        self.absent = [name for name, place in zip(names, places, strict=True) if place < 0]
        blanks = [np.full(len(table), np.nan)] * len(self.absent)
        return Table([*table.names, *self.absent], [*table.natives, *blanks], len(table))

    def _count(self, found: Unseen) -> None:
        columns = self.model.schema.columns if self.strict and found else ()
        # A model of format 1 cannot tell a new level from one that it forgot.
        sure = {each.name for each in columns if each.rare_hashes or not each.forgot_levels}
        if refused := {name: counts for name, counts in found.items() if name in sure}:
            raise DataError(f"{unseen_in_words(refused)} Strict scoring refuses them.")
        for name, counts in found.items():
            self.unseen[name] += counts.total()
            earlier = self.unseen_levels.get(name, Counter())
            counts.update(dict(earlier.most_common(MOST_UNSEEN_LEVELS)))
            self.unseen_levels[name] = counts

    @property
    def unseen_note(self) -> str | None:
        return unseen_in_words(self.unseen_levels, self.unseen) if self.unseen else None

    def _per_row(self, table: Table, given: str | float, role: str, used: list[str]) -> Any:
        if not isinstance(given, str):
            return given
        if (position := match_columns(table.names, [given])[0]) < 0:
            try:
                return float(given)
            except ValueError:
                neutral = "1 asks for the rate" if role == "exposure" else "0 leaves it out"
                message = f"The data has no {role} column {given!r}. Set {role} to another column"
                raise ParameterError(f"{message} or to a number: {neutral}.", role) from None
        used.append(table.names[position])
        values = numbers_of(typed(table.column(position), given, self.model.schema.spelling), given)
        is_bad = ~np.isfinite(values) | ((values < 0) & (role == "exposure"))
        for row in np.flatnonzero(is_bad)[:1]:
            found = "missing" if np.isnan(values[row]) else values[row]
            place = row_in_words(self.n_rows + int(row))
            raise DataError(f"The {role} column {given!r} is {found} in {place}.")
        return values

    def _reasons(self, features: Matrix, options: Mapping[str, Any]) -> dict[str, Any]:
        from quickset.explain.reasons import reasons

        found = reasons(self.model, features, self.reasons, towards=self.towards, **options)
        columns = {}
        for place in range(found.columns.shape[1]):
            columns[f"reason_{place + 1}"] = found.columns[:, place]
            columns[f"reason_{place + 1}_contribution"] = found.contributions[:, place].copy()
        scale = np.full(len(features), found.scale, object)
        return columns | {"reasons_towards": found.towards, "reasons_scale": scale}


def _check_layout(model: Model, table: Table) -> None:
    """Without names, a column that is left out would move the ones after it."""
    layout, count = model.schema.layout, len(table.names)
    if layout is None or layout.header or table.names == model.schema.names:
        return
    if table.names != positional_names(count):
        return
    width = layout.n_columns
    lacks_only_last = count == width - 1 and model.roles.response == f"x{count}"
    if count not in (width, len(model.schema)) and not lacks_only_last:
        raise DataError(
            f"The data has {count:,} columns without names. It needs the {width:,} of the "
            f"training data, or only the model's {len(model.schema):,} predictors."
        )
