"""`train` and `grid` on streamed files, here or on a cluster, against the same files in memory."""

import os
import signal
from dataclasses import replace

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from clusters import local_client
from tables import classes_of, mixed

import quickset
from quickset.cli import app
from quickset.distributed import relay
from quickset.distributed.errors import ClusterError
from quickset.distributed.files import ClusterReader
from quickset.model.file import load_model, model_bytes
from quickset.runtime.errors import DataError, ParameterError
from quickset.workflow.rows import storage, streamed_rows
from quickset.workflow.watcher import Watcher

N = 1200
X, Y = mixed(N)
RNG = np.random.default_rng(0)
PLACE = np.arange(N)
TABLE = X.assign(
    # Only some files show what these three columns hold.
    code=np.where(PLACE == 1100, "007", (PLACE % 5).astype(str)),
    size=np.where(PLACE < 700, PLACE % 9, PLACE % 9 + 0.5),
    late=np.where(PLACE < 300, None, RNG.choice(["u", "v"], N)),
    y=np.where(PLACE % 50 == 3, np.nan, np.exp(Y / 4)),
    label=np.array(["low", "mid", "top"])[classes_of(Y, 3)],
    w=RNG.random(N) * (RNG.random(N) < 0.9),
    years=RNG.random(N) + 0.5,
    family=RNG.integers(60, size=N),
)
BOUNDS = [0, 300, 300, 310, 700, N]
RUNS = {
    "holdout": {"response": "y", "exposure_column": "years", "loss": "poisson"}
    | {"holdout_fraction": 0.2, "early_stopping_rounds": 3, "ignored_columns": ["label"]},
    "folds": {"response": "label", "weight_column": "w", "n_folds": 3, "group_column": "family"}
    | {"ignored_columns": ["y"], "report_by": ["town"]},
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("parts")
    for kind in ("csv", "parquet"):
        (root / kind).mkdir()
        for number, rows in enumerate(map(slice, BOUNDS, BOUNDS[1:])):
            part = TABLE[rows] if number != 2 else TABLE[rows].iloc[:, ::-1]
            getattr(part, f"to_{kind}")(root / kind / f"part-{number}.{kind}", index=False)
    return root


@pytest.fixture
def streamed(monkeypatch):
    """Calling it makes every file count as large."""

    def begin():
        monkeypatch.setattr(storage, "CELLS_IN_MEMORY", 0)
        monkeypatch.setattr(storage, "CELLS_TO_COPY", 0)
        monkeypatch.setattr("quickset.data.files.reading.BATCH_CELLS", 0)

    return begin


def train(data, **options):
    return quickset.train(data, **{"n_estimators": 4, "importance": False} | options)


def assert_same(run, expected):
    models, wanted = ([each.model_, *each.fold_models_] for each in (run, expected))
    assert list(map(model_bytes, models)) == list(map(model_bytes, wanted))
    assert (run.metrics, run.fold_metrics) == (expected.metrics, expected.fold_metrics)
    assert run.notes == expected.notes
    np.testing.assert_array_equal(run.oof_predictions, expected.oof_predictions)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("name", RUNS)
def test_streaming_changes_nothing(folders, streamed, monkeypatch, kind, name):
    expected = train(folders / kind, **RUNS[name])
    streamed()
    monkeypatch.delattr(storage, "read_table")
    run = train(str(folders / kind / f"*.{kind}"), **RUNS[name])
    assert_same(run, expected)
    assert replace(run.report, names=expected.report.names).to_json() == expected.report.to_json()


def test_low_memory_streams_validation_files_and_checkpoints(folders, monkeypatch):
    parts = sorted((folders / "csv").iterdir())
    options = {"response": "label", "validation": parts.pop(3)}
    options["checkpoint"] = train(parts, **options)
    expected = train(parts, **options)
    monkeypatch.delattr(storage, "read_table")
    assert_same(train(parts, low_memory=True, **options), expected)


def test_a_sample_stands_for_rows_too_many_to_hold(tmp_path, monkeypatch):
    frame, y = mixed(20_000)
    frame.assign(y=y > np.quantile(y, 0.99), o=y / 9).to_parquet(path := tmp_path / "rare.parquet")
    options = {"response": "y", "offset_column": "o", "n_folds": 2}
    expected = train(path, **options)
    monkeypatch.setattr(streamed_rows, "SAMPLE_ROWS", (4000, 4000))
    run = train(path, low_memory=True, **options)
    assert "estimated from about 4,000" in run.notes[-1]
    assert run.metrics != expected.metrics
    for name in ("log_loss", "auc"):
        assert run.metrics[name] == pytest.approx(expected.metrics[name], rel=0.02)
    np.testing.assert_allclose(run.oof_predictions, expected.oof_predictions, rtol=1e-12)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_files_with_other_columns_are_refused(tmp_path, kind):
    for name, part in (("a", TABLE), ("b", TABLE.drop(columns="town"))):
        getattr(part, f"to_{kind}")(tmp_path / f"{name}.{kind}", index=False)
    with pytest.raises(DataError, match=f"b.{kind}"):
        train(tmp_path, response="label", low_memory=True)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_files_may_spell_the_names_in_another_case(tmp_path, kind):
    for name, part in (("a", TABLE[:700]), ("b", TABLE[700:].rename(columns=str.upper))):
        getattr(part, f"to_{kind}")(tmp_path / f"{name}.{kind}", index=False)
    getattr(TABLE, f"to_{kind}")(whole := tmp_path / f"whole.{kind}", index=False)
    run = train(str(tmp_path / f"?.{kind}"), response="label", low_memory=True)
    assert_same(run, train(whole, response="label", low_memory=True))


@pytest.mark.parametrize(("kind", "name"), [("csv", "holdout"), ("parquet", "folds")])
def test_workers_share_the_files(client, folders, streamed, kind, name):
    expected = train(folders / kind, **RUNS[name])
    streamed()
    run = train(folders / kind, scheduler=client.scheduler.address, **RUNS[name])
    assert_same(run, expected)
    assert replace(run.report, names=expected.report.names).to_json() == expected.report.to_json()


@pytest.mark.parametrize("judging", [{"n_folds": 2}, {"holdout_fraction": 0.3}], ids=list)
def test_copies_are_found_without_bringing_the_rows_to_the_client(
    client, tmp_path, monkeypatch, judging
):
    rows = X.assign(y=Y).loc[RNG.permutation(2 * N) // 2]
    for number in range(3):
        rows[800 * number :][:800].to_parquet(tmp_path / f"{number}.parquet", index=False)
    fetched, tables = [], ClusterReader.tables

    def counted(reader, names, mask):
        fetched.append(2 * N if mask is None else mask.sum())
        return tables(reader, names, mask)

    monkeypatch.setattr(ClusterReader, "tables", counted)
    options = {"response": "y", "low_memory": True, **judging}
    assert_same(train(tmp_path, scheduler=client, **options), train(tmp_path, **options))
    assert 0 < sum(fetched) <= 1000


def test_validation_rows_in_files_or_in_memory(client, folders, streamed):
    parts = sorted((folders / "parquet").iterdir())
    held = parts.pop(3)
    expected = train(parts, response="label", validation=held)
    streamed()
    for validation in (held, pd.read_parquet(held)):
        run = train(parts, response="label", validation=validation, scheduler=client)
        assert_same(run, expected)
    run = train(parts, response="label", validation=folders / "parquet", scheduler=client)
    assert run.metrics == expected.metrics  # the training rows among them are skipped


@pytest.mark.parametrize(
    ("kind", "index"), [("csv", None), ("parquet", None), ("parquet", "place")]
)
def test_no_route_learns_from_a_stored_index_or_a_row_counter(client, tmp_path, kind, index):
    frame = pd.DataFrame({"id": PLACE + 1, "noise": PLACE * 7 % 11, "y": PLACE < N // 2})
    rows = dd.from_pandas(frame.rename_axis(index), 3)
    rows.to_parquet(tmp_path) if kind == "parquet" else rows.to_csv(str(tmp_path / "*.csv"))
    routes = {}, {"low_memory": True}, {"low_memory": True, "scheduler": client}
    for route in routes:
        run = train(tmp_path, response="y", **route)
        assert list(run.model.feature_names_in_) == ["noise"]
        assert any("numbering the rows: 'id'" in note for note in run.notes)


def test_a_bad_cell_is_placed_as_one_process_would(client, tmp_path, streamed):
    for number in range(3):
        texts = np.where((PLACE == 7) & (number == 2), "oops", Y.astype(str))
        pd.DataFrame({"x": texts, "y": Y}).to_csv(tmp_path / f"{number}.csv", index=False)
    streamed()
    with pytest.raises(DataError, match=r"data row 8 .counting from 1. of 2.csv has 'oops'"):
        train(tmp_path, response="y", scheduler=client)


def tasks_done(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


def test_small_grids_and_folds_spread_over_the_workers(client, folders):
    options = {"response": "label", "n_folds": 3, "max_depth": [2, 3, 4], "n_estimators": 4}
    before = tasks_done(client)
    board = quickset.grid(folders / "csv", scheduler=client, **options)
    assert all(count > before[worker] for worker, count in tasks_done(client).items())
    expected = quickset.grid(folders / "csv", **options)
    assert [(c.params, c.metrics) for c in board] == [(c.params, c.metrics) for c in expected]
    before, expected = tasks_done(client), train(TABLE, **RUNS["folds"])
    run = train(TABLE, scheduler=client, **RUNS["folds"])
    assert all(count > before[worker] for worker, count in tasks_done(client).items())
    assert_same(run, expected)
    for name, values in expected._validation.history.items():
        np.testing.assert_allclose(run._validation.history[name], values)


def test_a_grid_on_shared_files(client, folders, streamed):
    options = {"response": "label", "holdout_fraction": 0.3, "max_depth": "2, 3", "n_estimators": 3}
    expected = quickset.grid(folders / "parquet", **options)
    streamed()
    board = quickset.grid(folders / "parquet", scheduler=client, **options)
    assert [(c.params, c.metrics) for c in board] == [(c.params, c.metrics) for c in expected]


def test_the_command_line(client, folders, streamed, tmp_path):
    expected = train(folders / "csv", response="label")
    streamed()
    words = ["train", folders / "csv", "-r", "label", "--n-estimators", 4, "-o", tmp_path / "m.qs"]
    assert app.run([*map(str, words), "--scheduler", client.scheduler.address]) == 0
    assert model_bytes(load_model(tmp_path / "m.qs")) == model_bytes(expected.model_)


def test_a_watcher_hears_of_every_round_though_a_worker_dies(
    client, folders, streamed, monkeypatch
):
    heard, pid = [], max(client.run(os.getpid).values())

    class Killer(Watcher):
        def advanced(self, progress):
            heard.append(progress.iteration)
            if progress.iteration == 1:
                os.kill(pid, signal.SIGKILL)

    expected = train(folders / "csv", response="label", n_estimators=6)
    streamed()
    run = train(
        folders / "csv", response="label", n_estimators=6, scheduler=client, watcher=Killer()
    )
    assert_same(run, expected)
    assert heard == [1, 2, 3, 4, 5, 6]


def test_a_watcher_can_have_the_model_of_the_last_rounds(client, folders):
    sizes = []

    class Saver(Watcher):
        def advanced(self, progress):
            sizes.append(progress.model().forest.n_iterations)

    train(folders / "csv", response="label", n_estimators=6, scheduler=client, watcher=Saver())
    assert len(sizes) == 6 and sizes[-1] == 6


def test_with_no_worker_left_the_checkpoint_is_saved(folders, tmp_path, monkeypatch):
    monkeypatch.setattr(relay, "SAVE_SECONDS", 0)
    with local_client(1, processes=False, protocol="tcp://") as client:

        def remove_workers(progress):
            if progress.iteration == 3:
                client.cluster.scale(0)
                client.sync(client.cluster._correct_state)

        options = {"response": "label", "n_estimators": 50, "output": tmp_path / "m.qs"}
        with (
            dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
            pytest.raises(ClusterError, match=r"no running worker.* 2 rounds .*m-checkpoint.qs"),
        ):
            train(folders / "csv", scheduler=client, callbacks=[remove_workers], **options)
    assert load_model(tmp_path / "m-checkpoint.qs").forest.n_iterations == 2


def test_a_scheduler_must_be_one():
    with pytest.raises(ParameterError, match="scheduler must be an address"):
        train(TABLE, response="label", scheduler=8786)


def test_the_server_takes_no_scheduler(tmp_path):
    from inline_site import InlineSite

    workspace = quickset.Workspace(tmp_path)
    workspace.add_data("table", {"a": [1, 2], "label": [0, 1]})
    answer = InlineSite(workspace).submit("table", response="label", scheduler="tcp://127.0.0.1:1")
    assert "scheduler cannot be set through the server" in answer.json()["problems"]["scheduler"]
