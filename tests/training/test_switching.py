"""Translated options against the libraries whose options they are."""

import catboost as cb
import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from sklearn import ensemble
from threadpoolctl import threadpool_limits

import quickset
from quickset import params_from
from quickset.runtime.errors import ParameterError
from quickset.training.foreign import lightgbm

RNG = np.random.default_rng(0)
# So few values that every library tries the same splits.
X = RNG.integers(1, 13, size=(3000, 4)).astype(float)
SIGNAL = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 50 + RNG.normal(size=3000) / 2
TARGETS = {
    "real": SIGNAL,
    "count": RNG.poisson(np.exp(SIGNAL / 2)),
    "positive": np.exp(SIGNAL / 2),
    "two": (SIGNAL > 1.5).astype(int),
    "three": np.digitize(SIGNAL, [0.3, 1.5]),
}
NO_FEWEST = {"min_child_samples": 0}  # LightGBM only estimates a leaf's rows, from its hessians
# Few rounds, since one near tie that falls the other way changes every later tree.
SOURCES = {
    "lightgbm": lambda role: getattr(lgb, f"LGBM{role}")(n_estimators=3, n_jobs=1, verbose=-1),
    "xgboost": lambda role: getattr(xgb, f"XGB{role}")(n_estimators=3, n_jobs=1, max_depth=4),
    "sklearn": lambda role: getattr(ensemble, f"HistGradientBoosting{role}")(max_iter=3),
    "exact": lambda role: getattr(ensemble, f"GradientBoosting{role}")(n_estimators=3),
}


def answers(model):
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.mark.parametrize(
    ("library", "target", "options"),
    [
        ("lightgbm", "real", {}),
        ("lightgbm", "real", {"num_leaves": 9, "max_depth": 4, "reg_alpha": 9, "reg_lambda": 50}),
        ("lightgbm", "real", {"subsample": 0.3}),  # which does nothing by itself
        ("lightgbm", "real", {"min_split_gain": 300, "num_leaves": 2, "n_estimators": 20}),
        ("lightgbm", "two", {"min_child_weight": 40} | NO_FEWEST),
        ("lightgbm", "count", {"objective": "poisson", "reg_lambda": 99, "min_child_weight": 500}),
        (
            "lightgbm",
            "positive",
            {"objective": "tweedie", "tweedie_variance_power": 1.2} | NO_FEWEST,
        ),
        ("lightgbm", "positive", {"objective": "gamma", "n_estimators": 2} | NO_FEWEST),
        ("xgboost", "real", {}),
        ("xgboost", "real", {"gamma": 20, "reg_alpha": 9, "reg_lambda": 50}),
        ("xgboost", "real", {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 9}),
        ("xgboost", "real", {"monotone_constraints": "(0,1,1,0)", "max_depth": 2}),
        ("xgboost", "two", {}),
        ("xgboost", "two", {"min_child_weight": 50, "base_score": 0.5}),
        ("xgboost", "count", {"objective": "count:poisson", "min_child_weight": 500}),
        ("xgboost", "three", {}),
        ("sklearn", "three", {}),
        ("sklearn", "real", {"max_leaf_nodes": None, "max_depth": 3, "l2_regularization": 50}),
        ("sklearn", "two", {"min_samples_leaf": 100}),
        ("exact", "real", {}),
        ("exact", "two", {"max_depth": 2}),
    ],
)
def test_the_same_options_give_the_same_model(library, target, options):
    role, y = "Classifier" if target in ("two", "three") else "Regressor", TARGETS[target]
    with threadpool_limits(1):
        source = SOURCES[library](role).set_params(**options).fit(X, y)
        expected = answers(source)
    params = params_from(library.replace("exact", "sklearn"), source.get_params())
    found = answers(getattr(quickset, f"Quickset{role}")(**params).fit(X, y))
    assert abs(found - expected).mean() < 0.02 * abs(expected - expected.mean(axis=0)).mean()


@pytest.mark.parametrize("target", ["real", "two", "three"])
def test_catboost_options_give_a_model_as_good(target):
    role, y = "Regressor" if target == "real" else "Classifier", TARGETS[target]
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    source = getattr(cb, f"CatBoost{role}")(iterations=100, depth=4, learning_rate=0.1, **quiet)
    ours = getattr(quickset, f"Quickset{role}")(**params_from("catboost", source.get_params()))
    found, expected = (m.fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) for m in (ours, source))
    assert found == pytest.approx(expected, abs=0.02)


def test_every_lightgbm_alias_is_known():
    aliases = lgb.basic._ConfigAliases
    for name, option in lightgbm.OPTIONS.items():
        assert {name, *option.aliases.split()} == aliases.get(name)


