"""A real cluster of three processes gives the bytes of one, whatever happens to its workers."""

import datetime as dt
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from tables import classes_of, mixed, numeric

from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.distributed import relay
from quickset.distributed.errors import ClusterError
from quickset.model.file import model_bytes
from quickset.runtime.errors import DataError, ParameterError, QuicksetError, QuicksetWarning

N = 1500
X, Y = mixed(N)
RNG = np.random.default_rng(0)
TABLE = X.assign(
    y=Y,
    label=np.array(["low", "mid", "top"])[classes_of(Y, 3)],
    w=RNG.random(N) * (RNG.random(N) < 0.9),
    o=RNG.normal(size=N) / 5,
)
FEATURES = list(X)
ARRAY, TARGET = numeric(N, missing=0.05)


def in_parts(frame, bounds):
    parts = [frame.iloc[start:stop] for start, stop in pairwise(bounds)]
    return dd.from_delayed(list(map(dask.delayed, parts)), meta=frame.iloc[:0])


def lazy_arrays(chunks=200):
    return da.from_array(ARRAY, (chunks, 2)), da.from_array(TARGET, (chunks,))


def same(first, second):
    return model_bytes(first.model_) == model_bytes(second.model_)


def running_jobs(client):
    """How many jobs the workers still hold after a moment to wind down."""
    for _ in range(100):
        tasks = client.run(lambda dask_worker: list(map(str, dask_worker.state.tasks)))
        if not (count := sum(key.startswith("quickset") for own in tasks.values() for key in own)):
            break
        time.sleep(0.05)
    return count


@pytest.mark.parametrize("bounds", [[0, N], [0, 1, N], [0, 0, 0, 400, 400, 1499, N]], ids=len)
def test_one_two_and_three_workers_give_the_bytes_of_one_process(client, bounds):
    table = TABLE.sort_values("label")

    def fitted(rows):
        model = QuicksetClassifier(n_estimators=5, subsample=0.8)
        return model.fit(rows[FEATURES], rows.label, rows.w)

    assert same(fitted(in_parts(table, bounds)), fitted(table))
    assert not running_jobs(client)


def test_quantiles_with_offsets_and_early_stopping(client):
    def fitted(rows, held):
        model = QuicksetRegressor(
            loss="absolute_error", n_estimators=30, learning_rate=1, early_stopping_rounds=2
        )
        eval_set = {"X": held[FEATURES], "y": held.y, "offset": held.o}
        return model.fit(rows[FEATURES], rows.y, offset=rows.o, eval_set=eval_set)

    rows, held = TABLE[:1000], TABLE[1000:]
    expected = fitted(rows, held)
    assert expected.n_estimators_ < 30
    assert same(fitted(dd.from_pandas(rows, 4), dd.from_pandas(held, 2)), expected)
    assert same(fitted(dd.from_pandas(rows, 4), held), expected)


def test_default_settings(client):
    rows = dd.from_pandas(TABLE, 3)
    expected = QuicksetRegressor(effort=0.05).fit(X, Y)
    assert same(QuicksetRegressor(effort=0.05).fit(rows[FEATURES], rows.y), expected)


def test_columns_are_lined_up_however_they_are_held(client):
    expected = QuicksetRegressor(n_estimators=2).fit(ARRAY, TARGET)
    features = lazy_arrays()[0].persist()
    series = dd.from_pandas(pd.Series(TARGET), 3)
    for y in (TARGET, list(TARGET), da.from_array(TARGET, 190), series):
        assert same(QuicksetRegressor(n_estimators=2).fit(features, y), expected)
    with pytest.raises(DataError, match="y has 1,499 rows, but X has 1,500"):
        QuicksetRegressor().fit(features, TARGET[1:])


def test_features_and_target_come_from_one_run_of_their_graph(client):
    def drawn(part):
        values = np.random.default_rng().choice([-1.0, 1.0], len(part))
        return pd.DataFrame({"x": values, "y": values})

    rows = dd.from_pandas(TABLE, 3).map_partitions(drawn, meta={"x": float, "y": float})
    model = QuicksetRegressor(n_estimators=3, learning_rate=1).fit(rows[["x"]], rows.y)
    assert np.allclose(model.predict(pd.DataFrame({"x": [-1.0, 1.0]})), [-1, 1], atol=0.1)


def test_a_target_in_another_order_is_warned_of_on_the_client(client):
    features = dd.from_pandas(X[::-1], 3, sort=False)
    with pytest.warns(QuicksetWarning, match="y has the index of X in another order") as caught:
        QuicksetRegressor(n_estimators=1).fit(features, dd.from_pandas(TABLE.y, 3))
    assert [each.filename for each in caught if each.category is QuicksetWarning] == [__file__]


