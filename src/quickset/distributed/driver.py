"""Running one job on every worker in step, and running it again when a worker is lost."""

import asyncio
import pickle
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import dask
from dask.utils import parse_timedelta
from distributed import Client, KilledWorker, secede

import quickset
from quickset.distributed import relay
from quickset.distributed.errors import ClusterError, WorkerLostError
from quickset.distributed.links import POLL, DaskPeers, install_handlers
from quickset.distributed.relay import Listener, Reporter, Snapshot
from quickset.distributed.sources import Share, Source
from quickset.model.model import Model
from quickset.runtime.errors import QuicksetError
from quickset.training.loop import Callback, Interrupted

MOST_FAILURES = 3  # in a row, with no new checkpoint between them
LOOK_SECONDS = 0.005
ROLL_CALL_SECONDS = 0.25
GRACE_SECONDS = 3.0  # for the cause of a broken connection to show


@dataclass(frozen=True, eq=False)
class Shift:
    """What a job receives on each worker."""

    peers: DaskPeers
    rows: list[Any]  # for each source, a function that reads this worker's pieces
    callbacks: Sequence[Callback]
    resumed: Model | None  # the checkpoint to go on from, if the job can


Job = Callable[[Shift], Any]


def run_job(
    client: Client,
    job: Job,
    sources: Sequence[Source],
    callbacks: Sequence[Callback] = (),
    resumes: bool = False,
) -> Any:
    """The first worker's result. A job that `resumes` calls its callbacks once for each round."""
    listener, n_failures = Listener(callbacks), 0
    while True:
        before, attempt = listener.snapshot, _Attempt(client, listener)
        try:
            return attempt.run(job, sources, before if resumes else None)
        except WorkerLostError as loss:
            n_failures = 1 + n_failures * (listener.snapshot is before)
            if n_failures == MOST_FAILURES:
                message = f"The fit failed {n_failures} times; workers may lack memory. {loss}"
                raise ClusterError(message, listener.model) from None
        except Interrupted:
            raise
        except KeyboardInterrupt:
            if listener.model is None:
                raise
            raise Interrupted(listener.model) from None
        finally:
            attempt.release()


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
        self._has_started = self._has_rounds = False
        self._last_roll_call = self._last_unpaused = time.monotonic()

    def run(self, job: Job, sources: Sequence[Source], resumed: Snapshot | None) -> Any:
        shares = self._place(sources)
        is_heard = bool(self._listener.callbacks)
        for rank, address in enumerate(self._workers):
            own = [each[rank] for each in shares]
            order = _Order(self._name, self._workers, job, own, is_heard, resumed)
            key = f"{self._name}-fit-{rank}"
            self._tasks.append(self._client.submit(order.work, key=key, workers=[address]))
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

    def _place(self, sources: Sequence[Source]) -> list[list[Share]]:
        client, deadline = self._client, time.monotonic() + patience()
        while not (threads := self._ask("ncores_running")):
            if time.monotonic() > deadline:
                raise self._failure("The cluster has no running worker.")
            time.sleep(ROLL_CALL_SECONDS)
        try:
            threads = sources[0].choose(client, dict(sorted(threads.items())))
            self._workers, shares = list(threads), []
            for rank, address in enumerate(self._workers):
                key = f"{self._name}-link-{rank}"
                self._placed.append(client.submit(install_handlers, key=key, workers=[address]))
            for source in sources:
                own, futures = source.place(client, threads)
                shares.append(own)
                self._placed += futures
        except CancelledError:
            raise self._failure(_ROWS_LOST) from None
        self._last_unpaused = time.monotonic()
        while not self._are_finished(self._placed):
            time.sleep(LOOK_SECONDS)
        for address, future in zip(self._workers, self._placed, strict=False):
            if (version := self._fetch(future)) != quickset.__version__:
                message = f"{address} has Quickset {version}, not {quickset.__version__}."
                raise self._failure(message)
        return shares

    def _ask(self, question: str) -> dict[str, int]:
        try:
            if self._client.scheduler is None:
                raise OSError("the client is closed")
            call = getattr(self._client.scheduler, question)
            return self._client.sync(call, callback_timeout=patience())
        except (OSError, RuntimeError) as error:
            raise self._failure(f"The scheduler does not answer ({error}).") from None

    def _are_finished(self, futures: Sequence[Any]) -> bool:
        """Raises as soon as they cannot all finish."""
        statuses = [future.status for future in futures]
        if set(statuses) == {"finished"}:
            return True
        if "error" in statuses:
            error = futures[statuses.index("error")].exception()
            raise WorkerLostError(str(error)) if isinstance(error, KilledWorker) else error
        if "cancelled" in statuses:
            self._call_roll()
            raise self._failure(_ROWS_LOST)
        if time.monotonic() > self._last_roll_call + ROLL_CALL_SECONDS:
            self._call_roll()
        return False

    def _call_roll(self) -> None:
        self._last_roll_call = now = time.monotonic()
        if gone := set(self._workers) - set(self._ask("ncores")):
            raise WorkerLostError(f"The worker {min(gone)} left the cluster.")
        if self._has_started or not (paused := {*self._workers} - {*self._ask("ncores_running")}):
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

        return asyncio.run_coroutine_threadsafe(send(), client.loop.asyncio_loop)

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
            if isinstance(result := self._result(), Model):
                raise Interrupted(result)

    def _fetch(self, future: Any) -> Any:
        """A result, without waiting for ever if its worker has just died."""
        gathering = asyncio.run_coroutine_threadsafe(
            _awaited(future), self._client.loop.asyncio_loop
        )
        try:
            while not wait([gathering], ROLL_CALL_SECONDS).done:
                self._call_roll()
            return gathering.result()
        finally:
            gathering.cancel()

    def _result(self) -> Any:
        outcomes = [self._fetch(task) for task in self._tasks]
        for kind in (QuicksetError, WorkerLostError):
            for outcome in outcomes:
                if isinstance(outcome, kind):
                    raise outcome
        if isinstance(outcomes[0], _Unfinished):
            raise Interrupted(outcomes[0].model)
        return outcomes[0]

    def _failure(self, message: str) -> ClusterError:
        return ClusterError(message, self._listener.model)

    def release(self) -> None:
        """Workers that are still running see their tasks cancelled, and stop."""
        for future in (*self._tasks, *self._placed):
            future.release()


