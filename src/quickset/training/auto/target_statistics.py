"""Many-level categories as numbers: each level's shrunken effect on the score.

A training row never sees its own target. Rows are dealt into parts, at random with whole groups
together or else by time, and each part is encoded by the earlier ones. Other rows, and the model,
use the statistics of all the training rows.
"""

from dataclasses import replace

import numpy as np

from quickset.data.binning.bins import Bins
from quickset.data.binning.edges import bin_edges
from quickset.data.binning.panels import Storage, bin_rows
from quickset.data.matrix import Matrix
from quickset.engine.backend import TRAIN
from quickset.model.derived import Lookup
from quickset.model.model import Model
from quickset.objectives.objective import Sample
from quickset.runtime.hashing import Purpose, hashed
from quickset.training.booster import Plan
from quickset.training.copies import copies_in
from quickset.training.session import Session

FEWEST_LEVELS = 33  # below this, sets of levels do as well alone
N_PARTS = 16
N_BINS = 32
PRIOR_ROWS = 4
MOST_OUTPUTS = 6


class TargetStatistics:
    def __init__(self, session: Session, start: Model) -> None:
        self._session, self._start, data = session, start, session.data
        sizes = [len(column.levels) * session.encodes_levels for column in data.schema.columns]
        self._columns = {index: size for index, size in enumerate(sizes) if size >= FEWEST_LEVELS}
        self._codes = [
            np.nan_to_num(codes, nan=size).astype(np.int32)
            for codes, size in zip(
                data.columns(list(self._columns)), self._columns.values(), strict=True
            )
        ]

    def drop(self, is_dropped: np.ndarray) -> None:
        pairs = zip(self._columns, self._codes, strict=True)
        self._codes = [codes for column, codes in pairs if not is_dropped[column]]
        self._columns = {c: size for c, size in self._columns.items() if not is_dropped[c]}

    def added(self, plan: Plan) -> Plan:
        """With encodings from the plan's training rows, in its starting model and its table."""
        session, data = self._session, self._session.data
        if not self._columns:
            return plan
        rows = np.flatnonzero(plan.learning_rows)
        parts, derivatives = self._parts(rows, plan.settings.seed), self._derivatives(plan, rows)
        features: list[np.ndarray] = []
        encodings, all_bins = [], []
        for (column, size), codes in zip(self._columns.items(), self._codes, strict=True):
            cells = parts * (size + 1) + codes[rows]
            counts = data.communicator.sum(np.bincount(cells, minlength=N_PARTS * (size + 1)))
            for table in self._tables(cells, counts, derivatives):
                feature = table[-1][codes]
                feature[rows] = table.ravel()[cells]
                values, places = np.unique(table[:-1].ravel()[counts > 0], return_inverse=True)
                sizes = np.bincount(places, counts[counts > 0]).astype(np.int64)
                edges = bin_edges(values, sizes, N_BINS, 1, midway=True)
                all_bins.append(Bins(len(features), edges, False, 1, 1.0))
                encodings.append(Lookup.of_levels(column, table[-1].copy()))
                features.append(feature)
        storage = Storage(len(data), low_memory=session.settings.low_memory)
        encoded = bin_rows([Matrix.of_columns(features)], all_bins, storage, session.n_threads)
        for place, binned in enumerate(encoded.features, len(self._start.is_category)):
            binned.bins = replace(binned.bins, column=place)
        start = replace(self._start, derived=(*self._start.derived, *encodings))
        return replace(plan, start=start, table=plan.table.beside(encoded))

    def _parts(self, rows: np.ndarray, seed: int) -> np.ndarray:
        data = self._session.data
        if data.targets.time is not None:
            return (
                data.targets.time[rows].astype(np.int64)
                * N_PARTS
                // int(data.communicator.peak(data.targets.time[rows]) + 1)
            )
        units, copies = data.first_row + rows, copies_in(data)
        if data.targets.group is not None:
            units = data.targets.group[rows]
        elif copies is not None and copies.are_many:
            units = copies.own(data)[rows]
        return hashed(seed, Purpose.ENCODING, units) % N_PARTS

    def _derivatives(self, plan: Plan, rows: np.ndarray) -> list[tuple[np.ndarray, ...]]:
        """Effects are Newton steps from the starting scores, which suits any loss and offset."""
        data, loss, balanced = plan.data, plan.objective, plan.balance
        scores = np.broadcast_to(self._session.scores(self._start), (loss.n_outputs, len(data)))
        gradients, hessians = loss.derivatives_at(data.targets.target[rows], scores[:, rows])
        weight = (
            1.0
            if balanced.weight is None
            else balanced.weight[rows] * (balanced.roles[rows] == TRAIN)
        )
        outputs = loss.outputs_by_worth(Sample(data.targets.target[rows], None, data.communicator))[
            :MOST_OUTPUTS
        ]
        return [(gradients[k] * weight, hessians[k] * weight) for k in outputs]

    def _tables(
        self, cells: np.ndarray, counts: np.ndarray, derivatives: list[tuple[np.ndarray, ...]]
    ) -> list[np.ndarray]:
        """For each output, (parts + 1, levels + 1): what each part sees, then the whole."""
        data = self._session.data

        def seen(sums: np.ndarray) -> np.ndarray:
            return np.pad(sums.reshape(N_PARTS, -1).cumsum(axis=0), ((1, 0), (0, 0)))

        tables = []
        for gradients, hessians in derivatives:
            g, h = (
                seen(data.communicator.group_sums(v, cells, len(counts)))
                for v in (gradients, hessians)
            )
            prior = PRIOR_ROWS * data.communicator.total(hessians) / counts.sum()
            tables.append(-g / (h + (prior or 1.0)) + 0.0)
        return tables
