"""What runs on each worker."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from distributed import secede

from quickset.distributed.errors import WorkerLostError
from quickset.distributed.messaging import DaskCommunicator
from quickset.distributed.placement import Share, threads_used
from quickset.distributed.relay import STARTED, Pace, Reporter, Snapshot
from quickset.model.model import Model
from quickset.runtime.errors import QuicksetError, held_warnings
from quickset.training.loop import Callback, Interrupted
from quickset.training.parameters import Settings


@dataclass(frozen=True, eq=False)
class WorkerContext:
    """What a job receives on each worker."""

    communicator: DaskCommunicator
    shares: list[Any]  # this worker's share of each placement
    callbacks: Sequence[Callback]
    resumed: Model | None  # the checkpoint to go on from, if the job can

    def with_threads(self, settings: Settings) -> Settings:
        return replace(settings, n_jobs=threads_used(settings.n_jobs, self.communicator.n_threads))


Job = Callable[[WorkerContext], Any]


@dataclass(frozen=True, eq=False)
class Finished:
    result: Any
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class Unfinished:
    model: Model


@dataclass(frozen=True, eq=False)
class WorkerTask:
    name: str
    workers: list[str]
    job: Job
    shares: list[Share]
    pace: Pace
    resumed: Snapshot | None

    def work(self) -> Any:
        """Expected errors are returned, since Dask would log them as crashes."""
        communicator = DaskCommunicator(self.name, self.workers)
        secede()  # or two fits could each hold a worker's only thread, and wait for the other
        warnings: list[str] = []
        holding = held_warnings.set(warnings)
        try:
            communicator.gather(None)
            communicator.tell_client(STARTED)
            reporter = Reporter(communicator, self.pace, self.resumed)
            shares = [share(communicator) for share in self.shares]
            resumed = None if self.resumed is None else self.resumed.model
            result = self.job(WorkerContext(communicator, shares, [reporter], resumed))
            reporter.finish(result)
            return Finished(result, warnings)
        except Interrupted as interruption:
            return None if communicator.rank else Unfinished(interruption.model)
        except (QuicksetError, WorkerLostError) as error:
            return error.with_traceback(None)  # whose frames would keep the rows in memory
        finally:
            held_warnings.reset(holding)
            communicator.close()
