"""The one boosting loop: advance boosters in step, watch their scores, and decide when to stop.

Every decision is replayed round by round on the recorded scores, so the model does not depend on
how many rounds ran between two looks.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from quickset.model.model import Model
from quickset.runtime.errors import ParameterError
from quickset.runtime.threads import map_threads
from quickset.training.booster import Booster
from quickset.training.evaluation.histories import MEASURES, METRIC, improves, with_recorded
from quickset.training.results import HeldOut, History

SECONDS_PER_LOOK = 0.1


@dataclass(frozen=True, eq=False)
class Progress:
    """What a callback receives after each round. It returns True to stop there."""

    iteration: int  # rounds done in this fit
    total: int | None  # None while the fit is choosing its own size
    scores: dict[str, float]  # as in a model's history
    seconds: float
    model: Callable[[], Model]  # builds the model as of this round
    stage: str = ""  # names a trial of the default fit, whose rounds are not the model's
    share_done: float = 0.0  # an estimate for the whole fit, trials included; it never falls

    def __str__(self) -> str:
        named = self.scores.keys() - {*MEASURES, METRIC}
        shown = {name: value for name, value in self.scores.items() if name != METRIC or not named}
        scores = "".join(f"  {name} {value:.6g}" for name, value in shown.items())
        return f"{self.stage} round {self.iteration}{scores}".lstrip()


Callback = Callable[[Progress], bool | None]


def wishes_to_stop(callbacks: Sequence[Callback], progress: Progress) -> bool:
    """Every callback hears of the round, even after one has asked to stop."""
    return any([callback(progress) for callback in callbacks])  # noqa: C419


def checked_callbacks(given: Any) -> list[Callback]:
    callbacks = list(given) if isinstance(given, list | tuple) else [given] * (given is not None)
    for callback in callbacks:
        from quickset.training.foreign.fit_arguments import reject_foreign_callback

        reject_foreign_callback(callback)
    if not all(map(callable, callbacks)):
        raise ParameterError(f"callbacks must be functions; got {given!r}.", "callbacks")
    return callbacks


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during boosting; `model` holds the rounds that were finished."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        self.held_out: HeldOut | None = None  # rows that it has not learnt, if it is a trial's


@dataclass(frozen=True)
class Stopping:
    max_rounds: int
    patience: Callable[[int], int] | None = None  # from the best round so far
    follows: str = "validation_loss"
    measure: Callable[[], dict[str, float]] | None = None  # in Python, after every round
    deadline: float | None = None  # on time.monotonic()
    stage: str = ""
    also: tuple[str, ...] = ()  # metrics that follow from the engine's sums
    likely_rounds: Callable[[int], float] | None = None  # from the best so far, if not the most


class Outlook:
    """How much of a fit is done. Its loops each take a span of the whole, one after another."""

    def __init__(self, deadline: float | None = None) -> None:
        self.share_done, self._first, self._last = 0.0, 0.0, 1.0
        self._began, self._deadline = time.monotonic(), deadline

    def allot(self, share: float) -> None:
        """To the next loop, this share of what is left."""
        self._first = self.share_done
        self._last = self._first + share * (1 - self._first)

    def advance(self, share: float, now: float) -> float:
        """To this share of the current loop."""
        done = self._first + min(share, 1.0) * (self._last - self._first)
        if self._deadline is not None and self._deadline > self._began:
            done = max(done, min(1.0, (now - self._began) / (self._deadline - self._began)))
        self.share_done = max(self.share_done, done)
        return self.share_done


@dataclass(eq=False)
class Loop:
    """Boosters that share a size: one alone, or the folds of a cross-validation."""

    boosters: Sequence[Booster]
    stopping: Stopping
    n_at_once: int = 1
    outlook: Outlook = field(default_factory=Outlook)
    n_rounds: int = 0  # every booster has done these, and they have been judged
    best_round: int = 0
    was_stopped: bool = False  # by a callback or the deadline
    was_told_to_stop: bool = False  # by a callback
    _metrics: History = field(default_factory=dict)  # with room for more rounds
    _n_measured: int = 0

    def __post_init__(self) -> None:
        self._weights = sum(booster.plan.measured_weights() for booster in self.boosters)
        self._communicator = self.boosters[0].plan.data.communicator
        self._record_metric()

    @property
    def kept_rounds(self) -> int:
        """With early stopping, up to the best round; a model always has one if any was grown."""
        is_early = self.stopping.patience is not None
        fewest = 0 if self.boosters[0].plan.start.forest.n_iterations else 1
        return min(self.n_rounds, max(fewest, self.best_round)) if is_early else self.n_rounds

    def history(self, n_rounds: int | None = None) -> History:
        """Scores pooled over the boosters, from the start to round `n_rounds`."""
        end = 1 + (self.n_rounds if n_rounds is None else n_rounds)
        sums = sum(booster.backend.loss_sums()[:end] for booster in self.boosters)
        columns = zip(MEASURES, np.transpose(sums), self._weights, strict=True)  # type: ignore[arg-type]
        history = {name: sums / weight for name, sums, weight in columns if weight and len(sums)}
        measured = {name: values[:end].copy() for name, values in self._metrics.items()}
        return with_recorded(history, self.stopping.also) | measured

    def run(self, callbacks: Sequence[Callback], model_at: Callable[[int], Model]) -> None:
        started, step = time.monotonic(), 1
        try:
            while (room := self._rounds_left()) and not self.was_stopped:
                first, before = self.n_rounds, time.monotonic()
                goal = first + min(step, room)
                reached = self._advance_to(goal)
                self._judge(reached, callbacks, model_at, started)
                self.was_stopped |= reached < goal
                step = self._pace(goal - first, time.monotonic() - before)
        except KeyboardInterrupt:
            raise Interrupted(model_at(self.kept_rounds)) from None

    def _rounds_left(self) -> int:
        stopping, last = self.stopping, self.stopping.max_rounds
        if stopping.patience is not None:
            last = min(last, self.best_round + stopping.patience(self.best_round))
        left = max(0, last - self.n_rounds)
        return left if stopping.measure is None else min(left, 1)

    def _advance_to(self, goal: int) -> int:
        """The rounds that all have done. However late it is, a model gets its first."""
        deadline = self.stopping.deadline if self.n_rounds else None

        def advance(booster: Booster) -> int:
            return booster.backend.grow_to(goal, deadline)

        reached = min(map_threads(advance, self.boosters, self.n_at_once))
        if reached == goal:
            self._record_metric()
        return reached

    def _record_metric(self) -> None:
        if self.stopping.measure is None:
            return
        for name, value in self.stopping.measure().items():
            if len(values := self._metrics.get(name, np.zeros(0))) == self._n_measured:
                values = self._metrics[name] = np.append(values, np.zeros(len(values) + 1))
            values[self._n_measured] = value
        self._n_measured += 1

    def _judge(
        self,
        goal: int,
        callbacks: Sequence[Callback],
        model_at: Callable[[int], Model],
        started: float,
    ) -> None:
        stopping = self.stopping
        history = self.history(goal) if callbacks or stopping.patience else {}
        total = None if stopping.likely_rounds else stopping.max_rounds
        now, last = time.monotonic(), self.n_rounds
        stop_at, best_rounds = goal + 1, {last: self.best_round}
        for iteration in range(last + 1, goal + 1):
            if improves(history, stopping.follows, iteration, self.best_round):
                self.best_round = iteration
            self.n_rounds, best_rounds[iteration] = iteration, self.best_round
            if callbacks:
                scores = {name: float(values[iteration]) for name, values in history.items()}
                model = partial(model_at, iteration)
                done = self.outlook.advance(iteration / self._likely_rounds(), now)
                seconds, stage = now - started, stopping.stage
                progress = Progress(iteration, total, scores, seconds, model, stage, done)
                if wishes_to_stop(callbacks, progress):
                    stop_at = iteration
                    break
        is_late = stopping.deadline is not None and time.monotonic() > stopping.deadline
        stops, lates = zip(*self._communicator.gather((stop_at, is_late)), strict=True)
        self.was_told_to_stop = min(stops) <= goal
        stop_at = min(*stops, goal if any(lates) else goal + 1)
        if stop_at <= goal:
            self.n_rounds, self.best_round, self.was_stopped = stop_at, best_rounds[stop_at], True

    def _likely_rounds(self) -> float:
        most, likely = self.stopping.max_rounds, self.stopping.likely_rounds
        return most if likely is None else min(most, likely(self.best_round))

    def _pace(self, done: int, seconds: float) -> int:
        """Workers must agree on the next step, since they meet after it."""
        wanted = int(np.clip(done * SECONDS_PER_LOOK / max(seconds, 1e-6), 1, 8 * done))
        return min(self._communicator.gather(wanted))
