"""The options of LightGBM, under all their aliases."""

import math
from typing import Any

from quickset.runtime.portable_math import power
from quickset.training.foreign import common_rules as rules
from quickset.training.foreign.translation import Option, Translation, lacking, positive_or_none


def _columns(value: Any) -> Any:
    if isinstance(value, str) and value.startswith("name:"):
        return value.removeprefix("name:").split(",")
    return None if value == "auto" else rules.as_list(value)


# fmt: off
OPTIONS = {
    "objective": Option("loss", "auto", "objective_type app application loss"),
    "num_iterations": Option(
        "n_estimators", 100, "num_iteration n_iter num_tree num_trees num_round "
        "num_rounds nrounds num_boost_round n_estimators max_iter", rules.whole),
    "learning_rate": Option("learning_rate", 0.1, "shrinkage_rate eta", float),
    "num_leaves": Option(
        "max_leaves", 31, "num_leaf max_leaves max_leaf max_leaf_nodes", rules.whole),
    "max_depth": Option("max_depth", -1, "", positive_or_none),
    "min_data_in_leaf": Option(
        "min_samples_leaf", 20, "min_data_per_leaf min_data min_child_samples min_samples_leaf",
        lambda rows: rows or 1),
    "min_sum_hessian_in_leaf": Option(
        "min_hessian_leaf", 1e-3,
        "min_sum_hessian_per_leaf min_sum_hessian min_hessian min_child_weight", float),
    "lambda_l1": Option("l1_regularization", 0.0, "reg_alpha l1_regularization", float),
    "lambda_l2": Option("l2_regularization", 0.0, "reg_lambda lambda l2_regularization", float),
    "min_gain_to_split": Option("min_split_gain", 0.0, "min_split_gain", float),
    "max_delta_step": Option(
        "max_leaf_step", 0.0, "max_tree_output max_leaf_output", positive_or_none),
    "bagging_fraction": Option("subsample", 1.0, "sub_row subsample bagging", float),
    "bagging_freq": lacking(0, "subsample_freq"),
    "feature_fraction": Option("max_features_per_tree", 1.0, "sub_feature colsample_bytree"),
    "feature_fraction_bynode": Option("max_features", 1.0, "sub_feature_bynode colsample_bynode"),
    "max_bin": Option("max_bins", 255, "max_bins", rules.whole),
    "min_data_in_bin": Option("min_bin_size", 3, "", rules.whole),
    "categorical_feature": Option(
        "categorical_features", None,
        "cat_feature categorical_column cat_column categorical_features", _columns),
    "cat_smooth": Option("category_smoothing", 10.0, "", float),
    "monotone_constraints": Option(
        "monotonic_cst", None, "mc monotone_constraint monotonic_cst", rules.as_list),
    "interaction_constraints": Option("interaction_cst", None, "", rules.as_groups),
    "class_weight": Option("class_weight", None),
    "scale_pos_weight": Option("class_weight", 1.0),
    "is_unbalance": Option("class_weight", False, "unbalance unbalanced_sets"),
    "boost_from_average": Option("initial_score", True),
    "alpha": lacking(0.9),
    "tweedie_variance_power": Option("tweedie_power", 1.5, "", float),
    "poisson_max_delta_step": lacking(0.7),
    "early_stopping_round": Option(
        "early_stopping_rounds", 0, "early_stopping_rounds early_stopping n_iter_no_change",
        positive_or_none),
    "metric": Option("eval_metric", None, "metrics metric_types"),
    "seed": Option("random_state", None, "random_seed random_state", abs),
    "num_threads": Option("n_jobs", None, "num_thread nthread nthreads n_jobs", rules.threads),

    "boosting": lacking("gbdt", "boosting_type boost"),
    "data_sample_strategy": lacking("bagging"),
    "pos_bagging_fraction": lacking(1.0, "pos_sub_row pos_subsample pos_bagging"),
    "neg_bagging_fraction": lacking(1.0, "neg_sub_row neg_subsample neg_bagging"),
    "extra_trees": lacking(False, "extra_tree"),
    "linear_tree": lacking(False, "linear_trees"),
    "path_smooth": lacking(0.0),
    "cat_l2": lacking(10.0),
    "min_data_per_group": lacking(100),
    "max_cat_threshold": lacking(32),
    "max_cat_to_onehot": lacking(4),
    "monotone_constraints_method": lacking("basic", "monotone_constraining_method mc_method"),
    "monotone_penalty": lacking(0.0, "monotone_splits_penalty ms_penalty mc_penalty"),
    "use_missing": lacking(True),
    "zero_as_missing": lacking(False),
    "sigmoid": lacking(1.0),
    "reg_sqrt": lacking(False),
    "early_stopping_min_delta": lacking(0.0),
    "task": lacking("train", "task_type"),
}
# fmt: on
UNUSED = """
    verbosity verbose silent importance_type num_class num_classes first_metric_only metric_freq
    output_freq is_provide_training_metric training_metric is_training_metric train_metric
    device_type device gpu_platform_id gpu_device_id gpu_use_dp num_gpu deterministic
    force_col_wise force_row_wise histogram_pool_size hist_pool_size tree_learner tree tree_type
    tree_learner_type bin_construct_sample_cnt subsample_for_bin feature_pre_filter enable_bundle
    is_enable_bundle bundle is_enable_sparse is_sparse enable_sparse sparse two_round save_binary
    bagging_seed bagging_fraction_seed feature_fraction_seed data_random_seed data_seed drop_seed
    extra_seed objective_seed use_quantized_grad
""".split()  # noqa: SIM905
LOSSES = {
    "auto": "auto",
    "squared_error": "regression regression_l2 l2 mean_squared_error mse l2_root "
    "root_mean_squared_error rmse",
    "absolute_error": "regression_l1 l1 mean_absolute_error mae",
    "log_loss": "binary multiclass softmax",
    "cross_entropy": "cross_entropy xentropy",
    **{name: name for name in ("huber", "quantile", "poisson", "gamma", "tweedie")},
}
METRICS = {
    "loss": "cross_entropy xentropy huber quantile poisson gamma gamma_deviance tweedie",
    "log_loss": "binary_logloss binary multi_logloss multiclass softmax",
    "mse": "regression regression_l2 l2 mean_squared_error mse",
    "rmse": "l2_root root_mean_squared_error rmse",
    "mape": "mape mean_absolute_percentage_error",
    "r2": "r2",
    "mae": LOSSES["absolute_error"],
    "error": "binary_error multi_error",
    "auc": "auc",
    "average_precision": "average_precision",
}


