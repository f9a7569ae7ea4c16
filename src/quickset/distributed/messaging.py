"""Messages between the workers of one job, over Dask's comms and each worker's own port.

A job's thread hands messages to its worker's event loop, and waits on a queue for those that the
loop receives. So the cluster's protocol and TLS settings apply, and no new port is opened.
"""

import asyncio
import pickle
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from operator import or_
from queue import Empty, SimpleQueue
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from distributed import get_worker
from distributed.comm import connect
from distributed.core import Status
from distributed.protocol import to_serialize

import quickset
from quickset.distributed.errors import WorkerLostError
from quickset.runtime.communicator import Communicator

LINK, POLL = "quickset_link", "quickset_poll"
CLIENT = -1  # as a sender
CHECK_SECONDS = 0.1
POLL_SECONDS = 1.0
FRAME_BYTES = 2**15  # a larger message travels in a frame of its own, which saves two copies
ALIVE = (Status.running, Status.paused, Status.closing_gracefully)


class Mailbox:
    """What has arrived for one job at one worker, and what waits there for the client."""

    def __init__(self) -> None:
        self._inboxes: dict[int, SimpleQueue[Any]] = {}
        self.outbox: asyncio.Queue[bytes] = asyncio.Queue()

    def inbox(self, sender: int) -> SimpleQueue[Any]:
        return self._inboxes.setdefault(sender, SimpleQueue())


_mailboxes: WeakValueDictionary[tuple[str, str], Mailbox] = WeakValueDictionary()
_opening = threading.Lock()


def _mailbox(address: str, job: str) -> Mailbox:
    with _opening:
        return _mailboxes.setdefault((address, job), Mailbox())


def loop_of(node: Any) -> asyncio.AbstractEventLoop:
    return node.loop.asyncio_loop


def install_handlers() -> str:
    """Run on each worker before any other calls it. Returns the worker's version of Quickset."""
    worker = get_worker()
    worker.handlers[LINK] = partial(_receive, address=worker.address)
    worker.handlers[POLL] = partial(_poll, address=worker.address)
    for name in (LINK, POLL):
        worker.handlers[name].__name__ = name  # Dask logs it
    return quickset.__version__


async def _receive(comm: Any, job: str, sender: int, address: str) -> None:
    mailbox = _mailbox(address, job)
    inbox = mailbox.inbox(sender)
    try:
        with suppress(OSError):
            while True:
                inbox.put(await comm.read())
    finally:
        inbox.put(None)


async def _poll(job: str, command: str | None, listens: bool, address: str) -> bytes | None:
    mailbox = _mailbox(address, job)
    if command is not None:
        mailbox.inbox(CLIENT).put(command)
    if listens:
        with suppress(TimeoutError):
            return await asyncio.wait_for(mailbox.outbox.get(), POLL_SECONDS)
    return None


