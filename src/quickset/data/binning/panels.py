"""Binned rows, stored for the two ways in which training reads them.

Partitioning reads one feature of many rows, so each feature keeps a column of codes. Histograms
read many features of one row, so features are also grouped into panels, stored row by row. A
panel's histogram is a run of tiles, each with eight features side by side: the cell of a
feature's bin is `tile start + bin * 8 + lane`. A sparse panel lists only each row's cells outside
the features' common bins, and a dense one may hold bundles. No choice of storage can change a
model, since sums are integers.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from quickset.data.binning.bins import BYTE_CODES, Bins
from quickset.data.binning.bundles import bundled, plan_bundles
from quickset.data.binning.search import bin_columns, plan_columns
from quickset.data.matrix import Matrix
from quickset.runtime.jit.memory import aligned_zeros
from quickset.runtime.threads import map_threads

TILE_LANES = 8
# Measured with benchmarks/race.py. 16 features' cells would fit the L1 cache, but fetching each
# row once for 32 is worth more.
PANEL_FEATURES = 32
SPARSE_DENSITY = 0.3
SPARSE_SAVING = 12  # dense updates per row that a sparse panel must save to pay for its loop
SPARSE_PANEL_CELLS = 2**13, 2**17
SPARSE_PANEL_ENTRIES = 12
MOST_PADDED = 32  # entries in a row
COLUMN_DENSITY = 1 / 64  # below this, sparse input gets no dense column of codes
PIECE_VALUES = 2**21
FEWEST_PIECE_ROWS = 2048
PADDING = 64  # a vector of codes may run past a column's end


@dataclass(eq=False)
class BinnedFeature:
    bins: Bins
    codes: np.ndarray | None = None  # one per row, of any stride
    entry_rows: np.ndarray | None = None  # without codes: the rows outside the common bin
    entry_bins: np.ndarray | None = None
    by_value: np.ndarray | None = None  # for exact search: (rows, 2) of row and bin, by bin


@dataclass(eq=False)
class BinnedPanel:
    features: list[BinnedFeature]
    is_sparse: bool = False
    codes: np.ndarray = field(init=False)  # (rows, lanes), unless there are row starts
    row_starts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    bundles: list[range] = field(default_factory=list)  # of a dense panel's tiles

    @property
    def heights(self) -> list[int]:
        """Features are in descending order of bins, so a tile's first is its tallest."""
        return [feature.bins.count for feature in self.features[::TILE_LANES]]

    @property
    def tile_starts(self) -> np.ndarray:
        return np.cumsum([0, *self.heights]) * TILE_LANES

    @property
    def n_codes(self) -> int:
        """In a dense row."""
        return sum(
            min(TILE_LANES, len(self.features) - tiles[0] * TILE_LANES) for tiles in self.bundles
        )

    def allocate(self, n_rows: int, may_bundle: bool) -> None:
        self.bundles = plan_bundles(self.heights, n_rows * may_bundle)
        lanes = 1 << (self.n_codes - 1).bit_length()  # no row straddles a line
        n_values = max(prod(self.heights[tile] for tile in tiles) for tiles in self.bundles)
        self.codes = aligned_zeros(n_rows * lanes, np.min_scalar_type(n_values - 1)).reshape(
            -1, lanes
        )

    def write(self, rows: slice, bins: np.ndarray) -> None:
        """Of a dense panel. `bins` is (features, rows)."""
        heights = self.heights
        if len(self.bundles) < len(heights):
            tiles = [bins[first : first + TILE_LANES] for first in range(0, len(bins), TILE_LANES)]
            parts = [slice(bundle.start, bundle.stop) for bundle in self.bundles]
            bins = np.concatenate(
                [bundled(tiles[part], heights[part], self.codes.dtype) for part in parts]
            )
        self.codes[rows, : len(bins)] = bins.T

    def list_cells(self, cells: np.ndarray, row_starts: np.ndarray) -> None:
        """Of a sparse panel. Rows of nearly equal length, as from one-hot columns, are padded.

        They then need no starts, and no branch that the processor cannot foresee. The padding is
        the cells that follow the panel's own and the sum of all rows.
        """
        lengths, spare = np.diff(row_starts), self.tile_starts[-1] + 1
        width = int(lengths.max(initial=1))
        if width > min(MOST_PADDED, 1.5 * len(cells) / max(1, len(lengths)) + 2) or spare > 2**15:
            self.codes, self.row_starts = cells, row_starts
            return
        self.codes = np.tile(np.arange(spare, spare + width, dtype=np.uint16), (len(lengths), 1))
        self.codes[np.arange(width) < lengths[:, None]] = cells

    @property
    def common_cells(self) -> np.ndarray:
        """For each lane of a sparse panel's tiles, the cell of its common bin."""
        bins = [feature.bins.common_bin for feature in self.features if self.is_sparse]
        by_tile = np.array(bins + [0] * (-len(bins) % TILE_LANES), np.int64).reshape(-1, TILE_LANES)
        return (
            self.tile_starts[: len(by_tile), None] + by_tile * TILE_LANES + np.arange(TILE_LANES)
        ).ravel()


