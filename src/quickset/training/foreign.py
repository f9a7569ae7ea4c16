"""Other systems' option names. Nothing else in Quickset knows them."""

from collections.abc import Callable
from typing import Any

from quickset.runtime.errors import ParameterError, suggestion

# For error messages only: what users of other boosters type.
_ALIASES = {
    "n_estimators": "num_boost_round num_iterations num_trees iterations max_iter n_trees",
    "learning_rate": "eta",
    "max_depth": "depth",
    "max_leaves": "num_leaves max_leaf_nodes",
    "min_samples_leaf": "min_child_samples min_data_in_leaf",
    "min_weight_leaf": "min_child_weight",
    "max_bins": "max_bin border_count",
    "l2_regularization": "reg_lambda lambda_l2 l2_leaf_reg",
    "l1_regularization": "reg_alpha lambda_l1",
    "min_split_gain": "gamma min_gain_to_split",
    "max_leaf_step": "max_delta_step",
    "subsample": "bagging_fraction sample_rate",
    "max_features": "colsample_bynode feature_fraction_bynode rsm col_sample_rate",
    "max_features_per_tree": "colsample_bytree feature_fraction",
    "categorical_features": "cat_features categorical_feature",
    "monotonic_cst": "monotone_constraints",
    "interaction_cst": "interaction_constraints",
    "loss": "objective loss_function distribution",
    "class_weight": "scale_pos_weight class_weights is_unbalance",
    "early_stopping_rounds": "n_iter_no_change stopping_rounds",
    "n_jobs": "nthread num_threads thread_count",
    "random_state": "random_seed",
    "verbose": "verbosity",
}

# Each option: our parameter and the system's default.
_H2O: dict[str, tuple[str, Any]] = {
    "ntrees": ("n_estimators", 50),
    "max_depth": ("max_depth", 5),
    "min_rows": ("min_samples_leaf", 10),
    "nbins": ("max_bins", 1024),
    "learn_rate": ("learning_rate", 0.1),
    "score_each_iteration": ("score_each_iteration", False),
    "group_split": ("group_split", True),
    "seed": ("random_state", 0),
    "family": ("initial_score", "auto"),
    "balance_classes": ("balance_classes", None),
    "class_sampling_factors": ("class_sampling_factors", None),
    "max_after_balance_size": ("max_after_balance_size", None),
}
_ONEDAL: dict[str, tuple[str, Any]] = {
    "maxIterations": ("n_estimators", 50),
    "maxTreeDepth": ("max_depth", 6),
    "shrinkage": ("learning_rate", 0.3),
    "minSplitLoss": ("min_split_gain", 0.0),
    "lambda": ("l2_regularization", 1.0),
    "observationsPerTreeFraction": ("subsample", 1.0),
    "featuresPerNode": ("max_features", 0),
    "minObservationsInLeafNode": ("min_samples_leaf", 5),
    "memorySavingMode": ("low_memory", False),
    "maxBins": ("max_bins", 256),
    "minBinSize": ("min_bin_size", 5),
    "splitMethod": ("max_bins", "inexact"),
    "algorithmFPType": ("result_dtype", "float"),
    "nClasses": ("n_classes", None),
    "loss": ("loss", None),
    "engine": ("random_state", 0),
    "method": ("", "defaultDense"),
    "varImportance": ("", None),
}
_SPELLINGS = {"fptype": "algorithmFPType", "seed": "engine"}
_IMPORTANCES = ("none", "weight", "totalCover", "cover", "totalGain", "gain")
_ELSEWHERE = {
    "n_folds": "quickset.train(n_folds=...)",
    "holdout_fraction": "quickset.train(holdout_fraction=...)",
    "validation": "quickset.train(validation=...)",
    "response": "quickset.train(response=...)",
    "ignored_columns": "quickset.train(ignored_columns=...)",
    "classification": "quickset.train(classification=...)",
    "checkpoint": "fit(checkpoint=...)",
    "grid_parallelism": "quickset.grid(...)",
    "nIterations": "predict(n_iterations=...)",
    "numIterations": "predict(n_iterations=...)",
    "resultsToEvaluate": "predict and predict_proba",
    "resultsToCompute": "explain",
}
_NO_EXTRAS = {
    "max_leaves": None,
    "subsample": 1.0,
    "max_features": 1.0,
    "category_smoothing": 0.0,
    "early_stopping_rounds": None,
    "max_leaf_step": None,
    "match_totals": False,
}


def our_name_for(name: str) -> str | None:
    known = {alias: ours for ours, aliases in _ALIASES.items() for alias in aliases.split()}
    known |= {theirs: ours for theirs, (ours, _) in (_ONEDAL | _H2O).items()}
    return {_bare(theirs): ours for theirs, ours in known.items()}.get(_bare(name)) or None


