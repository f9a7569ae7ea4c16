"""One battery over every loss, and what is particular to each."""

import numpy as np
import pytest
from every_loss import CASES, DISTRIBUTIONS, LEVELS, each_loss, raw_of
from scipy.special import expit, softmax
from sklearn.metrics import r2_score
from tables import classes_of, mixed, numeric

import quickset
from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.runtime.errors import DataError, ParameterError

LOG_LOSSES = ["poisson", "gamma", "tweedie"]
CLASS_CASES = ["binary", "multiclass"]
BOUNDED_TARGETS = [*CLASS_CASES, "cross_entropy", "ordinal", "labels"]


def rows_for(case, n_rows=400):
    X, signal = numeric(n_rows, digits=1)
    rng = np.random.default_rng(1)
    return X, case.target(signal), rng.integers(1, 4, n_rows), 0.5 * rng.normal(size=n_rows)


@each_loss()
def test_derivatives_match_finite_differences(case):
    X, y, _, _ = rows_for(case, 101)
    step = 1e-4
    loss = case.model(n_estimators=1).fit(X, y).model_.objective
    scores = np.random.default_rng(2).normal(size=(len(y), loss.n_outputs))
    gradients, hessians = loss.derivatives_at(y, scores.T)
    for output, nudge in enumerate(step * np.eye(loss.n_outputs)):
        below, at, above = (case.loss(y, scores + sign * nudge) for sign in (-1, 0, 1))
        slope = (above - below) / (2 * step)
        if case.step_factor:
            rows = (scores[:, 1] > loss.settings[1]) & ((output < 2) | (scores[:, -1] > 0.4))
            slope *= 1 if output else case.step_factor(scores)
            np.testing.assert_allclose(gradients[output, rows], slope[rows], 1e-5, 1e-6)
            assert (hessians[output] >= np.abs(gradients[output]) * (output > 0)).all()
            continue
        np.testing.assert_allclose(gradients[output], slope, 1e-7, 1e-6)
        curvature = (above - 2 * at + below) / step**2 * (1.5 if loss.outputs_compete else 1)
        if case.has_shapes and output:
            assert (hessians[output] >= 0).all()
        elif loss.flat_hessian:
            assert (hessians[output] >= curvature - 1e-5).all()
        else:
            np.testing.assert_allclose(hessians[output], curvature, atol=1e-5)


@each_loss()
@pytest.mark.parametrize("has_offset", [False, True])
def test_the_intercept_is_optimal(case, has_offset):
    X, y, weight, offset = rows_for(case)
    weight = weight * 0.37
    if case is CASES["multiclass"]:
        offset = np.outer(offset, [2, 0, -1])
    model = case.model(n_estimators=1).fit(X, y, weight, offset=offset if has_offset else None)
    start = model.model_.intercept + has_offset * offset.reshape(len(y), -1)
    if case.has_shapes:
        start[:, 1:] = model.model_.intercept[1:]
    best = weight @ case.loss(y, start)
    nudges = np.eye(start.shape[1])[: 2 if case is CASES["student_t"] else None]  # df starts at 5
    for nudge in np.concatenate([nudges, -nudges]):
        assert weight @ case.loss(y, start + 1e-4 * nudge) >= best - 1e-12


@each_loss("targets")
def test_the_history_is_the_loss_of_the_predictions(case):
    X, y, weight, offset = rows_for(case)
    fitted, held = slice(300), slice(300, None)
    parts = [
        {"X": X[rows], "y": y[rows], "sample_weight": weight[rows], "offset": offset[rows]}
        for rows in (fitted, held)
    ]
    model = case.model(subsample=0.8).fit(**parts[0], eval_set=parts[1])
    for name, rows in (("training_loss", fitted), ("validation_loss", held)):
        for count in (3, 8):
            losses = case.loss(
                y[rows], raw_of(model, X[rows], n_iterations=count, offset=offset[rows])
            )
            expected = case.reported * np.average(losses, weights=weight[rows])
            assert model.history_[name][count] == pytest.approx(expected, rel=1e-9)
    assert (np.diff(model.history_["training_loss"])[1:] < 0).all()