@dataclass(frozen=True, eq=False)
class BinnedRows:
    features: list[BinnedFeature]
    panels: list[BinnedPanel]
    base: "BinnedRows | None" = None  # whose features and panels are the first of these

    def beside(self, other: "BinnedRows") -> "BinnedRows":
        return BinnedRows(self.features + other.features, self.panels + other.panels, self)


@dataclass(frozen=True)
class Storage:
    n_rows: int
    sparse_input: bool = False
    exact: bool = False
    low_memory: bool = False


def bin_rows(
    chunks: Iterable[Matrix], all_bins: list[Bins], storage: Storage, n_threads: int
) -> BinnedRows:
    """Bin consecutive chunks of rows, holding only one of them at a time."""
    features = [BinnedFeature(bins) for bins in all_bins]
    presorted = [f for f in features if storage.exact and _has_many_values(f.bins)]
    panels = _plan_panels([f for f in features if not (storage.exact and _has_many_values(f.bins))])
    writer = _Writer(panels, presorted, storage)
    first_row = 0
    for chunk in chunks:
        writer.write(chunk, first_row, n_threads)
        first_row += len(chunk)
    writer.finish(n_threads)
    return BinnedRows(features, panels)


def _has_many_values(bins: Bins) -> bool:
    return bins.code_size > 1 and not bins.is_category


def _sparse_cost(bins: Bins) -> float:
    """Of listing a feature's rows, over that of keeping it in a dense panel."""
    most_tiles = PANEL_FEATURES // TILE_LANES
    sharing = sum(bins.count**n <= BYTE_CODES for n in range(2, most_tiles + 1))
    return bins.density / SPARSE_DENSITY * (1 + sharing)


def _plan_panels(features: list[BinnedFeature]) -> list[BinnedPanel]:
    features = sorted(features, key=lambda feature: -feature.bins.count)
    sparse = [feature for feature in features if feature.bins.density < SPARSE_DENSITY]
    saving = sum(1 - _sparse_cost(feature.bins) for feature in sparse)
    in_sparse = set(sparse if saving > SPARSE_SAVING else ())
    panels = []
    for size in (4, 2, 1):
        alike = [f for f in features if f.bins.code_size == size and f not in in_sparse]
        step = PANEL_FEATURES if size == 1 else TILE_LANES
        panels += [BinnedPanel(alike[i : i + step]) for i in range(0, len(alike), step)]
    return panels + list(_sparse_panels(sparse if in_sparse else []))


def _sparse_panels(features: list[BinnedFeature]) -> Iterator[BinnedPanel]:
    fewest_cells, most_cells = SPARSE_PANEL_CELLS
    start, cells, entries = 0, 0, 0.0
    for tile in range(0, len(features), TILE_LANES):
        cells += features[tile].bins.count * TILE_LANES
        entries += sum(feature.bins.density for feature in features[tile : tile + TILE_LANES])
        is_busy = cells >= fewest_cells and entries >= SPARSE_PANEL_ENTRIES
        if is_busy or cells >= most_cells or tile + TILE_LANES >= len(features):
            yield BinnedPanel(features[start : tile + TILE_LANES], is_sparse=True)
            start, cells, entries = tile + TILE_LANES, 0, 0.0


