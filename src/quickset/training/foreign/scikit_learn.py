"""The options of scikit-learn's HistGradientBoosting and GradientBoosting estimators."""

from typing import Any

from quickset.training.foreign import common_rules as rules
from quickset.training.foreign.translation import Option, Translation, lacking

_SHARED = {
    "loss": Option("loss", "auto"),
    "learning_rate": Option("learning_rate", 0.1),
    "n_iter_no_change": Option("early_stopping_rounds", None),
    "random_state": Option("random_state", None),
    "warm_start": lacking(False),
}
BINNED = _SHARED | {
    "max_iter": Option("n_estimators", 100),
    "max_leaf_nodes": Option("max_leaves", 31),
    "max_depth": Option("max_depth", None),
    "min_samples_leaf": Option("min_samples_leaf", 20),
    "l2_regularization": Option("l2_regularization", 0.0),
    "max_features": Option("max_features", 1.0, "", float),
    "max_bins": Option("max_bins", 255),
    "categorical_features": Option(
        "categorical_features", None, "", lambda given: None if given == "from_dtype" else given
    ),
    "monotonic_cst": Option("monotonic_cst", None),
    "interaction_cst": Option("interaction_cst", None),
    "class_weight": Option("class_weight", None),
    "quantile": Option("quantile", None),
    "early_stopping": Option("early_stopping_rounds", "auto"),
    "scoring": Option("eval_metric", "loss"),
    "validation_fraction": lacking(0.1),
    "tol": lacking(1e-7),
}
EXACT = _SHARED | {
    "n_estimators": Option("n_estimators", 100),
    "max_leaf_nodes": Option("max_leaves", None),
    "max_depth": Option("max_depth", 3),
    "min_samples_leaf": Option("min_samples_leaf", 1),
    "subsample": Option("subsample", 1.0),
    "max_features": Option("max_features", None, "", lambda share: share + 0),  # not "sqrt"
    "alpha": lacking(0.9),
    "criterion": lacking("friedman_mse"),
    "init": lacking(None),
    "min_samples_split": lacking(2),
    "min_weight_fraction_leaf": lacking(0.0),
    "min_impurity_decrease": lacking(0.0),
    "ccp_alpha": lacking(0.0),
    "validation_fraction": lacking(0.1),
    "tol": lacking(1e-4),
}
OPTIONS = EXACT | BINNED
LOSSES = ("auto", "log_loss", "squared_error", "absolute_error", "quantile", "poisson", "gamma")
METRICS = {
    "loss": "loss",
    "log_loss": "neg_log_loss",
    "mse": "neg_mean_squared_error",
    "rmse": "neg_root_mean_squared_error",
    "mape": "neg_mean_absolute_percentage_error",
    "mae": "neg_mean_absolute_error",
    **{name: name for name in ("r2", "accuracy", "balanced_accuracy", "f1", "precision", "recall")},
    "auc": "roc_auc roc_auc_ovr",
    "average_precision": "average_precision",
}
LEAST_HESSIAN = 1e-3  # of a leaf of HistGradientBoosting, which has no option for it
PATIENCE = 10


def translate(options: dict[str, Any]) -> dict[str, Any]:
    """For GradientBoosting if any option is one that only it has, such as n_estimators."""
    is_exact = not options.keys().isdisjoint(EXACT.keys() - BINNED.keys())
    system = "GradientBoosting" if is_exact else "HistGradientBoosting"
    given = Translation(system, EXACT if is_exact else BINNED, options, ["verbose"])
    params = given.params
    params["loss"] = given.pick("loss", {name: name for name in LOSSES})
    params["max_depth"] = None
    level = "alpha" if is_exact else "quantile"
    if params["loss"] == "quantile":
        given.carry(level, "quantile")
    else:
        given.take(level)
    if is_exact:
        given.pick("criterion", dict.fromkeys(("friedman_mse", "squared_error", "deprecated")))
        params |= {"split_criterion": "squared_error", "l2_regularization": 0.0, "max_bins": None}
        return given.finish()
    stops = given.pick("early_stopping", {"auto": False, False: False, True: True})
    given["n_iter_no_change"] = (given["n_iter_no_change"] or PATIENCE) if stops else None
    given.carry("n_iter_no_change")
    rules.follow_metric(given, "scoring", METRICS, 0)
    params |= {"min_hessian_leaf": LEAST_HESSIAN, "multiclass_hessian": 1.0}
    return given.finish() | {"category_smoothing": 10.0}
