"""A run's held-out predictions: those of rows that the trees which scored them never saw.

They are kept with each row's place in its table. Models of one table can therefore be compared
row by row, with no new data, even if one had folds and another a holdout.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

import numpy as np

from quickset.data.targets import FIELDS, Targets
from quickset.model.model import Model
from quickset.reports.evaluation import VALIDATION, Evaluation, counted_rows
from quickset.runtime.hashing import hashed

HELD_OUT_FILE = "held_out.npz"
MOST_ROWS, MOST_VALUES = 100_000, 1_000_000


@dataclass(frozen=True, eq=False)
class HeldOut:
    name: str  # of the evaluation: validation, holdout or out-of-fold
    places: np.ndarray  # ascending
    targets: Targets
    predictions: np.ndarray

    @classmethod
    def of(cls, model: Model, rows: Evaluation) -> "HeldOut | None":
        """Of many rows, a sample by the hash of their places, so that two samples overlap."""
        if rows.places is None or rows.predictions is None:
            return None
        kept = np.flatnonzero(counted_rows(model, rows))
        if len(kept) > (size := min(MOST_ROWS, MOST_VALUES // rows.predictions[0].size)):
            units = rows.places[kept]
            if (query := rows.targets.query) is not None:  # which is kept or left whole
                _, firsts, own = np.unique(query[kept], return_index=True, return_inverse=True)
                units = units[firsts][own]
            keys = hashed(0, 0, units)
            kept = kept[keys <= np.partition(keys, size)[size]]
        return cls(rows.name, rows.places[kept], rows.targets.take(kept), rows.predictions[kept])

    @classmethod
    def read(cls, folder: Path) -> "HeldOut | None":
        if not (path := folder / HELD_OUT_FILE).is_file():
            return None
        with np.load(path) as arrays:
            targets = Targets(**{name: arrays[name] for name in FIELDS if name in arrays})
            return cls(str(arrays["name"]), arrays["places"], targets, arrays["predictions"])

    def write(self, folder: Path) -> None:
        path, targets = folder / HELD_OUT_FILE, self.targets.given()
        np.savez(path, name=self.name, places=self.places, predictions=self.predictions, **targets)

    def shares_rows_with(self, other: "HeldOut") -> bool:
        """Whether some places are in both, and have the same targets, as those of one table do."""
        _, mine, theirs = np.intersect1d(self.places, other.places, True, return_indices=True)
        targets = self.targets.target[mine], other.targets.target[theirs]
        is_one_table = (self.name == VALIDATION) == (other.name == VALIDATION)
        return is_one_table and len(mine) > 1 and np.array_equal(*targets, equal_nan=True)


def shared_places(held: Sequence[HeldOut]) -> np.ndarray:
    return reduce(lambda a, b: np.intersect1d(a, b, True), (each.places for each in held))


def on_shared_rows(held: Sequence[HeldOut]) -> list[Evaluation]:
    """Each keeps its own offset and exposure. Weights and groups are the first that any has."""
    places = shared_places(held)
    rows = [np.searchsorted(each.places, places) for each in held]
    targets = [each.targets.take(own) for each, own in zip(held, rows, strict=True)]
    weights = (x.weight for x in targets if x.weight is not None and (x.weight != 1).any())
    groups = (x.group for x in targets if x.group is not None and x.group.min() >= 0)
    common = replace(targets[0], weight=next(weights, None), group=next(groups, None))
    return [
        Evaluation(
            each.name,
            replace(common, offset=own.offset, exposure=own.exposure),
            each.predictions[at],
        )
        for each, own, at in zip(held, targets, rows, strict=True)
    ]
