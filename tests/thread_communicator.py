"""Workers as threads of one process, which meet at a barrier."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from quickset.data.rows.source import Batches
from quickset.data.schema.encoding import take_rows
from quickset.runtime.communicator import Communicator


class ThreadCommunicator(Communicator):
    def __init__(self, rank, board, barrier):
        self.rank, self.size, self._board, self._barrier = rank, len(board), board, barrier

    def gather(self, value):
        self._board[self.rank] = pickle.dumps(value)
        self._barrier.wait()
        values = [pickle.loads(each) for each in self._board]
        self._barrier.wait()
        return values

    def reduce(self, values, operation):
        return operation.reduce(self.gather(values))


def on_threads(size, work):
    """What `work(communicator)` returns or raises on each worker."""
    board, barrier = [None] * size, threading.Barrier(size, timeout=120)

    def run(rank):
        try:
            return work(ThreadCommunicator(rank, board, barrier))
        except ValueError as error:
            return error
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(size) as pool:
        futures = [pool.submit(run, rank) for rank in range(size)]
    futures.sort(key=lambda each: isinstance(each.exception(), threading.BrokenBarrierError))
    return [future.result() for future in futures]


def cut(rows, bounds):
    """Rows in memory as batches between consecutive bounds."""
    parts = [slice(start, stop) for start, stop in pairwise(bounds)]
    return Batches(lambda: ((take_rows(rows.X, part), rows.targets.take(part)) for part in parts))
