"""Class weights and resampling change what is learned, but not what a probability means."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, recall_score
from tables import numeric

from quickset import QuicksetClassifier
from quickset.runtime.errors import ParameterError

SHALLOW = {"n_estimators": 40, "max_depth": 2, "min_samples_leaf": 100}
REBALANCINGS = [
    {"class_weight": "balanced"},
    {"class_weight": {1: 99}},
    {"balance_classes": True},
    {"balance_classes": True, "max_after_balance_size": 0.3},
    {"balance_classes": True, "class_sampling_factors": [0.1, 1]},
    {"balance_classes": True, "class_weight": [1, 3], "initial_score": "even"},
]


def rare(seed, n_rows=20_000):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 2)).round(1)
    return X, (rng.random(n_rows) < expit(2 * X[:, 0] - 4.5)) * 1


@pytest.mark.parametrize("options", REBALANCINGS)
def test_probabilities_return_to_the_true_priors(options):
    (X, y), (new, truth) = rare(0), rare(1)
    model = QuicksetClassifier(**SHALLOW, **options).fit(X, y, eval_set=(new, truth))
    assert model.predict_proba(new)[:, 1].mean() == pytest.approx(y.mean(), rel=0.1)
    for name, rows, labels in (("training_loss", X, y), ("validation_loss", new, truth)):
        assert model.history_[name][-1] == pytest.approx(
            log_loss(labels, model.predict_proba(rows))
        )


@pytest.mark.parametrize("options", REBALANCINGS[::2])
def test_a_default_fit_returns_to_the_true_priors(options):
    X, y = rare(0)
    model = QuicksetClassifier(effort=0.05, **options).fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.15)


@pytest.mark.parametrize("rare_label", [0, 1])
@pytest.mark.parametrize("options", REBALANCINGS[::2])
def test_deep_trees_on_noise_do_not_shrink_the_rare_class(options, rare_label):
    X, y = rare(0, 8000)
    X = np.column_stack([X, numeric(8000)[0]])
    model = QuicksetClassifier(n_estimators=60, **options).fit(X, y == rare_label)
    assert model.predict_proba(X)[:, rare_label].mean() == pytest.approx(y.mean(), rel=0.05)


@pytest.mark.parametrize("options", REBALANCINGS[::2])
def test_a_separable_rare_class_becomes_certain(options):
    X = numeric(5000, digits=1)[0]
    y = (X[:, 0] > 1) & (X[:, 1] > 1.3)
    model = QuicksetClassifier(n_estimators=100, **options).fit(X, y)
    assert model.predict_proba(X[y])[:, 1].min() > 0.8
    assert model.score(X, y) > 0.99


def test_class_weights_move_labels_as_sample_weights_do():
    X, y = rare(0)
    by_class = QuicksetClassifier(class_weight={1: 50}, match_totals=False, **SHALLOW).fit(X, y)
    by_row = QuicksetClassifier(**SHALLOW).fit(X, y, np.where(y, 50, 1))
    np.testing.assert_array_equal(by_class.predict(X), by_row.predict(X))
    assert recall_score(y, by_class.predict(X)) > 0.6
    assert by_row.predict_proba(X)[:, 1].mean() > 10 * y.mean()


def test_three_named_classes():
    X, signal = numeric(6000, digits=0)
    noise = 3 * np.random.default_rng(5).normal(size=6000)
    y = np.array(["low", "mid", "top"])[np.digitize(signal + noise, [3, 6])]
    shares = np.unique(y, return_counts=True)[1] / len(y)
    recalls = []
    for options in ({"balance_classes": True}, {"class_weight": {"top": 20, "mid": 4}}):
        model = QuicksetClassifier(**SHALLOW, **options).fit(X, y)
        np.testing.assert_allclose(model.predict_proba(X).mean(axis=0), shares, rtol=0.15)
        recalls.append(np.mean(model.predict(X[y == "top"]) == "top"))
    assert recalls[0] < 0.3 < 0.5 < recalls[1]


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({}, 1800),
        ({"max_after_balance_size": 0.5}, 500),
        ({"class_sampling_factors": [0.5, 2.5]}, 700),
        ({"class_sampling_factors": [2, 2], "max_after_balance_size": 1.2}, 1200),
    ],
)
def test_the_resampled_size(options, size):
    X, y = numeric(1000)[0], np.arange(1000) % 10 == 0
    model = QuicksetClassifier(n_estimators=1, balance_classes=True, **options).fit(X, y)
    assert model.model_.forest.cover[0] == pytest.approx(size, abs=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_weight": {2: 3}}, "names 2; the classes are 0, 1"),
        ({"class_weight": {1: -3}}, "above 0"),
        ({"balance_classes": True, "class_sampling_factors": [1, 2, 3]}, "each of the 2 classes"),
    ],
)
def test_bad_weights_and_factors_are_named(options, message):
    with pytest.raises(ParameterError, match=message):
        QuicksetClassifier(n_estimators=1, **options).fit(*rare(0, 500))


@pytest.mark.parametrize("how", [{"class_weight": "balanced"}, {"balance_classes": True}])
@pytest.mark.parametrize("size", [{"n_estimators": 100}, {"effort": 0.3}])
def test_a_rare_third_class_keeps_its_share(how, size):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(24000, 6))
    y = (np.c_[0 * X[:, 0], X[:, 0], X[:, 1] - 4] + rng.gumbel(size=(24000, 3))).argmax(axis=1)
    model = QuicksetClassifier(**how, **size).fit(X[:4000], y[:4000])
    shares = model.predict_proba(X[4000:]).mean(axis=0)
    np.testing.assert_allclose(shares, np.bincount(y[:4000]) / 4000, rtol=0.25)
