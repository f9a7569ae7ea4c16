"""`params_from("h2o")` against the page's algorithm and H2O's own reference results."""

import numpy as np
import pandas as pd
import pytest
from plain_boosting import Rules, h2o_page_probabilities, newton_scores
from sklearn.metrics import roc_auc_score
from tables import classes_of, numeric

from quickset import QuicksetClassifier, QuicksetRegressor, params_from
from quickset.runtime.errors import ParameterError

STUMP = {"ntrees": 1, "max_depth": 1, "min_rows": 1, "learn_rate": 1}


def classifier(**options):
    return QuicksetClassifier(**params_from("h2o", **options))


def regressor(**options):
    return QuicksetRegressor(**params_from("h2o", **options))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classification_follows_the_page(n_classes):
    X, y = numeric(200, 3, digits=1)
    y = classes_of(y + np.random.default_rng(9).normal(size=200), n_classes + 1) % n_classes
    model = classifier(ntrees=5, max_depth=2, learn_rate=0.3, score_each_iteration=True).fit(X, y)
    expected = h2o_page_probabilities(X, y, 5, 0.3, Rules(depth=2, min_rows=10))
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-9)
    errors = [(1 - 1 / n_classes) ** 2, np.mean((1 - expected[np.arange(200), y]) ** 2)]
    np.testing.assert_allclose(model.history_["training_mse"][[0, 5]], errors)


def test_regression_starts_from_the_mean():
    X, y = numeric(200, 3, digits=1)

    def derivatives(scores):
        return scores - y[:, None], np.ones_like(scores)

    expected = newton_scores(X, y.mean(), derivatives, 4, 0.1, Rules(5, 10))[:, 0]
    np.testing.assert_allclose(regressor(ntrees=4).fit(X, y).predict(X), expected, atol=1e-9)


def test_bernoulli_starts_from_the_log_odds_and_needs_two_classes():
    X, y = numeric(200)
    model = classifier(family="bernoulli", ntrees=1).fit(X, classes_of(y, 4) == 0)
    assert model.model_.intercept[0] == pytest.approx(np.log(1 / 3))
    with pytest.raises(ParameterError, match="bernoulli"):
        model.fit(X, classes_of(y, 3))


def test_nbins_is_the_number_of_bins():
    X, y = numeric(2000, 3)
    forest = regressor(nbins=5).fit(X[:, 2:], y).model_.forest
    assert len(set(forest.threshold[forest.feature == 0])) == 4


def best_stump_error(y, candidates):
    def error(left):
        return sum(part.var() * len(part) for part in (y[left], y[~left]) if len(part))

    return min(map(error, candidates)) / len(y)


@pytest.mark.parametrize(("n_levels", "nbins"), [(12, 12), (12, 4), (1500, 1500), (1500, 20)])
@pytest.mark.parametrize("has_spike", [False, True])
def test_factors_split_as_the_page_says(n_levels, nbins, has_spike):
    rng, codes = np.random.default_rng(0), np.arange(n_levels).repeat(2)
    bins = codes * nbins // n_levels
    y = rng.normal(size=n_levels)[codes] + (40 * (bins == 2) if has_spike else 9 * codes / n_levels)
    X = pd.DataFrame({"factor": [f"level {code:04}" for code in codes]})
    means = y[::2]
    for group_split, candidates in {
        True: [y <= mean for mean in means],
        False: [test for cut in range(nbins) for test in (bins <= cut, bins == cut)],
    }.items():
        model = regressor(nbins=nbins, group_split=group_split, **STUMP).fit(X, y)
        error = np.mean((model.predict(X) - y) ** 2)
        assert error == pytest.approx(best_stump_error(y, candidates), rel=1e-6)


def test_balancing_uses_the_ratio_of_class_shares():
    X, y = numeric(1000)
    model = classifier(ntrees=3, balance_classes=True).fit(X, np.arange(1000) % 10 == 0)
    assert model.model_.bias[0] == pytest.approx(np.log(1 / 9))
    regressor(ntrees=1, balance_classes=False, importance=True, seed=-1).fit(X, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ntree": 5}, "Did you mean 'ntrees'"),
        ({"ntrees": 0}, "ntrees: "),
        ({"learn_rate": 1.5}, "learn_rate: "),
        ({"nbins": 1}, "nbins: "),
        ({"family": "poisson"}, "family must be"),
        ({"n_folds": 5}, "quickset.train"),
    ],
)
def test_errors_name_the_option_as_it_was_spelt(options, message):
    with pytest.raises(ParameterError, match=message):
        params_from("h2o", **options)


def test_a_foreign_name_elsewhere_suggests_ours():
    for theirs, ours in {"ntrees": "n_estimators", "max_tree_depth": "max_depth"}.items():
        with pytest.raises(ParameterError, match=f"Quickset calls it '{ours}'"):
            QuicksetRegressor(**{theirs: 3})


def test_reference_manufacturing_stump(shared_data):
    data = pd.read_csv(shared_data / "reference" / "Mfgdata_gaussian_GBM_testing.csv")
    binned = regressor(**STUMP).fit(data[["a"]], data.dep)
    exact = regressor(**STUMP).set_params(max_bins=None).fit(data[["a"]], data.dep)
    errors = [np.mean((model.predict(data) - data.dep) ** 2) for model in (binned, exact)]
    assert errors[0] == pytest.approx(79152.1233, rel=1e-3)
    assert errors[1] <= 79152.1234


def test_reference_alphabet(shared_data):
    data = pd.read_csv(shared_data / "reference" / "alphabet_cattest.csv")
    model = classifier(family="bernoulli", **STUMP).fit(data[["X"]], data.y)
    probability = model.predict_proba(data)[:, 1]
    assert roc_auc_score(data.y, probability) == 1
    assert np.mean((probability - data.y) ** 2) == pytest.approx(0.0142093, abs=1e-6)


@pytest.mark.parametrize(
    ("file", "response"), [("reference/iris_wheader.csv", "class"), ("raw/prostate.csv", "CAPSULE")]
)
def test_reference_checkpoints(shared_data, file, response):
    X = pd.read_csv(shared_data / file)
    y = X.pop(response)
    resumed = classifier(ntrees=3).fit(X, y, checkpoint=classifier(ntrees=5).fit(X, y))
    whole = classifier(ntrees=8).fit(X, y)
    np.testing.assert_equal(resumed.model_.forest.arrays(), whole.model_.forest.arrays())


def test_reference_spam(shared_data):
    X = pd.read_parquet(shared_data / "spam.parquet")
    y = X.pop("target")
    model = classifier(ntrees=600).set_params(max_leaves=5).fit(X[:3065], y[:3065])
    assert 1 - model.score(X[3065:], y[3065:]) == pytest.approx(0.045, abs=0.006)
