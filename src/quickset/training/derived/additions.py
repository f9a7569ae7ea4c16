"""New derived features on their way into a plan.

A feature that is learnt from the target would give a training row away to itself. It is therefore
*cross-fitted*: rows are dealt into parts, and each part is given values learnt from other parts.
Other rows, and the model, use what was learnt from all the training rows.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from quickset.data.binning.bins import BinRules, Bins, choose_bins, spread_rows
from quickset.data.binning.panels import Storage, bin_rows
from quickset.data.matrix import Matrix
from quickset.data.schema import Schema
from quickset.engine.backend import TRAIN
from quickset.model.derived import Derived
from quickset.model.derived.formulas import Deriver
from quickset.model.derived.sources import renumbered, with_inputs
from quickset.objectives.objective import Sample
from quickset.runtime.hashing import Purpose, hashed
from quickset.runtime.lazy import lazy
from quickset.training.booster import Plan
from quickset.training.rows.copies import copies_in
from quickset.training.session import Session

MOST_BINS = 255
SAMPLED_ROWS_PER_BIN = 32
ROWS_AT_ONCE = 2**12  # of hundreds of candidates, whose values should stay in the cache


class Additions:
    def __init__(self, session: Session, plan: Plan) -> None:
        self.session, self.plan, self.data = session, plan, plan.data
        self.rows = np.flatnonzero(plan.learning_rows)
        self.derived = list(plan.start.derived)
        self.offered: dict[int, int] = {}  # by feature that trees may split on: its bins
        self._cross_fitted: dict[int, np.ndarray] = {}

    def add(self, feature: Derived) -> int:
        """One that only serves others. Returns its number."""
        self.derived.append(feature)
        return len(self.data.schema) + len(self.derived) - 1

    def offer(
        self, feature: Derived, n_bins: int = MOST_BINS, cross_fitted: np.ndarray | None = None
    ) -> int:
        """`cross_fitted` has a value for every row of the data."""
        number = self.add(feature)
        self.offered[number] = n_bins
        if cross_fitted is not None:
            self._cross_fitted[number] = cross_fitted
        return number

    def offer_once(self, feature: Derived) -> None:
        """The starting model may have it already."""
        places = (k for k, each in enumerate(self.plan.start.derived) if each.is_same(feature))
        if (place := next(places, None)) is None:
            self.offer(feature)
        else:
            self.offered[len(self.data.schema) + place] = MOST_BINS

    @lazy
    def n_rows(self) -> int:
        """That all workers learn from."""
        return self.data.communicator.count(len(self.rows))

    def sample(self, size: int) -> np.ndarray:
        """This worker's part of a fixed sample, as places in `rows`."""
        places = spread_rows(self.n_rows, size)
        places = places - int(self.data.communicator.before(np.array(len(self.rows))))
        return places[(places >= 0) & (places < len(self.rows))]

    def parts(self, count: int) -> np.ndarray:
        """For each of `rows`: by time, or else at random with groups and copies kept together."""
        data, rows, times = self.data, self.rows, self.data.targets.time
        if times is not None:
            return (
                times[rows].astype(np.int64) * count // int(data.communicator.peak(times[rows]) + 1)
            )
        units, copies = data.first_row + rows, copies_in(data)
        if data.targets.group is not None:
            units = data.targets.group[rows]
        elif copies is not None and copies.are_many:
            units = copies.own(data)[rows]
        return hashed(self.plan.settings.seed, Purpose.ENCODING, units) % count

    @lazy
    def derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """At the start. Features aim at the Newton step from there, which suits any loss."""
        return self.derivatives_at(self.session.scores(self.plan.start))

    def derivatives_at(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Weighted gradients and hessians of `rows`, the worthiest output first."""
        data, rows, objective = self.data, self.rows, self.plan.objective
        balanced, target = self.plan.balance, data.targets.target
        scores = np.broadcast_to(scores, (objective.n_outputs, len(data)))
        objective = objective.among(data.targets.take(rows), data.communicator)
        gradients, hessians = objective.derivatives_at(target[rows], scores[:, rows])
        weight: Any = 1.0
        if balanced.weight is not None:
            weight = balanced.weight[rows] * (balanced.roles[rows] == TRAIN)
        outputs = objective.outputs_by_worth(Sample(target[rows], None, data.communicator))
        return gradients[outputs] * weight, hessians[outputs] * weight

    def added(self, chosen: Iterable[int] | None = None, most_bins: int = MOST_BINS) -> Plan:
        """The plan with the offered features, or some of them, in its start and its table."""
        plan, numbers = self.plan, sorted(self.offered if chosen is None else chosen)
        if not numbers:
            return plan
        is_kept = np.arange(len(self.data.schema) + len(self.derived)) < len(plan.start.is_category)
        is_kept[numbers] = True
        is_kept = with_inputs(is_kept, self.derived)
        places = (np.cumsum(is_kept) - 1).tolist()
        values = _Values(self, numbers, self._cross_fitted)
        all_bins = self._bins(values, [min(most_bins, self.offered[n]) for n in numbers])
        storage = Storage(len(self.data), low_memory=plan.settings.low_memory)
        with self.data.communicator.together():
            table = bin_rows(values.pieces(), all_bins, storage, self.session.n_threads)
        for binned in table.features:
            binned.bins = replace(binned.bins, column=places[numbers[binned.bins.column]])
        cross_fitted = {
            places[n]: self._cross_fitted[n] for n in numbers if n in self._cross_fitted
        }
        return replace(
            plan,
            start=replace(plan.start, derived=renumbered(self.derived, is_kept)),
            table=plan.table.beside(table),
            cross_fitted={**plan.cross_fitted, **cross_fitted},
        )

    def _bins(self, values: "_Values", sizes: list[int]) -> list[Bins]:
        rows = self.rows[self.sample(SAMPLED_ROWS_PER_BIN * max(sizes))]
        with self.data.communicator.together():
            pieces = [np.array(piece.extra) for piece in values.pieces(rows)]

        def choose(gathered: list[list[np.ndarray]]) -> list[Bins]:
            sample, found = np.hstack([piece for own in gathered for piece in own]), list[Bins]()
            for size in set(sizes):
                own = np.flatnonzero(np.equal(sizes, size)).tolist()
                alike = Schema.of_numbers(len(own)), Matrix.of_columns(list(sample[own]))
                chosen = choose_bins(*alike, sample.shape[1], BinRules(size), 1)[0]
                found += [replace(bins, column=own[bins.column]) for bins in chosen]
            return sorted(found, key=lambda bins: bins.column)

        return self.data.communicator.decide(pieces, choose)


class _Values:
    """What the table holds of some of the additions' features."""

    def __init__(
        self, additions: Additions, numbers: list[int], cross_fitted: dict[int, np.ndarray]
    ) -> None:
        self._data, self._numbers, self._fitted = additions.data, numbers, cross_fitted
        n_columns, derived = len(additions.data.schema), additions.derived
        is_needed = np.arange(n_columns + len(derived)) < n_columns
        is_needed[[number for number in numbers if number not in cross_fitted]] = True
        is_needed = with_inputs(is_needed, derived)
        needed = renumbered(derived, is_needed)
        self._derive = Deriver(needed, n_columns) if needed else None
        self._places = np.cumsum(is_needed) - 1 - n_columns

    def pieces(self, rows: np.ndarray | None = None) -> Iterator[Matrix]:
        """For all rows, or some."""
        numbers, fitted, places = self._numbers, self._fitted, self._places
        if self._derive is None:
            yield Matrix.of_columns(
                [fitted[n] if rows is None else fitted[n][rows] for n in numbers]
            )
            return
        every = np.arange(len(self._data)) if rows is None else rows
        for part, chunk in self._data.chunks_at(rows):
            for first in range(0, len(chunk), ROWS_AT_ONCE):
                piece = slice(first, first + ROWS_AT_ONCE)
                values, own = self._derive(chunk.take(piece)), every[part][piece]
                yield Matrix.of_columns(
                    [fitted[n][own] if n in fitted else values[places[n]] for n in numbers]
                )
