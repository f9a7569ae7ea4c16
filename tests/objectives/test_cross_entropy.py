"""This loss is one file and one line of the registry, and works by every route."""

import subprocess
import sys

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, xlogy
from tables import numeric

import quickset
from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.runtime.errors import DataError

SMALL = {"loss": "cross_entropy", "n_estimators": 30, "max_depth": 3}


@pytest.fixture(scope="module")
def rows():
    X, signal = numeric(2000)
    return pd.DataFrame(X, columns=list("abcde")), expit(signal).round(2)


def test_on_zeros_and_ones_it_is_the_classifier(rows):
    X, y = rows[0][:1000], rows[1][:1000] > 0.5
    shares = QuicksetRegressor(**SMALL).fit(X, y * 1.0).predict(X)
    classifier = QuicksetClassifier(**SMALL | {"loss": "auto"}).fit(X, y)
    np.testing.assert_allclose(shares, classifier.predict_proba(X)[:, 1], atol=1e-9)


def test_it_agrees_with_lightgbm(rows):
    X, y = rows[0].round(1), rows[1]
    peer = lightgbm.LGBMRegressor(
        objective="cross_entropy", n_estimators=30, max_depth=3, reg_lambda=1, min_data_in_bin=1,
        min_child_samples=1, verbose=-1, n_jobs=1,
    )  # fmt: skip
    ours = QuicksetRegressor(**SMALL, min_samples_leaf=1).fit(X, y)
    np.testing.assert_allclose(ours.predict(X), peer.fit(X, y).predict(X), atol=1e-4)


def test_targets_outside_zero_to_one_are_named(rows):
    with pytest.raises(DataError, match=r"cross_entropy loss needs targets from 0 to 1.*rows 3 "):
        QuicksetRegressor(**SMALL).fit(rows[0][:5], [0, 0.5, 1, 1.5, 0])


@pytest.mark.parametrize("constant", [0.0, 1.0])
def test_targets_all_at_one_end_are_predicted(rows, constant):
    model = QuicksetRegressor(**SMALL).fit(rows[0], np.full(2000, constant))
    assert np.abs(model.predict(rows[0]) - constant).max() < 0.05


def test_the_command_line_and_the_report(rows, tmp_path):
    X, y = rows
    X.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    words = "train t.csv --response y --loss cross_entropy --n-estimators 30 --output m.qs"
    subprocess.run([sys.executable, "-m", "quickset", *words.split()], cwd=tmp_path, check=True)
    model = quickset.load(tmp_path / "m.qs")
    p = model.predict(X)
    deviance = 2 * np.mean(xlogy(y, y / p) + xlogy(1 - y, (1 - y) / (1 - p)))
    report = quickset.evaluate(model, tmp_path / "t.csv")
    assert (report.loss, report.main_metric) == ("cross_entropy", "deviance")
    assert report.metrics["deviance"] == pytest.approx(deviance)
