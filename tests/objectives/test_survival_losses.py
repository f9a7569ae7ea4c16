"""Survival's losses and metrics, against scikit-survival and SciPy."""

import numpy as np
import pytest
from scipy import optimize, stats

from quickset.data.targets import Targets
from quickset.objectives.metrics.censored import CensoredScores, kaplan_meier
from quickset.objectives.registry import objective_for
from quickset.runtime.communicator import ALONE

draw, N = np.random.default_rng(0), 300
RISK = draw.normal(size=N)
TIME = np.ceil(10 * draw.exponential(np.exp(-RISK)))  # with many ties
EVENT = draw.random(N) < 0.7
WEIGHT = draw.uniform(0.5, 2, N)
ROWS = Targets(TIME, event=EVENT * 1.0)
KIND = np.arange(N) % 4  # seen, then censored on the right, on the left and in an interval
BOUNDS = Targets(TIME * (KIND != 2), WEIGHT, upper=np.choose(KIND, [TIME, np.nan, TIME, 2 * TIME]))
NOISES = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}


def objective(loss, **params):
    return objective_for({"loss": loss, **params}, None, "survival")


def slope_along(loss, step, weight):
    return (loss.loss(RISK + step) - loss.loss(RISK - step)) * weight.sum() / 2


def test_cox_is_efrons_partial_likelihood():
    coxph = pytest.importorskip("sksurv.linear_model.coxph")
    theirs = coxph.CoxPHOptimizer(RISK[:, None], EVENT, TIME, np.zeros(1), "efron")
    found = objective("cox").couple(ROWS, ALONE).loss(RISK)
    assert found == pytest.approx(theirs.nlog_likelihood(np.ones(1)), rel=1e-12)


def test_coxs_gradient_is_that_of_its_weighted_loss():
    loss = objective("cox").couple(Targets(TIME, WEIGHT, event=ROWS.event), ALONE)
    step = 1e-5 * draw.normal(size=N)
    expected = slope_along(loss, step, WEIGHT)
    assert (WEIGHT * loss.derivatives(RISK)[0]) @ step == pytest.approx(expected, rel=1e-6)
    assert loss.loss(RISK + 900) == pytest.approx(loss.loss(RISK))
    assert np.isfinite(loss.derivatives(1000 * RISK)).all()


def test_the_baseline_concordance_and_brier_score_are_scikit_survivals():
    coxph = pytest.importorskip("sksurv.linear_model.coxph")
    from sksurv import metrics, nonparametric, util

    cox = objective("cox")
    cox = cox.knowing(cox.couple(ROWS, ALONE).learnt(RISK))
    times = np.unique(np.quantile(TIME[EVENT], np.linspace(0.1, 0.9, 17)))
    functions = coxph.BreslowEstimator().fit(RISK, EVENT, TIME).get_survival_function(RISK)
    curves = np.array([function(times) for function in functions])
    np.testing.assert_allclose(cox.survival(RISK, times), curves, rtol=1e-9)
    y = util.Surv.from_arrays(EVENT, TIME)
    found = CensoredScores(cox, ROWS, RISK, np.ones(N)).brier_scores().mean()
    assert found == pytest.approx(metrics.integrated_brier_score(y, y, curves, times))
    for risks in (RISK, np.round(RISK)):
        ordered, paired = CensoredScores(cox, ROWS, risks, np.ones(N)).pairs_as_earlier.sum(axis=1)
        assert ordered / paired == metrics.concordance_index_censored(EVENT, TIME, risks)[0]
    at, expected = nonparametric.kaplan_meier_estimator(EVENT, TIME)
    np.testing.assert_allclose(kaplan_meier(TIME, EVENT, np.ones(N), at), expected, atol=1e-14)


def test_intervals_are_compared_where_they_do_not_overlap():
    lower, upper, risks = BOUNDS.target, BOUNDS.upper_bounds, np.round(RISK)
    is_before = (upper[:, None] < lower) | ((upper[:, None] == lower) & (KIND != 0))
    pairs = is_before * np.outer(WEIGHT, WEIGHT)
    both = np.array([pairs * (1 + np.sign(risks[:, None] - risks)) / 2, pairs])
    found = CensoredScores(objective("aft"), BOUNDS, risks, WEIGHT)
    np.testing.assert_allclose(found.pairs_as_earlier, both.sum(axis=2), atol=1e-9)
    np.testing.assert_allclose(found.pairs_as_later(), both.sum(axis=1), atol=1e-9)


def scipys_loss(noise, scale):
    with np.errstate(divide="ignore"):
        a, b = np.log([BOUNDS.target, BOUNDS.upper_bounds])
    law = NOISES[noise](-RISK, scale)
    between = np.where(a + RISK > 0, law.sf(a) - law.sf(b), law.cdf(b) - law.cdf(a))
    return -np.average(np.log(np.where(KIND == 0, law.pdf(a), between)), weights=WEIGHT)


@pytest.mark.parametrize("noise", NOISES)
def test_aft_is_scipys_likelihood_with_its_gradient_and_best_scale(noise):
    loss = objective("aft", aft_distribution=noise, aft_scale=1.3).couple(BOUNDS, ALONE)
    assert loss.loss(RISK) == pytest.approx(scipys_loss(noise, 1.3), rel=1e-9)
    step = 1e-5 * draw.normal(size=N)
    expected = slope_along(loss, step, WEIGHT) * 1.3**2
    assert (WEIGHT * loss.derivatives(RISK)[0]) @ step == pytest.approx(expected, rel=1e-5)
    gradients, hessians = loss.derivatives(1e4 * RISK)
    assert np.isfinite(gradients).all()
    assert np.isfinite(hessians).all()
    assert (hessians >= 0).all()
    free = objective("aft", aft_distribution=noise).couple(BOUNDS, ALONE)
    best = optimize.minimize_scalar(lambda scale: scipys_loss(noise, scale), bounds=(1, 9)).x
    assert free.learnt(RISK)["scale"][0] == pytest.approx(best, rel=1e-4)