def test_labels_that_only_some_workers_hold_come_back_as_given(client):
    labels = [dt.date(2024, 1, 1 + 3 * row // N) for row in range(N)]
    model = QuicksetClassifier(n_estimators=1).fit(lazy_arrays()[0], labels)
    assert list(map(repr, model.classes_)) == list(map(repr, sorted(set(labels))))
    assert same(model, QuicksetClassifier(n_estimators=1).fit(ARRAY, labels))
    with pytest.raises(DataError, match="of type Interval"):
        QuicksetClassifier().fit(lazy_arrays()[0], pd.cut(TARGET, 2))


def test_errors_are_those_of_one_process(client):
    features, target = lazy_arrays()
    with pytest.raises(DataError, match=r"missing .* in rows 1400 "):
        QuicksetRegressor().fit(
            features, da.where(da.arange(N, chunks=200) == 1400, np.nan, target)
        )
    with pytest.raises(ParameterError, match="Exact splits") as refusal:
        QuicksetRegressor(max_bins=None).fit(features, target)
    assert refusal.value.name == "max_bins"

    def broken_on_one_worker(y, raw):
        return raw - y, 1 / int(TARGET[-1] not in y)

    with pytest.raises(ZeroDivisionError):
        QuicksetRegressor(loss=broken_on_one_worker, n_estimators=2).fit(features, target)
    with pytest.raises(ZeroDivisionError):
        QuicksetRegressor().fit(features.map_blocks(lambda block: 1 / 0, dtype=float), target)
    assert not running_jobs(client)


def test_callbacks_run_on_the_client_and_stop_every_worker(client):
    def fitted(features, target):
        heard = []

        def listen(progress):
            model = model_bytes(progress.model()) if progress.iteration == 3 else None
            heard.append((progress.iteration, progress.total, progress.scores, model))
            return progress.iteration == 7

        model = QuicksetRegressor(n_estimators=50, score_each_iteration=True)
        return model_bytes(model.fit(features, target, callbacks=[listen]).model_), heard

    assert fitted(*lazy_arrays()) == fitted(ARRAY, TARGET)


def test_a_callback_need_not_be_picklable(client):
    lock, heard = threading.Lock(), []
    callbacks = [lambda progress: heard.append((progress.iteration, lock.locked()))]
    QuicksetRegressor(n_estimators=2).fit(*lazy_arrays(), callbacks=callbacks)
    assert heard == [(1, False), (2, False)]


def test_a_failing_callback_stops_the_workers(client):
    kept = []
    with pytest.raises(QuicksetError, match="before the callback returns"):
        QuicksetRegressor(n_estimators=10**5, max_depth=1).fit(
            *lazy_arrays(), callbacks=[kept.append, lambda _: len(kept) == 2 and kept[0].model()]
        )
    assert not running_jobs(client)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_ctrl_c_keeps_the_finished_rounds(client):
    model = QuicksetRegressor(n_estimators=10**5, max_depth=1)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    hear = relay.Listener.answer

    def alarm_after_first_round(listener, message, fetch):
        if isinstance(message, relay.Snapshot):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
        return hear(listener, message, fetch)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(relay.Listener, "answer", alarm_after_first_round)
        model.fit(*lazy_arrays())
    signal.signal(signal.SIGALRM, before)
    expected = QuicksetRegressor(n_estimators=model.n_estimators_, max_depth=1).fit(ARRAY, TARGET)
    assert model.n_estimators_ > 1
    assert np.array_equal(model.predict(ARRAY), expected.predict(ARRAY))


def test_fits_can_share_a_cluster(client):
    def fitted(seed, rows=None):
        model = QuicksetRegressor(n_estimators=4, subsample=0.5, random_state=seed)
        return model.fit(*(rows or lazy_arrays()))

    with ThreadPoolExecutor(3) as pool:
        for seed, model in enumerate(pool.map(fitted, range(3))):
            assert same(model, fitted(seed, (ARRAY, TARGET)))


def test_predictions_are_lazy_and_equal(client):
    model = QuicksetClassifier(n_estimators=3).fit(X, TABLE.label, offset=TABLE.o)
    rows = in_parts(TABLE.set_axis(np.arange(N) % 7), [0, 0, 600, N])
    for method in (model.predict, model.predict_proba, model.decision_function):
        for offset in (rows.o, TABLE.o.to_numpy()):
            result = method(rows, 2, offset=offset)
            assert isinstance(result, dd.Series | dd.DataFrame)
            result = result.compute()
            assert np.array_equal(result, method(X, 2, offset=TABLE.o))
            assert np.array_equal(result.index, np.arange(N) % 7)
    scored = rows.assign(guess=model.predict(rows, offset=0)).compute()
    assert np.array_equal(scored.guess, model.predict(X, offset=0))
    assert np.array_equal(model.explain(rows, offset=0).compute(), model.explain(X, offset=0))
    with pytest.raises(DataError, match="town"):
        model.predict(rows.drop(columns="town"), offset=0)
    with pytest.raises(DataError, match="needs one to predict"):
        model.predict(rows)


def test_predictions_for_arrays(client):
    model = QuicksetRegressor(n_estimators=3, loss="poisson").fit(ARRAY, np.exp(TARGET / 4))
    result = model.predict(lazy_arrays()[0], exposure=da.from_array(TABLE.w.to_numpy(), 700))
    assert result.chunks == lazy_arrays()[1].chunks
    assert np.array_equal(result.compute(), model.predict(ARRAY, exposure=TABLE.w))


def killer(client, rank, at, heard):
    """A callback that kills one of this test's own worker processes."""
    pid = sorted(client.run(os.getpid).items())[rank][1]

    def kill(progress):
        heard.append((progress.iteration, progress.total, progress.scores))
        if progress.iteration == at:
            os.kill(pid, signal.SIGKILL)

    return kill


@pytest.mark.parametrize(
    ("rank", "params"),
    [(0, {"score_each_iteration": True}), (2, {"early_stopping_rounds": 20})],
    ids=["resumed", "restarted"],
)
def test_a_killed_worker_changes_nothing(client, monkeypatch, rank, params):
    monkeypatch.setattr(relay, "SAVE_SECONDS", 0)

    def fitted(rows, rank, at):
        model = QuicksetClassifier(n_estimators=20, subsample=0.7, balance_classes=True, **params)
        held, heard = (X, TABLE.label) if "early_stopping_rounds" in params else None, []
        callbacks = [killer(client, rank, at, heard)]
        model.fit(rows[FEATURES], rows.label, rows.w, eval_set=held, callbacks=callbacks)
        return model_bytes(model.model_), heard

    expected = fitted(TABLE, rank, None)
    assert fitted(dd.from_pandas(TABLE, 6).persist(), rank, 6) == expected


def test_rows_that_died_with_their_worker_give_an_error_and_the_checkpoint(client, monkeypatch):
    monkeypatch.setattr(relay, "SAVE_SECONDS", 0)
    workers = sorted(client.nthreads())
    futures = [
        client.scatter(part, workers=[address], hash=False)
        for part, address in zip(np.split(ARRAY, 3), workers, strict=True)
    ]
    features = da.concatenate([da.from_delayed(each, (N // 3, 5), float) for each in futures])
    model, started = QuicksetRegressor(n_estimators=100), time.monotonic()
    with pytest.raises(ClusterError, match=r"Rows were lost.*rounds") as failure:
        model.fit(features, TARGET, callbacks=[killer(client, 1, 5, [])])
    assert time.monotonic() - started < 20
    saved = failure.value.checkpoint
    rest = QuicksetRegressor(n_estimators=8 - saved.forest.n_iterations)
    expected = QuicksetRegressor(n_estimators=8).fit(ARRAY, TARGET).predict(ARRAY)
    assert np.array_equal(rest.fit(ARRAY, TARGET, checkpoint=saved).predict(ARRAY), expected)


@pytest.mark.parametrize(
    ("kind", "target", "params"),
    [
        (QuicksetRegressor, ["y", "gappy"], {"n_estimators": 4}),
        (QuicksetClassifier, ["is_high", "is_odd"], {"n_estimators": 4, "shared_trees": True}),
        (QuicksetRegressor, "y", {"n_estimators": 4, "distribution": "student_t"}),
        (QuicksetClassifier, "grade", {"n_estimators": 4, "loss": "ordinal"}),
    ],
)
def test_several_outputs_give_the_bytes_of_one_process(client, kind, target, params):
    grade = pd.Categorical(TABLE.label, ["top", "mid", "low"], ordered=True)
    table = TABLE.assign(gappy=TABLE.y.mask(TABLE.index < 500), is_high=Y > 0, grade=grade)
    table["is_odd"] = table.index % 2
    lazy = in_parts(table, [0, 0, 400, 1499, N])
    models = [kind(**params).fit(rows[FEATURES], rows[target], rows.w) for rows in (lazy, table)]
    assert same(*models)
    found = models[0].predict(lazy[FEATURES]).compute()
    np.testing.assert_array_equal(found, models[1].predict(table[FEATURES]))
