"""`params_from("onedal")` against oneDAL itself."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from plain_boosting import Rules, newton_scores, softmax
from tables import classes_of, numeric

from quickset import QuicksetClassifier, QuicksetRegressor, params_from
from quickset.model.file import model_bytes
from quickset.runtime.errors import DataError, ParameterError


def ours(n_classes=0, **options):
    if n_classes:
        return QuicksetClassifier(**params_from("onedal", nClasses=n_classes, **options))
    return QuicksetRegressor(**params_from("onedal", **options))


def theirs(X, y, new, n_classes, **options):
    daal4py = pytest.importorskip("daal4py")
    daal4py.daalinit(1)
    y = y[:, None].astype(float)
    if not n_classes:
        model = daal4py.gbt_regression_training(**options).compute(X, y).model
        return daal4py.gbt_regression_prediction().compute(new, model).prediction[:, 0]
    model = daal4py.gbt_classification_training(n_classes, **options).compute(X, y).model
    wanted = {"resultsToEvaluate": "computeClassProbabilities"}
    return (
        daal4py.gbt_classification_prediction(n_classes, **wanted).compute(new, model).probabilities
    )


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"maxTreeDepth": 3},
        {"maxTreeDepth": 3, "shrinkage": 0.8},
        {"maxTreeDepth": 3, "minObservationsInLeafNode": 25},
        {"maxTreeDepth": 0, "minSplitLoss": 3.0, "minObservationsInLeafNode": 12},
        {"maxTreeDepth": 2, "memorySavingMode": True},
    ],
)
def test_exact_splits_agree(n_classes, options):
    X, y = numeric(700, 4)
    X = X.astype(np.float32).astype(float)  # oneDAL keeps its thresholds in float32
    y = classes_of(y + np.random.default_rng(9).normal(size=700), n_classes) if n_classes else y
    options = options | {"splitMethod": "exact", "maxIterations": 6, "fptype": "double"}
    model = ours(n_classes, **options).fit(X, y)
    found = model.predict_proba(X) if n_classes else model.predict(X)
    np.testing.assert_allclose(found, theirs(X, y, X, n_classes, **options), atol=1e-5)


@pytest.mark.parametrize("penalty", [0.0, 7.5])
def test_lambda_follows_the_formulas(penalty):
    """Against brute force, since daal4py does not pass `lambda_` on to oneDAL."""
    X, y = numeric(150, 3)
    y = classes_of(y + np.random.default_rng(9).normal(size=150), 3)

    def derivatives(scores):
        p = softmax(scores)
        return p - np.eye(3)[y], 2 * p * (1 - p)

    expected = newton_scores(X, np.zeros(3), derivatives, 3, 0.3, Rules(2, 5, penalty))
    model = ours(3, splitMethod="exact", maxIterations=3, maxTreeDepth=2, lambda_=penalty)
    np.testing.assert_allclose(model.fit(X, y).decision_function(X), expected, atol=1e-6)


def test_the_defaults_are_onedals_on_new_rows_too():
    X, y = numeric(600, 3)
    X, new = (values.astype(np.float32).astype(float) for values in (X, numeric(300, 3, seed=1)[0]))
    model = ours(splitMethod="exact").fit(X, y)
    assert model.n_estimators_ == 50
    np.testing.assert_allclose(model.predict(X), theirs(X, y, X, 0, splitMethod="exact"), atol=1e-4)
    shallow = {"splitMethod": "exact", "maxTreeDepth": 2}
    found = ours(**shallow).fit(X, y).predict(new)
    np.testing.assert_allclose(found, theirs(X, y, new, 0, **shallow), atol=1e-4)


def test_binned_splits_are_as_accurate():
    (X, y), (new, truth) = numeric(6000), numeric(6000, seed=1)
    errors = [
        np.mean((predicted - truth) ** 2)
        for predicted in (ours().fit(X, y).predict(new), theirs(X, y, new, 0))
    ]
    assert errors[0] < 1.05 * errors[1]


def test_bins_have_their_number_and_size():
    X, y = numeric(1000, 3)
    for options, n_bins in (({"maxBins": 8}, 8), ({"minBinSize": 250}, 4)):
        forest = ours(**options).fit(X[:, 2:], y).model_.forest
        edges = np.unique(forest.threshold[forest.feature == 0])
        assert np.bincount(np.searchsorted(edges, X[:, 2])).tolist() == [1000 // n_bins] * n_bins


def test_exact_splits_see_every_value_of_many_rows():
    x = np.random.default_rng(0).permutation(200_000)[:, None] * 1.0
    model = ours(splitMethod="exact", maxIterations=1, maxTreeDepth=1).fit(x, x[:, 0] > 123_456)
    assert model.model_.forest.threshold[0] == 123_456


def test_a_round_shares_its_rows_and_each_node_draws_its_features():
    X, y = numeric(4000, 6)
    options = {"observationsPerTreeFraction": 0.25, "featuresPerNode": 1, "maxIterations": 20}
    forest = ours(3, **options).fit(X, classes_of(y, 3)).model_.forest
    drawn = forest.rows[forest.tree_starts[:-1]].reshape(20, 3)
    assert (drawn == drawn[:, :1]).all()
    assert drawn.mean() == pytest.approx(1000, rel=0.02)
    assert len(set(forest.feature[forest.tree_starts[:-1]])) == 6
    other = ours(3, engine=7, **options).fit(X, classes_of(y, 3)).model_.forest
    assert other.rows[0] != forest.rows[0]


def test_categories_split_one_level_from_the_rest():
    codes = np.arange(600) % 6
    X, y = pd.DataFrame({"level": codes.astype(str)}), np.array([0, 5, 0, 6, 0, 4.0])[codes]
    predicted = ours(maxIterations=1, maxTreeDepth=1).fit(X, y).predict(X)
    np.testing.assert_array_equal(predicted == predicted.max(), codes == 3)


def test_memory_saving_saves_memory_and_changes_nothing():
    X, y = numeric(100_000, 50)  # enough for the rows to outweigh fixed scratch space
    peaks, files = [], []
    for saves in (True, True, False):  # the first also loads the kernels
        model = ours(maxIterations=1, memorySavingMode=saves)
        tracemalloc.start()
        files.append(model_bytes(model.fit(X, y).model_))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 0.7 * peaks[2]
    assert files[1] == files[2]


def test_result_type_declared_classes_and_iterations():
    X, y = numeric(200)
    y = classes_of(y, 2) * 2
    model = ours(4, maxIterations=5).fit(X, y)
    probabilities = model.predict_proba(X, n_iterations=0)
    assert (probabilities.dtype, probabilities.shape) == (np.float32, (200, 4))
    short = ours(4, maxIterations=2).fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(X, n_iterations=2), short.predict_proba(X))
    assert ours(algorithmFPType="double").fit(X, y).predict(X).dtype == np.float64
    with pytest.raises(ParameterError, match="n_iterations"):
        model.predict(X, n_iterations=6)
    with pytest.raises(DataError, match="2"):
        ours(2).fit(X, y)


def test_every_spelling_means_the_same():
    camel = {"maxTreeDepth": 2, "lambda": 3, "algorithmFPType": "double", "loss": "crossEntropy"}
    snake = {"max_tree_depth": 2, "lambda_": 3, "fptype": "double", "loss": "cross_entropy"}
    unchanged = {"varImportance": "weight|totalGain", "method": "defaultDense"}
    assert params_from("onedal", **camel) == params_from("oneDAL", **snake, **unchanged)
    with pytest.raises(ParameterError, match="maxBins and max_bins are spellings of one"):
        params_from("onedal", maxBins=8, max_bins=9)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("maxIterations", 0),
        ("maxTreeDepth", -1),
        ("shrinkage", 0),
        ("shrinkage", 1.1),
        ("minSplitLoss", -1),
        ("lambda", -1),
        ("observationsPerTreeFraction", 0),
        ("featuresPerNode", -1),
        ("featuresPerNode", 0.5),
        ("minObservationsInLeafNode", 0),
        ("maxBins", 1),
        ("minBinSize", 0),
        ("nClasses", 1),
        ("splitMethod", "fast"),
        ("algorithmFPType", "half"),
        ("method", "sparse"),
        ("loss", "hinge"),
        ("varImportance", "gini"),
        ("numIterations", 3),
    ],
)
def test_a_value_out_of_range_names_its_parameter(name, value):
    with pytest.raises(ParameterError, match=name):
        params_from("onedal", **{name: value})


def test_reference_example(shared_data):
    train, test = (
        np.loadtxt(
            shared_data / "reference" / f"df_classification_{part}.csv",
            delimiter=",",
            usecols=range(4),
        )
        for part in ("train", "test")
    )
    model = ours(5, maxIterations=100, minObservationsInLeafNode=8).fit(train[:, :3], train[:, 3])
    assert 1 - model.score(test[:, :3], test[:, 3]) < 0.023
