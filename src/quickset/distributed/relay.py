"""Callbacks, recovery checkpoints and Ctrl-C, between the workers' loop and the client.

The first worker speaks to the client after each round and shares the answer, so that every
worker stops at the round at which one process would.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from quickset.distributed.links import DaskPeers
from quickset.model.model import Model
from quickset.runtime.errors import QuicksetError
from quickset.training.loop import Callback, Progress

GO_ON, STOP, SEND_MODEL, INTERRUPT, SAVE = "go on", "stop", "send model", "interrupt", "save"
STARTED = "started"
SAVE_SECONDS = 5.0
SAVE_SHARE = 0.02  # of the time, at most, goes on checkpoints


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The model when callbacks had been called `n_calls` times."""

    n_calls: int
    model: Model


@dataclass(frozen=True, eq=False)
class Round:
    n_calls: int
    progress: Progress  # without its model


class Reporter:
    """The callback that every worker's loop receives."""

    def __init__(
        self, peers: DaskPeers, is_heard: bool, resumed: Snapshot | None, interval: float
    ) -> None:
        self._peers, self._is_heard, self._interval = peers, is_heard, interval
        self._n_calls = self._n_before = 0 if resumed is None else resumed.n_calls
        self._next_save = 0.0

    def __call__(self, progress: Progress) -> bool:
        self._n_calls += 1
        message: Any = Round(self._n_calls, self._as_if_unbroken(progress))
        while (command := self._command(message, progress)) == SEND_MODEL:
            message = progress.model()
        if command == INTERRUPT:
            raise KeyboardInterrupt
        if command == SAVE:
            started = time.monotonic()
            snapshot = Snapshot(self._n_calls, progress.model())
            if not self._peers.rank:
                self._peers.tell_client(snapshot)
            cost = time.monotonic() - started
            self._next_save = started + (self._interval and max(self._interval, cost / SAVE_SHARE))
        return command == STOP

    def _as_if_unbroken(self, progress: Progress) -> Progress:
        total = progress.total and progress.total + self._n_before
        iteration = progress.iteration + self._n_before
        return replace(progress, iteration=iteration, total=total, model=_too_late)

    def _command(self, message: Any, progress: Progress) -> str:
        peers, command = self._peers, None
        if not peers.rank:
            if self._is_heard:
                peers.tell_client(message)
            command = peers.client_command(waits=self._is_heard) or GO_ON
            is_due = time.monotonic() >= self._next_save and progress.iteration != progress.total
            command = SAVE if command == GO_ON and is_due else command
        return peers.gather(command)[0]


class Listener:
    """On the client, across attempts: a round that is done again is not reported again."""

    def __init__(self, callbacks: Sequence[Callback]) -> None:
        self.callbacks = callbacks
        self.snapshot: Snapshot | None = None
        self._n_heard = 0
        self._stops: set[int] = set()
        self._started = time.monotonic()

    @property
    def model(self) -> Model | None:
        return None if self.snapshot is None else self.snapshot.model

    def answer(self, message: Any, fetch: Callable[[], Model]) -> str | None:
        if isinstance(message, Snapshot):
            if self.snapshot is None or message.n_calls > self.snapshot.n_calls:
                self.snapshot = message
        elif isinstance(message, Round):
            if message.n_calls > self._n_heard:
                if self._call(message.progress, fetch):
                    self._stops.add(message.n_calls)
                self._n_heard = message.n_calls
            return STOP if message.n_calls in self._stops else GO_ON
        return None

    def _call(self, progress: Progress, fetch: Callable[[], Model]) -> bool:
        fetched: list[Model] = []

        def model() -> Model:
            if not fetched:
                fetched.append(fetch())
            return fetched[0]

        progress = replace(progress, seconds=time.monotonic() - self._started, model=model)
        answers = [callback(progress) for callback in self.callbacks]
        fetch = _too_late
        return any(answers)


def _too_late() -> Model:
    raise QuicksetError("On a cluster, call progress.model() before the callback returns.")
