"""A worker may be lost at any stage of a job, and the model is the same."""

import os
import signal
import time

import dask.array as da
import pandas as pd
import pytest
from distributed import Client
from tables import numeric

import quickset
from quickset.distributed import driver
from quickset.model.file import model_bytes

X, Y = numeric(900)
ROWS = da.from_array(X, (150, 5)), da.from_array(Y, 150)


def fitted(rows):
    return model_bytes(quickset.QuicksetRegressor(n_estimators=4).fit(*rows).model_)


@pytest.fixture
def parts(tmp_path):
    table = pd.DataFrame(X).add_prefix("c").assign(y=Y)
    for number in range(3):
        table[300 * number :][:300].to_parquet(tmp_path / f"{number}.parquet")
    return tmp_path


def trained(data, **options):
    run = quickset.train(data, "y", n_estimators=4, low_memory=True, importance=False, **options)
    return model_bytes(run.model_)


def kill_before(monkeypatch, client, owner, method, call, is_noticed):
    """Kill one of this test's workers just before that call. Returns the list of calls."""
    address, pid = min(client.run(os.getpid).items())
    original, calls = getattr(owner, method), []

    def patched(*args, **options):
        calls.append(method)
        if len(calls) == call:
            os.kill(pid, signal.SIGKILL)
            while is_noticed and address in client.nthreads():
                time.sleep(0.02)
        return original(*args, **options)

    monkeypatch.setattr(owner, method, patched)
    return calls


@pytest.mark.parametrize(
    ("owner", "method", "call", "is_noticed"),
    [
        (Client, "scatter", 1, True),  # the files' names
        (Client, "scatter", 7, False),  # a mask of rows
        (Client, "scatter", 13, True),  # the targets
        (driver._Attempt, "_result", 4, False),  # the model is ready, but has not been fetched
    ],
)
def test_a_worker_may_be_lost_at_any_stage_with_files(
    client, parts, monkeypatch, owner, method, call, is_noticed
):
    calls = kill_before(monkeypatch, client, owner, method, call, is_noticed)
    assert trained(parts, scheduler=client) == trained(parts)
    assert len(calls) > call


@pytest.mark.parametrize(("method", "call"), [("submit", 1), ("get", 1), ("submit", 4)])
def test_a_worker_may_be_lost_at_any_stage_with_arrays(client, monkeypatch, method, call):
    calls = kill_before(monkeypatch, client, Client, method, call, is_noticed=True)
    assert fitted(ROWS) == fitted((X, Y))
    assert len(calls) > call
