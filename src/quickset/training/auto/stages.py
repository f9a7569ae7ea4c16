"""The default fit in one pass, for large tables and short time limits.

Trials would cost several times the model itself, so no tree is thrown away. Boosting goes on in
stages, and a few held-out rows say after each whether the next should be deeper, shallower or
slower. The last stage learns from those rows too.
"""

import math
import time
from dataclasses import replace

import numpy as np

from quickset.engine.backend import N_LOSS_SUMS, Backend
from quickset.model.forest import Forest, join_forests, node_depths
from quickset.runtime.team import Team
from quickset.training.auto.held_out import FoldModel
from quickset.training.auto.recipes import Budget
from quickset.training.auto.schedule import LEAST_RATE, Review, Schedule
from quickset.training.auto.screening import screened
from quickset.training.booster import Plan, booster_for
from quickset.training.defaults import settled
from quickset.training.rows.balancing import Balance
from quickset.training.session import Session

FIRST_ROUNDS, SHORTEST_STAGE, STAGE_SHARE = 4, 8, 0.2  # of the rounds so far
SCREEN_BELOW = 0.7  # once so little is confirmed, columns that are only overfitted are dropped
ROUNDS_TO_SCREEN = 0.1  # about what that costs, as a share of the rounds so far
LAST_STAGE_SHARE, STALLED_GROWTH = 0.15, 1.3
SAMPLED_ROWS, LEAST_SAMPLE, LEAST_HURRIED_SAMPLE = 200_000, 0.6, 0.4


