"""The scheduler that `train` or `grid` was given."""

import threading
from collections.abc import Sequence
from typing import Any

from quickset.distributed.errors import ClusterError
from quickset.distributed.placement import Placement, threads_used
from quickset.runtime.errors import ParameterError


class Cluster:
    """A client that the user made stays open. One made here closes, and reopens when needed."""

    def __init__(self, scheduler: Any) -> None:
        try:
            from distributed import Client
        except ImportError:
            message = "A scheduler needs Quickset installed with its 'dask' extra."
            raise ParameterError(message, "scheduler") from None
        self._is_users = isinstance(scheduler, Client)
        self._client = scheduler if self._is_users else None
        self._address = getattr(scheduler, "scheduler_address", scheduler)
        self._security = getattr(scheduler, "security", None)
        if not self._is_users and not (isinstance(self._address, str) and self._address):
            message = (
                f"scheduler must be an address, a Dask client or a cluster; got {scheduler!r}."
            )
            raise ParameterError(message, "scheduler")
        self._placements: list[Placement] = []
        self._connecting = threading.Lock()

    @property
    def client(self) -> Any:
        from distributed import Client

        with self._connecting:
            try:
                self._client = self._client or Client(
                    self._address, set_as_default=False, security=self._security
                )
            except (OSError, ValueError) as error:
                message = f"Cannot reach the scheduler at {self._address}: {error}"
                raise ClusterError(message) from None
            return self._client

    def thread_count(self, n_jobs: int | None) -> int:
        from quickset.distributed.driver import running_workers

        return sum(threads_used(n_jobs, own) for own in running_workers(self.client).values())

    def keeping(self, placement: Placement) -> Placement:
        """A placement whose payloads stay on the workers until `release`."""
        self._placements.append(placement)
        return placement

    def run(self, job: Any, placements: Sequence[Placement], **options: Any) -> list[Any]:
        from quickset.distributed.driver import run_job

        return run_job(self.client, job, placements, **options)

    def release(self) -> None:
        for placement in self._placements:
            placement.forget()
        if not self._is_users and self._client is not None:
            client, self._client = self._client, None
            client.close()
