"""The options for reading, applied to Parquet files and frames, whose columns have types."""

from dataclasses import replace
from functools import partial
from typing import Any

from quickset.data.frames.spelling import PLAIN, Spelling
from quickset.data.frames.table import Deferred, Table
from quickset.data.frames.vector import Vector
from quickset.data.read_options import ReadOptions
from quickset.data.schema.frame_text import typed


def corrected(table: Table, options: ReadOptions, is_whole: bool = False) -> Table:
    """With the options applied to each column as it is first used.

    Unless the table `is_whole`, a column whose type is set stays text until the schema, which
    sees every batch, has decided how to read it.
    """
    kinds: dict[int, Any] = dict(options.types_among(table.names))
    told = Spelling.told_by(options)

    def column(position: int) -> Vector:
        given, kind = table.column(position), kinds.get(position)
        vector = replace(given.without(told), spelling=given.spelling.updated(told))
        if kind == "category":
            return replace(vector.coded(), told_kind=kind)
        if kind in (None, vector.kind):
            return vector
        vector = replace(vector.coded(), typing="", told_kind=kind)
        return typed(vector, table.names[position]) if is_whole else vector

    changed = kinds if told == PLAIN else range(len(table.names))
    return table.replacing({i: Deferred(partial(column, i)) for i in changed})
