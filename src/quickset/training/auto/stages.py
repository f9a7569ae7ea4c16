"""The default fit in one pass, for large tables and short time limits.

Trials would cost several times the model itself, so no tree is thrown away. Boosting goes on in
stages, and a few held-out rows say after each whether the next should be deeper, shallower or
slower. The last stage learns from those rows too.
"""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from quickset.engine.backend import N_LOSS_SUMS, Backend
from quickset.model.forest import Forest, join_forests, node_depths
from quickset.runtime.team import Team
from quickset.training.auto.held_out import FoldModel
from quickset.training.auto.recipes import Budget
from quickset.training.auto.screening import screened
from quickset.training.booster import Plan, booster_for
from quickset.training.defaults import settled
from quickset.training.rows.balancing import Balance
from quickset.training.session import Session

FIRST_ROUNDS, SHORTEST_STAGE, STAGE_SHARE = 4, 8, 0.2  # of the rounds so far
LEAST_DEPTH, FIRST_DEPTH, ROWS_PER_FIRST_LEAF = 3, 6, 100
# The deepest level's share of a stage's gain, times the depth: about 1 if all are equal.
DEEPEN_ABOVE, SHORTEN_BELOW = 0.55, 0.15
# The share of a stage's training gain that held-out rows should confirm, as the fit goes on.
FIRST_CONFIRMED, LAST_CONFIRMED, SLACK = 0.97, 0.1, 0.08
LASTING_PACE = 0.7  # gains that fade faster than this from stage to stage need no deeper trees
SLOW_BELOW, SLOWING_DEPTH = 0.25, 4
SLOWING, MOST_SLOWINGS = 0.6, 4
LEAST_GAIN = 4e-6  # of the loss, for each round
MOST_STALLS = 2  # stages in a row that gain less
SCREEN_BELOW = 0.7  # once so little is confirmed, columns that are only overfitted are dropped
ROUNDS_TO_SCREEN = 0.1  # about what that costs, as a share of the rounds so far
LAST_STAGE_SHARE = 0.15
HURRIED_DISTANCE = 60  # rounds times rate, that a fit under a time limit aims at
RATES = 0.08, 0.5
SAMPLED_ROWS, LEAST_SAMPLE, LEAST_HURRIED_SAMPLE = 200_000, 0.6, 0.4


@dataclass(frozen=True)
class Shape:
    depth: int
    rate: float


