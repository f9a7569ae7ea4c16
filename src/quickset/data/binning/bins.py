"""The bins of every column, chosen from a sample that does not depend on how rows are held."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np

from quickset.data.binning.counts import ColumnCounts
from quickset.data.binning.deciles import fill
from quickset.data.binning.edges import Tallies, cut, one_tally, tally
from quickset.data.matrix import Matrix
from quickset.data.schema import Column, Schema
from quickset.runtime.hashing import Purpose, hashed
from quickset.runtime.threads import map_threads

SAMPLE_ROWS = 2**17
SAMPLE_ROWS_PER_BIN = 32
BYTE_CODES = 256
COLUMNS_PER_TASK = 16  # a cache line of float32, when rows are contiguous
VALUES_PER_TASK = 2**19  # a thread's allocator keeps the most that it ever held
VALUES_AT_ONCE = 2**16  # short columns are tallied together, which spares calls from Python

Tally = tuple[np.ndarray, np.ndarray]  # a column's distinct values, and their counts


@dataclass(frozen=True)
class BinRules:
    max_bins: int | None = 255
    min_bin_size: int = 1
    midway: bool = True
    bins_levels: bool = False  # whether neighbouring levels share a bin, past max_bins of them
    most_levels: int | None = None  # a category with more is left out

    def admits(self, column: Column) -> bool:
        return self.most_levels is None or len(column.levels) <= self.most_levels

    def sample_size(self, n_rows: int) -> int:
        return max(SAMPLE_ROWS, SAMPLE_ROWS_PER_BIN * (self.max_bins or n_rows))


@dataclass(frozen=True, eq=False)
class Bins:
    """Bin 0 is for missing values; bin b > 0 ends at edges[b - 1], and the last has no end."""

    column: int
    edges: np.ndarray
    is_category: bool
    common_bin: int  # the fullest bin in the sample
    density: float  # the share of the sample outside that bin

    @property
    def count(self) -> int:
        return len(self.edges) + 2

    @property
    def code_size(self) -> int:
        """Bytes needed for a bin's number."""
        return 1 if self.count <= BYTE_CODES else 2 if self.count <= BYTE_CODES**2 else 4

    def codes(self, values: np.ndarray) -> np.ndarray:
        found = np.searchsorted(self.edges, values.astype(np.float64, copy=False)) + 1
        return np.where(np.isnan(values), 0, found)


def spread_rows(n_rows: int, size: int) -> np.ndarray:
    """A fixed sample of ascending rows: one from each stretch, at a hashed place in it."""
    if n_rows <= size:
        return np.arange(n_rows)
    bounds = np.arange(size + 1) * n_rows // size
    return bounds[:-1] + hashed(0, Purpose.BIN_SAMPLE, np.arange(size)) % np.diff(bounds)


