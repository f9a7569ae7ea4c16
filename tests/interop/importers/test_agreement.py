"""Models of every task and age against their sources, and the import's own check."""

import json

import catboost as cb
import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost as xgb
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.multioutput import MultiOutputRegressor

import quickset
from quickset.interop.importers import sources
from quickset.interop.importers.foreign import Hints
from quickset.runtime.errors import ModelError, ParameterError

pytestmark = pytest.mark.filterwarnings("ignore:.*eval_set")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3))
Y = X[:, 0] + X[:, 1] * X[:, 2]
GRADE, QUERY, TIME = np.digitize(Y, [-0.5, 0.5]), np.arange(300) // 10, np.exp(Y)
PAIR, LABELS = np.column_stack([Y, X[:, 1]]), (X > 0).astype(int)
XG = {"n_estimators": 4, "n_jobs": 1}
LG = XG | {"verbose": -1}
CAT = {"iterations": 4, "verbose": 0, "thread_count": 1, "allow_writing_files": False}


def assert_agrees(source, expected, rows=X):
    model = quickset.import_model(source, sample=rows)
    found = getattr(model, "predict_proba", model.predict)(rows)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
    return model


def aft_booster():
    rows = xgb.DMatrix(X, label_lower_bound=TIME, label_upper_bound=np.where(Y > 1, np.inf, TIME))
    return xgb.train({"objective": "survival:aft", "nthread": 1}, rows, 4)


def cat(kind, loss):
    return kind(loss_function=loss, **CAT)


TASKS = [
    ("ranking", lambda: xgb.XGBRanker(**XG).fit(X, GRADE, qid=QUERY)),
    ("ranking", lambda: lgb.LGBMRanker(**LG).fit(X, GRADE, group=[10] * 30)),
    ("ranking", lambda: cb.CatBoostRanker(**CAT).fit(X, GRADE, group_id=QUERY)),
    ("survival", lambda: xgb.XGBRegressor(objective="survival:cox", **XG).fit(X, Y)),
    ("regression", aft_booster),
    ("survival", lambda: cat(cb.CatBoostRegressor, "Cox").fit(X, Y)),
    ("regression", lambda: cat(cb.CatBoostRegressor, "SurvivalAft").fit(X, np.c_[TIME, TIME + 1])),
    ("multi_target", lambda: xgb.XGBRegressor(**XG).fit(X, PAIR)),
    ("multi_target", lambda: cat(cb.CatBoostRegressor, "MultiRMSE").fit(X, PAIR)),
    ("multi_target", lambda: MultiOutputRegressor(lgb.LGBMRegressor(**LG)).fit(X, PAIR)),
    ("multi_target", lambda: MultiOutputRegressor(cb.CatBoostRegressor(**CAT)).fit(X, PAIR)),
    ("multi_label", lambda: xgb.XGBClassifier(**XG).fit(X, LABELS)),
    ("multi_label", lambda: cat(cb.CatBoostClassifier, "MultiLogloss").fit(X, LABELS)),
    ("regression", lambda: xgb.XGBRegressor(objective="binary:logistic", **XG).fit(X, Y > 0)),
    ("regression", lambda: lgb.LGBMRegressor(objective="binary", **LG).fit(X, Y > 0)),
]


@pytest.mark.parametrize(("task", "train"), TASKS)
def test_every_task_gives_the_sources_numbers(task, train, tmp_path):
    source = train()
    rows = xgb.DMatrix(X) if isinstance(source, xgb.Booster) else X
    expected = getattr(source, "predict_proba", source.predict)(rows)
    assert_agrees(source, expected).save(tmp_path / "model.qs")
    np.testing.assert_allclose(
        quickset.load(tmp_path / "model.qs").predict(X), expected, 1e-5, 1e-5
    )
    if task in ("ranking", "survival"):
        assert quickset.load(tmp_path / "model.qs")._task == task
    assert sources._read_object(source, Hints(None, {}))[1].task == task


def test_targets_whose_models_stopped_at_different_rounds():
    part = HistGradientBoostingRegressor(max_iter=20, early_stopping=True, n_iter_no_change=1)
    targets = np.column_stack([RNG.normal(size=300), Y])
    source = MultiOutputRegressor(part.set_params(random_state=0)).fit(X, targets)
    assert len({each.n_iter_ for each in source.estimators_}) == 2
    assert_agrees(source, source.predict(X))


