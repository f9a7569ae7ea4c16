"""Running one job on every worker in step, and running it again when a worker is lost."""

import asyncio
import pickle
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

import dask
from dask.utils import parse_timedelta
from distributed import Client, KilledWorker

import quickset
from quickset.distributed import relay
from quickset.distributed.errors import ClusterError, WorkerLostError
from quickset.distributed.messaging import POLL, install_handlers, loop_of
from quickset.distributed.placement import Placement, Share
from quickset.distributed.relay import Listener, Snapshot
from quickset.distributed.tasks import Job, Unfinished, WorkerTask
from quickset.model.model import Model
from quickset.runtime.errors import QuicksetError, warn
from quickset.training.loop import Callback, Interrupted
from quickset.training.results import FitResult

MOST_FAILURES = 3  # in a row, with no new checkpoint between them
LOOK_SECONDS = 0.005
ROLL_CALL_SECONDS = 0.25
GRACE_SECONDS = 3.0  # for the cause of a broken connection to show


def run_job(
    client: Client,
    job: Job,
    placements: Sequence[Placement],
    callbacks: Sequence[Callback] = (),
    resumes: bool = False,
    is_exact: bool = True,
) -> list[Any]:
    """Every worker's result. A job that `resumes` calls its callbacks once for each round."""
    listener, n_failures = Listener(callbacks, is_exact), 0
    while True:
        before, attempt = listener.snapshot, _Attempt(client, listener)
        try:
            with attempt.awaiting_departure():
                return attempt.run(job, placements, before if resumes else None)
        except WorkerLostError as loss:
            n_failures = 1 + n_failures * (listener.snapshot is before)
            if n_failures == MOST_FAILURES:
                message = f"The fit failed {n_failures} times; workers may lack memory. {loss}"
                raise ClusterError(message, listener.model) from None
        except ClusterError as error:
            raise ClusterError(str(error), listener.model) from None
        except KeyboardInterrupt as interruption:
            if isinstance(interruption, Interrupted) or listener.model is None:
                raise
            raise Interrupted(listener.model) from None
        finally:
            attempt.release(placements)


def running_workers(client: Client) -> dict[str, int]:
    """Each one's threads. Waits a while for the first, which may be starting."""
    deadline, demand = time.monotonic() + patience(), None
    while not (threads := _ask(client, "ncores_running")):
        # An adaptive cluster starts a worker only while a task is waiting for one.
        demand = demand or client.submit(int, key=f"quickset-demand-{uuid4().hex}")
        if time.monotonic() > deadline:
            raise ClusterError("The cluster has no running worker.")
        time.sleep(ROLL_CALL_SECONDS)
    return dict(sorted(threads.items()))


def _ask(client: Client, question: str) -> dict[str, int]:
    if client.asynchronous or client.scheduler is None:
        raise ClusterError("The Dask client must be open, and not asynchronous.")
    try:
        return client.sync(getattr(client.scheduler, question), callback_timeout=patience())
    except (OSError, RuntimeError) as error:
        raise ClusterError(f"The scheduler does not answer ({error}).") from None


def patience() -> float:
    """Seconds to wait for a worker or the scheduler."""
    return float(parse_timedelta(dask.config.get("distributed.comm.timeouts.connect")))