def choose_bins(
    schema: Schema, sample: Matrix, n_rows: int, rules: BinRules, n_threads: int
) -> tuple[list[Bins], ColumnCounts]:
    """Bins of the columns that can be split, in the order that breaks ties between them.

    While each column's values are at hand, they are also counted for the model's profile.
    """
    min_size = max(1, rules.min_bin_size * len(sample) // n_rows)
    counts = _blank_counts(schema, sample)

    def bins_of(indices: list[int], found: Tallies) -> Iterator[Bins]:
        fill(counts, indices[0], found)
        return _bins_of(schema, indices, found, len(sample), rules, min_size)

    found = _map_tallies(bins_of, sample, list(range(len(schema))), n_threads)
    return _in_order(schema, found), counts


def count_columns(schema: Schema, sample: Matrix, n_threads: int) -> ColumnCounts:
    """The counts of `choose_bins` alone."""
    counts = _blank_counts(schema, sample)

    def count(indices: list[int], found: Tallies) -> Iterator[Any]:
        fill(counts, indices[0], found)
        return iter(())

    _map_tallies(count, sample, list(range(len(schema))), n_threads)
    return counts


def _blank_counts(schema: Schema, sample: Matrix) -> ColumnCounts:
    return ColumnCounts.blank(len(sample), [len(column.levels) for column in schema.columns])


def tallies(rows: Matrix, columns: list[int], n_threads: int) -> list[Tally]:
    def apart(_: list[int], found: Tallies) -> Iterator[Tally]:
        for start, stop in pairwise(found.starts):
            yield found.values[start:stop].copy(), found.counts[start:stop].copy()

    return _map_tallies(apart, rows, columns, n_threads)


def with_rare(
    bins: list[Bins],
    schema: Schema,
    parts: Mapping[int, Sequence[Tally]],
    n_rows: int,
    rules: BinRules,
) -> list[Bins]:
    """`bins`, and those of more columns, each given by its tallies in parts of all rows."""
    more: list[Bins] = []
    for index, own in parts.items():
        values, places = np.unique(np.concatenate([part[0] for part in own]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([part[1] for part in own])).astype(np.int64)
        found = one_tally(values, counts)
        more += _bins_of(schema, [index], found, n_rows, rules, rules.min_bin_size)
    return _in_order(schema, [*bins, *more])


def _map_tallies(
    function: Callable[[list[int], Tallies], Iterator[Any]],
    rows: Matrix,
    columns: list[int],
    n_threads: int,
) -> list[Any]:
    by_column: Any = rows.block.tocsc() if rows.is_sparse else None  # type: ignore[union-attr]

    def stored_values(indices: list[int]) -> list[np.ndarray]:
        if indices[-1] < rows.block.shape[1] and by_column is not None:
            return [by_column.data[slice(*by_column.indptr[i : i + 2])] for i in indices]
        if indices[-1] < min(rows.block.shape[1], indices[0] + len(indices)):
            return list(np.ascontiguousarray(rows.block[:, indices[0] : indices[-1] + 1].T))
        return [rows.column(index) for index in indices]

    def run(first: int) -> list[Any]:
        indices, results = columns[first : first + step], list[Any]()
        stored = stored_values(indices)
        for start in range(0, len(indices), at_once):
            part = slice(start, start + at_once)
            results += function(indices[part], tally(stored[part], len(rows)))
        return results

    at_once = max(1, VALUES_AT_ONCE // (len(rows) + 1))
    step = min(max(COLUMNS_PER_TASK, at_once), VALUES_PER_TASK // (len(rows) + 1))
    step = max(1, min(step, len(columns) // n_threads))
    return list(chain(*map_threads(run, range(0, len(columns), step), n_threads)))


def _in_order(schema: Schema, all_bins: list[Bins]) -> list[Bins]:
    return sorted(all_bins, key=lambda bins: _natural_order(schema.names[bins.column]))


def _bins_of(
    schema: Schema, indices: list[int], found: Tallies, n_rows: int, rules: BinRules, min_size: int
) -> Iterator[Bins]:
    """Of those tallied columns that can be split."""
    max_bins = BYTE_CODES - 1 if rules.max_bins == BYTE_CODES else rules.max_bins
    cuts = cut(found, max_bins or n_rows, min_size, rules.midway)
    starts, commonest = cuts.starts.tolist(), cuts.commonest.tolist()
    n_present, edges_below = cuts.n_present.tolist(), cuts.edges_below.tolist()
    for k, index in enumerate(indices):
        if not n_present[k] or not rules.admits(schema.columns[index]):
            continue
        column, n_missing = schema.columns[index], n_rows - n_present[k]
        edges, common_bin = cuts.edges[starts[k] : starts[k + 1]], edges_below[k] + 1
        if is_category := column.kind == "category":
            edges = _level_edges(len(column.levels), rules)
            common_bin = int(np.searchsorted(edges, found.values[commonest[k]])) + 1
        n_common = int(found.counts[commonest[k]])
        if n_missing > n_common:
            common_bin, n_common = 0, n_missing
        if len(edges) or n_missing:
            yield Bins(index, edges, is_category, common_bin, 1 - n_common / n_rows)


def _level_edges(n_levels: int, rules: BinRules) -> np.ndarray:
    n_bins = min(n_levels, rules.max_bins or n_levels) if rules.bins_levels else n_levels
    return np.ceil(np.arange(1, n_bins) * n_levels / max(n_bins, 1)) - 0.5


def _natural_order(name: str) -> tuple[list[tuple[int, str]], str]:
    """By name, so that column order cannot matter; x2 comes before x10, as in an array."""
    parts = enumerate(re.split(r"(\d+)", name))
    return [(len(part) if place % 2 else 0, part) for place, part in parts], name