def test_a_booster_keeps_every_round_and_an_estimator_stops_at_its_best(tmp_path):
    estimator = xgb.XGBRegressor(n_estimators=50, early_stopping_rounds=2, n_jobs=1)
    estimator.fit(X, Y, eval_set=[(X, Y * 0.3)], verbose=False)
    rows = xgb.DMatrix(X, Y)
    continued = xgb.train({"nthread": 1}, rows, 5, xgb_model=estimator.get_booster())
    for source, expected in (estimator, estimator.predict(X)), (continued, continued.predict(rows)):
        source.save_model(tmp_path / "model.json")
        assert_agrees(source, expected)
        assert_agrees(tmp_path / "model.json", expected)


def as_version_1_5(booster, path, n_parallel, best=None, estimator=None):
    """It recorded a best iteration even without early stopping, but not the trees in a round."""
    document = json.loads(booster.save_raw("json")) | {"version": [1, 5, 2]}
    learner = document["learner"]
    model, last = learner["gradient_booster"]["model"], booster.num_boosted_rounds() - 1
    del model["iteration_indptr"], model["gbtree_model_param"]["num_parallel_tree"]
    attributes = (
        {"best_iteration": last} if best is None else {"best_iteration": best, "best_score": 1}
    )
    attributes["best_ntree_limit"] = (attributes["best_iteration"] + 1) * n_parallel
    attributes |= {"scikit_learn": json.dumps(estimator)} if estimator else {}
    learner["attributes"] = {name: str(value) for name, value in attributes.items()}
    path.write_text(json.dumps(document))
    return quickset.import_model(path)


def test_forests_of_xgboost_1_5(tmp_path):
    path, regressor = tmp_path / "old.json", {"_estimator_type": "regressor", "missing": np.nan}
    source = xgb.XGBRFRegressor(n_estimators=20, n_jobs=1).fit(X, Y)
    for estimator in None, regressor:
        model = as_version_1_5(source.get_booster(), path, 20, None, estimator)
        assert model.n_estimators_ == 1
        np.testing.assert_allclose(model.predict(X), source.predict(X), atol=1e-5)

    rows = X.round()
    source = xgb.XGBRegressor(num_parallel_tree=3, subsample=0.7, missing=0, **XG).fit(rows, Y)
    model = as_version_1_5(source.get_booster(), path, 3, 1, regressor | {"missing": 0})
    expected = source.predict(rows, iteration_range=(0, 2))
    np.testing.assert_allclose(model.predict(rows), expected, atol=1e-5)

    source = xgb.XGBRFClassifier(n_estimators=4, n_jobs=1).fit(X, GRADE)
    classifier = {"_estimator_type": "classifier", "classes_": ["a", "b", "c"]}
    model = as_version_1_5(source.get_booster(), path, 4, None, classifier)
    np.testing.assert_allclose(model.predict_proba(X), source.predict_proba(X), atol=1e-5)
    assert model.classes_.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("y", [np.where(Y > 0, "yes", "no"), GRADE * 5])
def test_a_sum_of_catboost_classifiers_is_a_classifier(y, tmp_path):
    parts = [cb.CatBoostClassifier(random_seed=seed, **CAT).fit(X, y) for seed in (0, 1)]
    total = cb.sum_models(parts, [0.3, 0.7])
    total.save_model(tmp_path / "sum.json", format="json")
    for source in total, cb.to_classifier(total), tmp_path / "sum.json":
        model = assert_agrees(source, total.predict(X, "Probability"))
        np.testing.assert_array_equal(model.predict(X), total.predict(X, "Class").ravel())


def test_a_sum_of_catboost_poisson_models_keeps_its_link():
    part = cat(cb.CatBoostRegressor, "Poisson").fit(X, GRADE)
    assert_agrees(cb.sum_models([part, part], [0.5, 0.5]), part.predict(X))


@pytest.mark.parametrize(
    ("declared", "y"),
    [
        ({"classes_count": 5}, GRADE * 2),
        ({"classes_count": 3}, (Y > 0) * 2),
        ({"class_names": list("dabc")}, np.array(list("abc"))[GRADE]),
    ],
)
def test_catboost_classes_that_no_row_had(declared, y):
    source = cb.CatBoostClassifier(loss_function="MultiClass", **declared, **CAT).fit(X, y)
    model = assert_agrees(source, source.predict_proba(X))
    np.testing.assert_array_equal(model.classes_, source.classes_)
    np.testing.assert_array_equal(model.predict(X), source.predict(X).ravel())