class Stages:
    """A `Backend` that chooses its own trees, and returns fewer rounds than asked when done."""

    def __init__(
        self,
        session: Session,
        held: Plan,
        whole: Balance | None,
        budget: Budget,
        schedule: Schedule,
        measures: bool,
    ) -> None:
        """`held` has validation rows. `whole`, if given, trains on them too for the last stage."""
        self._session, self._plan, self._whole, self._budget = session, held, whole, budget
        self._measures, self._team = measures, Team(session.threads_for(1)[1])
        self._meter = held.loss_meter(self._team)
        self._weights, self._most = held.measured_weights()[::2], budget.staged_rounds
        self._forests: list[Forest] = []
        self._sums: list[np.ndarray] = []
        self._rates: dict[int, float] = {}  # by each stage's first round
        self._first = self._done = self._reviewed = 0
        self._is_last = False
        self.held_out: FoldModel | None = None  # the model before its last stage
        self.held_out_value: np.ndarray | None = None
        start = session.scores(held.start)
        self._losses = self._meter(start)[::2] / self._weights
        self.held_out_losses = {0: float(self._losses[1])}  # by round
        self._schedule = schedule
        self._begin(start)
        self._end, self._began = FIRST_ROUNDS, time.monotonic()

    @property
    def scores(self) -> np.ndarray:
        return self._backend.scores

    def grow_to(self, n_rounds: int, deadline: float | None = None) -> int:
        while self._done < n_rounds:
            if self._done == self._end and not self._is_last:
                self._next_stage()
            if self._done == self._end:
                break
            goal = min(n_rounds, self._end)
            self._done = self._first + self._backend.grow_to(goal - self._first, deadline)
            if self._done < goal:
                break
        return self._done

    def forest(self, n_rounds: int) -> Forest:
        current = self._backend.forest(self._done - self._first)
        return join_forests([*self._forests, current]).head(n_rounds)

    def loss_sums(self) -> np.ndarray:
        if not self._measures:
            return np.zeros((0, N_LOSS_SUMS))
        return np.concatenate([*self._sums, self._backend.loss_sums()])

    def mean_rate(self, n_rounds: int) -> float:
        """The one learning rate that goes as far in so many rounds."""
        n_rounds = max(1, n_rounds)
        lengths = np.diff(np.minimum([*self._rates, n_rounds], n_rounds))
        return round(math.fsum(lengths * list(self._rates.values())) / n_rounds, 4)

    def likely_rounds(self, _best: int) -> float:
        """In all. Once a stage has stalled, the end is probably near."""
        if self._is_last:
            return self._end
        last = self._end * STALLED_GROWTH if self._schedule.has_stalled else self._most
        return min(last, self._most) * (1 + LAST_STAGE_SHARE)

    def _rounds_left(self) -> float:
        """At this stage's pace."""
        session, now = self._session, time.monotonic()
        if session.deadline is None:
            return math.inf
        pace = max(now - self._began, 1e-6) / max(1, self._done - self._reviewed)
        return min(session.data.communicator.gather((session.deadline - now) / pace))

    def _begin(self, scores: np.ndarray) -> None:
        session, recipe, shape = self._session, self._budget.staged_recipe, self._schedule.shape
        is_hurried = session.deadline is not None and shape.rate > LEAST_RATE
        least = LEAST_HURRIED_SAMPLE if is_hurried else LEAST_SAMPLE
        sample = max(least, min(1.0, SAMPLED_ROWS / session.data.total_train))
        proposed = recipe.settings() | {"max_depth": shape.depth, "subsample": round(sample, 2)}
        proposed["learning_rate"] = round(shape.rate, 3)
        proposed["sampling"] = "gradient"
        self.settings = settled(proposed, session.settings, session.objective)
        plan = replace(self._plan, settings=self.settings, regularization=recipe.regularization)
        booster = booster_for(plan, scores, self._team, self._measures, self._done)
        self._backend: Backend = booster.backend
        self._shape, self._first = shape, self._done
        self._rates[self._done] = float(self.settings.learning_rate)

    def _next_stage(self) -> None:
        forest, plan = self._backend.forest(self._done - self._first), self._plan
        review, left = self._review(forest), self._rounds_left()
        self._schedule.revise(review, self._done / min(self._most, self._done + max(left, 0.0)))
        if not self._reviewed and left < math.inf:
            self._schedule.hurry(left)
        n_rounds = self._stage_length(left)
        can_screen = left > ROUNDS_TO_SCREEN * self._done and not self._session.control.checkpoint
        if n_rounds < 2 or self._schedule.is_exhausted:
            n_rounds = self._plan_last_stage(can_screen)
        elif can_screen and review.confirmed < SCREEN_BELOW and plan.unused_columns is None:
            self._plan = replace(plan, unused_columns=screened([self.so_far()]).is_overfitted)
        self._began, self._reviewed, self._end = time.monotonic(), self._done, self._done + n_rounds
        if n_rounds and (self._schedule.shape != self._shape or self._plan is not plan):
            self._forests.append(forest)
            self._sums.append(self._backend.loss_sums()[:-1])
            self._begin(self.scores)

    def _review(self, forest: Forest) -> Review:
        """Of the rounds since the last review. `forest` is the current back end's."""
        before, self._losses = self._losses, self._meter(self.scores)[::2] / self._weights
        self.held_out_losses[self._done] = loss = float(self._losses[1])
        trained, held = (before - self._losses).tolist()
        new = slice(forest.tree_starts[forest.iteration_starts[self._reviewed - self._first]], None)
        unit = self._plan.objective.loss_unit(loss) or 1.0
        return Review(
            confirmed=held / trained if trained > 0 else 0.0,
            pace=held / (self._done - self._reviewed) / unit,
            gain_by_level=np.bincount(
                node_depths(forest)[new], forest.gain[new], self._shape.depth
            ),
        )

    def _stage_length(self, rounds_left: float) -> int:
        """It leaves time for the last stage."""
        room = int(min(self._most - self._done, rounds_left - self._last_length))
        return min(room, max(SHORTEST_STAGE, int(STAGE_SHARE * self._done)))

    @property
    def _last_length(self) -> int:
        return max(1, int(LAST_STAGE_SHARE * self._done))

    def _plan_last_stage(self, can_screen: bool) -> int:
        """Make the last use of the held-out rows, and hand them over. Returns its rounds."""
        self.held_out, self._is_last = self.so_far(), True
        if can_screen and (value := screened([self.held_out]).value).any():
            self.held_out_value = value
        if self._whole is None:
            return 0
        self._plan = replace(self._plan, balance=self._whole)
        self._schedule.slow_down()
        return self._last_length

    def so_far(self) -> FoldModel:
        model = self._session.extended(self._plan.start, self.forest(self._done), {}, {})
        return FoldModel(self._plan, model)