@pytest.mark.parametrize(
    ("system", "options", "expected"),
    [
        ("lightgbm", {"feature_fraction": 1}, {"max_features_per_tree": 1.0}),
        ("lightgbm", {"sub_row": 0.5, "bagging_freq": 3}, {"subsample": 0.5}),
        ("lightgbm", {"num_leaves": 63.0, "max_leaves": 63}, {"max_leaves": 63}),
        ("lightgbm", {"objective": "quantile"}, {"quantile": 0.9}),
        ("lightgbm", {"objective": "huber", "alpha": 2}, {"huber_delta": 2}),
        ("lightgbm", {"cat_feature": "name:a,b"}, {"categorical_features": ["a", "b"]}),
        ("lightgbm", {"interaction_constraints": "[0,1],[2]"}, {"interaction_cst": [[0, 1], [2]]}),
        ("lightgbm", {"is_unbalance": True}, {"class_weight": "balanced"}),
        ("lightgbm", {"metric": "auc,l1", "early_stopping": 5}, {"eval_metric": "auc"}),
        ("lightgbm", {"eta": [0.1, 0.2]}, {"learning_rate": [0.1, 0.2]}),
        ("xgboost", {"alpha": 2}, {"l1_regularization": 2.0}),
        ("xgboost", {"colsample_bytree": 0.5, "colsample_bylevel": 0.5}, {"max_features": 0.25}),
        ("xgboost", {"scale_pos_weight": 9}, {"class_weight": [1.0, 9.0]}),
        ("xgboost", {"tree_method": "exact"}, {"max_bins": None}),
        ("xgboost", {"interaction_constraints": "[[0, 1]]"}, {"interaction_cst": [[0, 1]]}),
        ("catboost", {"loss_function": "MultiQuantile:alpha=0.1,0.9"}, {"quantile": [0.1, 0.9]}),
        ("catboost", {"grow_policy": "Lossguide"}, {"max_leaves": 31, "learning_rate": 0.03}),
        ("catboost", {"bootstrap_type": "No", "max_bin": 32}, {"subsample": 1.0, "max_bins": 33}),
        ("sklearn", {"early_stopping": True}, {"early_stopping_rounds": 10}),
    ],
)
def test_options_are_carried_over(system, options, expected):
    params = params_from(system, **options)
    assert repr({name: params[name] for name in expected}) == repr(expected)  # 1 is not 1.0


def test_a_metric_that_stops_nothing_needs_no_validation_rows():
    params = params_from("lightgbm", objective="binary", metric="auc", num_iterations=3)
    assert quickset.QuicksetClassifier(**params).fit(X, TARGETS["two"]).n_estimators_ == 3


@pytest.mark.parametrize(
    ("system", "options", "message"),
    [
        ("lightgbm", {"eta": 0.1, "learning_rate": 0.2}, "eta and learning_rate .* 0.1 and 0.2"),
        ("xgboost", {"lambda": 1, "reg_lambda": 2}, "lambda and reg_lambda"),
        ("catboost", {"depth": 4, "max_depth": 5}, "depth and max_depth"),
        ("lightgbm", {"boosting_type": "dart"}, "boosting_type.*no counterpart of 'dart'"),
        ("lightgbm", {"objective": "mape"}, "no counterpart of 'mape'"),
        ("lightgbm", {"extra_tree": True}, "extra_tree of LightGBM has no counterpart"),
        ("lightgbm", {"cegb_tradeoff": 2}, "'cegb_tradeoff'.*no counterpart"),
        ("lightgbm", {"num_leafs": 2}, "Did you mean 'num_leaf'"),
        ("lightgbm", {"num_leaves": 6.5}, "num_leaves: max_leaves must be a whole number"),
        ("lightgbm", {"max_depth": "deep"}, "max_depth cannot be 'deep'"),
        ("lightgbm", {"is_unbalance": True, "scale_pos_weight": 2}, "both weigh the classes"),
        ("xgboost", {"num_parallel_tree": 4}, "num_parallel_tree"),
        ("xgboost", {"missing": -999}, "missing of XGBoost"),
        ("xgboost", {"colsample_bytree": 2}, "colsample_bytree must be a number"),
        ("xgboost", {"callbacks": [print]}, r"fit\(callbacks"),
        ("catboost", {"random_strength": 5}, "random_strength"),
        ("catboost", {"loss_function": "Quantile:delta=1"}, "delta=1"),
        ("sklearn", {"n_estimators": 5, "max_features": "sqrt"}, "max_features cannot be 'sqrt'"),
        ("sklearn", {"n_estimators": 5, "max_iter": 5}, "max_iter"),
    ],
)
def test_what_has_no_counterpart_is_refused_by_name(system, options, message):
    with pytest.raises(ParameterError, match=message):
        params_from(system, options)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("min_child_weight", "min_hessian_leaf"),
        ("num_leaves", "max_leaves"),
        ("rsm", "max_features"),
    ],
)
def test_a_foreign_name_in_a_constructor_gets_ours(theirs, ours):
    with pytest.raises(ParameterError, match=f"calls it '{ours}'"):
        quickset.QuicksetRegressor(**{theirs: 1})
