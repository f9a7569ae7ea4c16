"""A binned table as kernels see it. It is described once, for all the boosters that use it."""

import itertools
import sys
from dataclasses import dataclass
from typing import Annotated
from weakref import WeakKeyDictionary

import numpy as np

from quickset.data.binning.bundles import MOST_CODES, plan_bundles
from quickset.data.binning.panels import TILE_LANES, BinnedFeature, BinnedPanel, BinnedRows
from quickset.engine.backend import Constraints
from quickset.engine.panels import Panel, panel_kernels
from quickset.runtime.jit.memory import Int32s, Struct, UInt32s, data_address, owning, span_of


class Feature(Struct):
    column: int  # its place among the model's features
    n_bins: int
    is_category: int
    common_bin: int
    first_side: int  # a category's place among the bins of all categories
    code_address: int
    code_stride: int
    code_size: int  # 0 where there are entries instead of codes
    entry_rows: Int32s
    entry_bins: UInt32s
    by_value: UInt32s  # empty unless it is searched exactly


Features = Annotated[np.ndarray, Feature]
Panels = Annotated[np.ndarray, Panel]


@dataclass(frozen=True, eq=False)
class KernelTable:
    features: Features
    panels: Panels

    @property
    def n_cells(self) -> int:
        """In one plane of a histogram."""
        return int(self.panels["n_cells"].sum())

    @property
    def level_counts(self) -> np.ndarray:
        """Each feature's bins if it is a category, or else 0."""
        return self.features["n_bins"] * self.features["is_category"]

    @property
    def presorted(self) -> np.ndarray:
        return np.flatnonzero(self.features["by_value"][:, 0])

    def directions(self, constraints: Constraints) -> np.ndarray:
        if constraints.directions is None:
            return np.zeros(len(self.features), np.int64)
        return self.per_feature(constraints.directions, np.int64)

    def per_feature(self, by_column: np.ndarray, dtype: type) -> np.ndarray:
        return np.ascontiguousarray(by_column[..., self.features["column"]], dtype)


_EMPTY = KernelTable(Feature.zeros(0), Panel.zeros(0))
_tables: WeakKeyDictionary[BinnedRows, KernelTable] = WeakKeyDictionary()


def table_of(binned: BinnedRows) -> KernelTable:
    if (table := _tables.get(binned)) is None:
        table = _tables[binned] = _extended(
            table_of(binned.base) if binned.base else _EMPTY, binned
        )
    return table


def _extended(base: KernelTable, binned: BinnedRows) -> KernelTable:
    """`base` describes the first features and panels already."""
    features, new_panels = binned.features[len(base.features) :], binned.panels[len(base.panels) :]
    places = {feature: place for place, feature in enumerate(features, len(base.features))}
    panels, first_cell = [], base.n_cells
    for panel in new_panels:
        panels.append(_panel(panel, first_cell, [places[feature] for feature in panel.features]))
        first_cell += panels[-1].n_cells
    table = KernelTable(
        owning(np.concatenate([base.features, _features(features)]), [base, features]),
        owning(np.concatenate([base.panels, Panel.gather(panels)]), [base, panels]),
    )
    table.features["first_side"] = np.cumsum(table.level_counts) - table.level_counts
    return table


def _features(given: list[BinnedFeature]) -> np.ndarray:
    features, all_bins = Feature.zeros(len(given)), [feature.bins for feature in given]
    features["column"] = [bins.column for bins in all_bins]
    features["n_bins"] = [bins.count for bins in all_bins]
    features["is_category"] = [bins.is_category for bins in all_bins]
    features["common_bin"] = [bins.common_bin for bins in all_bins]
    coded = [place for place, feature in enumerate(given) if feature.codes is not None]
    codes = [feature.codes for feature in given if feature.codes is not None]
    features["code_address"][coded] = [data_address(each) for each in codes]
    features["code_stride"][coded] = [each.strides[0] for each in codes]
    features["code_size"][coded] = [each.itemsize for each in codes]
    for name in ("entry_rows", "entry_bins", "by_value"):
        spans, kind = features[name], Feature.annotations[name]
        for place, feature in enumerate(given):
            if (array := getattr(feature, name)) is not None:
                spans[place] = span_of(array, kind)
    return features


def _can_narrow(panel: BinnedPanel) -> bool:
    """Not if it might hold bundles, which depends on a worker's rows: layouts must agree."""
    heights = panel.heights
    return not panel.is_sparse and 1 < len(heights) == len(plan_bundles(heights, sys.maxsize))


def _panel(panel: BinnedPanel, first_cell: int, features: list[int]) -> Panel:
    tile_starts, bundle_starts = panel.tile_starts, [tiles.start for tiles in panel.bundles]
    free = itertools.count(tile_starts[-1], MOST_CODES * TILE_LANES)
    code_starts = [next(free) if tiles[1:] else tile_starts[tiles[0]] for tiles in panel.bundles]
    accumulate, finish = panel_kernels(panel)
    return Panel(
        first_cell=first_cell,
        n_cells=tile_starts[-1],
        tile_starts=tile_starts,
        features=np.array(features, np.int64),
        has_categories=any(feature.bins.is_category for feature in panel.features),
        can_narrow=_can_narrow(panel),
        codes=panel.codes.view(np.uint8),
        n_codes=panel.n_codes,
        width=panel.codes.shape[-1],
        code_starts=np.array(code_starts, np.int64),
        bundle_starts=np.array([*bundle_starts, len(tile_starts) - 1], np.int64),
        row_starts=panel.row_starts,
        common_cells=panel.common_cells,
        accumulate=accumulate,
        finish=finish,
    )
