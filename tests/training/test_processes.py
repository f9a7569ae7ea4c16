"""The same model on any threads and processor, and fits that survive forks and company."""

import hashlib
import multiprocessing
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from every_loss import CASES
from tables import mixed, numeric

from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.model.file import model_bytes
from quickset.runtime import threads

RECIPES = [
    ("squared_error", {"subsample": 0.7, "max_features": 0.6, "max_depth": 9}),
    ("binary", {"class_weight": "balanced", "calibration": "sigmoid", "threshold": "f1"}),
    ("multiclass", {"max_leaves": 12, "max_depth": None, "score_each_iteration": True}),
    ("tweedie", {"monotonic_cst": {"a": 1}, "min_weight_leaf": 50.0, "max_depth": 8}),
    ("quantiles", {"max_bins": None, "prediction_intervals": True}),
    ("binary", {"n_estimators": "auto", "effort": 0.05, "learning_rate": 1.0}),
]
AVX2_ONLY = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt",
}


def digest(recipe, n_jobs, n_rows=26_000):
    (name, options), (X, signal) = RECIPES[recipe], mixed(n_rows)
    model = CASES[name].model(**{"n_estimators": 3, "n_jobs": n_jobs} | options)
    weight = np.random.default_rng(0).uniform(0.5, 2, n_rows) if recipe % 2 else None
    model.fit(X, CASES[name].target(signal.round(6)).round(6), weight)
    return hashlib.sha256(model_bytes(model.model_)).hexdigest()


@pytest.fixture
def many_cores(monkeypatch):
    monkeypatch.setattr(threads, "available_cores", lambda: 16)


@pytest.mark.parametrize("recipe", range(len(RECIPES)))
def test_threads_never_change_the_file(recipe, many_cores):
    assert len({digest(recipe, n_jobs) for n_jobs in (1, 2, 7, 16)}) == 1


def test_threads_never_change_a_tiny_weighted_model(many_cores):
    X, y = numeric(200)
    model = QuicksetClassifier(n_estimators=20, class_weight={True: 3.7})
    fits = [model.set_params(n_jobs=n).fit(X[:, 2:3], y > 0).model_ for n in (1, 2, 7, 16)]
    assert len(set(map(model_bytes, fits))) == 1


@pytest.mark.skipif(platform.machine() != "x86_64", reason="AVX2 is an x86 feature")
def test_a_processor_with_only_avx2_trains_the_same_file():
    here = Path(__file__).parent
    script = "import test_processes as t; print(*(t.digest(r, 2, 5000) for r in (1, 2, 3)))"
    paths = {"PYTHONPATH": os.pathsep.join([str(here), str(here.parent), *sys.path])}
    found = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | AVX2_ONLY | paths
    )
    assert found.decode().split() == [digest(recipe, 2, 5000) for recipe in (1, 2, 3)]


def test_fits_in_several_threads_at_once(many_cores):
    expected = [digest(recipe, 1, 6000) for recipe in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda recipe: digest(recipe, 3, 6000), range(4))) == expected


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_child_fits_and_predicts_on_threads(many_cores):
    X, y = numeric(30_000)
    model = QuicksetRegressor(n_estimators=5, n_jobs=2)
    expected = model.fit(X, y).predict(X)

    def repeat():
        np.testing.assert_array_equal(model.predict(X), expected)
        np.testing.assert_array_equal(model.fit(X, y).predict(X), expected)

    child = multiprocessing.get_context("fork").Process(target=repeat)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_the_seed_decides_the_sample():
    X, y = numeric()
    model = QuicksetRegressor(n_estimators=3, subsample=0.5)
    runs = [model.set_params(random_state=s).fit(X, y).predict(X) for s in (0, 0, 1, None, None)]
    assert [np.array_equal(run, runs[0]) for run in runs] == [True, True, False, False, False]
    assert not np.array_equal(runs[3], runs[4])