def sizes_and_shops(n_sizes):
    size = pd.Categorical(np.resize([10, 20, 30][:n_sizes], 300), [10, 20, 30], ordered=True)
    frame = pd.DataFrame({"size": size, "shop": np.arange(300) // 100})
    y = 3 * size.codes + 5 * (frame.shop == 1)
    return frame, lgb.LGBMRegressor(**LG).fit(frame, y, categorical_feature=["shop"])


def test_lightgbm_levels_that_could_be_another_columns():
    frame, source = sizes_and_shops(3)
    with pytest.raises(ModelError, match=r"not which they are.*sample="):
        quickset.import_model(source)
    assert_agrees(source, source.predict(frame[:2]), frame[:2])
    with pytest.warns(quickset.QuicksetWarning, match="likeliest"):
        quickset.import_model(sizes_and_shops(2)[1])


def test_an_import_that_disagrees_is_refused():
    frame, source = sizes_and_shops(3)
    with pytest.raises(ModelError, match="disagrees with LightGBM on 200 of 300 sample rows"):
        quickset.import_model(source, sample=frame, categories={"size": [30, 20, 10]})


def test_predictions_made_elsewhere_stand_in_for_the_source():
    source = lgb.LGBMClassifier(**LG).fit(X, np.where(Y > 0, "yes", "no"))
    shares = source.predict_proba(X)
    for expected in shares, shares[:, 1], shares.astype(np.float32), source.predict(X):
        quickset.import_model(source, sample=X, expected=expected)
        with pytest.raises(ModelError, match="disagrees"):
            quickset.import_model(source, sample=X, expected=expected[::-1])
    with pytest.raises(ModelError, match="disagrees"):
        quickset.import_model(source, sample=X, expected=shares + 1e-4)
    for options in {}, {"sample": X[:5]}, {"sample": X, "expected": X}:
        with pytest.raises(ParameterError, match="sample"):
            quickset.import_model(source, **{"expected": shares} | options)
    with pytest.raises(ModelError, match="LightGBM cannot score the sample"):
        quickset.import_model(source, sample=X[:, :2])


@pytest.mark.parametrize("scale", [1e-6, 1, 1e9])
def test_the_rounding_of_many_float32_sums_is_no_disagreement(scale):
    source = xgb.XGBRegressor(n_estimators=1000, max_depth=2, n_jobs=1).fit(X, (Y + 50) * scale)
    assert_agrees(source, source.predict(X))


@pytest.mark.parametrize(
    "make", [lambda: xgb.XGBRegressor(**XG), lambda: cb.CatBoostRegressor(**CAT)]
)
def test_two_level_column_names(make):
    names = pd.MultiIndex.from_tuples([("spend", "mean"), ("spend", 2024), ("visit count", "")])
    frame = pd.DataFrame(X, columns=names)
    source = make().fit(frame, Y)
    found = quickset.import_model(source).predict(frame.iloc[:, ::-1])
    np.testing.assert_allclose(found, source.predict(frame), atol=1e-5)


@pytest.mark.filterwarnings("error::quickset.QuicksetWarning")
def test_a_code_that_no_split_tests_is_not_reported_as_unseen():
    codes = np.column_stack([GRADE, X[:, 0]])
    source = xgb.XGBRegressor(feature_types=["c", "q"], enable_categorical=True, max_depth=1, **XG)
    source.fit(codes, GRADE == 1)
    assert assert_agrees(source, source.predict(codes), codes).model_.schema.columns[0].levels == (
        "1",
    )


def test_an_empty_level_is_not_a_missing_value(tmp_path):
    frame = pd.DataFrame({"town": pd.Categorical(np.array(["", None, "b"], object)[GRADE])})
    source = xgb.XGBRegressor(enable_categorical=True, **XG).fit(frame, Y)
    quickset.import_model(source).save(tmp_path / "model.qs")
    model, expected = quickset.load(tmp_path / "model.qs"), source.predict(frame)
    towns = [None if town != town else town for town in frame.town]
    for rows in frame, frame.astype("string"), pl.DataFrame({"town": towns}), {"town": towns}:
        np.testing.assert_allclose(model.predict(rows), expected, atol=1e-6)
    singly = [model.predict({"town": town})[0] for town in towns[:20]]
    np.testing.assert_allclose(singly, expected[:20], atol=1e-6)


def test_a_level_of_none_is_where_missing_values_go():
    frame = pd.DataFrame({"town": np.array(["a", None, "b"], object)[GRADE]}, dtype=object)
    source = HistGradientBoostingRegressor(max_iter=3, categorical_features=["town"]).fit(frame, Y)
    assert_agrees(source, source.predict(frame), frame)
