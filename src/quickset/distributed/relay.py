"""Callbacks, recovery checkpoints and Ctrl-C, between the workers' loop and the client.

The first worker speaks to the client and shares the answer, so that all stop at the same round.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from quickset.distributed.messaging import DaskCommunicator
from quickset.model.model import Model
from quickset.runtime.errors import QuicksetError
from quickset.training.loop import Callback, Progress, wishes_to_stop
from quickset.training.results import CrossValidation

GO_ON, STOP, SEND_MODEL, INTERRUPT, SAVE = "go on", "stop", "send model", "interrupt", "save"
STARTED = "started"
SAVE_SECONDS = 5.0
SAVE_SHARE = 0.02  # of the time, at most, goes on checkpoints
BATCH_SECONDS = 0.25


@dataclass(frozen=True)
class Pace:
    """Seconds between reports, where 0 is after every round and None never, and between saves."""

    reports: float | None
    saves: float


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The model when callbacks had been called `n_calls` times."""

    n_calls: int
    model: Model


Rounds = dict[int, Progress]  # by the number of the call; they travel without their models


class Reporter:
    """The callback that every worker's loop receives."""

    def __init__(
        self, communicator: DaskCommunicator, pace: Pace, resumed: Snapshot | None
    ) -> None:
        self._communicator, self._pace = communicator, pace
        self._n_calls = self._n_before = 0 if resumed is None else resumed.n_calls
        self._unsent: Rounds = {}
        self._next_report = self._next_save = 0.0

    def __call__(self, progress: Progress) -> bool:
        communicator, command = self._communicator, None
        self._n_calls += 1
        if not communicator.rank:
            command = self._report(progress)
            is_due = time.monotonic() >= self._next_save and progress.iteration != progress.total
            command = SAVE if command == GO_ON and is_due and not self._unsent else command
        while (command := communicator.gather(command)[0]) == SEND_MODEL:
            model = progress.model()
            command = None if communicator.rank else self._ask(model)
        if command == INTERRUPT:
            raise KeyboardInterrupt
        if command == SAVE:
            started, interval = time.monotonic(), self._pace.saves
            snapshot = Snapshot(self._n_calls, progress.model())
            if not communicator.rank:
                communicator.tell_client(snapshot)
            cost = time.monotonic() - started
            self._next_save = started + (interval and max(interval, cost / SAVE_SHARE))
        return command == STOP

    def finish(self, result: Any) -> None:
        """Report the last rounds, whose model is in the job's result."""
        message: Any = self._unsent
        while self._unsent and self._ask(message) == SEND_MODEL:
            message = result.models[0] if isinstance(result, CrossValidation) else result.model

    def _report(self, progress: Progress) -> str:
        if self._pace.reports is not None:
            self._unsent[self._n_calls] = replace(
                progress,
                iteration=progress.iteration + self._n_before,
                total=progress.total and progress.total + self._n_before,
                model=_too_late,
            )
            if time.monotonic() >= self._next_report:
                command, self._unsent = self._ask(self._unsent), {}
                self._next_report = time.monotonic() + self._pace.reports
                return command
        return self._communicator.client_command(waits=False) or GO_ON

    def _ask(self, message: Any) -> str:
        self._communicator.tell_client(message)
        return self._communicator.client_command(waits=True) or GO_ON


class Listener:
    """On the client, across attempts: a round that is done again is not reported again.

    Unless it `is_exact`, rounds arrive in batches: workers wait less, but stop a little late.
    """

    def __init__(self, callbacks: Sequence[Callback], is_exact: bool) -> None:
        self.pace = Pace((0 if is_exact else BATCH_SECONDS) if callbacks else None, SAVE_SECONDS)
        self.snapshot: Snapshot | None = None
        self._callbacks, self._n_heard = callbacks, 0
        self._stops: set[int] = set()
        self._started = time.monotonic()

    @property
    def model(self) -> Model | None:
        return None if self.snapshot is None else self.snapshot.model

    def answer(self, message: Any, fetch: Callable[[], Model]) -> str | None:
        if isinstance(message, Snapshot):
            if self.snapshot is None or message.n_calls > self.snapshot.n_calls:
                self.snapshot = message
        elif isinstance(message, dict):
            self._hear(message, fetch)
            return STOP if self._stops & message.keys() else GO_ON
        return None

    def _hear(self, rounds: Rounds, fetch: Callable[[], Model]) -> None:
        model = cache(lambda: fetch())  # which sees `fetch` change, below
        seconds = time.monotonic() - self._started
        for n_calls, progress in rounds.items():
            if n_calls > self._n_heard:
                progress = replace(progress, seconds=seconds, model=model)
                if wishes_to_stop(self._callbacks, progress):
                    self._stops.add(n_calls)
                self._n_heard = n_calls
        fetch = _too_late


def _too_late() -> Model:
    raise QuicksetError("On a cluster, call progress.model() before the callback returns.")
