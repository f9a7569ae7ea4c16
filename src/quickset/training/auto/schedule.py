"""The depth and rate of each stage of a fit in one pass, from how the stage before it did."""

import math
from dataclasses import dataclass, replace

import numpy as np

from quickset.training.auto.recipes import LARGEST_RATE, Budget

LEAST_DEPTH, FIRST_DEPTH, ROWS_PER_FIRST_LEAF = 3, 6, 100
# The deepest level's share of a stage's gain, times the depth: about 1 if all are equal.
DEEPEN_ABOVE, SHORTEN_BELOW = 0.55, 0.15
# The share of a stage's training gain that held-out rows should confirm, as the fit goes on.
FIRST_CONFIRMED, LAST_CONFIRMED, SLACK = 0.97, 0.1, 0.08
# Where events are rare, little is confirmed at any depth. Trees whose deepest level gains this much
# then take shorter steps instead of growing shallower than they began.
KEEP_DEPTH_ABOVE = 0.4
LASTING_PACE = 0.7  # gains that fade faster than this from stage to stage need no deeper trees
SLOW_BELOW, SLOWING_DEPTH = 0.25, 4
SLOWING, MOST_SLOWINGS = 0.6, 4
LEAST_PACE = 4e-6
MOST_STALLS = 2  # stages in a row at a lower pace
HURRIED_DISTANCE = 60  # rounds times rate, that a fit under a time limit aims at
LEAST_RATE, HURRIED_RATE = 0.08, 0.25
LEAST_DISTANCE = 12  # it takes still longer steps only to get this far


@dataclass(frozen=True)
class Shape:
    depth: int
    rate: float


@dataclass(frozen=True)
class Review:
    """How a stage did."""

    confirmed: float  # the fall in held-out loss, over that in training loss
    pace: float  # the fall in held-out loss for each round, as a share of that loss
    gain_by_level: np.ndarray  # of its splits


class Schedule:
    def __init__(self, budget: Budget, n_rows: int, are_events_rare: bool) -> None:
        depth = (n_rows // ROWS_PER_FIRST_LEAF).bit_length()
        self.shape = Shape(min(FIRST_DEPTH, max(LEAST_DEPTH, depth)), budget.staged_rate)
        self._most_depth, self._pace = budget.staged_depth, math.inf
        self._are_events_rare, self._slowings, self._stalls = are_events_rare, 0, 0

    @property
    def has_stalled(self) -> bool:
        return self._stalls > 0

    @property
    def is_exhausted(self) -> bool:
        return self._stalls > MOST_STALLS or self._slowings > MOST_SLOWINGS

    def revise(self, review: Review, progress: float) -> None:
        """`progress` is the share of the rounds or the seconds that is spent."""
        depth, rate, share = self.shape.depth, self.shape.rate, review.confirmed
        deepest = depth * review.gain_by_level[depth - 1] / (math.fsum(review.gain_by_level) or 1.0)
        # Overfitting cannot be undone, so it is put off until the rounds are running out.
        late = progress * math.sqrt(progress)
        wanted = FIRST_CONFIRMED + (LAST_CONFIRMED - FIRST_CONFIRMED) * late
        is_lasting, self._pace = review.pace > LASTING_PACE * self._pace, review.pace
        self._stalls = 0 if review.pace > LEAST_PACE else self._stalls + 1
        keeps_depth = self._are_events_rare and deepest > KEEP_DEPTH_ABOVE
        least = min(depth, FIRST_DEPTH) if keeps_depth else LEAST_DEPTH
        if share < min(wanted, SLOW_BELOW) and (depth <= max(least, SLOWING_DEPTH) or share < 0):
            rate, self._slowings = rate * SLOWING, self._slowings + 1
        if share < wanted - SLACK or deepest < SHORTEN_BELOW:
            depth -= 2 if share < wanted - 3 * SLACK else 1
        elif is_lasting and share > wanted and deepest > DEEPEN_ABOVE:
            depth += 2 if share > (1 + wanted) / 2 and deepest > 2 * DEEPEN_ABOVE else 1
        self.shape = Shape(min(max(depth, least), self._most_depth), rate)

    def hurry(self, rounds_left: float) -> None:
        """Take steps that go far enough in the time that there is."""
        rounds = max(rounds_left, 1.0)
        most = min(LARGEST_RATE, max(self.shape.rate, HURRIED_RATE, LEAST_DISTANCE / rounds))
        self.shape = replace(self.shape, rate=min(most, max(LEAST_RATE, HURRIED_DISTANCE / rounds)))

    def slow_down(self) -> None:
        self.shape = replace(self.shape, rate=self.shape.rate * SLOWING)
