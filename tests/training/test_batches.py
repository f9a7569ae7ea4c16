"""Rows in batches, on one worker or several, give the model of the same rows in memory."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from tables import classes_of, in_memory, mixed, numeric
from thread_communicator import cut, on_threads

from quickset.data.binning import bins as binning
from quickset.data.rows.source import Batches
from quickset.data.targets import Targets
from quickset.model.file import model_bytes
from quickset.runtime.errors import DataError
from quickset.training.checks import checked_settings
from quickset.training.fitting import cross_validate, fit_model
from quickset.training.rows.dataset import prepare
from quickset.training.rows.folds import make_folds
from quickset.training.session import FitControl

N = 1200
# The bounds of each worker's pieces: uneven, empty, of one row, and a worker with none.
LAYOUTS = [[[0, 100, 100, 1199, N]], [[0, 0], [0, 1, 90], [], [90, 700, N]]]
X, Y = mixed(N)
RNG = np.random.default_rng(0)
BINARY, THREE = classes_of(Y, 2), np.array(["low", "mid", "top"])[classes_of(Y, 3)]
ORDER = np.argsort(Y)
POSITIVE = np.exp(Y / 4)
WEIGHT = np.where(np.arange(N) < 100, 1.0, RNG.random(N) * (RNG.random(N) < 0.9))
OFFSET = RNG.normal(size=N) / 5
GROUPS = np.array([f"g{code}" for code in RNG.integers(50, size=N)])
TIMES = np.datetime64("2020-01-01") + RNG.integers(300, size=N)
HELD_X, HELD_Y = mixed(300, seed=5)
SPARSE = csr_array(np.where(RNG.random((N, 30)) < 0.05, RNG.normal(size=(N, 30)), 0))


def one_model(data, options, checkpoint):
    return [fit_model(data, options, FitControl(checkpoint)).model]


def fold_models(data, options, checkpoint):
    return cross_validate(data, options, make_folds(data, 3, 0)).models


def outcomes(rows, params, held=None, checkpoint=None, fit=one_model):
    """The models' bytes or the error in memory, then on each worker of each layout."""
    is_classes = np.asarray(rows.targets.target).dtype.kind != "f"
    task = "classification" if is_classes else "regression"
    options = checked_settings({"n_estimators": 6, "n_jobs": 1, **params}, task)

    def whole(communicator):
        data = prepare(rows, options, held, checkpoint)
        return [model_bytes(model) for model in fit(data, options, checkpoint)]

    def in_pieces(communicator, layout):
        own = cut(rows, layout[communicator.rank])
        bounds = {1: [[0, 7, 300]], 4: [[0, 50], [], [50, 300], []]}[communicator.size][
            communicator.rank
        ]
        validation = held and cut(held, bounds)
        data = prepare(own, options, validation, checkpoint, communicator)
        return [model_bytes(model) for model in fit(data, options, checkpoint)]

    results = on_threads(1, whole)
    for layout in LAYOUTS:
        results += on_threads(
            len(layout), lambda communicator, layout=layout: in_pieces(communicator, layout)
        )
    return results


def assert_same(*args, **kwargs):
    results = outcomes(*args, **kwargs)
    for result in results:
        if isinstance(result, Exception):
            raise result
    assert [result == results[0] for result in results] == [True] * len(results)


@pytest.mark.parametrize(
    "params",
    [
        {"loss": "squared_error", "subsample": 0.7, "max_features": 0.5},
        {"loss": "squared_error", "subsample": 0.3, "sampling": "gradient"},
        {"loss": "quantile", "quantile": 0.8, "subsample": 0.3, "sampling": "gradient"},
        {"loss": "absolute_error"},
        {"loss": "huber"},
        {"loss": "quantile", "quantile": [0.1, 0.9]},
        {"loss": "poisson"},
        {"loss": "gamma"},
        {"loss": "tweedie"},
        {"loss": lambda y, raw: (raw - y, 1.0)},
        {"max_leaves": 9, "monotonic_cst": {"a": 1}, "min_weight_leaf": 5.0},
        {"max_depth": None, "min_samples_leaf": 2, "low_memory": True, "max_bins": 600},
    ],
    ids=lambda params: "-".join(getattr(v, "__name__", str(v)) for v in params.values()),
)
def test_regression(params):
    assert_same(in_memory(X, POSITIVE), params)
    assert_same(in_memory(X, POSITIVE, WEIGHT, OFFSET), params)


def test_columns_sampled_for_each_tree():
    wide = np.random.default_rng(0).normal(size=(len(POSITIVE), 40))
    assert_same(in_memory(wide, POSITIVE + wide[:, 0]), {"max_features_per_tree": 0.3})


def test_exposure():
    counts = RNG.poisson(POSITIVE * WEIGHT).astype(float)
    assert_same(in_memory(X, counts, exposure=WEIGHT), {"loss": "poisson"})


