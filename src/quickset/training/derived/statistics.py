"""Numbers looked up by a category's level, or by a cross of several columns' levels.

A target statistic is a level's shrunken effect on the score. It is cross-fitted in order: each part
of the rows sees only the parts before it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from quickset.model.derived import Lookup
from quickset.runtime.communicator import Communicator
from quickset.training.derived.additions import Additions

N_PARTS = 16
N_BINS = 32
PRIOR_ROWS = 4
MOST_OUTPUTS = 6
WHOLE_BITS = 52  # sums of whole numbers below this are exact in any order


@dataclass(frozen=True, eq=False)
class Levels:
    """A look-up that still lacks its values, and each row's place among them."""

    lookup: Lookup
    places: np.ndarray  # int32

    @classmethod
    def of(cls, column: int, values: np.ndarray, low: int, size: int) -> "Levels":
        codes = values - low
        is_known = (codes >= 0) & (codes < size) & (codes == np.floor(codes))
        places = np.where(is_known, codes, size).astype(np.int32)
        return cls(Lookup((column,), (low,), (size,), np.zeros(size + 1)), places)

    @classmethod
    def crossed(cls, parts: Sequence["Levels"], n_train: int, everyone: Communicator) -> "Levels":
        """Of single columns. It has a key for each combination among the training rows."""
        keys = reduce(lambda key, part: key * part.size + part.places, parts, np.zeros(1, np.int64))
        known = np.unique(np.concatenate(everyone.gather(np.unique(keys[:n_train]))))
        places = np.searchsorted(known, keys)
        places[known[places % len(known)] != keys] = len(known)
        inputs, lows, sizes = (
            sum((getattr(part.lookup, name) for part in parts), ())
            for name in ("inputs", "lows", "sizes")
        )
        lookup = Lookup(inputs, lows, sizes, np.zeros(len(known) + 1), known.astype(np.float64))
        return cls(lookup, places.astype(np.int32))

    @property
    def size(self) -> int:
        return len(self.lookup.values)


class TargetStatistics:
    """Of one plan's training rows."""

    def __init__(self, additions: Additions) -> None:
        self._additions, self._everyone = additions, additions.data.communicator
        self._parts = additions.parts(N_PARTS)
        pairs = zip(*(each[:MOST_OUTPUTS] for each in additions.derivatives), strict=True)
        self._outputs = [(*self._whole(g), *self._whole(h)) for g, h in pairs]

    def _whole(self, values: np.ndarray) -> tuple[np.ndarray, float]:
        """As whole multiples of a unit."""
        bits = WHOLE_BITS - self._additions.n_rows.bit_length()
        unit = math.ldexp(1, math.frexp(self._everyone.peak(np.abs(values)))[1] - bits)
        return np.rint(values / unit), unit

    def offer(self, levels: Levels, n_outputs: int = MOST_OUTPUTS) -> None:
        rows, size = self._additions.rows, levels.size
        cells = self._parts * size + levels.places[rows]

        def seen(values: np.ndarray) -> np.ndarray:
            """(parts + 1, levels): the sums that each part sees, then the whole."""
            sums = np.bincount(cells + size, values, (N_PARTS + 1) * size).astype(np.int64)
            sums = self._everyone.sum(sums).reshape(-1, size)
            for part in range(N_PARTS):
                sums[part + 1] += sums[part]
            return sums

        for gradients, gradient_unit, hessians, hessian_unit in self._outputs[:n_outputs]:
            g, h = seen(gradients), seen(hessians)
            prior = PRIOR_ROWS * int(h[-1].sum()) / self._additions.n_rows or 1.0
            scale = -gradient_unit / hessian_unit
            effects = scale * g[-1] / (h[-1] + prior) + 0.0
            values = effects[levels.places]
            values[rows] = scale * g.ravel()[cells] / (h.ravel()[cells] + prior) + 0.0
            self._additions.offer(replace(levels.lookup, values=effects), N_BINS, values)


def offer_counts(additions: Additions, levels: Levels) -> None:
    """How common each level is. A training row does not count itself."""
    rows, everyone = additions.rows, additions.data.communicator
    counts = everyone.sum(np.bincount(levels.places[rows], minlength=levels.size)).astype(float)
    values = counts[levels.places]
    values[rows] -= 1
    additions.offer(replace(levels.lookup, values=counts), N_BINS, values)


def group_means(levels: Levels, values: np.ndarray, n_train: int, everyone: Communicator) -> Lookup:
    """Of a number, shrunk a little towards its overall mean. No target is used."""
    rows = np.flatnonzero(np.isfinite(values[:n_train]))
    sums = everyone.group_sums(values[rows], levels.places[rows], levels.size)
    counts = everyone.sum(np.bincount(levels.places[rows], minlength=levels.size))
    return replace(
        levels.lookup, values=(sums + math.fsum(sums) / max(1, counts.sum())) / (counts + 1)
    )
