"""Groups and exposure reach a model through scikit-learn's tools."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import quickset
from quickset import QuicksetClassifier, QuicksetRegressor
from quickset.runtime.errors import DataError

RNG = np.random.default_rng(0)
X = pd.DataFrame({"age": RNG.normal(size=300), "power": RNG.normal(size=300)})
YEARS, GROUPS = RNG.uniform(0.1, 5, 300), np.arange(300) // 10
CLAIMS = RNG.poisson(YEARS * np.exp(X.age))
WITH_YEARS = X.assign(years=YEARS)


def counts():
    return QuicksetRegressor(loss="poisson", n_estimators=8)


def test_groups_and_exposure_are_routed_unasked():
    expected = []
    for train, test in GroupKFold(3).split(X, groups=GROUPS):
        model = counts().fit(X.iloc[train], CLAIMS[train], exposure=YEARS[train])
        expected.append(r2_score(CLAIMS[test], model.predict(X.iloc[test], exposure=YEARS[test])))
    given = {"groups": GROUPS, "exposure": YEARS}
    with sklearn.config_context(enable_metadata_routing=True):
        for model in (counts(), make_pipeline(counts())):
            scores = cross_val_score(model, X, CLAIMS, cv=GroupKFold(3), params=given)
            np.testing.assert_allclose(scores, expected)
        search = GridSearchCV(
            QuicksetClassifier(n_estimators=3), {"max_depth": [2]}, cv=GroupKFold(3)
        )
        assert search.fit(X, CLAIMS > 1, groups=GROUPS, offset=np.log(YEARS)).best_score_ > 0.6


def test_a_column_of_exposure_works_with_any_scorer():
    scores = cross_val_score(
        counts(), WITH_YEARS, CLAIMS, groups=GROUPS, cv=GroupKFold(3),
        scoring="d2_absolute_error_score", params={"exposure": "years"},
    )  # fmt: skip
    assert (scores > 0).all()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas, pa.table])
def test_a_named_column_is_remembered_and_is_no_predictor(frame, tmp_path):
    given, rows = {"X": X, "y": CLAIMS, "exposure": YEARS}, frame(WITH_YEARS)
    plain = counts().fit(**given, eval_set=given)
    counts().fit(rows, CLAIMS, exposure="years", eval_set=(rows, CLAIMS)).save(tmp_path / "m.qs")
    model, expected = quickset.load(tmp_path / "m.qs"), plain.predict(X, exposure=YEARS)
    assert list(model.feature_names_in_) == ["age", "power"]
    np.testing.assert_array_equal(model.predict(rows), expected)
    np.testing.assert_allclose(list(model.staged_predict(rows))[-1], expected)
    np.testing.assert_allclose(np.exp(model.explain(rows).sum(axis=1)), expected)
    np.testing.assert_allclose(model.predict(WITH_YEARS.iloc[0].to_dict()), expected[:1])
    np.testing.assert_allclose(model.predict(WITH_YEARS.to_dict("records")), expected)
    np.testing.assert_allclose(model.predict(rows, exposure=1), expected / YEARS)
    with pytest.raises(DataError, match="no column 'years'"):
        model.predict(frame(X))
    with pytest.raises(DataError, match="Did you mean 'years'"):
        counts().fit(rows, CLAIMS, exposure="year")


def test_a_dask_frame_holds_its_own_exposure():
    import dask.dataframe as dd

    rows = dd.from_pandas(WITH_YEARS.assign(claims=CLAIMS), npartitions=2)
    model = counts().fit(rows.drop(columns="claims"), rows.claims, exposure="years")
    expected = counts().fit(X, CLAIMS, exposure=YEARS).predict(X, exposure=YEARS)
    np.testing.assert_array_equal(model.predict(rows).compute(), expected)


def test_a_column_beside_an_array_is_not_enough_to_predict():
    model = counts().fit(WITH_YEARS, CLAIMS, exposure="years", offset=X.power)
    with pytest.raises(DataError, match="needs one to predict"):
        model.predict(WITH_YEARS)


def test_a_model_from_train_takes_its_exposure_from_the_frame():
    table = WITH_YEARS.assign(claims=CLAIMS)
    model = quickset.train(
        table, "claims", exposure_column="years", loss="poisson", n_estimators=3
    ).model
    np.testing.assert_array_equal(model.predict(table), model.predict(X, exposure=YEARS))