@pytest.mark.parametrize("labels", [BINARY, THREE, BINARY > 0], ids=["two", "three", "truth"])
@pytest.mark.parametrize(
    "params",
    [{}, {"class_weight": "balanced"}, {"balance_classes": True, "max_after_balance_size": 0.6}],
    ids=["plain", "weighted", "balanced"],
)
def test_classes_that_some_workers_never_see(labels, params):
    sorted_rows = in_memory(X.iloc[ORDER], labels[ORDER])
    assert_same(sorted_rows, params | {"score_each_iteration": True})
    assert_same(in_memory(X, labels, WEIGHT), params)


def test_an_offset_for_each_class():
    assert_same(in_memory(X, THREE, offset=RNG.normal(size=(N, 3))), {})


def test_a_class_and_a_level_that_only_weightless_rows_have():
    frame, labels = X.assign(town=X.town.where(WEIGHT > 0, "gone")), np.where(WEIGHT, BINARY, 7)
    assert_same(in_memory(frame, labels, WEIGHT), {})


@pytest.mark.parametrize("metric", ["loss", "auc", "error"])
def test_early_stopping(metric):
    params = {"n_estimators": 40, "learning_rate": 0.9, "early_stopping_rounds": 2}
    held = in_memory(HELD_X, classes_of(HELD_Y, 2), WEIGHT[:300])
    assert_same(in_memory(X, BINARY), params | {"eval_metric": metric}, held)


@pytest.mark.parametrize("guide", [{}, {"group": GROUPS}, {"time": TIMES}], ids=list)
def test_folds(guide):
    rows = in_memory(X, THREE, WEIGHT, **guide)
    assert_same(rows, {"early_stopping_rounds": 2}, fit=fold_models)


@pytest.mark.parametrize("y", [Y, BINARY, THREE], ids=["numbers", "two", "three"])
def test_default_settings(y):
    assert_same(in_memory(X, y), {"n_estimators": "auto", "effort": 0.05})


def test_a_checkpoint():
    rows, options = in_memory(X, Y), checked_settings({"n_estimators": 3}, "regression")
    assert_same(rows, {}, checkpoint=fit_model(prepare(rows, options), options).model)


def test_sparse_rows():
    assert_same(in_memory(SPARSE, SPARSE @ np.arange(30.0)), {"min_samples_leaf": 3})


def test_the_bins_come_from_the_same_sample(monkeypatch):
    monkeypatch.setattr(binning, "SAMPLE_ROWS", 100)
    features, y = numeric(N)
    assert_same(in_memory(features.astype(np.float32), y, WEIGHT), {"max_bins": 8})


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_rows_enough_for_coarse_gradients_blocks_and_threads(task):
    frame, y = mixed(70_000, n_levels=400)
    y = classes_of(y, 2) if task == "classification" else with_values(y, [9], 1e6)
    rows = in_memory(frame, y, 1 + np.arange(70_000) % 3 / 7)
    options = checked_settings({"n_estimators": 3, "subsample": 0.8}, task)

    def fitted(communicator):
        own = cut(rows, [[0, 333], [333, 20_001, 70_000]][communicator.rank])
        data = prepare(own, options, communicator=communicator)
        return model_bytes(fit_model(data, options).model)

    assert set(on_threads(2, fitted)) == {
        model_bytes(fit_model(prepare(rows, options), options).model)
    }


def with_values(values, rows, value):
    changed = values.copy()
    changed[rows] = value
    return changed


@pytest.mark.parametrize(
    ("rows", "params", "message"),
    [
        (in_memory(X, with_values(Y, [5, 900], np.nan)), {}, "missing .* rows 5, 900 "),
        (in_memory(X, Y, with_values(WEIGHT, range(88, 99), -1)), {}, "91, 92 and 6 more"),
        (in_memory(X, Y, np.zeros(N)), {}, "weight or exposure is zero"),
        (in_memory(X, np.ones(N, int)), {}, "only one class"),
        (in_memory(X, with_values(POSITIVE, [1150], -1), WEIGHT + 1), {"loss": "gamma"}, "1150"),
    ],
)
def test_every_worker_raises_the_error_of_the_whole_table(rows, params, message):
    errors = outcomes(rows, params)
    assert {(type(error), str(error)) for error in errors} == {(DataError, str(errors[0]))}
    with pytest.raises(DataError, match=message):
        raise errors[0]


def test_a_value_that_one_worker_cannot_read_stops_all():
    errors = outcomes(in_memory(X, Y, with_values(WEIGHT.astype(object), [800], "heavy")), {})
    assert all(isinstance(error, DataError) and "heavy" in str(error) for error in errors)


@pytest.mark.parametrize("later", [N - 1, N + 1])
def test_rows_that_change_between_passes_are_refused(later):
    sizes, options = iter([N, N, later]), checked_settings({"n_estimators": 1}, "regression")

    def read():
        features, y = numeric(next(sizes))
        return [(features, Targets(y))]

    data = prepare(Batches(read), options)
    with pytest.raises(DataError, match="changed while"):
        fit_model(data, options)