@each_loss()
def test_a_weight_is_so_many_copies(case):
    X, y, weight, offset = rows_for(case)
    model = case.model(min_samples_leaf=1, min_weight_leaf=25)
    weighted = raw_of(model.fit(X, y, weight, offset=offset), X, offset=0)
    model.fit(X.repeat(weight, axis=0), y.repeat(weight, axis=0), offset=offset.repeat(weight))
    np.testing.assert_allclose(raw_of(model, X, offset=0), weighted, atol=1e-8)


@each_loss()
def test_weight_zero_is_deletion(case):
    X, signal = mixed(500)
    y, weight = case.target(signal), np.random.default_rng(0).integers(3, size=500) * 0.7
    model, kept = case.model(subsample=0.7, max_bins=20), weight > 0
    expected = raw_of(model.fit(X[kept], y[kept], weight[kept]), X)
    np.testing.assert_array_equal(raw_of(model.fit(X, y, weight), X), expected)


@each_loss()
@pytest.mark.parametrize("scale", [1 / 6000, 1e20])
def test_the_scale_of_the_weights_does_not_matter(case, scale):
    X, y, weight, _ = rows_for(case, 6000)
    losses = [
        case.loss(y, raw_of(case.model().fit(X, y, weight * factor), X)).mean()
        for factor in (0.37, scale)
    ]
    assert losses[1] == pytest.approx(losses[0], rel=0.02)


@each_loss(*BOUNDED_TARGETS, "negative_binomial")
@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_scale_of_the_target_does_not_matter(case, scale):
    X, y, _, _ = rows_for(case, 6000)
    model = case.model(huber_delta="auto")
    expected = model.fit(X, y).predict(X)
    assert r2_score(expected, model.fit(X, y * scale).predict(X) / scale) > 0.95


@each_loss(*BOUNDED_TARGETS, *LOG_LOSSES, "log_normal", "gamma_distribution", "negative_binomial")
def test_a_target_far_from_zero_is_learned_as_usual(case):
    X, y, _, _ = rows_for(case, 6000)
    expected = case.model().fit(X, y).predict(X)
    assert r2_score(expected, case.model().fit(X, y + 1e9).predict(X) - 1e9) > 0.99


@each_loss(*BOUNDED_TARGETS, "quantiles")
def test_one_huge_target_costs_no_more_than_with_precise_sums(case):
    X, y, _, _ = rows_for(case, 5000)
    y[0], options = 1e9, {"n_estimators": 100, "learning_rate": 0.3, "max_depth": 5}
    packed, precise = (
        np.median(case.loss(y, raw_of(case.model(max_bins=bins, **options).fit(X, y), X)))
        for bins in (255, None)
    )
    assert packed < (precise + 0.1 if case.step_factor else 1.25 * precise)


@each_loss(
    *BOUNDED_TARGETS,
    "squared_error",
    "poisson",
    "tweedie",
    "targets",
    *(DISTRIBUTIONS.keys() - {"student_t"}),
)
def test_one_huge_target_spares_the_other_rows_under_a_robust_loss(case):
    X, y, _, _ = rows_for(case, 5000)
    model, errors = case.model(n_estimators=120, learning_rate=0.3, max_depth=5), []
    for first in (y[0], 1e9):
        y[0] = first
        errors.append(np.median(case.loss(y, raw_of(model.fit(X, y), X))))
    assert errors[1] < (errors[0] + 0.3 if case.step_factor else 2 * errors[0])


@pytest.mark.parametrize(("loss", "bad"), [("poisson", -1), ("gamma", 0), ("tweedie", -0.1)])
def test_targets_out_of_range_are_named(loss, bad):
    X, y, weight = numeric(30)[0], np.ones(30), np.ones(30)
    y[[2, 7, 11]], weight[:3] = bad, 0
    with pytest.raises(DataError, match=f"{loss} loss needs targets.* rows 7, 11 "):
        QuicksetRegressor(loss=loss).fit(X, y, weight)
    with pytest.raises(DataError, match="rows 'validation 2', 'validation 7'"):
        QuicksetRegressor(loss=loss).fit(X, np.ones(30), eval_set=(X, y))


