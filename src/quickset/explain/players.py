"""The players among which SHAP values divide a score, and from them the columns' own values.

A column plays together with whatever is derived from it alone. A *joint* feature, derived from
several columns, is a player of its own, whose value those columns then share. They share equally,
but for a projection's. There each takes its term's part of the sum, so that a column which pulled
the other way gets the other sign. Where the terms nearly cancel, they share by their sizes instead.
"""

from dataclasses import dataclass

import numpy as np

from quickset.model.derived import CENTRE, HIGH, LOW, WEIGHT, Projection
from quickset.model.model import Model

# Terms share by size once their sum is below about the root of this, times their total size.
CANCELLING = 0.01


@dataclass(frozen=True, eq=False)
class Players:
    """The columns, then the joint features. An entry pairs one of those with one of its columns."""

    of_feature: np.ndarray  # int32
    count: int
    n_columns: int
    entry_player: np.ndarray
    entry_column: np.ndarray
    entry_share: np.ndarray
    projections: list[tuple[slice, Projection]]  # each with its entries

    @classmethod
    def of(cls, model: Model) -> "Players":
        sources, n_columns = model.sources, len(model.schema)
        is_joint = sources.is_joint
        of_feature = np.where(is_joint, n_columns + np.cumsum(is_joint) - 1, sources.first_column)
        entries = np.flatnonzero(is_joint[sources.feature])
        projections = [
            (slice(*np.searchsorted(entries, sources.starts[feature : feature + 2])), each)
            for feature, each in enumerate(model.derived, n_columns)
            if isinstance(each, Projection) and is_joint[feature]
        ]
        return cls(
            of_feature.astype(np.int32),
            n_columns + int(is_joint.sum()),
            n_columns,
            of_feature[sources.feature[entries]],
            sources.column[entries],
            sources.share[entries],
            projections,
        )

    def shares(self, features: np.ndarray) -> np.ndarray:
        """From (rows, features) to (rows, entries)."""
        shares = np.tile(self.entry_share, (len(features), 1))
        for entries, projection in self.projections:
            own, x = projection.terms.T, features[:, projection.inputs]
            terms = np.nan_to_num(own[WEIGHT] * (x.clip(own[LOW], own[HIGH]) - own[CENTRE]))
            # A running sum adds in one order, whatever the number of rows.
            total, size = (each.cumsum(axis=1)[:, -1:] for each in (terms, np.abs(terms)))
            whole = total * total + CANCELLING * size * size
            parts = terms * total + CANCELLING * np.abs(terms) * size
            shares[:, entries] = 1 / terms.shape[1]
            np.divide(parts, whole, out=shares[:, entries], where=whole > 0)
        return shares

    def by_column(self, values: np.ndarray, shares: np.ndarray, axis: int = 1) -> np.ndarray:
        """Rows lie along the first axis of `values`, and players along `axis`."""
        values = np.moveaxis(values, axis, 0)
        result = values[: self.n_columns].copy()
        spread = shares.T.reshape(*shares.T.shape, *[1] * (values.ndim - 2))
        np.add.at(result, self.entry_column, values[self.entry_player] * spread)
        return np.moveaxis(result, 0, axis)