def params_from(system: str, **options: Any) -> dict[str, Any]:
    """Constructor arguments for the plain algorithm of "h2o" or "onedal", from its own options."""
    translators: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {
        "h2o": _from_h2o,
        "onedal": _from_onedal,
    }
    if str(system).lower() not in translators:
        raise ParameterError(f"system must be 'h2o' or 'onedal'; got {system!r}.", "system")
    return _NO_EXTRAS | translators[system.lower()](options)


def _with_defaults(options: dict[str, Any], table: dict[str, tuple[str, Any]]) -> dict[str, Any]:
    for name in options:
        if name in _ELSEWHERE:
            raise ParameterError(f"{name} is not a model parameter; see {_ELSEWHERE[name]}.", name)
        if name not in table:
            raise ParameterError(f"Unknown option {name!r}.{suggestion(name, table)}", name)
    return {name: options.get(name, default) for name, (_, default) in table.items()}


def _translated(given: dict[str, Any], table: dict[str, tuple[str, Any]]) -> dict[str, Any]:
    """Checked here, so that an error names the option as the user spelt it."""
    from quickset.training.parameters import PARAMETERS

    params = {}
    for name, value in given.items():
        ours = table[name][0]
        if value is None:
            continue
        try:
            is_grid = isinstance(value, list | tuple | str) and PARAMETERS[ours].kind is not list
            params[ours] = value if is_grid else PARAMETERS[ours].check(value)
        except ParameterError as error:
            raise ParameterError(f"{name}: {error}", name) from None
    return params


def _pick(given: dict[str, Any], name: str, meanings: dict[Any, Any]) -> Any:
    value = given.pop(name)
    by_text = {_bare(key): meaning for key, meaning in meanings.items()}
    if _bare(value) not in by_text:
        allowed = ", ".join(repr(key) for key in meanings if key is not None)
        raise ParameterError(f"{name} must be one of {allowed}; got {value!r}.", name)
    return by_text[_bare(value)]


def _from_h2o(options: dict[str, Any]) -> dict[str, Any]:
    options = {name: value for name, value in options.items() if name != "importance"}
    given = _with_defaults(options, _H2O)
    family = _pick(
        given,
        "family",
        {"auto": {"initial_score": "even"}, "bernoulli": {"loss": "binary_log_loss"}},
    )
    given["seed"] = 0 if given["seed"] == -1 else given["seed"]
    given["balance_classes"] = given["balance_classes"] or None
    if given["max_after_balance_size"] == float("inf") or not given["balance_classes"]:
        given["max_after_balance_size"] = None
    if not given["balance_classes"]:
        given["class_sampling_factors"] = None
    algorithm = {"split_criterion": "squared_error", "l2_regularization": 0.0, "max_leaf_step": 1e4}
    return algorithm | family | _translated(given, _H2O)


def _respelt(options: dict[str, Any]) -> dict[str, Any]:
    """oneDAL's own names for options given as daal4py spells them, or in snake case."""
    names = {_bare(name): name for name in _ONEDAL | _ELSEWHERE} | _SPELLINGS
    spelt_as: dict[str, str] = {}
    for name in options:
        first = spelt_as.setdefault(names.get(_bare(name), name), name)
        if first != name:
            raise ParameterError(f"{first} and {name} are spellings of one option.", name)
    return {proper: options[name] for proper, name in spelt_as.items()}


def _bare(name: object) -> str:
    return str(name).replace("_", "").lower()


def _from_onedal(options: dict[str, Any]) -> dict[str, Any]:
    given = _with_defaults(_respelt(options), _ONEDAL)
    for kind in str(given.pop("varImportance") or "none").split("|"):  # any model has them all
        _pick({"varImportance": kind}, "varImportance", dict.fromkeys(_IMPORTANCES))
    if isinstance(given["featuresPerNode"], float):  # which max_features would take as a share
        message = f"featuresPerNode must be a whole number; got {given['featuresPerNode']!r}."
        raise ParameterError(message, "featuresPerNode")
    _pick(given, "method", {"defaultDense": None})
    is_exact = _pick(given, "splitMethod", {"inexact": False, "exact": True})
    params = {
        "result_dtype": _pick(given, "algorithmFPType", {"float": "float32", "double": "float64"}),
        "loss": _pick(
            given, "loss", {None: "auto", "crossEntropy": "log_loss", "squared": "squared_error"}
        ),
        "initial_score": "even",
        "multiclass_hessian": 2.0,
        "split_point": "left",
        "group_split": "one_vs_rest",
    }
    if given["maxTreeDepth"] == 0:
        params["max_depth"] = given["maxTreeDepth"] = None
    given["featuresPerNode"] = given["featuresPerNode"] or None
    params |= _translated(given, _ONEDAL)
    return params | ({"max_bins": None, "min_bin_size": 1} if is_exact else {})