def translate(options: dict[str, Any]) -> dict[str, Any]:
    options = rules.without_nones(options)
    given = Translation("LightGBM", OPTIONS, options, UNUSED, rules.FIT_ARGUMENTS)
    params = given.params
    params["loss"] = loss = given.pick("objective", rules.by_spelling(LOSSES))
    given.pick("boosting", {"gbdt": None, "gbrt": None})
    if loss in ("huber", "quantile"):
        given.carry("alpha", "huber_delta" if loss == "huber" else "quantile")
    else:
        given.take("alpha")
    if loss != "tweedie":
        given.take("tweedie_variance_power")
    if not given.number("bagging_freq"):  # without which LightGBM samples no rows
        given["bagging_fraction"] = 1.0
    rules.sample_columns(given, "feature_fraction", "feature_fraction_bynode")
    rules.weigh_positives(given, "is_unbalance", "class_weight")
    if given.pick("is_unbalance", {True: True, False: False}):
        params["class_weight"] = "balanced"
    params["initial_score"] = given.pick("boost_from_average", {True: "optimal", False: "even"})
    given.carry("early_stopping_round")
    rules.follow_metric(given, "metric", METRICS, 0)
    damping = power(math.e, given.number("poisson_max_delta_step", high=10))
    params = given.finish()
    return rules.with_hessians_times(damping, params) if loss == "poisson" else params