class _Attempt:
    def __init__(self, client: Client, listener: Listener) -> None:
        self._client, self._listener, self._name = client, listener, f"quickset-{uuid4().hex}"
        self._workers: list[str] = []
        self._placed: list[Any] = []
        self._tasks: list[Any] = []
        self._poll: Future[Any] | None = None
        self._has_started = self._has_rounds = self._has_ended = False
        self._last_roll_call = self._last_unpaused = time.monotonic()

    def run(self, job: Job, placements: Sequence[Placement], resumed: Snapshot | None) -> list[Any]:
        shares = self._place(placements)
        with self._explaining():
            for rank, address in enumerate(self._workers):
                own = [each[rank] for each in shares]
                task = WorkerTask(self._name, self._workers, job, own, self._listener.pace, resumed)
                key = f"{self._name}-fit-{rank}"
                self._tasks.append(self._client.submit(task.work, key=key, workers=[address]))
        try:
            command = None
            while (message := self._exchange(command)) is not _FINISHED:
                self._has_rounds |= message != relay.STARTED
                command = self._listener.answer(message, self._fetch_model)
        except KeyboardInterrupt:
            if not self._has_rounds:
                raise
            self._interrupt()
            raise
        return self._result()

    def _place(self, placements: Sequence[Placement]) -> list[list[Share]]:
        client = self._client
        with self._explaining():
            threads = placements[0].choose(client, running_workers(client))
            self._workers, shares = list(threads), []
            for rank, address in enumerate(self._workers):
                key = f"{self._name}-link-{rank}"
                self._placed.append(client.submit(install_handlers, key=key, workers=[address]))
            for placement in placements:
                own, futures = placement.place(client, threads)
                shares.append(own)
                self._placed += futures
        self._last_unpaused = time.monotonic()
        while not self._are_finished(self._placed):
            time.sleep(LOOK_SECONDS)
        for address, future in zip(self._workers, self._placed, strict=False):
            if (version := self._fetch(future)) != quickset.__version__:
                message = f"{address} has Quickset {version}, not {quickset.__version__}."
                raise ClusterError(message)
        return shares

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Dask's calls raise all kinds of error once a worker or the scheduler has gone."""
        try:
            yield
        except (QuicksetError, WorkerLostError):
            raise
        except Exception as error:
            self._call_roll()
            if isinstance(error, CancelledError):
                raise ClusterError(_ROWS_LOST) from None
            if isinstance(error, OSError | KilledWorker):
                raise WorkerLostError(f"A worker does not answer ({error}).") from None
            raise

    @contextmanager
    def awaiting_departure(self) -> Iterator[None]:
        """Until the scheduler too knows of a loss, another attempt would choose that worker."""
        try:
            yield
        except WorkerLostError:
            deadline = time.monotonic() + GRACE_SECONDS
            while time.monotonic() < deadline:
                self._call_roll()  # which raises once it knows
                time.sleep(ROLL_CALL_SECONDS)
            raise

    def _are_finished(self, futures: Sequence[Any]) -> bool:
        """Raises as soon as they cannot all finish."""
        statuses = [future.status for future in futures]
        if set(statuses) == {"finished"}:
            return True
        if "error" in statuses:
            error = futures[statuses.index("error")].exception()
            self._call_roll()  # a task may fail in any way on a worker that is closing
            raise WorkerLostError(str(error)) if isinstance(error, KilledWorker) else error
        if "cancelled" in statuses:
            self._call_roll()
            raise ClusterError(_ROWS_LOST)
        if time.monotonic() > self._last_roll_call + ROLL_CALL_SECONDS:
            self._call_roll()
        return False

    def _call_roll(self) -> None:
        self._last_roll_call = now = time.monotonic()
        if gone := set(self._workers) - set(_ask(self._client, "ncores")):
            raise WorkerLostError(f"The worker {min(gone)} left the cluster.")
        if self._has_started or not (
            paused := {*self._workers} - {*_ask(self._client, "ncores_running")}
        ):
            self._last_unpaused = now
        elif now > self._last_unpaused + patience():
            raise WorkerLostError(f"The worker {min(paused)} has paused.")

    def _send(self, command: str | None, listens: bool) -> "Future[Any]":
        """Through the scheduler, since the client may be unable to reach workers."""
        client, first = self._client, self._workers[:1]
        message = {"op": POLL, "job": self._name, "command": command, "listens": listens}

        async def send() -> Any:
            replies = await client.scheduler.broadcast(
                msg=message, workers=first, on_error="ignore"
            )
            return replies[first[0]]

        return asyncio.run_coroutine_threadsafe(send(), loop_of(client))

    def _exchange(self, command: str | None) -> Any:
        """Send a command, and wait for the first worker's next message or the end of the job."""
        failed_at = None
        while not self._are_finished(self._tasks):
            self._poll = self._poll or self._send(command, listens=True)
            command = None
            if not wait([self._poll], LOOK_SECONDS).done:
                if failed_at is None and any(task.done() for task in self._tasks):
                    failed_at = self._first_failure()
            else:
                poll, self._poll = self._poll, None
                if poll.exception() is not None:
                    self._call_roll()
                    raise WorkerLostError(f"The worker {self._workers[0]} does not answer.")
                if poll.result() and (message := pickle.loads(poll.result())) is not None:
                    self._has_started = True
                    return message
                if poll.result():
                    self._poll = Future()  # the first worker has no more to say
            if failed_at is not None and time.monotonic() > failed_at + GRACE_SECONDS:
                raise WorkerLostError("A connection between workers was lost.")
        return _FINISHED

    def _first_failure(self) -> float | None:
        """Now, if a worker has lost a connection; the others might wait for it for ever."""
        for task in self._tasks:
            if task.status == "finished" and task.type is WorkerLostError:
                return time.monotonic()
        return None

    def _fetch_model(self) -> Model:
        model = self._exchange(relay.SEND_MODEL)
        if model is _FINISHED:
            self._result()
        return model

    def _interrupt(self) -> None:
        """Ask for the rounds finished so far. A second Ctrl-C settles for the last checkpoint."""
        with suppress(WorkerLostError, ClusterError):
            self._send(relay.INTERRUPT, listens=False)
            while self._exchange(None) is not _FINISHED:
                pass
            if isinstance(result := self._result()[0], FitResult):
                raise Interrupted(result.model)

    def _fetch(self, future: Any) -> Any:
        """A result, without waiting for ever if its worker has just died."""
        gathering = asyncio.run_coroutine_threadsafe(_awaited(future), loop_of(self._client))
        try:
            while not wait([gathering], ROLL_CALL_SECONDS).done:
                self._call_roll()
            with self._explaining():
                return gathering.result()
        finally:
            gathering.cancel()

    def _result(self) -> list[Any]:
        outcomes = [self._fetch(task) for task in self._tasks]
        for kind in (QuicksetError, WorkerLostError):
            for outcome in outcomes:
                if isinstance(outcome, kind):
                    raise outcome
        if isinstance(outcomes[0], Unfinished):
            raise Interrupted(outcomes[0].model)
        self._has_ended = True
        for message in dict.fromkeys(each for own in outcomes for each in own.warnings):
            warn(message)
        return [outcome.result for outcome in outcomes]

    def release(self, placements: Sequence[Placement]) -> None:
        """Workers that are still running see their tasks cancelled, and stop."""
        for task in self._tasks:
            task.release()
        self._placed.clear()
        for placement in () if self._has_ended else placements:
            placement.forget()  # workers may have got to different points with it


async def _awaited(future: Any) -> Any:
    return await future


_FINISHED = object()
_ROWS_LOST = "Rows were lost, or their tasks cancelled, and Dask cannot compute them again."
