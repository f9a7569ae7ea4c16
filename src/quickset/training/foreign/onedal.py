"""The options of oneDAL's gradient boosted trees, also as daal4py spells them."""

from typing import Any

from quickset.training.foreign.translation import Option, Translation, lacking

OPTIONS = {
    "maxIterations": Option("n_estimators", 50),
    "maxTreeDepth": Option("max_depth", 6),
    "shrinkage": Option("learning_rate", 0.3),
    "minSplitLoss": Option("min_split_gain", 0.0),
    "lambda": Option("l2_regularization", 1.0),
    "observationsPerTreeFraction": Option("subsample", 1.0),
    "featuresPerNode": Option("max_features", 0),
    "minObservationsInLeafNode": Option("min_samples_leaf", 5),
    "memorySavingMode": Option("low_memory", False),
    "maxBins": Option("max_bins", 256),
    "minBinSize": Option("min_bin_size", 5),
    "splitMethod": Option("max_bins", "inexact"),
    "algorithmFPType": Option("result_dtype", "float", "fptype"),
    "nClasses": Option("n_classes", None),
    "loss": Option("loss", None),
    "engine": Option("random_state", 0, "seed"),
    "method": lacking("defaultDense"),
    "varImportance": lacking(None),
}
ELSEWHERE = {
    "nIterations": "predict(n_iterations=...)",
    "numIterations": "predict(n_iterations=...)",
    "resultsToEvaluate": "predict and predict_proba",
    "resultsToCompute": "explain",
}
IMPORTANCES = ("none", "weight", "totalCover", "cover", "totalGain", "gain")


def translate(options: dict[str, Any]) -> dict[str, Any]:
    given = Translation("oneDAL", OPTIONS, options, elsewhere=ELSEWHERE)
    for kind in str(given["varImportance"] or "none").split("|"):  # any model has them all
        given["varImportance"] = kind
        given.pick("varImportance", dict.fromkeys(IMPORTANCES))
    if isinstance(count := given["featuresPerNode"], float):  # which would be taken as a share
        given.fail("featuresPerNode", f"must be a whole number; got {count!r}")
    given["featuresPerNode"] = count or None
    given.pick("method", {"defaultDense": None})
    is_exact = given.pick("splitMethod", {"inexact": False, "exact": True})
    params = {
        "result_dtype": given.pick("algorithmFPType", {"float": "float32", "double": "float64"}),
        "loss": given.pick(
            "loss", {None: "auto", "crossEntropy": "log_loss", "squared": "squared_error"}
        ),
        "initial_score": "even",
        "multiclass_hessian": 2.0,
        "split_point": "left",
        "group_split": "one_vs_rest",
    }
    if given["maxTreeDepth"] == 0:
        params["max_depth"] = given["maxTreeDepth"] = None
    return params | given.finish() | ({"max_bins": None, "min_bin_size": 1} if is_exact else {})