class DaskCommunicator(Communicator):
    """Made inside the job's task. Once that task is cancelled, every wait ends in an error."""

    def __init__(self, job: str, addresses: Sequence[str]) -> None:
        self._worker = worker = get_worker()
        self._job, self._addresses, self._key = job, addresses, worker.get_current_task()
        self.rank, self.size = addresses.index(worker.address), len(addresses)
        self.n_threads: int = worker.state.nthreads
        self.n_meetings = self.bytes_sent = 0
        self._mailbox = _mailbox(worker.address, job)
        self._loop = loop_of(worker)
        self._writers: dict[int, asyncio.Queue[Any]] = {}
        self._running: list[Any] = []
        self._failure: str | None = None

    def gather(self, value: Any) -> list[Any]:
        by_rank = self._merge({self.rank: value}, or_)
        return [by_rank[rank] for rank in range(self.size)]

    def reduce(self, values: np.ndarray, operation: np.ufunc) -> np.ndarray:
        return np.array(self._merge(np.array(values), operation))

    def sum_rows(self, table: np.ndarray, rows: np.ndarray) -> None:
        """Fresh memory costs more than the wire, so sums go into the arrays that arrive."""
        is_shared = self._worker.address.startswith("inproc")  # there, the sender's own arrive
        add = np.add if is_shared else lambda own, theirs: np.add(own, theirs, out=theirs)
        table[rows] = self._merge(table[rows], add)

    def decide(self, value: Any, function: Callable[[list[Any]], Any]) -> Any:
        result = None
        with self.together():
            if self.rank:
                self._send(0, value)
            else:
                result = function([value, *map(self._receive, range(1, self.size))])
        return self.gather(result)[0]

    def _merge(self, value: Any, merge: Callable[[Any, Any], Any]) -> Any:
        """Recursive doubling. Workers past the last power of two go through a partner."""
        self.n_meetings += 1
        self._check()
        rank, core = self.rank, 1 << (self.size.bit_length() - 1)
        if rank >= core:
            self._send(rank - core, value)
            return self._receive(rank - core)
        has_extra = rank + core < self.size
        if has_extra:
            value = merge(value, self._receive(rank + core))
        for bit in range(core.bit_length() - 1):
            self._send(rank ^ (1 << bit), value)
            value = merge(value, self._receive(rank ^ (1 << bit)))
        if has_extra:
            self._send(rank + core, value)
        return value

    def _send(self, rank: int, value: Any) -> None:
        """A large array is not copied, so it must never change afterwards."""
        message: Any
        if isinstance(value, np.ndarray) and value.nbytes > FRAME_BYTES:
            message, size = to_serialize(value), value.nbytes
        else:
            data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
            message, size = to_serialize(data) if len(data) > FRAME_BYTES else data, len(data)
        self.bytes_sent += size
        if rank not in self._writers:
            self._writers[rank] = asyncio.Queue()
            self._running.append(asyncio.run_coroutine_threadsafe(self._write(rank), self._loop))
        self._loop.call_soon_threadsafe(self._writers[rank].put_nowait, [message])

    async def _write(self, rank: int) -> None:
        try:
            comm = await connect(self._addresses[rank], **self._worker.connection_args)
            comm.allow_offload = False  # nothing here takes time to serialise
            try:
                await comm.write(
                    {"op": LINK, "job": self._job, "sender": self.rank, "reply": False}
                )
                while message := await self._writers[rank].get():
                    await comm.write(message)
            finally:
                await comm.close()
        except Exception as error:
            self._failure = f"{self._addresses[rank]} cannot be reached ({error})."

    def _receive(self, rank: int) -> Any:
        message = self._wait(rank)
        if message is None:
            raise WorkerLostError(f"The connection to {self._addresses[rank]} was lost.")
        return message[0] if isinstance(message[0], np.ndarray) else pickle.loads(message[0])

    def _wait(self, sender: int) -> Any:
        inbox = self._mailbox.inbox(sender)
        while True:
            try:
                return inbox.get(timeout=CHECK_SECONDS)
            except Empty:
                self._check()

    def _check(self) -> None:
        if self._failure is not None:
            raise WorkerLostError(self._failure)
        task = self._worker.state.tasks.get(self._key)
        if task is None or task.state == "cancelled" or self._worker.status not in ALIVE:
            raise WorkerLostError(f"The job was cancelled on {self._worker.address}.")

    def held(self, key: Any) -> Any:
        """A result in this worker's store, which may have spilled it to disk."""
        self._check()
        try:
            return self._worker.data[key]
        except KeyError:
            raise WorkerLostError(f"Rows were moved off {self._worker.address}.") from None

    def tell_client(self, message: Any) -> None:
        self._loop.call_soon_threadsafe(self._mailbox.outbox.put_nowait, pickle.dumps(message))

    def client_command(self, waits: bool) -> str | None:
        return self._wait(CLIENT) if waits or not self._mailbox.inbox(CLIENT).empty() else None

    def close(self) -> None:
        """The others still receive what was sent, and then learn that no more will come."""
        with suppress(RuntimeError):  # the worker's loop has closed already
            for writer in self._writers.values():
                self._loop.call_soon_threadsafe(writer.put_nowait, None)
            self.tell_client(None)