async def _awaited(future: Any) -> Any:
    return await future


_FINISHED = object()
_ROWS_LOST = "Rows were lost, or their tasks cancelled, and Dask cannot compute them again."


@dataclass(frozen=True, eq=False)
class _Unfinished:
    model: Model


class _Order:
    """One worker's task. Expected errors are returned, since Dask would log them as crashes."""

    def __init__(
        self,
        name: str,
        workers: list[str],
        job: Job,
        shares: list[Share],
        is_heard: bool,
        resumed: Snapshot | None,
    ) -> None:
        self._name, self._workers, self._job, self._shares = name, workers, job, shares
        self._is_heard, self._resumed, self._interval = is_heard, resumed, relay.SAVE_SECONDS

    def work(self) -> Any:
        peers = DaskPeers(self._name, self._workers)
        secede()  # or two fits could each hold a worker's only thread, and wait for the other
        try:
            peers.gather(None)
            peers.tell_client(relay.STARTED)
            rows = [share(peers) for share in self._shares]
            reporter = Reporter(peers, self._is_heard, self._resumed, self._interval)
            resumed = None if self._resumed is None else self._resumed.model
            result = self._job(Shift(peers, rows, [reporter], resumed))
        except Interrupted as interruption:
            result = _Unfinished(interruption.model)
        except (QuicksetError, WorkerLostError) as error:
            return error.with_traceback(None)  # whose frames would keep the rows in memory
        finally:
            peers.close()
        return None if peers.rank else result
