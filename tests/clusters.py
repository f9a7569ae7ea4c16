"""Dask clusters of separate processes on this machine's loopback address."""

from contextlib import contextmanager

import dask
from distributed import Client, LocalCluster

CONFIG = {
    "distributed.worker.profile.enabled": False,
    # Or the cluster gives up for good a worker that is down 15 s after it was first killed.
    "distributed.deploy.lost-worker-timeout": "1h",
}


@contextmanager
def local_client(n_workers, **options):
    settings = {"threads_per_worker": 1, "memory_limit": 0, "silence_logs": 50} | options
    with (
        dask.config.set(CONFIG),
        LocalCluster(
            n_workers=n_workers,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            **settings,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client
