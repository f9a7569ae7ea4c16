"""Plots of SHAP values: the shap package's, and our own."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from tables import classes_of, mixed

import quickset
from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.runtime.errors import ParameterError

matplotlib.use("Agg")
X, Y = mixed(120, n_levels=5)
X = X.assign(day=pd.date_range("2024-01-01", periods=120), flag=Y > 1)
X.loc[3, "day"] = None


@pytest.fixture(scope="module")
def model():
    return QuicksetRegressor(n_estimators=8).fit(X, Y)


SHAP_PLOTS = {
    "bar": lambda plots, e: plots.bar(e, show=False),
    "bar of a row": lambda plots, e: plots.bar(e[0], show=False),
    "beeswarm": lambda plots, e: plots.beeswarm(e, show=False),
    "violin": lambda plots, e: plots.violin(e, show=False),
    "heatmap": lambda plots, e: plots.heatmap(e, show=False),
    "waterfall": lambda plots, e: plots.waterfall(e[3], show=False),
    "scatter": lambda plots, e: plots.scatter(e[:, "a"], color=e, show=False),
    "scatter of levels": lambda plots, e: plots.scatter(e[:, "colour"], e[:, "town"], show=False),
    "scatter of dates": lambda plots, e: plots.scatter(e[:, "day"], show=False),
    "embedding": lambda plots, e: plots.embedding(0, e.values, e.feature_names, show=False),
    "groups": lambda plots, e: plots.group_difference(e.values, X.flag.to_numpy(), show=False),
    "force": lambda plots, e: plots.force(e[0], matplotlib=True, show=False),
    "decision": lambda plots, e: plots.decision(e.base_values[0], e.values, e.data, show=False),
}


@pytest.mark.parametrize("name", SHAP_PLOTS)
def test_shap_draws_the_explanation(model, name):
    import shap
    from matplotlib import pyplot

    SHAP_PLOTS[name](shap.plots, model.shap_explanation(X))
    assert any(axes.has_data() for axes in pyplot.gcf().axes)
    pyplot.close("all")


def test_an_explanation_of_classes_adds_up_and_is_named():
    model = QuicksetClassifier(n_estimators=3).fit(X, np.array(list("xyz"))[classes_of(Y, 3)])
    found = model.shap_explanation(X)
    np.testing.assert_allclose(found.values.sum(1) + found.base_values, model.decision_function(X))
    assert (list(found.output_names), found.feature_names) == (list("xyz"), list(X))
    assert found[..., 1].values.shape == X.shape
    assert found.display_data[:, 4].tolist() == X.town.tolist()
    (bars,) = quickset.plot(model.attributions(X), row=2, output="y").data
    assert bars.base + sum(bars.x) == pytest.approx(model.decision_function(X)[2, 1])
    with pytest.raises(ParameterError, match="output must be one of 'x', 'y', 'z'"):
        quickset.plot(model.attributions(X))


def test_our_plots_hold_the_values(model):
    found, values = model.attributions(X), model.explain(X)[:, :-1]
    swarm = quickset.plot(found)
    assert sorted(x for dots in swarm.data for x in dots.x) == sorted(values.ravel())
    assert swarm.layout.yaxis.ticktext[-1] == X.columns[np.abs(values).mean(0).argmax()]
    for place, name in enumerate(X):
        figure = quickset.plot(found, column=name)
        assert sorted(y for dots in figure.data for y in dots.y) == sorted(values[:, place])
    present, missing = quickset.plot(found, column="a").data
    assert (list(present.x), len(missing.y)) == (X.a.dropna().tolist(), X.a.isna().sum())
    assert "day = 2024-01-02" in quickset.plot(found, row=1).layout.yaxis.ticktext


def test_a_wide_waterfall_adds_up_and_its_names_stay_text():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 20))).add_prefix("<b>")
    model = QuicksetRegressor(n_estimators=20).fit(rows, rows.sum(axis=1))
    figure = quickset.plot(model.attributions(rows), row=-1)
    assert figure.data[0].base + sum(figure.data[0].x) == pytest.approx(model.predict(rows)[-1])
    assert figure.layout.yaxis.ticktext[0] == "5 more"
    assert "<b>" not in "".join(figure.layout.yaxis.ticktext)
