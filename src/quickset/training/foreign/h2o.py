"""The options of H2O's GBM."""

from typing import Any

from quickset.training.foreign.translation import Option, Translation

OPTIONS = {
    "ntrees": Option("n_estimators", 50),
    "max_depth": Option("max_depth", 5),
    "min_rows": Option("min_samples_leaf", 10),
    "nbins": Option("max_bins", 1024),
    "learn_rate": Option("learning_rate", 0.1),
    "score_each_iteration": Option("score_each_iteration", False),
    "group_split": Option("group_split", True),
    "seed": Option("random_state", 0),
    "family": Option("initial_score", "auto"),
    "balance_classes": Option("balance_classes", None),
    "class_sampling_factors": Option("class_sampling_factors", None),
    "max_after_balance_size": Option("max_after_balance_size", None),
}
# Names from H2O's later releases, for error messages.
LATER_NAMES = {
    "sample_rate": "subsample", "col_sample_rate": "max_features", "distribution": "loss",
    "stopping_rounds": "early_stopping_rounds",
}  # fmt: skip
_OF_A_RUN = "n_folds holdout_fraction validation response ignored_columns classification"
ELSEWHERE = {name: f"quickset.train({name}=...)" for name in _OF_A_RUN.split()} | {
    "checkpoint": "fit(checkpoint=...)",
    "grid_parallelism": "quickset.grid(...)",
}


def translate(options: dict[str, Any]) -> dict[str, Any]:
    given = Translation("H2O", OPTIONS, options, ["importance"], ELSEWHERE)
    family = given.pick(
        "family", {"auto": {"initial_score": "even"}, "bernoulli": {"loss": "binary_log_loss"}}
    )
    given["seed"] = 0 if given["seed"] == -1 else given["seed"]
    given["balance_classes"] = given["balance_classes"] or None
    if given["max_after_balance_size"] == float("inf") or not given["balance_classes"]:
        given["max_after_balance_size"] = None
    if not given["balance_classes"]:
        given["class_sampling_factors"] = None
    algorithm = {"split_criterion": "squared_error", "l2_regularization": 0.0, "max_leaf_step": 1e4}
    return algorithm | family | given.finish()