def test_claims_without_exposure_are_named_and_idle_policies_dropped():
    X, y, _, _ = rows_for(CASES["poisson"])
    model, exposure = CASES["poisson"].model(), np.where(y == 0, np.arange(400) % 2, 0.5)
    kept = exposure > 0
    expected = model.fit(X[kept], y[kept], exposure=exposure[kept]).predict(X, exposure=exposure)
    found = model.fit(X, y, exposure=exposure).predict(X, exposure=exposure)
    np.testing.assert_array_equal(found, expected)
    assert (found[~kept] == 0).all()
    y[5], exposure[5] = 1, 0
    with pytest.raises(DataError, match="but the target is not, in rows 5 "):
        model.fit(X, y, exposure=exposure)


def test_exposure_is_an_offset_and_is_never_forgotten(tmp_path):
    X, y, _, offset = rows_for(CASES["poisson"])
    model = CASES["poisson"].model()
    rates = model.fit(X, y, offset=offset).predict(X, offset=0)
    model.fit(X, y, exposure=np.exp(offset)).save(tmp_path / "m.qs")
    loaded = quickset.load(tmp_path / "m.qs")
    np.testing.assert_allclose(loaded.predict(X, exposure=2), 2 * rates)
    np.testing.assert_allclose(
        loaded.explain(X, exposure=2).sum(axis=1), np.log(2 * rates), atol=1e-9
    )
    with pytest.raises(DataError, match="exposure=1 asks for the rate"):
        loaded.predict(X)
    with pytest.raises(ParameterError, match="Exposure needs the poisson"):
        QuicksetRegressor().fit(X, y, exposure=np.exp(offset))


@pytest.mark.parametrize("name", LOG_LOSSES)
def test_predictions_add_up_to_the_targets_after_every_round(name):
    X, y, weight, offset = rows_for(CASES[name], 2000)
    y, exposure = y * np.random.default_rng(3).lognormal(size=len(y)), np.exp(offset)
    model = CASES[name].model(subsample=0.5, max_depth=6)
    model.fit(X, y, weight, exposure=exposure, eval_set={"X": X, "y": 9 * y, "exposure": exposure})
    totals = [weight @ stage for stage in model.staged_predict(X, exposure=exposure)]
    np.testing.assert_allclose(totals, weight @ y, rtol=1e-9)
    model.set_params(match_totals=False).fit(X, y, weight, exposure=exposure)
    assert weight @ model.predict(X, exposure=exposure) != pytest.approx(weight @ y, rel=1e-5)


@pytest.mark.parametrize("name", LOG_LOSSES)
def test_a_default_fit_adds_up_too(name):
    X, y, _, offset = rows_for(CASES[name], 2000)
    y, exposure = y * np.random.default_rng(3).lognormal(size=len(y)), np.exp(offset)
    model = QuicksetRegressor(effort=0.2, **CASES[name].params).fit(X, y, exposure=exposure)
    assert model.predict(X, exposure=exposure).sum() == pytest.approx(y.sum(), rel=0.01)


@pytest.mark.parametrize("name", LOG_LOSSES)
def test_huge_uneven_weights_cannot_make_predictions_astronomical(name):
    X, y, _, _ = rows_for(CASES[name])
    weight = 10.0 ** np.random.default_rng(0).uniform(0, 18, len(y))
    for rounds in (1, 30):
        model = CASES[name].model(n_estimators=rounds, learning_rate=1.0, min_samples_leaf=1)
        assert model.fit(X, y, weight).predict(X).max() < 100 * y.max()


