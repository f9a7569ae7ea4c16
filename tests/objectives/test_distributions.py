"""Whole distributions, against SciPy and against data drawn from each family."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import quickset
from quickset import QuicksetRegressor
from quickset.objectives.registry import DISTRIBUTIONS, objective_for
from quickset.runtime.errors import DataError, ParameterError

each_family = pytest.mark.parametrize("family", DISTRIBUTIONS)
SMALL = {"n_estimators": 20, "max_depth": 3}


def drawn(family, n_rows, seed=0):
    """The first column sets the mean, and the second the spread."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 3))
    mean, spread = np.exp(2 + X[:, 0]), np.exp(0.8 * X[:, 1] - 1)
    truth = {
        "normal": lambda: stats.norm(mean, 4 * spread),
        "student_t": lambda: stats.t(3, mean, 4 * spread),
        "log_normal": lambda: stats.lognorm(spread, scale=mean * np.exp(-(spread**2) / 2)),
        "gamma": lambda: stats.gamma(spread**-2, scale=mean * spread**2),
        "negative_binomial": lambda: stats.nbinom(1 / spread, 1 / (1 + mean * spread)),
    }[family]()
    return X, truth.rvs(random_state=rng) * 1.0, truth


def log_likelihoods(frozen, y):
    return (frozen.logpmf if hasattr(frozen.dist, "pmf") else frozen.logpdf)(y)


@each_family
def test_the_default_fit_finds_the_distribution(family):
    settings = {"distribution": family, "effort": 0.2, "derive_features": False}
    model, *_ = models = [  # one draw's share of the possible gain moves by 0.03
        QuicksetRegressor(**settings).fit(*drawn(family, 3000, seed)[:2]) for seed in (0, 2, 3)
    ]
    X, y, truth = drawn(family, 3000, seed=1)
    found = model.predict_distribution(X)
    objective, start = model.model_.objective, model.model_.intercept[:, None]
    constant, best = -objective.losses_at(y, start).mean(), log_likelihoods(truth, y).mean()
    reached = np.mean([log_likelihoods(each.predict_distribution(X), y) for each in models])
    assert reached > constant + 0.85 * (best - constant)
    np.testing.assert_allclose(found.mean(), model.predict(X))
    np.testing.assert_allclose(model.predict_interval(X, 0.8).T, found.interval(0.8))
    report = quickset.evaluate(model, X, response=y, effects=False)
    assert report.metrics["log_likelihood"] == pytest.approx(log_likelihoods(found, y).mean())
    assert 0.87 < report.metrics["coverage_90"] < 0.93
    calibration = report.tables["distribution"]
    np.testing.assert_allclose(calibration["actual"], calibration["expected"], atol=0.04)


@each_family
@pytest.mark.parametrize("spread", [0.001, 0.3, 1.5])
def test_likelihood_and_crps_agree_with_scipy(family, spread):
    objective = objective_for({"loss": "auto", "distribution": family}, None)
    parameters, y = np.array([[6.0, spread, 3.5]])[:, : objective.n_outputs], np.array([6.0])
    frozen = objective.frozen(parameters)
    assert -objective.deviances(y, parameters) == pytest.approx(log_likelihoods(frozen, y))
    if family == "negative_binomial":
        counts = np.arange(1000)
        expected = np.square(frozen.cdf(counts) - (counts >= 6)).sum()
    else:  # twice the pinball loss, over all levels

        def pinball(level):
            return ((frozen.ppf(level) >= y) - level) * (frozen.ppf(level) - y)

        levels = (np.arange(40_000) + 0.5) / 40_000
        expected = 2 * integrate.trapezoid(pinball(levels), levels)
    assert objective.crps(y, parameters)[0] == pytest.approx(expected, rel=2e-3)


def test_exposure_scales_the_mean_alone():
    X, y, _ = drawn("negative_binomial", 500)
    exposure, model = np.linspace(0.5, 2, 500), QuicksetRegressor(**SMALL)
    model.set_params(distribution="negative_binomial").fit(X, y, offset=np.log(exposure))
    expected = model.predict_parameters(X, offset=0) * [3, 1]
    found = model.fit(X, y, exposure=exposure).predict_parameters(X, exposure=3)
    np.testing.assert_allclose(found, expected)


def test_a_monotone_mean_leaves_the_spread_free():
    X, y, _ = drawn("normal", 2000)
    model = QuicksetRegressor(distribution="normal", n_estimators=60, monotonic_cst=[1, -1, 0])
    low, high = model.fit(X, y).predict_parameters([[0, -0.9, 0], [0, 0.9, 0]])
    assert high[0] <= low[0]
    assert high[1] > 2 * low[1]


@each_family
def test_a_target_that_trees_tell_exactly_keeps_a_spread(family):
    X = np.arange(400.0)[:, None] % 4
    model = QuicksetRegressor(distribution=family, n_estimators=200, learning_rate=1.0)
    parameters = model.fit(X, X[:, 0] + 1).predict_parameters(X[:4])
    np.testing.assert_allclose(parameters[:, 0], [1, 2, 3, 4], rtol=1e-3)
    assert (parameters[:, 1] > 1e-6).all()


def test_a_run_a_grid_and_a_checkpoint():
    X, y, _ = drawn("gamma", 600)
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=y)
    first = quickset.train(frame, "y", distribution="gamma", holdout_fraction=0.2, **SMALL)
    assert "Calibration of the distributions" in first.report._repr_html_()
    longer = quickset.train(frame, checkpoint=first.model, holdout_fraction=0.2)
    whole = QuicksetRegressor(distribution="gamma", n_estimators=40, max_depth=3)
    whole.fit(frame[list("abc")][:480], y[:480])
    np.testing.assert_array_equal(longer.model.raw_predict(frame), whole.raw_predict(frame))
    families = ["normal", "gamma"]
    board = quickset.grid(frame, "y", distribution=families, sort_by="log_likelihood", **SMALL)
    assert board.best.params["distribution"] == "gamma"
    with pytest.raises(ParameterError, match="checkpoint has distribution='gamma'"):
        QuicksetRegressor(distribution="log_normal").fit(
            frame[list("abc")], y, checkpoint=first.model
        )


def test_what_cannot_work_is_refused_by_name():
    X, y, _ = drawn("negative_binomial", 50)
    y = y + 1
    for name, value in (("loss", "huber"), ("prediction_intervals", True), ("shared_trees", True)):
        with pytest.raises(ParameterError, match=name):
            QuicksetRegressor(distribution="normal", **{name: value}).fit(X, y)
    with pytest.raises(ParameterError, match="no distribution"):
        QuicksetRegressor(**SMALL).fit(X, y).predict_distribution(X)
    with pytest.raises(DataError, match="always 3"):
        QuicksetRegressor(distribution="normal").fit(X, np.full(50, 3))
    for family, bad in (("gamma", 0), ("log_normal", -1), ("negative_binomial", 0.5)):
        y[7] = bad
        with pytest.raises(DataError, match="in rows 7 "):
            QuicksetRegressor(distribution=family).fit(X, y)
