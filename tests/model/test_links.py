from dataclasses import replace

import numpy as np
import pytest
from random_models import random_model
from scipy.special import expit, softmax

from quickset.model.prediction import label_codes, predictions

SIZES = [0, 1, 7, 31, 32, 33, 1000]


def scores(n_rows, width, scale=30):
    return np.random.default_rng(n_rows).normal(scale=scale, size=(n_rows, width))


@pytest.mark.parametrize("n_rows", SIZES)
def test_both_probabilities_keep_their_relative_precision(n_rows):
    raw = scores(n_rows, 1, scale=100)
    found = predictions(random_model(0, link="logit"), raw)
    np.testing.assert_allclose(found, expit(raw * [-1, 1]), rtol=1e-14)


@pytest.mark.parametrize("n_rows", SIZES)
@pytest.mark.parametrize("width", [3, 8, 26, 1000])
def test_softmax_equals_scipy(n_rows, width):
    model = random_model(0, link="softmax", n_outputs=width, n_iterations=0)
    raw = scores(n_rows, width) + 5000
    found = predictions(model, raw)
    np.testing.assert_allclose(found, softmax(raw, axis=1), rtol=1e-14)
    np.testing.assert_array_equal(predictions(model, raw[-1:]), found[-1:])


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize(
    ("link", "function"),
    [("identity", np.positive), ("log", np.exp), ("logit", expit), ("sorted", np.sort)],
)
def test_a_regression_gives_one_prediction_for_each_output(link, function, width):
    model = replace(random_model(0, link=link, n_outputs=width), classes=None)
    raw = scores(70, width)
    expected = function(raw)[:, 0] if width == 1 else function(raw)
    found = predictions(model, np.asfortranarray(raw))
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=1e-14)


@pytest.mark.parametrize("link", ["log", "logit", "softmax"])
def test_threads_and_batches_change_nothing(link):
    model = random_model(0, link=link)
    raw = scores(150_001, model.n_outputs)
    pieces = [predictions(model, part) for part in np.array_split(raw, 99)]
    np.testing.assert_array_equal(predictions(model, raw, n_jobs=2), np.concatenate(pieces))


def test_extreme_scores_give_certainty_not_nan():
    raw = np.array([[-np.inf], [-1e9], [0.0], [1e9], [np.inf]])
    expected = [[1, 0], [1, 0], [0.5, 0.5], [0, 1], [0, 1]]
    np.testing.assert_array_equal(predictions(random_model(0, link="logit"), raw), expected)
    np.testing.assert_array_equal(predictions(random_model(0, link="log"), raw[:3]), [0, 0, 1])


def test_calibration_comes_before_the_link_and_leaves_the_scores_alone():
    model, raw = random_model(0, link="logit", calibrated=True), scores(50, 1, scale=2)
    knots = model.calibration
    expected = expit(np.interp(raw[:, 0], knots.scores, knots.calibrated))
    np.testing.assert_allclose(predictions(model, raw)[:, 1], expected, rtol=1e-14)
    np.testing.assert_array_equal(raw, scores(50, 1, scale=2))


def test_the_second_class_wins_from_the_threshold_up():
    model = replace(random_model(0, link="logit"), threshold=0.25)
    probabilities = np.array([[0.8, 0.2], [0.75, 0.25], [0.1, 0.9]])
    assert label_codes(model, probabilities).tolist() == [0, 1, 1]


def test_labels_follow_their_weights_and_the_first_wins_ties():
    model = random_model(0, link="softmax", n_outputs=3)
    probabilities = np.array([[0.2, 0.4, 0.4], [0.6, 0.3, 0.1]])
    assert label_codes(model, probabilities).tolist() == [1, 0]
    weighted = replace(model, label_weights=np.array([1.0, 1.0, 10.0]))
    assert label_codes(weighted, probabilities).tolist() == [2, 2]
