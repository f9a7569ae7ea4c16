"""Which derived features a fit gets.

*Basic* ones nearly always help: parts of dates, gaps between dates, scores of text, and target
statistics of many-level categories. *Joint* ones are many and mostly useless, so a short run of
boosting is offered them all, and those that it gains most from are kept. Each fold does that for
itself, or its held-out rows would have helped to choose.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import Any

import numpy as np

from quickset.data.binning.bins import spread_rows
from quickset.engine.backend import TRAIN
from quickset.model.derived import (
    MOST_KEYS,
    Arithmetic,
    Calendar,
    CalendarPart,
    Derived,
    Projection,
)
from quickset.model.derived.checks import MOST_SOURCES
from quickset.model.derived.formulas import DAY_SECONDS
from quickset.model.forest import empty_forest
from quickset.model.model import Model
from quickset.runtime.lazy import lazy
from quickset.runtime.team import Team
from quickset.training.booster import Plan, booster_for
from quickset.training.constraints import Pairing
from quickset.training.derived.additions import Additions
from quickset.training.derived.projections import Scale, offer_projections, offer_slopes
from quickset.training.derived.statistics import (
    Levels,
    TargetStatistics,
    group_means,
    offer_counts,
)
from quickset.training.derived.text_scores import count_characters, seconds_to_learn, text_scores
from quickset.training.rows.balancing import Balance
from quickset.training.session import Session

FEWEST_LEVELS = 33  # below this, sets of levels do as well as target statistics
SAMPLED_ROWS = 4000
# A part of a date needs so many days of rows. With fewer, it says no more than the date itself.
FEWEST_DAYS: dict[CalendarPart, float] = {
    "hour": 1, "weekday": 7, "day": 45, "month": 360, "day of year": 360,
}  # fmt: skip
PAIRED_DATES = 6
TEXT_SHARE_OF_TIME = 0.4
# At an effort of 1, how many of the most valuable columns take part.
PAIRED_NUMBERS, PAIRED_KEYS, TRIPLED_KEYS, GROUPED_NUMBERS, GROUPING_KEYS = 10, 7, 5, 4, 3
MOST_INPUTS = 160  # of a ridge model, where each level is one
LIKE_SPREADS = 3.0  # numbers within this factor may share a unit
MOST_CROSS_ROWS = 0.8  # keys for each row, beyond which a cross is an identifier
SEARCH_ROWS, SEARCH_ROUNDS, SEARCH_BINS = 8000, 40, 31
EARLY_ROUNDS = 10  # their gains go to stand-ins for single columns, so do not count
KEPT_FEATURES = 20
KEPT_BINS, ROWS_PER_BIN = (31, 255), 48  # on few rows, bins are most of a tree's cost
N_SLOPES, SLOPE_NUMBERS = 12, 16


class FeatureFinder:
    """It holds what the folds and members of one fit can share."""

    def __init__(self, session: Session, start: Model) -> None:
        self._session, self._data, self._schema = session, session.data, start.schema
        self._pairing = Pairing(session.settings, start.schema)
        self._is_usable = self._pairing.is_free.copy()
        self._levels: dict[tuple[int, ...], Levels] = {}
        self._text_scores: dict[tuple[int, int], tuple[Balance, list[Any]]] = {}
        self._sampled: dict[int, np.ndarray] = {}

    def drop(self, is_dropped: np.ndarray) -> None:
        """Derive nothing more from these columns."""
        self._is_usable &= ~is_dropped

    def with_basics(self, plan: Plan) -> Plan:
        additions, columns = Additions(self._session, plan), self._schema.columns
        usable = np.flatnonzero(self._is_usable).tolist()
        many = [index for index in usable if len(columns[index].levels) >= FEWEST_LEVELS]
        if many and self._session.encodes_levels:
            statistics = TargetStatistics(additions)
            for levels in self._levels_of(many):
                statistics.offer(levels)
        if self._session.derives_features:
            self._offer_dates(additions, [i for i in usable if columns[i].kind == "datetime"])
            texts = [index for index in self._schema.text_columns if self._is_usable[index]]
            seconds = TEXT_SHARE_OF_TIME * self._session.seconds_left() / max(1, len(texts))
            for index in texts:
                self._offer_text(additions, index, seconds)
        return additions.added()

    def text_seconds(self) -> float:
        """About how long one plan's text scores take to learn."""
        if not (self._session.derives_features and self._schema.text_columns):
            return 0.0
        counts = [count_characters(each, self._data.communicator) for each in self._texts.values()]
        return sum(seconds_to_learn(count, self._session.objective.n_outputs) for count in counts)

    def with_joint(self, plan: Plan, value: np.ndarray | None = None) -> Plan:
        """`value` ranks the columns. Without it, they are ranked by a short run's gains."""
        if self._session.is_past(self._session.deadline):
            return plan
        if value is None:
            model, _ = self._short_run(plan)
            value = model.by_column(model.forest.gain)
        ranked = np.argsort(-value, kind="stable")
        ranked = ranked[(self._is_usable & (value > 0))[ranked]][:MOST_SOURCES].tolist()
        additions = Additions(self._session, plan)
        scales = self._scales(ranked)
        self._offer_joint(additions, ranked, scales)
        if not additions.offered or self._session.is_past(self._session.deadline):
            return plan
        model, scores = self._short_run(additions.added(most_bins=SEARCH_BINS))
        forest, n_features = model.forest, len(model.is_category) + 1
        early = min(EARLY_ROUNDS, forest.n_iterations // 4)
        late = slice(forest.tree_starts[forest.iteration_starts[early]], None)
        gains = np.bincount(forest.feature[late] + 1, forest.gain[late], n_features)[1:]
        useful = sorted((n for n in additions.offered if gains[n] > 0), key=lambda n: -gains[n])
        kept = useful[: self._scaled(KEPT_FEATURES, 2)]
        if len(sloping := self._pairing.largest_group(list(scales))[:SLOPE_NUMBERS]) > 1:
            own = {index: scales[index] for index in sloping}
            kept += offer_slopes(additions, own, value, scores, self._scaled(N_SLOPES, 2))
        return additions.added(kept, int(np.clip(additions.n_rows // ROWS_PER_BIN, *KEPT_BINS)))

    def with_inherited(self, plan: Plan) -> Plan:
        """The checkpoint's pairs and sums. Its crosses have seen the rows' targets, so stay out."""
        additions, start = Additions(self._session, plan), plan.start
        binned = {each.bins.column for each in plan.table.features}
        for number, each in enumerate(start.derived, len(start.schema)):
            columns = start.sources.columns_of(number).tolist()
            is_allowed = self._is_usable[columns].all() and self._pairing.allows(columns)
            if isinstance(each, Arithmetic | Projection) and is_allowed and number not in binned:
                additions.offer_once(each)
        return additions.added()

    def as_requested(self, plan: Plan) -> Plan:
        """For a fit of a given number of rounds, which has no trials to judge by.

        A checkpoint that got its features from these same rows goes on exactly as it was.
        """
        start = plan.start
        if start.derived:
            blank = replace(start, forest=empty_forest(), derived=())
            again = self.as_requested(replace(plan, start=blank))
            found = again.start.derived
            if len(found) == len(start.derived) and all(map(Derived.is_same, found, start.derived)):
                return replace(again, start=start)
            return self.with_inherited(self.with_basics(plan))
        return self.with_joint(self.with_basics(plan))

    def _short_run(self, plan: Plan) -> tuple[Model, np.ndarray]:
        """Its model, and the rows' scores."""
        session = self._session
        share = min(1.0, SEARCH_ROWS / session.count(plan.balance.roles, TRAIN))
        settings = replace(
            plan.settings, learning_rate=0.25, max_depth=4, max_leaves=None, subsample=share,
            max_features=0.4, max_features_per_tree=1.0, min_samples_leaf=10,
        )  # fmt: skip
        n_rounds, team = self._scaled(SEARCH_ROUNDS, 2), Team(session.threads_for(1)[1])
        scores = session.scores(plan.start, plan.cross_fitted)
        backend = booster_for(replace(plan, settings=settings), scores, team, False).backend
        forest = backend.forest(backend.grow_to(n_rounds, session.deadline))
        return replace(plan.start, forest=forest), backend.scores

    def _scaled(self, count: int, power: int = 1) -> int:
        """By the fourth root of the effort, to some power."""
        return round(
            count * math.prod([math.sqrt(math.sqrt(self._session.settings.effort))] * power)
        )

    @lazy
    def _texts(self) -> dict[int, np.ndarray]:
        with self._data.communicator.together():
            return self._data.texts()

    def _samples(self, columns: Sequence[int]) -> list[np.ndarray]:
        """Of all workers' training rows."""
        data = self._data
        if new := [index for index in columns if index not in self._sampled]:
            rows = data.own_rows(spread_rows(data.total_train, SAMPLED_ROWS))
            with data.communicator.together():
                own = data.columns(new, rows)
            self._sampled.update(zip(new, np.hstack(data.communicator.gather(own)), strict=True))
        return [self._sampled[index] for index in columns]

    def _codes_of(self, index: int) -> tuple[int, int] | None:
        """The lowest and the number of a column's codes, if it is a category or could be one."""
        column = self._schema.columns[index]
        if column.kind == "category":
            return (0, len(column.levels)) if column.levels else None
        values = np.unique((sample := self._sampled[index])[np.isfinite(sample)])
        are_whole = column.kind != "datetime" and (values == np.floor(values)).all()
        if not are_whole or not 1 < len(values) <= FEWEST_LEVELS or np.abs(values).max() > 2**12:
            return None
        return int(values[0]), int(values[-1] - values[0]) + 1

    def _levels_of(self, columns: Sequence[int]) -> list[Levels]:
        new = {
            i: codes for i in columns if (i,) not in self._levels and (codes := self._codes_of(i))
        }
        with self._data.communicator.together():
            for (index, codes), values in zip(
                new.items(), self._data.columns(list(new)), strict=True
            ):
                self._levels[index,] = Levels.of(index, values, *codes)
        return [self._levels[index,] for index in columns]

    def _offer_text(self, additions: Additions, column: int, seconds: float) -> None:
        """Its scores are slow to learn, so plans of the same rows share them."""
        balance = additions.plan.balance
        if (key := (column, id(balance))) not in self._text_scores:
            scores = text_scores(additions, column, self._texts[column], seconds)
            self._text_scores[key] = balance, scores
        for score, values in self._text_scores[key][1]:
            additions.offer(score, cross_fitted=values)

    def _offer_dates(self, additions: Additions, dates: list[int]) -> None:
        for index, sample in zip(dates, self._samples(dates), strict=True):
            known = sample[np.isfinite(sample)]
            days = np.ptp(known) / DAY_SECONDS if len(known) else 0
            for part, fewest in FEWEST_DAYS.items():
                if days > fewest:
                    additions.offer_once(
                        Calendar((index,), self._schema.columns[index].origin, part)
                    )
        for first, second in combinations(dates[:PAIRED_DATES], 2):
            if self._pairing.allows([first, second]):
                additions.offer_once(Arithmetic((second, first), "-"))

    def _scales(self, ranked: list[int]) -> dict[int, Scale]:
        """Of the columns that are numbers, and vary."""
        samples, columns = zip(ranked, self._samples(ranked), strict=True), self._schema.columns
        scales = {i: Scale.of(x) for i, x in samples if columns[i].kind in ("number", "boolean")}
        return {index: scale for index, scale in scales.items() if scale.spread}

    def _offer_joint(
        self, additions: Additions, ranked: list[int], scales: dict[int, Scale]
    ) -> None:
        columns = self._schema.columns
        numbers = [index for index in scales if len(np.unique(self._sampled[index])) > 2]
        keys = [index for index in ranked if self._codes_of(index)][: self._scaled(PAIRED_KEYS)]
        self._offer_pairs(additions, numbers[: self._scaled(PAIRED_NUMBERS)], scales)
        self._offer_crosses(additions, keys)
        groups = [index for index in keys if len(columns[index].levels) > 2]
        self._offer_groups(additions, numbers[:GROUPED_NUMBERS], groups[:GROUPING_KEYS])
        few = [index for index in ranked if 0 < len(columns[index].levels) < FEWEST_LEVELS]
        sizes = np.cumsum([len(columns[index].levels) + 1 for index in few])
        few = few[: np.count_nonzero(sizes <= MOST_INPUTS - len(scales))]
        summed = self._pairing.largest_group(
            [index for index in ranked if index in {*scales, *few}]
        )
        if len(summed) > 1:
            own = {index: scales[index] for index in summed if index in scales}
            categories = [index for index in summed if index not in scales]
            offer_projections(additions, own, categories)

    def _offer_pairs(
        self, additions: Additions, numbers: list[int], scales: dict[int, Scale]
    ) -> None:
        for pair in filter(self._pairing.allows, combinations(numbers, 2)):
            first, second = (scales[index] for index in pair)
            additions.offer(Arithmetic(pair, "*"))
            if second.low >= 0 or first.low >= 0:
                is_turned = second.low <= 0 and first.low > second.low
                additions.offer(Arithmetic(pair[::-1] if is_turned else pair, "/"))
            additions.offer(Projection(pair, np.array([first.term(1), second.term(1)])))
            if 1 / LIKE_SPREADS < first.spread / second.spread < LIKE_SPREADS:
                additions.offer(Arithmetic(pair, "-"))
            else:
                additions.offer(Projection(pair, np.array([first.term(1), second.term(-1)])))

    def _offer_crosses(self, additions: Additions, keys: list[int]) -> None:
        if not keys or self._session.settings.group_split is not True:
            return
        data, statistics = self._data, TargetStatistics(additions)
        for levels in self._levels_of(keys):
            if levels.size > FEWEST_LEVELS:
                offer_counts(additions, levels)
        crosses = [*combinations(keys, 2), *combinations(keys[: self._scaled(TRIPLED_KEYS)], 3)]
        for cross in filter(self._pairing.allows, crosses):
            parts = [self._levels[index,] for index in cross]
            if math.prod(part.size for part in parts) > MOST_KEYS:
                continue
            if cross not in self._levels:
                self._levels[cross] = Levels.crossed(parts, data.n_train, data.communicator)
            if (
                FEWEST_LEVELS
                < (levels := self._levels[cross]).size
                < MOST_CROSS_ROWS * data.total_train
            ):
                statistics.offer(levels, 2)
                if len(cross) == 2 and min(part.size for part in parts) > FEWEST_LEVELS:
                    offer_counts(additions, levels)

    def _offer_groups(self, additions: Additions, numbers: list[int], groups: list[int]) -> None:
        if not (pairs := list(filter(self._pairing.allows, product(numbers, groups)))):
            return
        data, levels = self._data, dict(zip(groups, self._levels_of(groups), strict=True))
        with data.communicator.together():
            values = dict(zip(numbers, data.columns(numbers), strict=True))
        for number, group in pairs:
            means = group_means(levels[group], values[number], data.n_train, data.communicator)
            additions.offer(Arithmetic((number, additions.offer(means)), "-"))
