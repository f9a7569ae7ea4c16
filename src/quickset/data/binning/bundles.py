"""Several features of few bins in one code, so that a row updates one cell for them all.

A bundle is a run of a panel's tiles. Lane by lane, their bins are the digits of its code, the
first tile's being the highest, and each tile's height is the base of its digit.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import prod

import numpy as np

from quickset.data.binning.bins import BYTE_CODES

ROWS_PER_CODE = 32  # with fewer, taking a bundle's cells apart costs more than it saved
MOST_CODES, MOST_WIDE_BUNDLES = 2**9, 2  # of two-byte codes; more would overflow the L1 cache


def plan_bundles(heights: Sequence[int], n_rows: int) -> list[range]:
    """The tiles of each bundle. A tile that can join no other is a bundle by itself."""
    narrow, wide = (
        _runs(heights, min(most, n_rows // ROWS_PER_CODE)) for most in (BYTE_CODES, MOST_CODES)
    )
    return wide if len(wide) < len(narrow) and len(wide) <= MOST_WIDE_BUNDLES else narrow


def _runs(heights: Sequence[int], most_codes: int) -> list[range]:
    starts = [0]
    for tile in range(1, len(heights)):
        if prod(heights[starts[-1] : tile + 1]) > most_codes:
            starts.append(tile)
    return [range(*ends) for ends in pairwise([*starts, len(heights)])]


def bundled(tiles: Sequence[np.ndarray], heights: Sequence[int], dtype: np.dtype) -> np.ndarray:
    """One bundle's codes, from its tiles' bins as (lanes, rows). The last may have fewer lanes."""
    codes = tiles[0].astype(dtype, copy=False)
    for tile, height in zip(tiles[1:], heights[1:], strict=True):
        codes = codes * height
        codes[: len(tile)] += tile
    return codes
