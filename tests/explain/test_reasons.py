import numpy as np
import pandas as pd
import pytest
from random_models import random_model, random_rows, reference_raw_scores
from scipy.special import softmax

from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.data.matrix import Matrix
from quickset.explain.reasons import reasons
from quickset.explain.shap import contributions
from quickset.runtime.errors import ParameterError


def assert_largest(model, found, pushes):
    for names, sizes, row in zip(found.columns, found.contributions, pushes, strict=True):
        best = [i for i in np.argsort(-row) if row[i] > 1e-9][: len(names)]
        gaps = len(names) - len(best)
        assert names.tolist() == [model.schema.names[i] for i in best] + [None] * gaps
        np.testing.assert_array_equal(sizes, [*row[best], *[np.nan] * gaps])


@pytest.mark.parametrize(
    ("link", "towards", "said", "sign", "scale"),
    [
        ("logit", None, "yes", 1, "log-odds"),
        ("logit", "no", "no", -1, "log-odds"),
        ("identity", None, "higher", 1, "prediction"),
        ("log", "lower", "lower", -1, "log"),
    ],
)
def test_reasons_are_the_largest_pushes_one_way(link, towards, said, sign, scale):
    model = random_model(2, link=link)
    X = Matrix(random_rows(model, 200, 0))
    found = reasons(model, X, 4, towards=towards)
    assert_largest(model, found, sign * contributions(model, X)[:, :-1])
    assert (set(found.towards), found.scale) == ({said}, scale)
    assert np.isnan(found.contributions).any()


def test_each_row_can_be_explained_towards_its_own_label():
    model = random_model(2, link="logit")
    X = random_rows(model, 200, 0)
    signs = np.sign(reference_raw_scores(model, X))
    found = reasons(model, Matrix(X), 3, towards="predicted")
    assert_largest(model, found, signs * contributions(model, Matrix(X))[:, :-1])
    assert found.towards.tolist() == np.where(signs[:, 0] > 0, "yes", "no").tolist()


@pytest.mark.parametrize("towards", [None, 10, "10"])
def test_among_many_classes_a_reason_also_raises_the_probability(towards):
    model = random_model(3)
    X, rows = random_rows(model, 200, 0), np.arange(200)
    raw, values = reference_raw_scores(model, X), contributions(model, Matrix(X))[:, :-1]
    goals = raw.argmax(axis=1) if towards is None else np.ones(200, int)
    without = softmax(raw[:, None] - values, axis=2)[rows, :, goals]
    helps = without < softmax(raw, axis=1)[rows, goals, None]
    assert (~helps & (values[rows, :, goals] > 0.01)).any()
    found = reasons(model, Matrix(X), 3, towards=towards)
    assert_largest(model, found, values[rows, :, goals] * helps)
    assert found.towards.tolist() == (10 * goals).tolist()


def test_of_crossing_quantiles_the_one_that_ends_in_the_middle_is_explained():
    model = random_model(4, n_outputs=3)
    X = random_rows(model, 200, 0)
    middle = np.argsort(reference_raw_scores(model, X))[:, 1]
    pushes = contributions(model, Matrix(X))[np.arange(200), :-1, middle]
    assert_largest(model, reasons(model, Matrix(X), 2), pushes)


def test_estimators_take_their_own_labels_and_need_no_exposure():
    X = pd.DataFrame({"debt": np.arange(200.0), "idle": 1.0})
    model = QuicksetClassifier(n_estimators=5).fit(X, X.debt > 99)
    assert model.reasons(X[::199], 9).columns.tolist() == [[None, None], ["debt", None]]
    for label in (False, "false", 0):
        assert model.reasons(X[::199], 1, towards=label).columns.tolist() == [["debt"], [None]]
    rate = QuicksetRegressor(n_estimators=5, loss="poisson").fit(X, X.debt, exposure=X.idle)
    assert rate.reasons(X[-1:], 1).columns.tolist() == [["debt"]]
    assert rate.reasons(X[:0], 1).columns.shape == (0, 1)


@pytest.mark.parametrize("options", [{"count": 0}, {"towards": "predicted"}, {"towards": "up"}])
def test_bad_options_are_named(options):
    model = random_model(0)
    with pytest.raises(ParameterError, match=next(iter(options))):
        reasons(model, Matrix(random_rows(model, 2, 0)), **options)
