"""The options of XGBoost, as its estimators and its `train` name them."""

import math
from typing import Any

from quickset.runtime.portable_math import power
from quickset.training.foreign import common_rules as rules
from quickset.training.foreign.translation import Option, Translation, lacking, positive_or_none

POISSON_STEP = 0.7  # its max_delta_step for that loss, unless given


def _categories(types: Any) -> list[bool]:
    return [kind == "c" for kind in types]


OPTIONS = {
    "objective": Option("loss", "auto"),
    "n_estimators": Option("n_estimators", 100, "num_boost_round num_round nrounds", rules.whole),
    "learning_rate": Option("learning_rate", 0.3, "eta", float),
    "max_depth": Option("max_depth", 6, "", positive_or_none),
    "max_leaves": Option("max_leaves", 0, "", positive_or_none),
    "grow_policy": lacking("depthwise"),
    "min_child_weight": Option("min_hessian_leaf", 1.0, "", float),
    "gamma": Option("min_split_gain", 0.0, "min_split_loss", float),
    "reg_lambda": Option("l2_regularization", 1.0, "lambda", float),
    "reg_alpha": Option("l1_regularization", 0.0, "alpha", float),
    "max_delta_step": Option("max_leaf_step", 0.0, "", positive_or_none),
    "subsample": Option("subsample", 1.0, "", float),
    "colsample_bytree": Option("max_features_per_tree", 1.0),
    "colsample_bylevel": Option("max_features", 1.0),
    "colsample_bynode": Option("max_features", 1.0),
    "max_bin": Option("max_bins", 256, "", rules.whole),
    "tree_method": lacking("auto"),
    "feature_types": Option("categorical_features", None, "", _categories),
    "monotone_constraints": Option("monotonic_cst", None, "", rules.as_list),
    "interaction_constraints": Option("interaction_cst", None, "", rules.as_groups),
    "scale_pos_weight": Option("class_weight", 1.0),
    "base_score": Option("initial_score", None),
    "quantile_alpha": Option("quantile", None),
    "tweedie_variance_power": Option("tweedie_power", 1.5, "", float),
    "early_stopping_rounds": Option("early_stopping_rounds", 0, "", positive_or_none),
    "eval_metric": Option("eval_metric", None),
    "random_state": Option("random_state", None, "seed", abs),
    "n_jobs": Option("n_jobs", None, "nthread", rules.threads),
    "booster": lacking("gbtree"),
    "num_parallel_tree": lacking(1),
    "sampling_method": lacking("uniform"),
    "multi_strategy": lacking("one_output_per_tree"),
    "max_cat_to_onehot": lacking(4),
    "max_cat_threshold": lacking(64),
    "feature_weights": lacking(None),
    "missing": lacking(None),
}
UNUSED = """
    verbosity silent importance_type num_class device gpu_id predictor validate_parameters
    enable_categorical use_label_encoder disable_default_eval_metric seed_per_iteration
    max_cached_hist_node
""".split()  # noqa: SIM905
LOSSES = {
    "auto": "auto",
    "squared_error": "reg:squarederror reg:linear",
    "absolute_error": "reg:absoluteerror",
    "quantile": "reg:quantileerror",
    "log_loss": "binary:logistic multi:softprob multi:softmax",
    "cross_entropy": "reg:logistic",
    "poisson": "count:poisson",
    "gamma": "reg:gamma",
    "tweedie": "reg:tweedie",
}
METRICS = {
    "loss": "quantile poisson-nloglik gamma-nloglik gamma-deviance",
    "log_loss": "logloss mlogloss",
    "rmse": "rmse",
    "mape": "mape",
    "mae": "mae",
    "error": "error merror",
    "auc": "auc",
    "average_precision": "aucpr",
}


def translate(options: dict[str, Any]) -> dict[str, Any]:
    given = Translation(
        "XGBoost", OPTIONS, rules.without_nones(options), UNUSED, rules.FIT_ARGUMENTS
    )
    params = given.params
    params["loss"] = loss = given.pick("objective", rules.by_spelling(LOSSES))
    params |= {"min_samples_leaf": 1, "multiclass_hessian": 2.0}
    params["category_smoothing"] = 1.0  # it sorts levels by their leaf values, which L2 shrinks
    for name, its_loss in ("quantile_alpha", "quantile"), ("tweedie_variance_power", "tweedie"):
        if loss != its_loss:
            given.take(name)
    if given["missing"] != given["missing"]:  # NaN, which is missing here too
        given.take("missing")
    given.pick("grow_policy", dict.fromkeys(("depthwise", "lossguide")))
    binned = dict.fromkeys(("auto", "hist", "approx", "gpu_hist"), False)
    is_exact = given.pick("tree_method", binned | {"exact": True})
    params["initial_score"] = given.pick("base_score", {None: "optimal", 0.5: "even"})
    rules.sample_columns(given, "colsample_bytree", "colsample_bylevel", "colsample_bynode")
    rules.weigh_positives(given)
    given.carry("early_stopping_rounds")
    rules.follow_metric(given, "eval_metric", METRICS, -1)
    if loss == "poisson":
        step = (
            given.number("max_delta_step", high=10) if "max_delta_step" in given else POISSON_STEP
        )
        given["max_delta_step"] = step
        params = rules.with_hessians_times(power(math.e, step), given.finish())
    else:
        params = given.finish()
    return params | ({"max_bins": None} if is_exact else {})
