"""Java and C give a survival model's curves and median times."""

import ctypes

import numpy as np
import pytest
from export_runners import C, Java, Refused
from tables import numeric

from quickset import QuicksetSurvival

X, SIGNAL = numeric(300)
Y = {"time": np.exp(SIGNAL).round(2) + 0.01, "event": SIGNAL < 1}
# At, between and beyond the events of training, and far into both tails.
TIMES = np.r_[0, Y["time"][:20], np.geomspace(1e-4, 1e4, 80), np.inf]
NOISES = [{"loss": "aft", "aft_distribution": name} for name in ("normal", "logistic", "extreme")]


@pytest.mark.parametrize("params", [{"loss": "cox"}, *NOISES], ids=str)
def test_curves_and_median_times_are_pythons(params, tmp_path):
    model = QuicksetSurvival(n_estimators=30, **params).fit(X, Y)
    risks = model.predict(X[:40]).tolist()
    java, c = Java(model.model_, tmp_path), C(model.model_, tmp_path)

    def in_c(name, *numbers):
        c.function(name).restype = ctypes.c_double
        return c.function(name)(*map(ctypes.c_double, numbers))

    for curves in (
        java.each("survival", [[risk, TIMES] for risk in risks]),
        [[in_c("survival", risk, time) for time in TIMES] for risk in risks],
    ):
        np.testing.assert_allclose(curves, model.predict_survival(X[:40], TIMES), 1e-11, 1e-300)
    for medians in (
        java.each("medianTime", [[risk] for risk in risks]),
        [in_c("median_time", risk) for risk in risks],
    ):
        np.testing.assert_allclose(medians, model.predict_median_time(X[:40]), 1e-12)
    with pytest.raises(Refused, match="at least 0"):
        java.call("survival", 0.0, np.array([-1.0]))
    assert np.isnan(in_c("survival", 0, -1))


def test_a_model_cut_short_exports_its_risks_alone(tmp_path):
    model = QuicksetSurvival(n_estimators=5).fit(X, Y).model_.head(2)
    assert "medianTime" not in Java(model, tmp_path).path.read_text()
    assert "median_time" not in C(model, tmp_path).header.read_text()