class _Writer:
    """Fills the features and panels from pieces of rows."""

    def __init__(
        self, panels: list[BinnedPanel], presorted: list[BinnedFeature], storage: Storage
    ) -> None:
        self.panels, self.presorted, self.storage = panels, presorted, storage
        in_sparse = [f for panel in panels if panel.is_sparse for f in panel.features]
        self.entries: dict[BinnedFeature, list[Any]] = {feature: [] for feature in in_sparse}
        self.scarce = [f for f in in_sparse if storage.sparse_input and _is_scarce(f.bins)]
        ordered = [f for panel in panels for f in panel.features] + presorted
        scarce = set(self.scarce)
        self.groups = {
            size: [f for f in ordered if f.bins.code_size == size and f not in scarce]
            for size in (1, 2, 4)
        }
        self.place = {f: i for group in self.groups.values() for i, f in enumerate(group)}
        for panel in panels:
            if not panel.is_sparse:
                # With little memory a feature has no column, and is read from its lane instead.
                panel.allocate(storage.n_rows, may_bundle=not storage.low_memory)
                for lane, feature in enumerate(panel.features if storage.low_memory else ()):
                    feature.codes = panel.codes[:, lane]
        self.columns = {}  # for each code size: the first feature that keeps a column, and theirs
        for size, group in self.groups.items():
            first = len(set(group) - set(presorted)) if storage.low_memory else 0
            columns = np.zeros((len(group) - first, storage.n_rows + PADDING), f"u{size}")
            self.columns[size] = first, columns
            for feature, column in zip(group[first:], columns, strict=True):
                feature.codes = column[: storage.n_rows]
        narrow = [feature.bins for feature in self.groups[1]]
        self.searches = plan_columns([b.column for b in narrow], [b.edges for b in narrow])
        self.listed = [feature for feature in in_sparse if feature not in scarce]

    def write(self, chunk: Matrix, first_row: int, n_threads: int) -> None:
        if self.scarce:
            self._write_scarce(chunk, first_row)
        if not self.place:
            return
        step = max(
            FEWEST_PIECE_ROWS, min(PIECE_VALUES // len(self.place), -(-len(chunk) // n_threads))
        )
        map_threads(
            lambda start: self._write_piece(
                chunk.take(slice(start, start + step)), first_row + start
            ),
            range(0, len(chunk), step),
            n_threads,
        )

    def _write_piece(self, piece: Matrix, first_row: int) -> None:
        rows = slice(first_row, first_row + len(piece))
        codes = {size: self._codes(piece, size) for size in self.groups}
        for panel in self.panels:
            if not panel.is_sparse:
                first, count = self.place[panel.features[0]], len(panel.features)
                panel.write(rows, codes[panel.features[0].bins.code_size][first : first + count])
        for size, (first, columns) in self.columns.items():
            columns[:, rows] = codes[size][first:]
        for feature in self.listed:
            column = codes[feature.bins.code_size][self.place[feature]]
            found = np.flatnonzero(column != feature.bins.common_bin)
            self.entries[feature].append((first_row, found.astype(np.int32), column[found]))

    def _codes(self, piece: Matrix, size: int) -> np.ndarray:
        """(features, rows), for the features whose codes take `size` bytes."""
        if size == 1:
            return bin_columns(piece, self.searches)
        features = self.groups[size]
        columns = [feature.bins.column for feature in features]
        if features and piece.is_sparse:
            piece = Matrix(piece.block[:, columns].toarray())  # type: ignore[union-attr]
            columns = list(range(len(features)))
        codes = np.empty((len(features), len(piece)), f"u{size}")
        for place, feature in enumerate(features):
            codes[place] = feature.bins.codes(piece.column(columns[place]))
        return codes

    def _write_scarce(self, chunk: Matrix, first_row: int) -> None:
        from scipy.sparse import csc_array

        stored = csc_array(chunk.block)
        for feature in self.scarce:
            part = slice(*stored.indptr[feature.bins.column : feature.bins.column + 2])
            codes = feature.bins.codes(stored.data[part])
            kept = codes != feature.bins.common_bin
            self.entries[feature].append((first_row, stored.indices[part][kept], codes[kept]))

    def finish(self, n_threads: int) -> None:
        map_threads(self._finish_sparse, [p for p in self.panels if p.is_sparse], n_threads)
        map_threads(_presort, self.presorted, n_threads)

    def _finish_sparse(self, panel: BinnedPanel) -> None:
        from scipy.sparse import csc_array

        all_rows, all_cells, tile_starts = [], [], panel.tile_starts
        for lane, feature in enumerate(panel.features):
            parts = sorted(self.entries.pop(feature), key=lambda part: part[0])
            parts.append((0, np.zeros(0, np.int32), np.zeros(0, np.uint8)))
            rows = np.concatenate([first + found for first, found, _ in parts]).astype(np.int32)
            bins = np.concatenate([part[2] for part in parts]).astype(np.uint32)
            if feature.codes is None:
                feature.entry_rows, feature.entry_bins = rows, bins
            all_rows.append(rows)
            all_cells.append(
                bins * TILE_LANES + int(tile_starts[lane // TILE_LANES] + lane % TILE_LANES)
            )
        starts = np.cumsum([0] + [len(rows) for rows in all_rows])
        parts = [np.concatenate(all_cells), np.concatenate(all_rows), starts]
        by_row = csc_array(tuple(parts), shape=(self.storage.n_rows, len(all_rows))).tocsr()
        panel.list_cells(by_row.data, by_row.indptr.astype(np.int64))


def _is_scarce(bins: Bins) -> bool:
    return bins.density < COLUMN_DENSITY and bins.common_bin == bins.codes(np.zeros(1))[0]


def _presort(feature: BinnedFeature) -> None:
    codes: Any = feature.codes
    pairs = np.sort(codes.astype(np.uint64) << np.uint64(32) | np.arange(len(codes), dtype="u8"))
    feature.by_value = pairs.view(np.uint32).reshape(-1, 2)
