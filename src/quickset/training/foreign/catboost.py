"""The options of CatBoost. Its symmetric trees and target statistics are not reproduced."""

from typing import Any

from quickset.training.foreign import common_rules as rules
from quickset.training.foreign.translation import Option, Translation, lacking


def _numbers(text: str) -> Any:
    """Of a loss's argument."""
    numbers = [float(each) for each in text.split(",")]
    return numbers if len(numbers) > 1 else numbers[0]


# fmt: off
OPTIONS = {
    "loss_function": Option("loss", "auto", "objective", _numbers),
    "iterations": Option(
        "n_estimators", 1000, "n_estimators num_boost_round num_trees", rules.whole),
    "learning_rate": Option("learning_rate", 0.03, "eta", float),
    "depth": Option("max_depth", 6, "max_depth", rules.whole),
    "grow_policy": lacking("SymmetricTree"),
    "max_leaves": Option("max_leaves", 31, "num_leaves", rules.whole),
    "min_data_in_leaf": Option("min_samples_leaf", 1, "min_child_samples", rules.whole),
    "l2_leaf_reg": Option("l2_regularization", 3.0, "reg_lambda", float),
    "bootstrap_type": lacking("MVS"),
    "subsample": Option("subsample", 0.8, "", float),
    "rsm": Option("max_features", 1.0, "colsample_bylevel", float),
    "border_count": Option("max_bins", 254, "max_bin", lambda borders: min(borders + 1, 65_535)),
    "cat_features": Option("categorical_features", None),
    "monotone_constraints": Option("monotonic_cst", None, "", rules.as_list),
    "class_weights": Option("class_weight", None),
    "auto_class_weights": Option("class_weight", None),
    "scale_pos_weight": Option("class_weight", 1.0),
    "classes_count": Option("n_classes", None),
    "boost_from_average": Option("initial_score", False),
    "early_stopping_rounds": Option("early_stopping_rounds", None, "od_wait", rules.whole),
    "od_type": lacking("Iter"),
    "eval_metric": Option("eval_metric", None),
    "random_seed": Option("random_state", None, "random_state", rules.whole),
    "thread_count": Option("n_jobs", None, "", rules.threads),

    "boosting_type": lacking("Plain"),
    "random_strength": lacking(1),
    "bagging_temperature": lacking(1),
    "leaf_estimation_method": lacking("Newton"),
    "leaf_estimation_iterations": lacking(1),
    "score_function": lacking("Cosine"),
    "one_hot_max_size": lacking(2),
    "nan_mode": lacking("Min"),
    "has_time": lacking(False),
    "langevin": lacking(False),
    "posterior_sampling": lacking(False),
    "text_features": lacking(None),
    "embedding_features": lacking(None),
}
# fmt: on
UNUSED = """
    verbose silent logging_level metric_period custom_metric custom_loss task_type devices name
    train_dir allow_writing_files save_snapshot snapshot_file snapshot_interval used_ram_limit
    gpu_ram_part metadata
""".split()  # noqa: SIM905
ELSEWHERE = rules.FIT_ARGUMENTS | {"ignored_features": "quickset.train(ignored_columns=...)"}
LOSSES = {
    "auto": "auto",
    "squared_error": "RMSE",
    "absolute_error": "MAE",
    "quantile": "Quantile MultiQuantile",
    "huber": "Huber",
    "log_loss": "Logloss MultiClass",
    "cross_entropy": "CrossEntropy",
    "poisson": "Poisson",
    "tweedie": "Tweedie",
}
# The argument of each loss that has one, as in "Quantile:alpha=0.9", and our parameter for it.
LOSS_ARGUMENTS = {
    "quantile": ("alpha", "quantile"),
    "huber": ("delta", "huber_delta"),
    "tweedie": ("variance_power", "tweedie_power"),
}
METRICS = {
    "loss": "CrossEntropy Poisson",
    "log_loss": "Logloss MultiClass",
    "rmse": "RMSE",
    "r2": "R2",
    "mape": "MAPE",
    "f1": "F1",
    "precision": "Precision",
    "recall": "Recall",
    "balanced_accuracy": "BalancedAccuracy",
    "mae": "MAE",
    "error": "ZeroOneLoss",
    "accuracy": "Accuracy",
    "auc": "AUC",
    "average_precision": "PRAUC",
}


def translate(options: dict[str, Any]) -> dict[str, Any]:
    options = rules.without_nones(options)
    keeps_best = options.pop("use_best_model", None)
    given = Translation("CatBoost", OPTIONS, options, UNUSED, ELSEWHERE)
    params = given.params
    _read_loss(given)
    if "learning_rate" not in given and "l2_leaf_reg" not in given:
        given["learning_rate"] = _usual_rate(given)
    policies = {"SymmetricTree": False, "Depthwise": False, "Lossguide": True}
    if not given.pick("grow_policy", policies):
        given.take("max_leaves")
    if not given.pick("bootstrap_type", {"MVS": 1, "Bernoulli": 1, "Bayesian": 1, "No": 0}):
        given["subsample"] = 1.0
    rules.weigh_positives(given, "class_weights", "auto_class_weights")
    if given.pick("auto_class_weights", {None: False, "Balanced": True}):
        params["class_weight"] = "balanced"
    params["initial_score"] = given.pick("boost_from_average", {True: "optimal", False: "even"})
    params["category_smoothing"] = 10.0
    if keeps_best and "early_stopping_rounds" not in given:
        given["early_stopping_rounds"] = given["iterations"]
    given.carry("early_stopping_rounds")
    if keeps_best is False and params.get("early_stopping_rounds"):
        given.fail("use_best_model", "cannot be False: a fit that stops early keeps its best round")
    rules.follow_metric(given, "eval_metric", METRICS, 0)
    return given.finish()


def _read_loss(given: Translation) -> None:
    name, _, arguments = str(given["loss_function"]).partition(":")
    given["loss_function"] = name
    given.params["loss"] = loss = given.pick("loss_function", rules.by_spelling(LOSSES))
    if arguments:
        argument, _, text = arguments.partition("=")
        theirs, ours = LOSS_ARGUMENTS.get(loss, ("", ""))
        if argument != theirs or ";" in text:
            given.fail("loss_function", f"has {arguments!r}, which has no counterpart in Quickset")
        given["loss_function"] = text
        given.carry("loss_function", ours)


def _usual_rate(given: Translation) -> float:
    """CatBoost's own choice also depends on the data. It falls as the rounds rise, about so."""
    rounds = given["iterations"]
    if not isinstance(rounds, int) or rounds < 1:
        return given["learning_rate"]
    return round(min(0.5, 0.03 * (1000 / rounds) ** 0.8), 5)