class Stages:
    """A `Backend` that chooses its own trees, and returns fewer rounds than asked when done."""

    def __init__(
        self, session: Session, held: Plan, whole: Balance | None, budget: Budget, measures: bool
    ) -> None:
        """`held` has validation rows. `whole`, if given, trains on them too for the last stage."""
        self._session, self._plan, self._whole, self._budget = session, held, whole, budget
        self._measures, self._team = measures, Team(session.threads_for(1)[1])
        self._meter = held.loss_meter(self._team)
        self._weights, self._most = held.measured_weights()[::2], budget.staged_rounds
        self._forests: list[Forest] = []
        self._sums: list[np.ndarray] = []
        self._rates: dict[int, float] = {}  # by each stage's first round
        self._first = self._done = self._reviewed = self._slowings = self._stalls = 0
        self._is_last, self._is_screened = False, session.control.checkpoint is not None
        self._pace = math.inf  # the last stage's gain for each round, as a share of the loss
        self.held_out: FoldModel | None = None  # the model before its last stage
        self.held_out_value: np.ndarray | None = None
        start = session.scores(held.start)
        self._losses = self._meter(start)[::2] / self._weights
        self.held_out_losses = {0: float(self._losses[1])}  # by round
        depth = (session.data.total_train // ROWS_PER_FIRST_LEAF).bit_length()
        self._begin(Shape(min(FIRST_DEPTH, max(LEAST_DEPTH, depth)), budget.staged_rate), start)
        self._end, self._began = FIRST_ROUNDS, time.monotonic()

    @property
    def scores(self) -> np.ndarray:
        return self._backend.scores

    def grow_to(self, n_rounds: int, deadline: float | None = None) -> int:
        while self._done < n_rounds:
            if self._done == self._end and (self._is_last or not self._next_stage()):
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

    def rounds_left(self) -> float:
        """At this stage's pace."""
        session, now = self._session, time.monotonic()
        if session.deadline is None:
            return math.inf
        pace = max(now - self._began, 1e-6) / max(1, self._done - self._reviewed)
        return min(session.data.communicator.gather((session.deadline - now) / pace))

    def _begin(self, shape: Shape, scores: np.ndarray) -> None:
        session, recipe = self._session, self._budget.recipes[0]
        is_hurried = session.deadline is not None and shape.rate > RATES[0]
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

    def _next_stage(self) -> bool:
        """Say whether there is one."""
        forest, plan = self._backend.forest(self._done - self._first), self._plan
        before, self._losses = self._losses, self._meter(self.scores)[::2] / self._weights
        self.held_out_losses[self._done] = float(self._losses[1])
        left, (trained, confirmed) = self.rounds_left(), before - self._losses
        progress = self._done / min(self._most, self._done + max(left, 0.0))
        shape = self._revised(forest, trained, confirmed, progress)
        if not self._reviewed and left < math.inf:
            shape = replace(shape, rate=float(np.clip(HURRIED_DISTANCE / max(left, 1.0), *RATES)))
        is_gaining = confirmed > LEAST_GAIN * plan.objective.loss_unit(self._losses[1]) * (
            self._done - self._reviewed
        )
        self._stalls = 0 if is_gaining else self._stalls + 1
        last = max(1, int(LAST_STAGE_SHARE * self._done))
        room = int(min(self._most - self._done, left - last))
        n_rounds = min(room, max(SHORTEST_STAGE, int(STAGE_SHARE * self._done)))
        can_screen = left > ROUNDS_TO_SCREEN * self._done
        if room < 2 or self._stalls > MOST_STALLS or self._slowings > MOST_SLOWINGS:
            self.held_out, self._is_last = self.so_far(), True
            if can_screen and self._session.control.checkpoint is None:
                value = screened([self.held_out]).value
                self.held_out_value = value if value.any() else None
            if self._whole is None:
                return False
            self._plan = replace(plan, balance=self._whole)
            shape, n_rounds = replace(shape, rate=shape.rate * SLOWING), last
        elif confirmed < SCREEN_BELOW * trained and can_screen and not self._is_screened:
            self._plan = replace(plan, unused_columns=screened([self.so_far()]).is_overfitted)
            self._is_screened = True
        self._began, self._reviewed, self._end = time.monotonic(), self._done, self._done + n_rounds
        if shape != self._shape or self._plan is not plan:
            self._forests.append(forest)
            self._sums.append(self._backend.loss_sums()[:-1])
            self._begin(shape, self.scores)
        return True

    def _revised(self, forest: Forest, trained: float, confirmed: float, progress: float) -> Shape:
        depth, rate = self._shape.depth, self._shape.rate
        new = slice(forest.tree_starts[forest.iteration_starts[self._reviewed - self._first]], None)
        by_level = np.bincount(node_depths(forest)[new], forest.gain[new], depth)
        deepest = float(by_level[depth - 1]) / (math.fsum(by_level) or 1.0)
        # Overfitting cannot be undone, so it is put off until the rounds are running out.
        late = progress * math.sqrt(progress)
        wanted = FIRST_CONFIRMED + (LAST_CONFIRMED - FIRST_CONFIRMED) * late
        share = float(confirmed / trained) if trained > 0 else 0.0
        pace = confirmed / (self._done - self._reviewed) / (abs(self._losses[1]) or 1.0)
        is_lasting, self._pace = pace > LASTING_PACE * self._pace, pace
        if share < min(wanted, SLOW_BELOW) and (depth <= SLOWING_DEPTH or share < 0):
            rate, self._slowings = rate * SLOWING, self._slowings + 1
        if share < wanted - SLACK or deepest * depth < SHORTEN_BELOW:
            depth -= 1 + (share < wanted - 3 * SLACK)
        elif is_lasting and share > wanted and deepest * depth > DEEPEN_ABOVE:
            depth += 1 + (share > (1 + wanted) / 2 and deepest * depth > 2 * DEEPEN_ABOVE)
        return Shape(min(max(depth, LEAST_DEPTH), self._budget.staged_depth), rate)

    def so_far(self) -> FoldModel:
        model = self._session.extended(self._plan.start, self.forest(self._done), {}, {})
        return FoldModel(self._plan, model)