def test_quantiles_never_cross_and_have_their_coverage():
    def spreading(seed):
        rng = np.random.default_rng(seed)
        X = rng.uniform(-1, 1, (8000, 3))
        return X, 3 * X[:, 0] + np.exp(X[:, 1]) * rng.standard_t(3, len(X))

    X, y = spreading(1)
    predicted = CASES["quantiles"].model(n_estimators=60).fit(*spreading(0)).predict(X)
    for rows in (X[:, 1] < 0, X[:, 1] > 0):
        np.testing.assert_allclose((y[:, None] <= predicted)[rows].mean(axis=0), LEVELS, atol=0.03)
    close = QuicksetRegressor(loss="quantile", quantile=[0.49, 0.5, 0.51], n_estimators=30)
    close.fit(X[:200], y[:200])
    assert (np.diff(close.raw_predict(X)) < 0).any()
    assert all((np.diff(stage) >= 0).all() for stage in close.staged_predict(X))


@pytest.mark.parametrize("levels", [0, 1.0, [], [0.9, 0.1], [0.5, 0.5], ["a"]])
def test_bad_quantile_levels_are_refused(levels):
    with pytest.raises(ParameterError, match="quantile must be"):
        QuicksetRegressor(loss="quantile", quantile=levels).fit(*numeric(30))


def own_softmax(y, scores):
    p = softmax(scores, axis=1)
    return p - np.eye(3)[y], 1.5 * p * (1 - p)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("squared_error", lambda y, f: (f - y, 1.0)),
        ("binary", lambda y, f: (expit(f) - y, expit(f) * expit(-f))),
        ("multiclass", own_softmax),
    ],
)
def test_a_custom_loss_equals_the_built_in_one(name, function, tmp_path):
    case = CASES[name]
    X, y, weight, offset = rows_for(case)
    options = {"subsample": 0.8, "min_samples_leaf": 15}
    expected = raw_of(case.model(**options).fit(X, y, weight, offset=offset), X, offset=0)
    case.model(loss=function, **options).fit(X, y, weight, offset=offset).save(tmp_path / "m.qs")
    loaded = quickset.load(tmp_path / "m.qs")
    np.testing.assert_allclose(raw_of(loaded, X, offset=0), expected, atol=1e-8)
    with pytest.raises(ParameterError, match="set loss again"):
        loaded.fit(X, y)


def test_a_default_fit_sizes_itself_by_the_custom_loss():
    def cautious(y, f):
        cost = np.where(f < y, 50.0, 1.0)
        return cost * (f - y), cost

    X, y = numeric(1000)
    predicted = QuicksetRegressor(loss=cautious, effort=0.1).fit(X, y).predict(X)
    assert np.mean(predicted > y) > 0.7
    assert np.corrcoef(predicted, y)[0, 1] > 0.85


def test_early_stopping_follows_a_custom_loss():
    case, (X, signal) = CASES["poisson"], numeric(600)
    y = np.random.default_rng(0).poisson(np.exp(signal / 3))
    model = case.model(loss=lambda y, f: (np.exp(f) - y, np.exp(f)), early_stopping_rounds=5)
    model.set_params(n_estimators=500).fit(X[:300], y[:300], eval_set=(X[300:], y[300:]))
    losses = [case.loss(y[300:], stage).mean() for stage in model.staged_predict(X[300:])]
    followed = model.history_["validation_metric"][1:]
    np.testing.assert_allclose(followed - followed[0], losses - losses[0], atol=1e-3)
    assert 5 < model.n_estimators_ < 200


@pytest.mark.parametrize(
    "function",
    [
        lambda y, f: f - y,
        lambda y, f: None,
        lambda y, f: ((f - y)[1:], 1.0),
        lambda y, f: (f * np.nan, 1.0),
        lambda y, f: (f - y, -1.0),
    ],
)
def test_a_faulty_custom_loss_is_named(function):
    with pytest.raises(ParameterError, match="loss must return"):
        QuicksetRegressor(loss=function, n_estimators=2).fit(*numeric(30))


def test_a_loss_of_the_other_task_is_refused():
    X, y = numeric(30)
    with pytest.raises(ParameterError, match="does not apply to classification"):
        QuicksetClassifier(loss="poisson").fit(X, classes_of(y, 2))
    with pytest.raises(ParameterError, match="does not apply to regression"):
        QuicksetRegressor(loss="log_loss").fit(X, y)
